/** What scaling a ring would bring under each placement. Nothing here reads or writes. */
import type { Hash } from '../placement/hash-ring';
import { loadsOf } from '../placement/loads';
import { type Targets, type WeighedNamespace, place } from '../placement/balanced';
import { placeByHash } from '../placement/by-hash';
import type { Unit } from '../placement/shares/units';
import { restartsFor, settled } from './sidecar/scaling';

type Placer = (namespaces: readonly WeighedNamespace[], ready: readonly string[]) => Targets;

export interface Scaling {
  /** What new shards are named after. */
  readonly workload: string;
  readonly namespaces: readonly WeighedNamespace[];
  /** The shards that there are. */
  readonly shards: readonly string[];
  /** Starts from a fresh placement on this many shards, and not from what there is. */
  readonly from: number | undefined;
  readonly to: number;
  /** In a sidecar ring: the buckets and named keys that those namespaces are in. */
  readonly units?: readonly Unit[];
}

/** The last shards go, or new ones come with names like a StatefulSet's. */
function resized(workload: string, shards: readonly string[], count: number): string[] {
  const names = new Set(shards.slice(0, count));
  for (let index = 0; names.size < count; index++) names.add(`${workload}-${index}`);
  return [...names];
}

function settle(placer: Placer, namespaces: readonly WeighedNamespace[], ready: readonly string[]): WeighedNamespace[] {
  const apply = (before: readonly WeighedNamespace[], part: keyof Targets) => {
    const targets = placer(before, ready)[part];
    return before.map((namespace) => ({ ...namespace, shard: targets.get(namespace.name) ?? namespace.shard }));
  };
  return apply(apply(namespaces, 'immediate'), 'handovers');
}

interface Change extends Partial<ReturnType<typeof restartsFor>> {
  readonly before: readonly WeighedNamespace[];
  readonly after: readonly WeighedNamespace[];
}

/**
 * @param fresh - the shards of a fresh placement, if the plan starts from one
 * @param hash - set for Hash placement
 */
function changeOf({ namespaces, units }: Scaling, fresh: string[] | undefined, ready: string[], hash?: Hash): Change {
  const unplaced = <T>(things: readonly T[]) => things.map((thing) => ({ ...thing, shard: undefined }));
  if (units) {
    const placed = (some: readonly Unit[]) => {
      const homes = new Map(some.flatMap((unit) => unit.namespaces.map((name) => [name, unit.shard])));
      return namespaces.map((namespace) => ({ ...namespace, shard: homes.get(namespace.name) }));
    };
    const start = fresh ? settled(unplaced(units), fresh, hash).units : units;
    const end = settled(start, ready, hash);
    return { before: placed(start), after: placed(end.units), ...restartsFor(end.transfers, ready) };
  }
  const placer: Placer = (all, shards) => {
    const healthOf = (shard: string) => (shards.includes(shard) ? ('ready' as const) : ('dead' as const));
    const members = { ready: shards, live: shards, healthOf };
    return hash ? placeByHash(all, members, hash) : place(all, members);
  };
  const before = fresh ? settle(placer, unplaced(namespaces), fresh) : namespaces;
  return { before, after: settle(placer, before, ready) };
}

function outcome(scaling: Scaling, hash?: Hash) {
  const { workload, shards, from, to } = scaling;
  const fresh = from === undefined ? undefined : resized(workload, [], from);
  const ready = resized(workload, fresh ?? shards, to);
  const { before, after, ...price } = changeOf(scaling, fresh, ready, hash);

  const loads = loadsOf(after, ready);
  const moves = after.flatMap(({ name, shard, weight = 0 }, index) => {
    const origin = before[index]?.shard;
    return origin === undefined || origin === shard ? [] : { namespace: name, from: origin, to: shard, weight };
  });
  return {
    imbalance: Math.round(loads.imbalance * 1000) / 1000,
    idleShards: [...loads.shards.values()].filter(({ load }) => load === 0).length,
    movedWeight: moves.reduce((sum, { weight }) => sum + weight, 0),
    oversized: loads.oversized,
    shards: [...loads.shards].map(([name, load]) => ({ name, ...load })),
    moves,
    ...price,
  };
}

export function forecast(scaling: Scaling, hash: Hash) {
  const { namespaces, shards, from = shards.length, to } = scaling;
  return {
    from,
    to,
    namespaces: namespaces.length,
    weight: namespaces.reduce((sum, { weight = 0 }) => sum + weight, 0),
    hash: outcome(scaling, hash),
    balanced: outcome(scaling),
  };
}

export type Forecast = ReturnType<typeof forecast>;
