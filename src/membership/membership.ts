import type { Cordon } from '../api/labels';
import { labelValue } from '../api/names';
import type { Pool } from '../api/ring/pools';
import type { ResolvedRing } from '../api/ring/resolved';
import {
  type ConnectedPeriod,
  DEFAULT_LEASE_MS,
  type LeaseState,
  type ObservedLease,
  type StoredLease,
  connectedMsSince,
  isHeldByShard,
  isHeldBySharder,
  leaseState,
  observeLease,
  shardLease,
} from './lease-state';
import { workloadOf } from './pod-names';

/**
 * What may be done about a shard, by its name.
 * - `ready`: it may be given work.
 * - `unsure`: it may still be working, or be about to: it keeps what it has and gets nothing more.
 * - `dead`: its work may be moved, once the sharder has taken its Lease.
 * - `taken`: dead, and its Lease names the sharder as holder.
 */
export type ShardHealth = 'ready' | 'unsure' | 'dead' | 'taken';

export const isLive = (health: ShardHealth): boolean => health === 'ready' || health === 'unsure';

/** A Lease that somebody else deleted. Its shard may be working still, and create it again. */
export interface DeletedLease extends Pick<ObservedLease, 'ring' | 'namespace' | 'name' | 'shardsDurationMs'> {
  readonly deletedAt: number;
  /** The longest that it was missing within one earlier connected period. */
  readonly missingEarlierMs: number;
}

export interface MembershipRules {
  /** The only namespace whose Leases count, if the ring names one. */
  readonly namespace: string | undefined;
  readonly rejoinMs: number;
  readonly pools?: readonly Pool[];
  readonly removedPools?: readonly string[];
}

export type ShardSets = Pick<Membership, 'ready' | 'live'>;

export const haveSameShards = (a: ShardSets, b: ShardSets): boolean =>
  a.ready.join() === b.ready.join() && a.live.join() === b.live.join();

const LONGEST_GUESS_MS = 120_000;

/** Who the shards of one ring are, at one moment. */
export class Membership {
  /**
   * For admission and shardctl, which do not time the Leases, and so go by the leader's labels on them. To them a name
   * without a Lease is dead.
   */
  static asLabelled(
    { name, members, pools, removedPools }: Pick<ResolvedRing, 'name' | 'members' | 'pools' | 'removedPools'>,
    all: Iterable<StoredLease>,
  ): Membership {
    const leases = [...all].map(shardLease).filter(({ ring }) => ring === name);
    return new Membership(
      leases.map((lease) => observeLease(undefined, lease, 0)),
      [],
      { namespace: members?.namespace, rejoinMs: 0, pools, removedPools },
      { since: 0, until: 0, longestEarlierMs: Infinity },
    );
  }

  /** The Leases that count. */
  readonly leases: readonly ObservedLease[];
  /** Leases that carry the ring's label but are in another namespace, or whose name cannot be a label value. */
  readonly ignored: readonly ObservedLease[];
  /** Sets of Leases that share a name. While there is one, labels are ambiguous and nothing may move. */
  readonly clashes: readonly (readonly ObservedLease[])[];
  /** Sorted. */
  readonly ready: readonly string[];
  /** The ready shards, and the unsure ones that we have seen a Lease of. Sorted. */
  readonly live: readonly string[];
  /** The pools that have left the ring, and still have a live shard. */
  readonly removedPools: readonly string[];
  /** The ring's pools and the removed ones. A removed pool selects no namespace. */
  readonly pools: readonly Pool[];
  /** The shards that are cordoned. */
  readonly cordons: ReadonlyMap<string, Cordon>;

  private readonly byName = new Map<string, ObservedLease[]>();
  private readonly deleted: ReadonlyMap<string, DeletedLease>;
  private peerDurationsMs?: readonly number[];
  private readonly health = new Map<string, ShardHealth>();

