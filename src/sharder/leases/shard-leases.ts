import { EventEmitter } from 'node:events';
import { LOAD_ANNOTATION } from '../../api/labels';
import type { ResolvedRing } from '../../api/ring/resolved';
import { hasCode } from '../../kube/errors';
import { keyOf } from '../../kube/resource';
import { type ObservedLease, isHeldBySharder } from '../../membership/lease-state';
import type { Membership } from '../../membership/membership';
import { type Runnable, listen, periodically, runAll } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { LeaseHolds } from './holds';
import { nextLeaseStep } from './step';
import type { LeaseTracker } from './tracker';
import { LeaseWriter } from './writer';

const RECONCILE_PAUSE_MS = 500;

/** How long after a move a create can still land on the old shard. It is also when the move is checked again. */
export const lateWriteMs = ({ sharding }: Pick<ResolvedRing, 'sharding'>): number =>
  Math.max(2000, sharding.quietSeconds * 1000);

export interface DeadShardSearch {
  searchFor(shard: string): Promise<void>;
}

/** Judges the shards of one ring by their Leases, and takes each Lease through the phases in step.ts. */
export class ShardLeases implements Runnable {
  /** A shard has become ready, unsure or dead, or its cordon has changed. */
  readonly events = new EventEmitter<{ change: [current: Membership, previous: Membership] }>();
  readonly holds: LeaseHolds;
  private readonly writer: LeaseWriter;
  private readonly searches = new Map<string, 'running' | 'done'>();
  private current: Membership;

  /** @param searcher - undefined while the ring is not being sharded */
  constructor(
    private readonly context: Context,
    private readonly ring: ResolvedRing,
    private readonly tracker: LeaseTracker,
    private readonly searcher: () => DeadShardSearch | undefined,
  ) {
    this.current = tracker.membershipOf(ring);
    this.writer = new LeaseWriter(context, ring.name, tracker);
    this.holds = new LeaseHolds(context, ring.name, tracker, this.writer, () => this.current);
  }

  run(signal: AbortSignal): Promise<void> {
    return runAll(signal, [
      listen(this.tracker.events, 'change', (ring) => {
        if (ring === this.ring.name) this.refresh();
      }),
      periodically(this.context.clock, RECONCILE_PAUSE_MS, () => this.reconcileAll()),
    ]);
  }

  get membership(): Membership {
    return this.current;
  }

  /** What `MeasuredLoad` reads. */
  reporters() {
    const { leases, healthOf } = this.current;
    return leases.map((lease) => ({
      name: lease.name,
      isReady: healthOf(lease.name) === 'ready',
      durationMs: lease.durationMs,
      text: this.tracker.stored(lease)?.metadata.annotations?.[LOAD_ANNOTATION],
    }));
  }

  private warnOfFailed(action: string, lease: ObservedLease): (error: unknown) => void {
    const warn = warnOnError(this.context, `cannot ${action} a Lease`, { lease: keyOf(lease) });
    return (error) => {
      if (!hasCode(error, 404, 409)) warn(error);
    };
  }

  private refresh(): void {
    const previous = this.current;
    this.current = this.tracker.membershipOf(this.ring);
    if (!this.current.isSameAs(previous)) this.events.emit('change', this.current, previous);
  }

  private reconcileAll(): void {
    this.refresh();
    this.holds.prune();
    for (const shard of this.searches.keys()) {
      const lease = this.current.leaseOf(shard);
      if (!lease || !isHeldBySharder(lease)) this.searches.delete(shard);
    }
    for (const lease of this.current.leases) if (!this.writer.underWay(lease.name)) this.reconcile(lease);
  }

  /** Starts what the Lease needs now. A write that fails is decided again the next time round. */
  private reconcile(lease: ObservedLease): void {
    const { context, membership, holds, writer } = this;
    const { name } = lease;
    const state = membership.stateOf(lease);
    const search = this.searches.get(name) ?? (this.searcher() ? 'due' : 'unavailable');
    const { phase, action } = nextLeaseStep({
      lease,
      state,
      isRejoining: membership.isRejoining(lease),
      hasReadyShard: membership.ready.length > 0,
      hold: { ...holds.factsOf(name), search },
      now: context.clock.now(),
      renewEveryMs: writer.holdMs / 6,
      lingerMs: lateWriteMs(this.ring) + RECONCILE_PAUSE_MS,
    });
    const stored = this.tracker.stored(lease);
    if (!action || !stored) return;
    context.log.debug({ shard: name, phase, action }, 'reconciling a Lease');
    if (action === 'search') {
      void this.search(name);
      return;
    }
    const writes = {
      label: () => writer.label(stored, state),
      take: () => holds.take(lease, stored),
      release: () => holds.release(stored),
      delete: () => this.tracker.delete(stored),
    };
    writer.exclusively(name, writes[action]).catch(this.warnOfFailed(action, lease));
  }

  private async search(shard: string): Promise<void> {
    this.searches.set(shard, 'running');
    try {
      await this.searcher()?.searchFor(shard);
    } catch (error) {
      warnOnError(this.context, "cannot list a dead shard's objects", { shard })(error);
    }
    if (this.searches.has(shard)) this.searches.set(shard, 'done');
  }
}
