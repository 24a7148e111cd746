import { labelValue } from '../api/names';
import {
  type ClearView,
  DEFAULT_LEASE_MS,
  type TimedLease,
  isHeldByShard,
  isTaken,
  leaseState,
  watchedSince,
} from './lease-state';

/**
 * What may be done about a shard's name.
 * - `ready`: it may be given work.
 * - `unsure`: it may still be working, or be about to: it keeps what it has and gets nothing more.
 * - `dead`: its work may be moved, once the sharder has taken its Lease.
 * - `taken`: dead, and its Lease names the sharder as holder.
 */
export type Standing = 'ready' | 'unsure' | 'dead' | 'taken';

export const isLive = (standing: Standing): boolean => standing === 'ready' || standing === 'unsure';

/** A Lease that somebody else deleted. Its shard may be working still, and create it again. */
export interface VanishedLease extends Pick<TimedLease, 'ring' | 'namespace' | 'name' | 'durationMs'> {
  readonly vanishedAt: number;
}

export interface MembershipRules {
  /** The only namespace whose Leases count, if the ring names one. */
  readonly namespace: string | undefined;
  readonly rejoinMs: number;
}

/** Who the shards of one ring are, at one moment. */
export class Membership {
  /** The Leases that count. */
  readonly leases: readonly TimedLease[];
  /** Leases that carry the ring's label but are in another namespace, or whose name cannot be a label value. */
  readonly ignored: readonly TimedLease[];
  /** Sets of Leases that share a name. While there is one, labels are ambiguous and nothing may move. */
  readonly clashes: readonly (readonly TimedLease[])[];
  /** Sorted. */
  readonly ready: readonly string[];
  /** The ready shards, and the unsure ones that we have seen a Lease of. Sorted. */
  readonly live: readonly string[];

  private readonly byName = new Map<string, TimedLease[]>();
  private readonly vanished: ReadonlyMap<string, VanishedLease>;
  private readonly standings = new Map<string, Standing>();

  constructor(
    leases: readonly TimedLease[],
    vanished: readonly VanishedLease[],
    private readonly rules: MembershipRules,
    private readonly view: ClearView,
  ) {
    const counts = ({ namespace, name }: TimedLease | VanishedLease) =>
      namespace === (rules.namespace ?? namespace) && labelValue.safeParse(name).success;
    this.leases = leases.filter(counts);
    this.ignored = this.leases.length === leases.length ? [] : leases.filter((lease) => !counts(lease));
    this.vanished = new Map(vanished.filter(counts).map((lease) => [lease.name, lease]));
    for (const lease of this.leases) this.byName.set(lease.name, [...(this.byName.get(lease.name) ?? []), lease]);
    this.clashes = [...this.byName.values()].filter((namesakes) => namesakes.length > 1);

    const names = [...new Set([...this.byName.keys(), ...this.vanished.keys()])].sort();
    this.ready = names.filter((name) => this.standingOf(name) === 'ready');
    this.live = names.filter((name) => isLive(this.standingOf(name)));
  }

  /** How many Leases are ready, expired or uncertain. */
  get available(): number {
    return this.leases.filter(isHeldByShard).length;
  }

  /** Changes whenever the standing of any name does. All names without a Lease die at once, so one stands for them. */
  get signature(): string {
    return JSON.stringify([this.ready, this.live, this.clashes.length, this.standingOf('')]);
  }

  leaseOf(name: string): TimedLease | undefined {
    return this.byName.get(name)?.[0];
  }

  /** Where a shard of this name would put its Lease, if we can know. */
  namespaceOf(name: string): string | undefined {
    return this.rules.namespace ?? (this.leaseOf(name) ?? this.vanished.get(name))?.namespace;
  }

  isRejoining({ releasedAt }: TimedLease): boolean {
    const { rejoinMs } = this.rules;
    return releasedAt !== undefined && rejoinMs > 0 && watchedSince(releasedAt, this.view) < rejoinMs;
  }

  readonly standingOf = (name: string): Standing => {
    const standing = this.standings.get(name) ?? this.judge(name);
    this.standings.set(name, standing);
    return standing;
  };

  private judge(name: string): Standing {
    const [lease, namesake] = this.byName.get(name) ?? [];
    if (namesake) return 'unsure';
    if (!lease) return this.judgeMissing(name);
    if (isHeldByShard(lease)) return leaseState(lease, this.view) === 'ready' ? 'ready' : 'unsure';
    if (isTaken(lease)) return 'taken';
    return this.isRejoining(lease) ? 'unsure' : 'dead';
  }

  /** Of a name that we never saw, we know only that it has had no Lease for as long as we have watched. */
  private judgeMissing(name: string): Standing {
    const peers = this.leases.filter(isHeldByShard).map((lease) => lease.durationMs);
    const usual = peers.length > 0 ? Math.max(...peers) : DEFAULT_LEASE_MS;
    const { vanishedAt = -Infinity, durationMs = 0 } = this.vanished.get(name) ?? {};
    // A released Lease lasts a second, which says nothing of how long its shard would work without one.
    return watchedSince(vanishedAt, this.view) >= 2 * Math.max(durationMs, usual) ? 'dead' : 'unsure';
  }
}