  constructor(
    leases: readonly ObservedLease[],
    deleted: readonly DeletedLease[],
    private readonly rules: MembershipRules,
    private readonly period: ConnectedPeriod,
  ) {
    const counts = ({ namespace, name }: ObservedLease | DeletedLease) =>
      namespace === (rules.namespace ?? namespace) && labelValue.safeParse(name).success;
    this.leases = leases.filter(counts);
    this.ignored = this.leases.length === leases.length ? [] : leases.filter((lease) => !counts(lease));
    this.deleted = new Map(deleted.filter(counts).map((lease) => [lease.name, lease]));
    for (const lease of this.leases) this.byName.set(lease.name, [...(this.byName.get(lease.name) ?? []), lease]);
    this.clashes = [...this.byName.values()].filter((sameName) => sameName.length > 1);

    const names = [...new Set([...this.byName.keys(), ...this.deleted.keys()])].sort();
    this.ready = names.filter((name) => this.healthOf(name) === 'ready');
    this.live = names.filter((name) => isLive(this.healthOf(name)));
    this.removedPools = (rules.removedPools ?? []).filter((pool) => this.live.some((one) => workloadOf(one) === pool));
    this.pools = [...(rules.pools ?? []), ...this.removedPools.map((name) => ({ name, percent: 0 }))];
    // A removed pool's shards are drained, so that no pin keeps a namespace there.
    const cordonOf = ({ name, cordon }: ObservedLease) =>
      this.removedPools.some((pool) => pool === workloadOf(name)) ? 'Draining' : cordon;
    const cordons = this.leases.map((lease) => [lease.name, cordonOf(lease)] as const);
    this.cordons = new Map(cordons.filter((entry): entry is [string, Cordon] => entry[1] !== undefined));
  }

  /** The only namespace whose Leases count, if the ring names one. */
  get namespace(): string | undefined {
    return this.rules.namespace;
  }

  /** How many Leases are ready, expired or uncertain. */
  get available(): number {
    return this.leases.filter(isHeldByShard).length;
  }

  readonly healthOf = (name: string): ShardHealth => {
    const health = this.health.get(name) ?? this.judge(name);
    this.health.set(name, health);
    return health;
  };

  /** Whether the same shards are ready, live, dead and cordoned in both. */
  isSameAs(other: Membership): boolean {
    return (
      haveSameShards(this, other) &&
      this.clashes.length === other.clashes.length &&
      [...this.cordons].join() === [...other.cordons].join() &&
      // All names that never had a Lease turn from unsure to dead at one moment, so '' stands for them.
      this.healthOf('') === other.healthOf('')
    );
  }

  leaseOf(name: string): ObservedLease | undefined {
    return this.byName.get(name)?.[0];
  }

  stateOf(lease: ObservedLease): LeaseState {
    return leaseState(lease, this.period);
  }

  /** Where a shard of this name would put its Lease, if we can know. */
  namespaceOf(name: string): string | undefined {
    return this.rules.namespace ?? (this.leaseOf(name) ?? this.deleted.get(name))?.namespace;
  }

  isRejoining({ releasedAt }: ObservedLease): boolean {
    const { rejoinMs } = this.rules;
    return releasedAt !== undefined && rejoinMs > 0 && connectedMsSince(releasedAt, this.period) < rejoinMs;
  }

  private judge(name: string): ShardHealth {
    const [lease, sameName] = this.byName.get(name) ?? [];
    if (sameName) return 'unsure';
    if (!lease) return this.judgeMissing(name);
    if (isHeldByShard(lease)) return this.stateOf(lease) === 'ready' ? 'ready' : 'unsure';
    if (isHeldBySharder(lease)) return 'taken';
    return this.isRejoining(lease) ? 'unsure' : 'dead';
  }

  /** A name that has gone without a Lease for two durations stays dead until it has one, even through an outage. */
  private judgeMissing(name: string): ShardHealth {
    const neverSeen = { deletedAt: -Infinity, missingEarlierMs: this.period.longestEarlierMs };
    const deleted = this.deleted.get(name);
    const { deletedAt, missingEarlierMs } = deleted ?? neverSeen;
    const missingMs = Math.max(missingEarlierMs, connectedMsSince(deletedAt, this.period));
    return missingMs >= 2 * (deleted?.shardsDurationMs ?? this.guessDurationMs()) ? 'dead' : 'unsure';
  }

  /** For a shard whose Lease we never saw. The median, and a bounded one, so that no single peer decides. */
  private guessDurationMs(): number {
    this.peerDurationsMs ??= this.leases
      .filter(isHeldByShard)
      .map(({ durationMs }) => durationMs)
      .sort((a, b) => a - b);
    const medianMs = this.peerDurationsMs[(this.peerDurationsMs.length - 1) >> 1];
    return Math.min(medianMs ?? DEFAULT_LEASE_MS, LONGEST_GUESS_MS);
  }
}
