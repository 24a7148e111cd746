/**
 * The life of a shard's Lease: the phase that it is in, and what the leader does about it.
 *
 *     Ready → Expired → Uncertain → Held ⇄ Lingering → Searching → Released → Orphaned
 *       │                   └─ no shard is ready → Released
 *       └─ the shard releases it → Rejoining → Released → Held …
 *
 *     phase                        its state label   the shard is   its namespaces
 *     Ready                        ready             ready          stay, and it may get more
 *     Expired                      expired           unsure         stay
 *     Uncertain                    uncertain         unsure         stay
 *     Rejoining                    dead              unsure         stay
 *     Held, Lingering, Searching   dead              taken          fail over
 *     Released, Orphaned           dead, orphaned    dead           fail over, once the sharder has taken the Lease
 *
 * In a failover the namespaces go to ready shards at once, without a drain or a quiet period.
 *
 * A Lease ages on the leader's own clock, from when it saw the last renewal, and only while the leader is sure to reach
 * the API server. Every write is conditional, so a shard that renews before its Lease is taken is Ready again.
 */
import { type LeaseState, type ObservedLease, isHeldBySharder } from '../../membership/lease-state';

export type LeasePhase =
  /** Its shard holds and renews it. The shard keeps its namespaces, and may get more. */
  | 'Ready'
  /** Not renewed for its duration. The shard keeps its namespaces, and gets no more. */
  | 'Expired'
  /** Not renewed for twice its duration, so the shard has stopped working. The sharder takes or releases it. */
  | 'Uncertain'
  /**
   * The sharder holds and renews it while the shard's namespaces fail over, so that a pod of the same name cannot resume
   * work in the middle of a move.
   */
  | 'Held'
  /** No move needs it. It is held a little longer, for a create that was admitted before the move and lands after it. */
  | 'Lingering'
  /** The shard's objects are listed once more, since a watch may have missed some. Then the sharder releases it. */
  | 'Searching'
  /** The shard released it less than `rejoinSeconds` ago, and keeps its namespaces in case it comes back. */
  | 'Rejoining'
  /** Nobody holds it. The shard is dead, and a move of its namespaces takes the Lease first. */
  | 'Released'
  /** Dead for a minute. The sharder deletes it. */
  | 'Orphaned';

/** `label` writes the state label, and `take` also renews. */
export type LeaseAction = 'label' | 'take' | 'search' | 'release' | 'delete';

/** What the leader knows of its own hold on a Lease. */
export interface HoldFacts {
  /** A move needs it now. */
  readonly isClaimed: boolean;
  /** When a move last did. */
  readonly neededAt: number | undefined;
  /** When this leader last took or renewed it. */
  readonly takenAt: number | undefined;
  /** `unavailable` while the ring is not being sharded. */
  readonly search: 'unavailable' | 'due' | 'running' | 'done';
}

export interface LeaseFacts {
  readonly lease: ObservedLease;
  readonly state: LeaseState;
  readonly isRejoining: boolean;
  /** Some shard of the ring could take over this one's work. */
  readonly hasReadyShard: boolean;
  readonly hold: HoldFacts;
  readonly now: number;
  readonly renewEveryMs: number;
  readonly lingerMs: number;
}

export interface LeaseStep {
  readonly phase: LeasePhase;
  readonly action: LeaseAction | undefined;
}

export function nextLeaseStep(facts: LeaseFacts): LeaseStep {
  const { lease, state } = facts;
  const label = lease.stateLabel === state ? undefined : 'label';
  switch (state) {
    case 'ready':
      return { phase: 'Ready', action: label };
    case 'expired':
      return { phase: 'Expired', action: label };
    case 'uncertain':
      // With no shard to fail over to it is released, not taken: the shard counts as dead, but can return at once.
      return { phase: 'Uncertain', action: label ?? (facts.hasReadyShard ? 'take' : 'release') };
    case 'dead':
    case 'orphaned': {
      if (facts.isRejoining) return { phase: 'Rejoining', action: label };
      const held = isHeldBySharder(lease) ? whileHeld(facts) : undefined;
      if (held?.action) return held;
      if (state === 'orphaned') return { phase: 'Orphaned', action: label ?? 'delete' };
      return { phase: held?.phase ?? 'Released', action: label };
    }
  }
}

function whileHeld({ lease, hold, now, renewEveryMs, lingerMs }: LeaseFacts): LeaseStep {
  const renew = now - (hold.takenAt ?? -Infinity) > renewEveryMs ? 'take' : undefined;
  if (hold.isClaimed) return { phase: 'Held', action: renew };
  if (hold.search === 'running') return { phase: 'Searching', action: renew };
  if (now - (hold.neededAt ?? lease.changedAt) < lingerMs) return { phase: 'Lingering', action: undefined };
  // One search for each time that it is taken, or a namespace that cannot be moved would lock the pod out for good.
  const action = { unavailable: undefined, due: 'search', done: 'release' } as const;
  return { phase: 'Searching', action: action[hold.search] };
}
