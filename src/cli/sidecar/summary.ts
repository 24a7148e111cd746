/** What `status` says of a sidecar ring. */
import { DEFAULT_POOL } from '../../api/ring/pools';
import { loadsOf } from '../../placement/loads';
import type { PoolState } from '../../placement/pool-states';
import type { CountedNamespace, Census } from '../census';
import {
  type Summary,
  type Surroundings,
  lapsedPinsOf,
  namespacesOn,
  podsOutside,
  ringSummary,
} from '../status/summary';
import { refusalsOf } from './refusals';
import type { RingShares } from './shares';

export function summarizeSidecars(shares: RingShares, census: Census, surroundings: Surroundings = {}): Summary {
  const { ring, members, reports, nextReports } = shares;
  const { pools } = ring;
  const namespaces = [...census.namespaces.values()];
  const names = members.map(({ name }) => name);
  const cordons = new Map(members.flatMap(({ name, cordon }) => (cordon ? [[name, cordon]] : [])));
  const { shards: loads, imbalance, oversized } = loadsOf(namespaces, names, { pools, cordons });
  const pods = new Set(members.flatMap(({ pod, follower }) => [pod, follower]));

  return {
    ...ringSummary(ring, surroundings, imbalance),
    pools: pools.length > 0 ? poolStates(shares, namespaces) : undefined,
    shards: members.map((member) => ({
      ...member,
      pool: pools.length > 0 ? (member.pool ?? DEFAULT_POOL) : undefined,
      load: loads.get(member.name)?.load ?? 0,
      sidecar: reports.get(member.name),
      nextSidecar: nextReports.get(member.name),
      serves: surroundings.isListed?.(member.name) ? namespacesOn(ring, namespaces, member.name) : undefined,
    })),
    round: ring.status?.round,
    podsWithoutShard: podsOutside(surroundings, (pod) => pods.has(pod)),
    moves: namespaces
      .filter(({ shard, draining }) => draining || shard === undefined)
      .map(({ name, shard }) => ({ namespace: name, shard, phase: shard === undefined ? 'homeless' : 'leaving' })),
    // Until the sharder has written the shards, every pin would seem to name none.
    lapsedPins: lapsedPinsOf(ring, namespaces, (pin) => names.length === 0 || names.includes(pin)),
    refused: refusalsOf(reports),
    oversized,
  };
}

/** The default pool comes first. */
function poolStates({ ring, members }: RingShares, namespaces: readonly CountedNamespace[]): PoolState[] {
  const shardsOf = (pool: string | undefined) => members.filter((member) => member.pool === pool);
  const hasBuckets = (pool: string | undefined) => shardsOf(pool).some(({ buckets }) => buckets > 0);
  return [undefined, ...ring.pools].map((pool) => {
    const own = namespaces.filter((namespace) => namespace.pool === pool?.name);
    const unserved = own.filter(({ shard }) => shard === undefined).length;
    const mayFallBack = pool !== undefined && pool.fallback !== false && pool.percent !== 0;
    return {
      name: pool?.name ?? DEFAULT_POOL,
      readyShards: shardsOf(pool?.name).filter(({ state }) => state === 'AtWork').length,
      namespaces: own.length,
      load: own.reduce((sum, { weight }) => sum + weight, 0),
      unserved,
      isFallingBack: mayFallBack && !hasBuckets(pool.name) && hasBuckets(undefined),
    };
  });
}
