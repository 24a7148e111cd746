/** The Object key: each main object is hashed by itself, and a controlled one by its owner. */
import { type Assignment, type Labels, assignmentOf, drainLabel, shardLabel } from '../../api/labels';
import type { LabelChanges } from '../namespaces/admission';
import { type Standing, isLive } from '../../membership/membership';

export interface KeyedKind {
  readonly group: string;
  readonly kind: string;
  readonly main: boolean;
  readonly namespaced: boolean;
}

export interface KeyedObject {
  readonly namespace?: string;
  readonly name?: string;
  readonly ownerReferences?:
    | readonly {
        readonly apiVersion: string;
        readonly kind: string;
        readonly name: string;
        readonly controller?: boolean | null;
      }[]
    | null;
}

/** Undefined for a controlled object without an owner, and for a main object whose name is yet to be generated. */
export function objectKey(
  ring: readonly KeyedKind[],
  { group, kind, main, namespaced }: KeyedKind,
  object: KeyedObject,
): string | undefined {
  const namespace = namespaced ? (object.namespace ?? '') : '';
  if (main) return object.name ? `${group}/${kind}/${namespace}/${object.name}` : undefined;

  const owner = object.ownerReferences?.find(({ controller }) => controller);
  if (!owner) return undefined;
  const ownerGroup = owner.apiVersion.slice(0, Math.max(0, owner.apiVersion.indexOf('/')));
  const isClusterScoped = ring.some(
    (other) => other.group === ownerGroup && other.kind === owner.kind && !other.namespaced,
  );
  return `${ownerGroup}/${owner.kind}/${isClusterScoped ? '' : namespace}/${owner.name}`;
}

/** Whatever has no shard gets one, on a create or an update. A shard label is never touched. */
export function admitObject(ring: string, labels: Labels | undefined, target: string | undefined): LabelChanges {
  const { shard, draining } = assignmentOf(ring, labels);
  if (shard !== undefined || target === undefined) return {};
  return { [shardLabel(ring)]: target, ...(draining && { [drainLabel(ring)]: null }) };
}

export interface ObjectMove {
  /** The labels to give it. Undefined while there is only waiting to do. */
  readonly write?: Assignment;
  /** The dead shard whose Lease the sharder must hold for that. */
  readonly fence?: string;
}

export interface ObjectMembers {
  readonly standingOf: (shard: string) => Standing;
  readonly ready: readonly string[];
  readonly clashes: readonly unknown[];
}

/** What to do about an object whose key hashes to `target`. Undefined if it is where it belongs. */
export function nextObjectMove(
  { shard, draining, main }: Assignment & { readonly main: boolean },
  target: string | undefined,
  { standingOf, ready, clashes }: ObjectMembers,
): ObjectMove | undefined {
  if (target === undefined) return {};
  const write = { shard: target, draining: false };
  if (shard === target) return draining ? { write } : undefined;
  if (shard === undefined) return { write };
  if (clashes.length > 0) return {};
  // Without a ready shard no Lease is taken, so that its pod can return.
  if (!isLive(standingOf(shard))) return ready.length > 0 ? { write, fence: shard } : {};
  if (standingOf(target) !== 'ready') return {};
  if (!main) return { write };
  return draining ? {} : { write: { shard, draining: true } };
}
