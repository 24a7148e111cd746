/** The state of each shard, from its two Leases and their pods. */
import { type Cordon, cordonOf } from '../../api/labels';
import { reportOf } from '../../api/reports/sidecar';
import type { ResolvedRing } from '../../api/ring/resolved';
import type { ShardState } from '../../api/ring/shard-status';
import { claimName, reservationName } from '../../api/shares/leases';
import type { ShardMap, Shares } from '../../api/shares/map';
import { type Pod, isEnding, isPodReady, revisionOf, templateOf } from '../../kube/pods';
import type { Lease } from '../../kube/resource';
import type { Candidate } from '../../placement/shares/targets';
import { type Members, ordinalOf, surplusOf } from './members';
import { type Holder, stateOf } from './shard-state';
import type { Timers } from './waits';

export interface Shard extends Candidate {
  readonly state: ShardState;
  /** Why it is not at work. */
  readonly message: string | undefined;
  /** For how long it has been at work, or has not. */
  readonly forMs: number;
  /** For how long a follower has waited beside its holder. */
  readonly followedMs: number | undefined;
  readonly cordon: Cordon | undefined;
  readonly claim: Holder | undefined;
  readonly reservation: Holder | undefined;
  readonly buckets: number;
  /** If its pod is evicted now, another comes. */
  readonly canRestart: boolean;
  readonly isRetiring: boolean;
  /**
   * In a `percent` pool, the pod template that kept crashing. It may run well without a share, and must not get the
   * share back for that.
   */
  readonly failedTemplate: string | undefined;
}

export interface ShardFacts {
  readonly ring: ResolvedRing;
  readonly map: ShardMap;
  readonly mapUid: string;
  readonly members: Members;
  readonly pods: readonly Pod[];
  readonly lease: (name: string) => Lease | undefined;
  /** In its own durations, since a Lease was renewed. */
  readonly ageOf: (name: string) => number;
  readonly timers: Timers;
}

const DEFAULT_REJOIN_MS = 300_000;
/** How long a `percent` pool may keep crashing before the default pool takes its namespaces. */
const FALLBACK_MS = 60_000;
const FELL_BACK = {
  state: 'Crashing',
  message: 'its controller kept crashing with its share, which it gets back once its pod template changes',
} as const;
const SCALE_IN_MS = 10_000;

export function hasCurrentView(
  lease: Lease,
  shard: string,
  { map, mapUid }: Pick<ShardFacts, 'map' | 'mapUid'>,
): boolean {
  const { view } = reportOf(lease.metadata.annotations) ?? {};
  return view?.map === mapUid && view.revision === map.shards[shard]?.revision;
}

/** How often each shard is named. */
function tally(shards: readonly (string | undefined)[]): ReadonlyMap<string | undefined, number> {
  const counts = new Map<string | undefined, number>();
  for (const one of shards) counts.set(one, (counts.get(one) ?? 0) + 1);
  return counts;
}

/** They are asked for several times a second. */
const bucketCounts = new WeakMap<Shares, ReturnType<typeof tally>>();

