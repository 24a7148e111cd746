/** The conditions that the promises come with. The faults go right up to them, and no further. */
import { SHARDER_HOLDER } from '../../src/api/labels';
import { EPOCH } from '../support/virtual-clock';
import { assignmentIn } from './names';
import type { World } from './world';

/** How long the sharder's hold on a dead shard's Lease lasts. */
const HOLD_MS = 30_000;
/** What a new leader needs to find the half-moved namespaces and renew the holds. */
const TAKEOVER_MS = 5000;

export class Provisos {
  /** A create is stored within this of its admission: the quiet period, less the age that a placement may have. */
  readonly latestCreateMs: number;
  /** For each deleted object, when all work on it has to be over. */
  private readonly deadlines = new Map<string, number>();
  private readonly deletedLeases = new Set<string>();
  /** When the handover of each namespace last began. */
  private readonly flaggedAt = new Map<string, number>();
  private leaderlessUntil = 0;

  constructor(private readonly world: World) {
    const { clock, settings, store, workload } = world;
    this.latestCreateMs = settings.quietMs - Math.min(1000, settings.quietMs / 2);
    store.listeners.add(({ resource, current, previous }) => {
      const { name, uid } = (current ?? previous).metadata;
      if (resource === 'namespaces') {
        if (assignmentIn(current).draining && !assignmentIn(previous).draining) this.flaggedAt.set(name, clock.now());
      } else if (!current) {
        if (resource === 'leases') this.deletedLeases.add(name);
        else this.deadlines.set(uid, clock.now() + workload.factsOf(previous).graceMs);
      }
    });
  }

  /** Reconciles of a deleted object end within its grace, and so do their writes. */
  mayWorkOn({ metadata }: any): boolean {
    return this.world.clock.now() < (this.deadlines.get(metadata.uid) ?? Infinity);
  }

  /**
   * The grace of an object that gets its label now. It is the whole quiet period, except in a namespace that is moving:
   * there a late write, and the work on what it wrote, have half each.
   */
  graceMs(namespace: string, admittedAt: number, owner?: any): number {
    const { clock, settings, store, workload } = this.world;
    const { shard, draining } = assignmentIn(store.get('namespaces', { name: namespace }));
    if (!draining) return shard === undefined ? 0 : settings.quietMs;
    const half = settings.quietMs / 2;
    const sentAt = owner ? admittedAt : Math.min(admittedAt, this.flaggedAt.get(namespace)!);
    const due = Math.min(sentAt + settings.quietMs, (owner && this.deadlines.get(owner.metadata.uid)) ?? Infinity);
    return Math.min(due - clock.now() >= half ? half : 0, owner ? workload.factsOf(owner).graceMs : half);
  }

  /** Some replica leads again before a hold runs out. Says whether that allows a fault now, with an outage this long. */
  mayBeLeaderless(outageMs: number): boolean {
    const { clock, settings, store } = this.world;
    const holds = store.list('leases').filter(({ spec }) => spec.holderIdentity === SHARDER_HOLDER);
    // No Lease can be taken during an outage.
    const oldest = Math.min(clock.now() + outageMs, ...holds.map(({ spec }) => Date.parse(spec.renewTime) - EPOCH));
    // A follower has to see the Lease, wait for its duration, and try again.
    const until = clock.now() + outageMs + settings.leaderLeaseSeconds * 1300;
    if (clock.now() < this.leaderlessUntil || until > oldest + HOLD_MS - TAKEOVER_MS) return false;
    this.leaderlessUntil = until;
    return true;
  }

  /** A Lease is not deleted twice running: the sharder's create cannot tell that its shard was back in between. */
  mayDeleteLease(name: string): boolean {
    return !this.deletedLeases.has(name);
  }

  /** Without `members`, admission takes anybody's removal of the labels during a drain for an acknowledgement. */
  mayDropLabels(object: any): boolean {
    return this.world.settings.hasMembers || !assignmentIn(object).draining;
  }
}
