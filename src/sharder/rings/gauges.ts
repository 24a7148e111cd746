import { DEFAULT_POOL } from '../../api/ring/pools';
import type { RingStatus } from '../../api/ring/schema';
import { LEASE_STATES } from '../../membership/lease-state';
import type { Loads } from '../../placement/loads';
import type { Membership } from '../../membership/membership';
import { poolOfShard } from '../../membership/pod-names';
import type { SharderMetrics } from '../context';
import type { ServedRing } from './served-ring';
import { type Progress, blockedIn, shardCounts } from './status';

export interface RingState {
  readonly ring: ServedRing;
  readonly status: RingStatus | undefined;
  readonly membership: Membership;
  readonly progress: Progress | undefined;
  readonly loads: Loads | undefined;
}

const MOST_BLOCKED_OBJECTS = 10;

export function setRingGauges(metrics: SharderMetrics, state: RingState): void {
  const { ring, status, membership, progress, loads } = state;
  const labels = { controllerring: ring.name };
  const identity = { ...labels, uid: ring.uid };
  metrics.generation.set(identity, ring.generation);
  metrics.observedGeneration.set(identity, status?.observedGeneration ?? 0);
  const { shards, availableShards } = shardCounts(state);
  metrics.shards.set(identity, shards);
  metrics.availableShards.set(identity, availableShards);
  for (const { type, reason, status: truth } of status?.conditions ?? []) {
    metrics.condition.set({ ...labels, type, reason }, Number(truth === 'True'));
  }

  const { members } = progress?.sidecars ?? {};
  for (const { name: shard, state, cordon, pool = DEFAULT_POOL } of members ?? []) {
    metrics.shardAtWork.set({ ...labels, shard }, Number(state === 'AtWork'));
    if (cordon) metrics.cordoned.set({ ...labels, shard }, 1);
    if (ring.pools.length > 0) metrics.shardPool.set({ ...labels, pool, shard }, 1);
  }
  for (const lease of members ? [] : membership.leases) {
    const shard = { ...labels, namespace: lease.namespace, shard: lease.name };
    metrics.shardInfo.set({ ...shard, uid: lease.uid }, 1);
    const actual = membership.stateOf(lease);
    for (const candidate of LEASE_STATES)
      metrics.shardState.set({ ...shard, state: candidate }, Number(candidate === actual));
    if (lease.cordon) metrics.cordoned.set({ ...labels, shard: lease.name }, 1);
    const pool = poolOfShard(membership.pools, lease.name) ?? DEFAULT_POOL;
    if (ring.pools.length > 0) metrics.shardPool.set({ ...labels, pool, shard: lease.name }, 1);
  }
  for (const { name: pool, readyShards, namespaces, load } of progress?.pools ?? []) {
    metrics.poolShards.set({ ...labels, pool }, readyShards);
    metrics.poolNamespaces.set({ ...labels, pool }, namespaces);
    metrics.poolLoad.set({ ...labels, pool }, load);
  }

  if (progress) {
    metrics.strays.set(labels, progress.unassignedObjects);
    metrics.stuckDrains.set(labels, progress.stuck.length);
    for (const { object, cause } of blockedIn(progress, MOST_BLOCKED_OBJECTS)) {
      metrics.blocked.set({ ...labels, object, cause }, 1);
    }
  }
  if (!loads) return;
  metrics.imbalance.set(labels, loads.imbalance);
  metrics.oversized.set(labels, loads.oversized.length);
  for (const [shard, { load, namespaces }] of loads.shards) {
    // Any other name comes from labels, which anybody may have written.
    if (!members && !membership.leaseOf(shard)) continue;
    metrics.load.set({ ...labels, shard }, load);
    metrics.namespaces.set({ ...labels, shard }, namespaces);
  }
}
