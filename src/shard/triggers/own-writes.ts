/**
 * Tells a reconcile's own writes from other changes. After a failure, its own writes must not start the next reconcile.
 * Otherwise one that writes a time to its status and then throws would never back off.
 */
import { resourceId } from '../../api/ring/schema';
import { type KubeObject, type ObjectRef, type Resource, keyOf, versionOf } from '../../kube/resource';
import type { Extent } from './predicates';

/** Why an object is to be reconciled. */
export interface Trigger {
  /** The `versionId` or the `deletionId` of the object that changed. */
  readonly id?: string;
  /** If that is the reconciled object itself: how much of it changed. */
  readonly extent?: () => Extent;
}

export const versionId = ({ metadata }: KubeObject): string => `${metadata.uid}/${metadata.resourceVersion}`;
export const deletionId = (resource: Resource<object>, ref: ObjectRef): string =>
  `${resourceId(resource)} ${keyOf(ref)}`;
const asStatus = (id: string) => `${id}/status`;

/** How a reconcile ended: well, with a retry to come, or with none. */
export type Ending = 'success' | 'retry' | 'terminal';

interface History {
  /** What the latest reconcile wrote, and the one before it, whose writes the watch may report late. */
  readonly writes: readonly [latest: Set<string>, earlier: Set<string>];
  /** Set while a reconcile runs: the answer to a write can come after its watch event. */
  pending?: Trigger[];
  ending?: Ending;
}

/** Bounds what a long reconcile of a busy object keeps. */
const MOST_PENDING = 100;

/** A write that changes nothing is answered with somebody else's version, so the extent has to fit the write too. */
function isOwn({ writes, ending }: History, { id, extent: extentOf }: Trigger): boolean {
  const extent = extentOf?.();
  if (id === undefined || extent === 'content') return false;
  const isWritten = (wanted: string) => writes.some((ids) => ids.has(wanted));
  // The status may have been written by a client of the user's own. If it was not, the retry will see it.
  return isWritten(id) || (extent === 'status' && (ending === 'retry' || isWritten(asStatus(id))));
}

export class OwnWrites {
  /** Only of the objects whose reconcile is running, or has failed. */
  private readonly histories = new Map<string, History>();
  /** The answers to writes of reconciled objects, until the cache has caught up with them. */
  private readonly ahead = new Map<string, KubeObject>();

  begin(key: string): void {
    const [earlier = new Set<string>()] = this.histories.get(key)?.writes ?? [];
    this.histories.set(key, { writes: [new Set(), earlier], pending: [] });
  }

  wrote(key: string, written: KubeObject, isStatus: boolean, cached: KubeObject | undefined): void {
    this.histories.get(key)?.writes[0].add(isStatus ? asStatus(versionId(written)) : versionId(written));
    if (cached && isNewer(written, this.latest(key, cached))) this.ahead.set(key, written);
  }

  deleted(key: string, resource: Resource<object>, ref: ObjectRef): void {
    this.histories.get(key)?.writes[0].add(deletionId(resource, ref));
  }

  /** Returns whether something happened meanwhile that calls for another reconcile at once. */
  end(key: string, ending: Ending): boolean {
    const history = this.histories.get(key);
    const pending = history?.pending ?? [];
    if (!history || ending === 'success') {
      this.histories.delete(key);
      return pending.length > 0;
    }
    Object.assign(history, { pending: undefined, ending });
    return pending.some((trigger) => !isOwn(history, trigger));
  }

  /** Whether to queue the object now. During a reconcile that is left to `end`. */
  admits(key: string, trigger: Trigger): boolean {
    const history = this.histories.get(key);
    if (!history?.pending) return !history || !isOwn(history, trigger);
    if (history.pending.length >= MOST_PENDING) {
      const others = history.pending.filter((each) => !isOwn(history, each));
      history.pending = others.length < MOST_PENDING ? others : [{}];
    }
    history.pending.push(trigger);
    return false;
  }

  latest(key: string, cached: KubeObject): KubeObject {
    const written = this.ahead.get(key);
    return written && isNewer(written, cached) ? written : cached;
  }

  /** Call it for each change of a reconciled object in the cache. */
  cached(key: string, current: KubeObject | undefined): void {
    if (!current || this.latest(key, current) === current) this.ahead.delete(key);
  }

  /** The object has gone, or another of its name has come. */
  forget(key: string): void {
    this.histories.delete(key);
  }
}

const isNewer = (a: KubeObject, b: KubeObject) =>
  a.metadata.uid === b.metadata.uid && versionOf(a.metadata) > versionOf(b.metadata);
