/** Asks the planner where the buckets of a sidecar ring should be. */
import type { Cordon } from '../../api/labels';
import type { Pool } from '../../api/ring/pools';
import { type Hash, MOST_NAMED } from '../../api/shares/map';
import { poolOfShard } from '../../membership/pod-names';
import { HashRing } from '../hash-ring';
import { type Placer, type Target, planMoves } from '../planner';
import type { Fleet } from '../pools';
import { type Imbalance, imbalanceOf, rebalanced, spread } from './balance';
import type { Unit } from './units';

export interface Candidate {
  readonly name: string;
  readonly pool: string | undefined;
  readonly cordon: Cordon | undefined;
  /**
   * - `Receives`: it is at work, and can restart.
   * - `Keeps`: it keeps its share, and gets only buckets that no shard has ever had.
   * - `GivesUp`: it retires, has had no pod for too long, or is a canary that keeps crashing.
   */
  readonly role: 'Receives' | 'Keeps' | 'GivesUp';
}

export interface BucketMoves {
  readonly moves: ReadonlyMap<Unit, Target>;
  readonly imbalance: Imbalance | undefined;
}

export interface TargetFacts {
  readonly units: readonly Unit[];
  readonly shards: readonly Candidate[];
  readonly pools: readonly Pool[];
  /** Set for `placement: Hash`. */
  readonly hash: Hash | undefined;
  /** How far above the optimum a shard's weight can be by chance. */
  readonly noise?: number;
}

/** A round has one donor, or a quarter of a large ring. */
export const mostDonors = (shards: number): number => Math.max(1, Math.floor(shards / 4));

/** @param isReady - whether it counts as ready. Any other is live, unless it gives its share up. */
export function fleetOf<T extends Candidate>(
  shards: readonly T[],
  pools: readonly Pool[],
  isReady: (shard: T) => boolean,
): Fleet {
  const ready = new Set(shards.filter(isReady).map(({ name }) => name));
  const live = new Set(shards.filter(({ role }) => role !== 'GivesUp').map(({ name }) => name));
  const cordons = new Map(shards.flatMap(({ name, cordon }) => (cordon ? [[name, cordon] as const] : [])));
  const healthOf = (name: string) => (ready.has(name) ? 'ready' : live.has(name) ? 'unsure' : 'dead');
  return { ready: [...ready], live: [...live], healthOf, cordons, pools };
}

export function targetsOf({ units, shards, pools, hash, noise = 0 }: TargetFacts): BucketMoves {
  const imbalances = new Set<Imbalance | undefined>();
  const filling = new Set<string>();

  const placer: Placer<Unit> = (batch, { ready, healthOf }) => {
    const [immediate, handovers] = [new Map<string, string>(), new Map<string, string>()];
    const [arriving, own]: [Unit[], Unit[]] = [[], []];
    for (const unit of batch) {
      const { name, shard, pin } = unit;
      const health = shard === undefined ? 'dead' : healthOf(shard);
      const isPinnedAway = pin !== undefined && pin !== shard && ready.includes(pin);
      if (isPinnedAway) (health === 'dead' ? immediate : handovers).set(name, pin);
      else if (health === 'dead') arriving.push(unit);
      else if (health === 'ready') own.push(unit);
    }
    if (arriving.length > 0 && ready.length > 0) {
      for (const [{ name }, to] of hash ? byHash(arriving, ready, hash) : spread(arriving, ready, units)) {
        immediate.set(name, to);
        filling.add(to);
      }
    }
    // Balance is judged only once the pending moves are made. Pins are excepted, as one that keeps changing can wait
    // for hours.
    if (own.length === 0 || ready.some((shard) => filling.has(shard))) return { immediate, handovers };
    // A shard that is away for a moment has to come back to the same buckets.
    const isAway = ({ pool, role, cordon }: Candidate) =>
      pool === poolOfShard(pools, ready[0] ?? '') && role === 'Keeps' && !cordon;
    if (hash && shards.some(isAway)) return { immediate, handovers };

    const placed = hash ? byHash(own, ready, hash) : rebalanced(own, ready);
    const changed = [...placed].filter(([unit, to]) => to !== unit.shard);
    for (const [{ name }, to] of changed) handovers.set(name, to);
    if (changed.length > 0) imbalances.add(hash ? 'NewShard' : imbalanceOf(own, ready, noise));
    return { immediate, handovers };
  };

  // An eviction needs no help from the shard, so every one can give.
  const plan = (some: readonly Unit[], isReady: (shard: Candidate) => boolean) =>
    planMoves(some, fleetOf(shards, pools, isReady), placer, () => true);
  // A canary has to show that it works before it gets anything.
  const isCanary = ({ pool }: Candidate) => pools.some(({ name, percent }) => name === pool && percent !== undefined);
  const first = plan(
    units.filter(({ shard }) => shard === undefined),
    (one) => one.role === 'Receives' || (one.role === 'Keeps' && !isCanary(one)),
  );
  const later = plan(
    withNamesFreed(units).filter(({ shard }) => shard !== undefined),
    ({ role }) => role === 'Receives',
  );

  const moves = new Map<Unit, Target>();
  for (const unit of units) {
    const target = first.get(unit.name) ?? later.get(unit.name);
    if (target) moves.set(unit, target);
  }
  const imbalance = (['NewShard', 'IdleShard', 'Drift'] as const).find((one) => imbalances.has(one));
  return { moves, imbalance };
}

/** Once the map can name no more keys, those whose namespaces have gone return to their buckets' shards. */
function withNamesFreed(units: readonly Unit[]): readonly Unit[] {
  if (units.filter(({ isNamed }) => isNamed).length < MOST_NAMED) return units;
  const homeOf = (key: Unit) => units.find(({ space, bucket }) => space === key.space && bucket === key.bucket);
  return units.map((unit) =>
    unit.isNamed && unit.namespaces.length === 0 ? { ...unit, pin: homeOf(unit)?.shard } : unit,
  );
}

function byHash(units: readonly Unit[], shards: readonly string[], hash: Hash): Map<Unit, string> {
  const ring = new HashRing(shards, hash);
  return new Map(units.map((unit) => [unit, ring.shardFor(`${unit.bucket}`) ?? '']));
}
