/**
 * Decides where things should be, in both kinds of ring: namespaces in a label ring, and buckets in a sidecar ring. Pins,
 * pools, cordons and drains say which shards may have each thing, and a `Placer` chooses among those. When and how
 * anything moves is up to each kind's mover.
 */
import type { Cordon } from '../api/labels';
import { isLive } from '../membership/membership';
import { poolOfShard } from '../membership/pod-names';
import type { Targets, WeighedNamespace } from './balanced';
import { type Fleet, type Subset, Subsets } from './pools';

/** Balanced or Hash, for shards that are all alike. */
export type Placer<T = WeighedNamespace> = (things: readonly T[], shards: Fleet) => Targets;

export interface Target {
  readonly to: string;
  /** `Unserved`: it has no live shard. For any other reason, a live shard has to give it up. */
  readonly reason: 'Unserved' | 'Pin' | 'Drain' | 'Pool' | 'Rebalance';
}

/**
 * What should move, by name.
 * @param canGive - whether a live shard can give anything up now. By default it has to be ready.
 */
export function planMoves<T extends WeighedNamespace>(
  things: readonly T[],
  fleet: Fleet,
  placer: Placer<T>,
  canGive = (shard: string) => fleet.healthOf(shard) === 'ready',
): Map<string, Target> {
  const { pools = [], cordons = new Map<string, Cordon>(), healthOf } = fleet;
  const reasons = new Map<string, Target['reason']>();
  const pins = new Map(things.filter(({ pin }) => pin !== undefined).map(({ name, pin }) => [name, pin]));
  const moves = new Map<string, Target>();
  const note = ({ immediate, handovers }: Targets) => {
    for (const [name, to] of immediate) moves.set(name, { to, reason: reasons.get(name) ?? 'Unserved' });
    for (const [name, to] of handovers) moves.set(name, { to, reason: pins.get(name) === to ? 'Pin' : 'Rebalance' });
    return moves;
  };
  if (pools.length + cordons.size === 0) return note(placer(things, fleet));

  const subsets = new Subsets(fleet);
  const pinnedTo = pinsOf(things, subsets);
  const places = new Map(
    fleet.live.filter(canGive).map((shard) => [shard, { pool: poolOfShard(pools, shard), cordon: cordons.get(shard) }]),
  );
  const batches = new Map(subsets.all.map((subset) => [subset, [] as T[]]));
  for (const thing of things) {
    const { name, shard, pool } = thing;
    const pinned = pinnedTo(thing);
    const wanted = pinned ?? subsets.bestFor(pool);
    if (shard === undefined || !isLive(healthOf(shard))) {
      if (wanted) batches.get(wanted)?.push(thing);
      continue;
    }
    const [current, from] = [subsets.ofShard(shard), places.get(shard)];
    const reason = from && wanted && wanted !== current && reasonToLeave(thing, from, wanted, pinned !== undefined);
    if (reason) {
      reasons.set(name, reason);
      batches.get(wanted)?.push({ ...thing, shard: undefined });
    } else if (current && current.cordon === undefined) {
      // A namespace with no better place still counts towards its shard's load.
      batches.get(current)?.push(current === wanted ? thing : { ...thing, pin: shard, group: undefined });
    }
  }
  for (const [{ ready, live }, batch] of batches) note(placer(batch, { ready, live, healthOf }));
  return moves;
}

/**
 * Nothing leaves a live shard for a cordoned one. A shard that is cordoned and not drained keeps the namespaces of its
 * pool.
 */
function reasonToLeave(
  { shard, pin, pool }: WeighedNamespace,
  from: Pick<Subset, 'pool' | 'cordon'>,
  wanted: Subset,
  isPinned: boolean,
): Target['reason'] | undefined {
  if (wanted.cordon !== undefined) return undefined;
  if (from.cordon === 'Draining') return 'Drain';
  if (pin === shard) return undefined;
  if (isPinned) return 'Pin';
  // A pool whose shards are only restarting keeps what it has.
  return from.pool !== pool && from.pool !== wanted.pool ? 'Pool' : undefined;
}

/** A pin to an open shard counts for more than any pool, and takes the namespace's group along. */
function pinsOf(things: readonly WeighedNamespace[], subsets: Subsets) {
  const ownPinOf = ({ pin }: WeighedNamespace) => {
    const subset = subsets.ofShard(pin);
    return subset?.cordon === undefined ? subset : undefined;
  };
  const byGroup = new Map<string | undefined, Subset | undefined>();
  // As in Balanced placement, the first by name decides.
  for (const thing of things.filter(ownPinOf).sort((a, b) => (a.name < b.name ? 1 : -1))) {
    if (thing.group !== undefined) byGroup.set(thing.group, ownPinOf(thing));
  }
  return (thing: WeighedNamespace) => ownPinOf(thing) ?? byGroup.get(thing.group);
}
