/** Which pods of a sidecar ring have to go. */
import { reportOf } from '../../api/reports/sidecar';
import { electsLeader } from '../../api/ring/sidecar';
import { claimName } from '../../api/shares/leases';
import type { RoundReason } from '../../api/shares/map';
import { type Pod, isEnding } from '../../kube/pods';
import { hasSidecarOf } from './members';
import type { Holder } from './shard-state';
import type { Shard, ShardFacts } from './shards';

export type EvictionReason = RoundReason | 'NewShare' | 'NoShard';

export interface Eviction {
  readonly pod: Pod;
  readonly shard: string | undefined;
  readonly reason: EvictionReason;
  /**
   * - `Try`: only find out whether it is allowed by now.
   * - `Ask`: a refusal stands.
   * - `Insist`: namespaces go unserved meanwhile, so after a while of refusals the pod is deleted, as a rollout would.
   */
  readonly manner: 'Try' | 'Ask' | 'Insist';
}

/** Longer than a pod takes to reserve a shard again, and than it takes us to notice a watch that has stalled. */
const WITHOUT_LEASE_MS = 60_000;

export function evictionsOf(facts: ShardFacts, shards: readonly Shard[], waitsToEvict: readonly string[]): Eviction[] {
  const { ring, map, pods, timers } = facts;
  const running = (holder: Holder | undefined) => (holder?.pod && !isEnding(holder.pod) ? [holder.pod] : []);
  const startsEarly = electsLeader(ring.spec.sidecar ?? {});

  const ofShards = shards.flatMap(({ name: shard, claim, reservation, canRestart }): Eviction[] => {
    const stale = claim?.isCurrent ? [] : running(claim);
    if (map.round && Object.hasOwn(map.round.donors, shard)) {
      const { reason } = map.round;
      return stale.map((pod) => ({ pod, shard, reason, manner: reason === 'Unserved' ? 'Insist' : 'Ask' }));
    }
    // A pod whose controller has not started takes a fresh view by itself.
    if (startsEarly && reservation?.report?.view && !reservation.isCurrent) stale.push(...running(reservation));
    if (stale.length > 0)
      return canRestart ? stale.map((pod) => ({ pod, shard, reason: 'NewShare', manner: 'Insist' })) : [];
    return waitsToEvict.includes(shard)
      ? running(claim).map((pod) => ({ pod, shard, reason: 'NewShare', manner: 'Try' }))
      : [];
  });

  const holders = new Set(shards.flatMap(({ claim, reservation }) => [claim?.pod, reservation?.pod]));
  const withoutShard = pods
    .filter(
      (pod) =>
        hasSidecarOf(ring.name, pod.metadata) && pod.status?.phase === 'Running' && !isEnding(pod) && !holders.has(pod),
    )
    .flatMap((pod): Eviction[] => {
      const { name, uid } = pod.metadata;
      // The shard's Lease ran out, or the sidecar released it for a controller that hangs. The Lease still has the last
      // report.
      const lost = shards.find(
        (one) => !one.claim && reportOf(facts.lease(claimName(one.name))?.metadata.annotations)?.podUid === uid,
      );
      const isDue = timers.elapsed(`without Lease ${name} ${uid}`) >= WITHOUT_LEASE_MS || lost !== undefined;
      return isDue && (lost?.canRestart ?? true)
        ? [{ pod, shard: lost?.name, reason: 'NoShard', manner: 'Insist' }]
        : [];
    });
  return [...ofShards, ...withoutShard];
}
