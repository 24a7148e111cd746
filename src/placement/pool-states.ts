/** How each pool and each drain of a ring fares, for its status, its metrics and shardctl. */
import { DEFAULT_POOL } from '../api/ring/pools';
import { isLive } from '../membership/membership';
import type { WeighedNamespace } from './balanced';
import { type Fleet, Subsets } from './pools';

export interface PoolState {
  readonly name: string;
  readonly readyShards: number;
  /** Those that belong to it, wherever they are now. */
  readonly namespaces: number;
  readonly load: number;
  /** Those among them that have no live shard, and that no ready one may take. */
  readonly unserved: number;
  /** It has no ready shard, and the default pool stands in for it, or still has its namespaces. */
  readonly isFallingBack: boolean;
}

/** The default pool comes first. A ring without pools has none. */
export function poolStatesOf(all: Iterable<WeighedNamespace>, fleet: Fleet): PoolState[] {
  const { pools = [], healthOf } = fleet;
  if (pools.length === 0) return [];
  const subsets = new Subsets(fleet);
  const namespaces = [...all];
  return [undefined, ...pools.map(({ name }) => name)].map((pool) => {
    const own = namespaces.filter((namespace) => namespace.pool === pool);
    const readyShards = subsets.all.reduce((sum, subset) => sum + (subset.pool === pool ? subset.ready.length : 0), 0);
    const hasShard = ({ shard }: WeighedNamespace) => shard !== undefined && isLive(healthOf(shard));
    return {
      name: pool ?? DEFAULT_POOL,
      readyShards,
      namespaces: own.length,
      load: own.reduce((sum, { weight = 0 }) => sum + weight, 0),
      unserved: subsets.bestFor(pool) ? 0 : own.filter((namespace) => !hasShard(namespace)).length,
      isFallingBack:
        readyShards === 0 && (subsets.bestFor(pool) !== undefined || own.some(({ shard }) => subsets.ofShard(shard))),
    };
  });
}

/** The shards that are being drained, and have a namespace that no other shard may take. */
export function blockedDrainsOf(namespaces: Iterable<WeighedNamespace>, fleet: Fleet): string[] {
  if (![...(fleet.cordons?.values() ?? [])].includes('Draining')) return [];
  const subsets = new Subsets(fleet);
  const blocked = [...namespaces].filter(({ shard, pool }) => {
    const best = subsets.bestFor(pool);
    return subsets.ofShard(shard)?.cordon === 'Draining' && (!best || best.cordon !== undefined);
  });
  return [...new Set(blocked.flatMap(({ shard }) => shard ?? []))];
}
