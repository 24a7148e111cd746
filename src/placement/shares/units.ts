/** What a sidecar ring moves as a whole: a bucket, or a key that the map names. */
import { type Pool, percentileOf } from '../../api/ring/pools';
import { BUCKETS, type Hash, MOST_NAMED, type Position, type Shares, bucketOf, positionId } from '../../api/shares/map';

export interface PlacedNamespace {
  readonly name: string;
  readonly at: Position;
  readonly weight: number | undefined;
  readonly pin?: string | undefined;
}

export interface Unit {
  /** For a named key, its `positionId`, which never equals a bucket's name. */
  readonly name: string;
  readonly space: string;
  readonly bucket: number;
  /** It is a key, and not a whole bucket. */
  readonly isNamed?: boolean;
  readonly shard: string | undefined;
  readonly pool: string | undefined;
  weight: number;
  pin?: string;
  readonly namespaces: string[];
}

/** A key with this fraction of a shard's load can leave a bucket that it shares with a heavier key. */
const HEAVY = 0.05;

/** "" and each pool that has a selector, in the order in which a Namespace is matched: whole pools come first. */
export function spacesOf(pools: readonly Pool[]) {
  const selecting = pools.toSorted((a, b) => Number(a.percent !== undefined) - Number(b.percent !== undefined));
  return selecting.flatMap(({ name, namespaceSelector }) =>
    namespaceSelector ? { name, selector: namespaceSelector } : [],
  );
}

/** A `percent` is a run of buckets from a start that the pool's name gives, so raising it only adds. */
export function poolFinder(pools: readonly Pool[], space: string): (bucket: number) => string | undefined {
  const own = pools.find(({ name }) => name === space);
  if (own && own.percent === undefined) return () => own.name;
  const runs = pools
    .filter((pool) => pool === own || !pool.namespaceSelector)
    .map(({ name, percent = 0 }) => ({
      name,
      start: Math.floor((percentileOf(name, '') * BUCKETS) / 100),
      length: Math.round((percent * BUCKETS) / 100),
    }));
  return (bucket) => runs.find(({ start, length }) => (bucket - start + BUCKETS) % BUCKETS < length)?.name;
}

export interface UnitFacts {
  readonly shares: Shares;
  readonly pools: readonly Pool[];
  readonly namespaces: readonly PlacedNamespace[];
  readonly shards: readonly { readonly name: string }[];
  readonly hash: Hash;
}

/** Every bucket of every space, in order, and then the keys that are named or should be. */
export function unitsOf({ shares, pools, namespaces, shards, hash }: UnitFacts): Unit[] {
  const spaces = new Set(['', ...spacesOf(pools).map(({ name }) => name), ...shares.buckets.keys()]);
  const buckets = new Map(
    [...spaces].map((space) => {
      const [poolOf, owners] = [poolFinder(pools, space), shares.buckets.get(space)];
      const unitOf = (_: unknown, bucket: number): Unit => ({
        name: `${bucket} ${space}`,
        space,
        bucket,
        shard: owners?.[bucket],
        pool: poolOf(bucket),
        weight: 0,
        namespaces: [],
      });
      return [space, Array.from({ length: BUCKETS }, unitOf)];
    }),
  );

  const keys = new Map<string, Unit>();
  const keyAt = (at: Position): Unit | undefined => {
    const [name, home] = [positionId(at), buckets.get(at.space)?.[bucketOf(hash, at.key)]];
    if (home && !keys.has(name))
      keys.set(name, { ...home, name, isNamed: true, shard: shares.named.get(name) ?? home.shard, namespaces: [] });
    return keys.get(name);
  };
  for (const id of shares.named.keys())
    keyAt({ space: id.slice(0, id.indexOf('/')), key: id.slice(id.indexOf('/') + 1) });
  // Of a group's pins, that of the first by name counts.
  for (const { name, at, weight = 0, pin } of namespaces.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const key = keyAt(at);
    if (!key) continue;
    key.weight += weight;
    key.namespaces.push(name);
    if (shards.some((shard) => shard.name === pin)) key.pin ??= pin;
  }

  const heavy = (HEAVY * [...keys.values()].reduce((sum, { weight }) => sum + weight, 0)) / shards.length;
  let room = MOST_NAMED - shares.named.size;
  const apart = [...keys.values()]
    .sort((a, b) => b.weight - a.weight)
    .filter((key) => {
      const home = buckets.get(key.space)?.[key.bucket];
      if (!home || shares.named.has(key.name)) return true;
      if ((key.pin !== undefined || (home.weight > 0 && key.weight > heavy)) && room-- > 0) return true;
      home.weight += key.weight;
      home.namespaces.push(...key.namespaces);
      return false;
    });
  return [...[...buckets.values()].flat(), ...apart];
}

/** The shares after these moves. A key is named only while it is not on its bucket's shard, or is pinned there. */
export function sharesAfter(shares: Shares, units: readonly Unit[], targets: ReadonlyMap<Unit, string>): Shares {
  const buckets = new Map([...shares.buckets].map(([space, owners]) => [space, [...owners]]));
  for (const [{ space, bucket, isNamed }, to] of targets) {
    if (isNamed) continue;
    const owners = buckets.get(space) ?? Array<string | undefined>(BUCKETS).fill(undefined);
    buckets.set(space, owners);
    owners[bucket] = to;
  }
  const named = units.flatMap((unit): [string, string][] => {
    const shard = targets.get(unit) ?? unit.shard;
    const isApart = unit.pin !== undefined || shard !== buckets.get(unit.space)?.[unit.bucket];
    return unit.isNamed && shard !== undefined && isApart ? [[unit.name, shard]] : [];
  });
  return { buckets, named: new Map(named) };
}
