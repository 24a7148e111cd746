import { SHARDER_HOLDER } from '../api/labels';

export const LEASE_STATES = ['ready', 'expired', 'uncertain', 'dead', 'orphaned'] as const;
export type LeaseState = (typeof LEASE_STATES)[number];

/** What we read of a shard's Lease. */
export interface LeaseRecord {
  readonly ring: string;
  readonly namespace: string;
  readonly name: string;
  /** Empty when released. */
  readonly holder: string;
  readonly durationMs: number;
  /** Only ever compared for change: it comes from the shard's clock. */
  readonly renewTime: string | undefined;
  readonly stateLabel: string | undefined;
}

export interface TimedLease extends LeaseRecord {
  /** When we saw it renewed or change hands, on our own monotonic clock. */
  readonly changedAt: number;
  /** When we saw the shard itself let go. */
  readonly releasedAt: number | undefined;
  /** A sharder found it expired, and it has not been renewed since. */
  readonly lapsed: boolean;
}

/** The latest stretch of time throughout which we are sure to have reached the API server. Only it ages a Lease. */
export interface ClearView {
  readonly since: number;
  readonly until: number;
}

export const DEFAULT_LEASE_MS = 15_000;
const ORPHAN_AFTER_MS = 60_000;

export const isHeldByShard = ({ holder, name }: Pick<LeaseRecord, 'holder' | 'name'>): boolean => holder === name;
export const isTaken = ({ holder }: LeaseRecord): boolean => holder === SHARDER_HOLDER;
export const isLabelledLapsed = ({ stateLabel }: Pick<LeaseRecord, 'stateLabel'>): boolean =>
  stateLabel === 'expired' || stateLabel === 'uncertain';

/** How much of the time since `moment` we were watching. */
export const watchedSince = (moment: number, view: ClearView): number => view.until - Math.max(moment, view.since);

export function observeLease(previous: TimedLease | undefined, lease: LeaseRecord, now: number): TimedLease {
  if (previous?.holder === lease.holder && previous.renewTime === lease.renewTime) {
    const newlyLabelled = previous.stateLabel !== lease.stateLabel && isLabelledLapsed(lease);
    return { ...previous, ...lease, lapsed: previous.lapsed || newlyLabelled };
  }
  const releasedByShard = lease.holder === '' && (!previous || isHeldByShard(previous));
  return {
    ...lease,
    changedAt: now,
    releasedAt: releasedByShard ? now : undefined,
    lapsed: !previous && isLabelledLapsed(lease),
  };
}

export function leaseState(lease: TimedLease, view: ClearView): LeaseState {
  const overdue = watchedSince(lease.changedAt, view) - lease.durationMs;
  if (!isHeldByShard(lease)) return overdue >= ORPHAN_AFTER_MS ? 'orphaned' : 'dead';
  if (overdue >= lease.durationMs) return 'uncertain';
  return overdue >= 0 || lease.lapsed ? 'expired' : 'ready';
}

export interface LeaseNeeds {
  /** Some shard of the ring could take over this one's work. */
  readonly successorReady: boolean;
  /** The shard released it, and may still come back. */
  readonly rejoining: boolean;
  /** What to do with it if the sharder has taken it. */
  readonly whenTaken: 'renew' | 'keep' | 'release';
}

export type LeaseWrite = 'take' | 'release' | 'delete' | 'label';

/** The upkeep that a Lease needs next. Each write is conditional, so a shard that renews in time always wins. */
export function nextLeaseWrite(lease: TimedLease, state: LeaseState, needs: LeaseNeeds): LeaseWrite | undefined {
  // Without a successor it is released rather than taken: the shard counts as dead, but can return at once.
  if (state === 'uncertain' && lease.stateLabel === state) return needs.successorReady ? 'take' : 'release';
  if (isTaken(lease) && needs.whenTaken !== 'keep') return needs.whenTaken === 'renew' ? 'take' : 'release';
  if (lease.stateLabel !== state) return 'label';
  return state === 'orphaned' && !needs.rejoining ? 'delete' : undefined;
}
