/** What `status` says of one ring. This is also its JSON, so fields are only ever added. */
import type { SidecarReport } from '../../api/reports/sidecar';
import { DEFAULT_POOL } from '../../api/ring/pools';
import type { RoundStatus, ShardStatus } from '../../api/ring/shard-status';
import { keyOf } from '../../kube/resource';
import { isLive } from '../../membership/membership';
import { deploymentOf, poolOfShard } from '../../membership/pod-names';
import { loadsOf } from '../../placement/loads';
import { type PoolState, poolStatesOf } from '../../placement/pool-states';
import type { CountedNamespace } from '../census';
import { type Pod, whyNotShard } from '../checks/pods';
import { type Leadership, describeAbsence } from '../leader';
import type { RingWithStatus } from '../ring';
import { type Refusal, refusalsOf } from '../sidecar/refusals';
import type { Survey } from '../survey';

/** The fields of `ShardStatus` are set in a sidecar ring. */
export interface ShardSummary extends Partial<Omit<ShardStatus, 'state'>> {
  readonly name: string;
  readonly state: string;
  readonly load: number;
  /** The reports of the pod that holds it, and of the one that has reserved it. */
  readonly sidecar?: SidecarReport;
  readonly nextSidecar?: SidecarReport;
  readonly serves?: ReturnType<typeof namespacesOn>;
}

export interface Summary extends ReturnType<typeof ringSummary> {
  readonly pools?: readonly PoolState[];
  readonly shards: readonly ShardSummary[];
  readonly round?: RoundStatus;
  readonly podsWithoutShard: ReturnType<typeof podsOutside>;
  readonly moves: readonly { namespace: string; shard?: string; phase: 'leaving' | 'arriving' | 'homeless' }[];
  readonly lapsedPins: ReturnType<typeof lapsedPinsOf>;
  readonly strays?: number;
  readonly refused?: readonly Refusal[];
  readonly oversized: readonly string[];
}

/** Each is undefined if the user may not read it. */
export interface Surroundings {
  readonly leadership?: Leadership;
  /** The members' pods that may not be shards. */
  readonly pods?: readonly Pod[];
  /** Whether to name this shard's namespaces. */
  readonly isListed?: (shard: string) => boolean;
}

/** The fields that come from the ring alone. */
export function ringSummary(ring: RingWithStatus, { leadership }: Surroundings, imbalance: number) {
  const { name, kind, sharding, pausedSince } = ring;
  const isPlaced = kind.placesNamespaces || kind.placesRoots;
  const { conditions, problems } = verdictOf(ring, leadership);
  return {
    name,
    key: sharding.key,
    sidecar: kind.hasSidecars ? { observe: kind.observes } : undefined,
    placement: isPlaced ? sharding.placement : undefined,
    weightBy: isPlaced ? sharding.weightBy : undefined,
    leader: leadership,
    ready: conditions.some(({ type, status }) => type === 'Ready' && status === 'True'),
    problems,
    pausedSince,
    imbalance: isPlaced ? Math.round(imbalance * 1000) / 1000 : undefined,
  };
}

const heedsPins = ({ sharding }: RingWithStatus) => sharding.placement === 'Balanced';

export const namespacesOn = (ring: RingWithStatus, namespaces: readonly CountedNamespace[], shard: string) =>
  namespaces
    .filter((one) => one.shard === shard)
    .map(({ name, weight, pin }) => ({ name, weight, pin: heedsPins(ring) ? pin : undefined }));

export const lapsedPinsOf = (
  ring: RingWithStatus,
  namespaces: readonly CountedNamespace[],
  isShard: (pin: string) => boolean,
) =>
  namespaces.flatMap(({ name, pin }) =>
    pin === undefined || !heedsPins(ring) || isShard(pin) ? [] : { namespace: name, pin },
  );

export const podsOutside = ({ pods }: Surroundings, hasShard: (pod: string) => boolean) =>
  pods
    ?.filter(({ metadata }) => !hasShard(metadata.name))
    .map((pod) => ({ pod: keyOf(pod.metadata), why: whyNotShard(pod) }));

/** Leaves out the recording, which `suggest` shows. */
const withoutRecord = (report: SidecarReport | undefined) => report && { ...report, observed: undefined };

/** Of a label ring, or one that only observes. */
export function summarize(survey: Survey, surroundings: Surroundings = {}): Summary {
  const { ring, reports, membership } = survey;
  const { kind, pools } = ring;
  const byNamespace = kind.placesNamespaces;
  const namespaces = byNamespace ? [...survey.namespaces.values()] : [];
  const { shards: loads, imbalance, oversized } = loadsOf(namespaces, membership.ready, membership);
  const leases = membership.leases.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const states = new Map(leases.map(({ name, stateLabel = 'unknown' }) => [name, stateLabel]));
  const names = new Set([...states.keys(), ...(byNamespace ? loads : survey.held).keys()]);
  // A StatefulSet's pod comes back under its name, and a Deployment's does not.
  const mayReturn = (shard: string) =>
    isLive(membership.healthOf(shard)) || (membership.leaseOf(shard) !== undefined && !deploymentOf(shard));

  return {
    ...ringSummary(ring, surroundings, imbalance),
    pools: pools.length > 0 ? poolStatesOf(namespaces, membership) : undefined,
    shards: [...names].map((shard) => ({
      name: shard,
      state: states.get(shard) ?? 'gone',
      cordon: membership.cordons.get(shard),
      pool: pools.length > 0 ? (poolOfShard(pools, shard) ?? DEFAULT_POOL) : undefined,
      namespaces: byNamespace ? (loads.get(shard)?.namespaces ?? 0) : undefined,
      load: (byNamespace ? loads.get(shard)?.load : survey.held.get(shard)) ?? 0,
      sidecar: withoutRecord(reports.get(shard)),
      serves: surroundings.isListed?.(shard) ? namespacesOn(ring, namespaces, shard) : undefined,
    })),
    podsWithoutShard: podsOutside(surroundings, (pod) => isLive(membership.healthOf(pod))),
    moves: namespaces
      .filter(({ shard, draining, strays }) => draining || strays > 0 || !shard || !membership.ready.includes(shard))
      .map(({ name, shard, draining }) => {
        const isHome = shard !== undefined && membership.ready.includes(shard);
        return { namespace: name, shard, phase: draining ? 'leaving' : isHome ? 'arriving' : 'homeless' };
      }),
    lapsedPins: lapsedPinsOf(ring, namespaces, mayReturn),
    strays: kind.labelsObjects ? survey.strays : undefined,
    refused: kind.hasSidecars ? refusalsOf(reports) : undefined,
    oversized,
  };
}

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
