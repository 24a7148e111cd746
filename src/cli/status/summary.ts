/** What `status` says of one ring. This is also its JSON, so fields are only ever added. */
import { DEFAULT_POOL } from '../../api/ring/pools';
import type { SidecarReport } from '../../api/reports/sidecar';
import { keyOf } from '../../kube/resource';
import { isLive } from '../../membership/membership';
import { deploymentOf, poolOfShard } from '../../membership/pod-names';
import { loadsOf } from '../../placement/loads';
import { poolStatesOf } from '../../placement/pool-states';
import { type Pod, whyNotShard } from '../checks/pods';
import { type Leadership, describeAbsence } from '../leader';
import { refusalsOf } from '../reports';
import type { RingWithStatus, Survey } from '../survey';

/** Each is undefined if the user may not read it. */
export interface Surroundings {
  readonly leadership?: Leadership;
  /** The members' pods that are not ready shards. */
  readonly pods?: readonly Pod[];
  /** Whether to name this shard's namespaces. */
  readonly isListed?: (shard: string) => boolean;
}

/** `suggest` is for what a sidecar has observed. */
const withoutRecord = (report: SidecarReport | undefined) => report && { ...report, observed: undefined };

export function summarize(survey: Survey, { leadership, pods, isListed }: Surroundings = {}) {
  const { ring, reports, membership } = survey;
  const { name, kind, sharding, pools } = ring;
  const byNamespace = kind.placesNamespaces;
  const namespaces = byNamespace ? [...survey.namespaces.values()] : [];
  const { shards: loads, imbalance, oversized } = loadsOf(namespaces, membership.ready, membership);
  const leases = membership.leases.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const states = new Map(leases.map(({ name, stateLabel = 'unknown' }) => [name, stateLabel]));
  const names = new Set([...states.keys(), ...(byNamespace ? loads : survey.held).keys()]);
  const { conditions, problems } = verdictOf(ring, leadership);
  const isBalanced = sharding.placement === 'Balanced';
  // A StatefulSet's pod comes back under its name, and a Deployment's does not.
  const mayReturn = (shard: string) =>
    isLive(membership.healthOf(shard)) || (membership.leaseOf(shard) !== undefined && !deploymentOf(shard));
  const namespacesOn = (shard: string) =>
    namespaces
      .filter((one) => one.shard === shard)
      .map(({ name, weight, pin }) => ({ name, weight, pin: isBalanced ? pin : undefined }));

  return {
    name,
    key: sharding.key,
    sidecar: kind.hasSidecars ? { observe: kind.observes } : undefined,
    placement: byNamespace ? sharding.placement : undefined,
    weightBy: byNamespace ? sharding.weightBy : undefined,
    leader: leadership,
    ready: conditions.some(({ type, status }) => type === 'Ready' && status === 'True'),
    pausedSince: ring.pausedSince,
    imbalance: byNamespace ? Math.round(imbalance * 1000) / 1000 : undefined,
    pools: pools.length > 0 ? poolStatesOf(namespaces, membership) : undefined,
    shards: [...names].map((shard) => ({
      name: shard,
      state: states.get(shard) ?? 'gone',
      cordon: membership.cordons.get(shard),
      pool: pools.length > 0 ? (poolOfShard(pools, shard) ?? DEFAULT_POOL) : undefined,
      namespaces: byNamespace ? (loads.get(shard)?.namespaces ?? 0) : undefined,
      load: (byNamespace ? loads.get(shard)?.load : survey.held.get(shard)) ?? 0,
      sidecar: withoutRecord(reports.get(shard)),
      serves: isListed?.(shard) ? namespacesOn(shard) : undefined,
    })),
    podsWithoutShard: pods
      ?.filter(({ metadata }) => !isLive(membership.healthOf(metadata.name)))
      .map((pod) => ({ pod: keyOf(pod.metadata), why: whyNotShard(pod) })),
    moves: namespaces
      .filter(({ shard, draining, strays }) => draining || strays > 0 || !shard || !membership.ready.includes(shard))
      .map(({ name, shard, draining }) => {
        const isHome = shard !== undefined && membership.ready.includes(shard);
        return { namespace: name, shard, phase: draining ? 'leaving' : isHome ? 'arriving' : 'homeless' } as const;
      }),
    lapsedPins: namespaces.flatMap(({ name, pin }) =>
      pin === undefined || !isBalanced || mayReturn(pin) ? [] : { namespace: name, pin },
    ),
    strays: kind.labelsObjects ? survey.strays : undefined,
    refused: kind.hasSidecars ? refusalsOf(reports) : undefined,
    oversized,
    problems,
  };
}

export type Summary = ReturnType<typeof summarize>;

/** A ring's conditions count only while a sharder leads, and has seen the spec. */
export function verdictOf(ring: RingWithStatus, leadership: Leadership | undefined) {
  const { status, generation, sharderNamespace } = ring;
  const outdated = (reason: string, message: string) => ({ conditions: [], problems: [{ reason, message }] });
  if (leadership && !leadership.isLeading) return outdated('NoLeader', describeAbsence(leadership, sharderNamespace));
  if (status?.observedGeneration !== generation) {
    return outdated('NotObserved', 'No sharder has seen this spec: is one running?');
  }
  const conditions = status?.conditions ?? [];
  const faults = conditions.filter((condition) => condition.status === 'False');
  return { conditions, problems: faults.map(({ reason, message }) => ({ reason, message })) };
}
