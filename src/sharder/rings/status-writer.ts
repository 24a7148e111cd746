import { isDeepStrictEqual } from 'node:util';
import { type RingStatus, type StoredRing, pausedSince, resourceId } from '../../api/ring/schema';
import { chainSplits } from '../../api/ring/topology';
import { isNotFound } from '../../kube/errors';
import { type Context, warnOnError } from '../context';
import type { RingCatalog } from './catalog';
import type { RingEvents } from './events';
import { type ServedRing, controllerRings } from './served-ring';
import { type RingFacts, ringStatus, shardWarnings, warningsOf } from './status';

const MOST_KNOWN_POOLS = 64;

/** Writes a ring's status when it has changed, and an Event for each fault in it. */
export class StatusWriter {
  private readonly splitAt: readonly string[];
  /** Our last write, until the watch delivers anything newer than the ring that it went over. */
  private written?: { readonly status: RingStatus; readonly over: StoredRing };

  constructor(
    private readonly context: Context,
    private readonly rings: RingCatalog,
    private readonly events: RingEvents,
    private readonly ring: ServedRing,
  ) {
    this.splitAt = chainSplits(ring.spec).map(resourceId);
  }

  async write(facts: Pick<RingFacts, 'fault' | 'isThrottled' | 'membership' | 'progress'>): Promise<void> {
    const { context, ring, splitAt } = this;
    const stored = this.rings.stored(ring.name);
    if (stored?.metadata.uid !== ring.uid) return;

    const current = this.written?.over === stored ? this.written.status : stored.status;
    const timestamp = context.clock.date().toISOString().replace(/\.\d+/, '');
    // In a label ring by object the hash alone decides, and nothing can be held back.
    const mayPause = ring.spec.sidecar !== undefined || ring.sharding.key === 'Namespace';
    const isPaused = mayPause && pausedSince(stored.metadata) !== undefined;
    const { generation, spec, removedPools, pools } = ring;
    const knownPools = spec.sidecar ? [] : [...removedPools, ...pools.map(({ name }) => name)].slice(-MOST_KNOWN_POOLS);
    const status = ringStatus(
      { ...facts, generation, sidecar: spec.sidecar, splitAt, isPaused, knownPools },
      current,
      timestamp,
    );
    for (const { reason, message } of [...warningsOf(status), ...shardWarnings(facts)])
      this.events.warn(ring, reason, message);
    if (isDeepStrictEqual(status, current)) return;
    try {
      // A merge patch keeps what it does not name.
      const removed = Object.fromEntries(Object.keys(current ?? {}).map((field) => [field, null]));
      await context.client.patch(controllerRings, ring, { status: { ...removed, ...status } }, 'status');
      this.written = { status, over: stored };
    } catch (error) {
      if (!isNotFound(error)) warnOnError(context, 'cannot write the status')(error);
    }
  }
}
