import { drainLabel, shardLabel } from '../../api/labels';
import type { LabelledRef } from '../../kube/label-patch';
import { type ObjectMeta, isLater } from '../../kube/resource';
import type { Clock } from '../../runtime/clock';
import { ourLabels } from './objects';

/**
 * Longer than the time from a ring's read of a Namespace to its write. A write that comes later only meets one
 * conflict.
 */
const REMEMBER_MS = 60_000;
/** A write that waits this long is behind one that hangs. */
const SLOW_WAIT_MS = 1000;

/** Every ring writes its record on the same Namespaces. This keeps those writes from conflicting with each other. */
export class NamespaceWrites {
  private readonly underWay = new Map<string, Promise<unknown>>();
  /** What our last write of each Namespace stored, oldest first. */
  private readonly written = new Map<string, LabelledRef & { readonly at: number }>();

  constructor(private readonly clock: Clock) {}

  /** Waits for earlier writes of the Namespace. If they were other rings', `write` gets the version that they left. */
  inOrder(
    ring: string,
    read: ObjectMeta,
    onSlow: (() => void) | undefined,
    write: (base: LabelledRef) => Promise<ObjectMeta>,
  ): Promise<ObjectMeta> {
    const { name } = read;
    const cancel = onSlow && this.underWay.has(name) ? this.clock.after(SLOW_WAIT_MS, onSlow) : undefined;
    const result = Promise.resolve(this.underWay.get(name)).then(async () => {
      cancel?.();
      const stored = await write(this.baseFor(ring, read));
      this.remember(stored);
      return stored;
    });
    const ended: Promise<unknown> = result
      .catch(() => undefined)
      .then(() => this.underWay.get(name) === ended && this.underWay.delete(name));
    this.underWay.set(name, ended);
    return result;
  }

  private baseFor(ring: string, read: ObjectMeta): LabelledRef {
    const last = this.written.get(read.name);
    if (last?.uid !== read.uid || !isLater(last.resourceVersion, read.resourceVersion)) return read;
    const isAsRead = [shardLabel(ring), drainLabel(ring)].every(
      (key) => last.annotations?.[key] === read.annotations?.[key],
    );
    return isAsRead ? last : read;
  }

  private remember({ name, uid, resourceVersion, annotations }: ObjectMeta): void {
    const at = this.clock.now();
    this.written.delete(name);
    this.written.set(name, { name, uid, resourceVersion, annotations: ourLabels(annotations), at });
    for (const [oldest, write] of this.written) {
      if (at - write.at < REMEMBER_MS) break;
      this.written.delete(oldest);
    }
  }
}