export function shardsOf(facts: ShardFacts): Shard[] {
  const { ring, map, members, timers } = facts;
  const counts = bucketCounts.get(map.shares) ?? tally([...map.shares.buckets.values()].flat());
  bucketCounts.set(map.shares, counts);
  const seen = Object.entries(map.shards).map(([name, { workload }]) => {
    const claim = holderOf(claimName(name), name, facts);
    const reserved = holderOf(reservationName(name), name, facts);
    const reservation = reserved?.pod && !isEnding(reserved.pod) && !reserved.isOverdue ? reserved : undefined;
    const obstacle = members.all.find((one) => one.name === workload)?.obstacle;
    return {
      name,
      workload,
      claim,
      reservation,
      buckets: counts.get(name) ?? 0,
      ...stateOf(claim, reservation, obstacle),
    };
  });

  return seen.map(({ workload, ...shard }): Shard => {
    const { name, state, claim, reservation, buckets } = shard;
    const member = members.all.find((one) => one.name === workload);
    const siblings = seen.filter((one) => one.workload === workload);
    const vacant = siblings.filter((one) => one.state === 'Vacant').sort((a, b) => a.buckets - b.buckets);
    const surplus = surplusOf(member, siblings);
    const ended = vacant.filter((one) => surplus.canBe(one.name)).slice(0, surplus.count);
    // The pods of one scale-in end moments apart, and each round would restart the receivers.
    const waitsForOthers =
      ended.length > 0 && ended.length < surplus.count && timers.elapsed(`scaling in ${workload}`) < SCALE_IN_MS;
    const isRetiring = !waitsForOthers && ended.some((one) => one.name === name);
    const isReady = (one: string) =>
      facts.pods.some((pod) => pod.metadata.name === one && isPodReady(pod) && !isEnding(pod));
    const canRestart =
      !member?.isOrdered || siblings.every((one) => ordinalOf(one.name) >= ordinalOf(name) || isReady(one.name));

    const pool = ring.pools.find((one) => one.name === workload);
    const lasted = (what: string, isSo: boolean) => (isSo ? timers.elapsed(`${what} ${name}`) : undefined);
    const forMs = timers.elapsed(`${state === 'AtWork' ? 'at work' : 'not at work'} ${name}`);
    // At zero replicas no pod is awaited.
    const vacantMs = lasted('vacant', state === 'Vacant' && member?.replicas !== 0);
    const isAbandoned = (vacantMs ?? -1) >= rejoinMs(name, buckets, facts);
    const failedTemplate = pool?.percent === undefined ? undefined : failedTemplateOf(shard, facts);
    const hasFailed = failedTemplate !== undefined;
    // A shard without a share has shown nothing yet, so it has to stay at work for a while.
    const receives = state === 'AtWork' && canRestart && (buckets > 0 || forMs >= ring.sharding.settleSeconds * 1000);
    return {
      ...shard,
      ...(hasFailed && state === 'AtWork' && FELL_BACK),
      failedTemplate,
      forMs,
      canRestart,
      isRetiring,
      followedMs: lasted('followed', claim !== undefined && reservation !== undefined),
      pool: pool?.name,
      cordon: cordonOf(facts.lease(claimName(name))?.metadata.annotations),
      role: isRetiring || isAbandoned || hasFailed || !member ? 'GivesUp' : receives ? 'Receives' : 'Keeps',
    };
  });
}

function failedTemplateOf(
  { name, state, claim, reservation }: Pick<Shard, 'name' | 'state' | 'claim' | 'reservation'>,
  { map, timers }: ShardFacts,
): string | undefined {
  const pod = (claim ?? reservation)?.pod;
  const template = pod ? (templateOf(pod) ?? revisionOf(pod)) : map.failed?.[name];
  const keepsCrashing = state === 'Crashing' && timers.elapsed(`crashing ${name}`) >= FALLBACK_MS;
  return keepsCrashing || template === map.failed?.[name] ? template : undefined;
}

/**
 * How long a vacant shard keeps its share. A shard that the sharder has restarted gets at least the default, or a short
 * `rejoinTime` would take its new share away again in every round.
 */
function rejoinMs(shard: string, buckets: number, facts: ShardFacts): number {
  const statedMs = facts.ring.sharding.rejoinSeconds * 1000 || DEFAULT_REJOIN_MS;
  const lease = facts.lease(claimName(shard));
  if (!lease || hasCurrentView(lease, shard, facts)) return statedMs;
  const hasShare = buckets > 0 || [...facts.map.shares.named.values()].includes(shard);
  return hasShare ? Math.max(statedMs, DEFAULT_REJOIN_MS) : statedMs;
}

function holderOf(name: string, shard: string, facts: ShardFacts): Holder | undefined {
  const lease = facts.lease(name);
  const uid = lease?.spec?.holderIdentity;
  if (!lease || !uid) return undefined;
  return {
    pod: facts.pods.find(({ metadata }) => metadata.uid === uid),
    report: reportOf(lease.metadata.annotations),
    isCurrent: hasCurrentView(lease, shard, facts),
    isOverdue: facts.ageOf(name) >= 1,
  };
}
