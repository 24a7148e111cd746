import { NOT_CALLING } from '../../api/reports/advice';
import { CONDITIONS, type Condition, type ConditionType, type Fault } from '../../api/ring/conditions';
import { DEFAULT_POOL } from '../../api/ring/pools';
import { type BlockedObject, MOST_BLOCKED, type RingStatus } from '../../api/ring/schema';
import type { RoundStatus, ShardStatus } from '../../api/ring/shard-status';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { listSome } from '../../api/validation';
import { LONGEST_LEASE_MS } from '../../membership/lease-state';
import type { Membership } from '../../membership/membership';
import type { PoolState } from '../../placement/pool-states';

/** How far the sharding of a ring has got. */
export interface Progress {
  /** Namespaces that are not yet where they should be. */
  readonly moving: number;
  readonly unassignedObjects: number;
  /** Those objects, and by the last sweep the objects of namespaces whose move has not reached them yet. */
  readonly objectsToAssign?: number;
  /** Until every object has been listed once, the counts may be too low. */
  readonly swept: boolean;
  /** One for each namespace with a drain that was not acknowledged. */
  readonly stuck: readonly BlockedObject[];
  /** One for each namespace in which a label cannot be written. */
  readonly refused: readonly BlockedObject[];
  /** One sentence for each namespace or resource for which a request keeps failing otherwise. */
  readonly failing: readonly string[];
  /** Resources that the sharder may not watch. */
  readonly unwatched: readonly string[];
  readonly pools?: readonly PoolState[];
  /** The shards that are being drained, and have nowhere to send a namespace. */
  readonly blockedDrains?: readonly string[];
  /** Under `weightBy: Load`, a new leader moves nothing for balance until it has seen enough reports. */
  readonly isMeasuring?: boolean;
  /** What a sidecar ring is waiting for. */
  readonly waiting?: Fault<'Converged'> | undefined;
  /** In a sidecar ring, whose shards are not those of `membership`. */
  readonly sidecars?: {
    readonly members: readonly ShardStatus[];
    readonly round?: RoundStatus | undefined;
    readonly membersFault?: Fault<'Ready'> | undefined;
    readonly shardsFault?: Fault<'ShardsAvailable'> | undefined;
    readonly fitFault?: Fault<'ControllerFits'> | undefined;
  };
}

export interface RingFacts {
  readonly generation: number;
  readonly fault: Fault<'Ready'> | undefined;
  readonly membership: Membership;
  readonly isThrottled?: boolean;
  readonly isPaused?: boolean;
  readonly sidecar?: SidecarSpec | undefined;
  /** For `status.knownPools`. */
  readonly knownPools?: readonly string[];
  /** The resources at which the ring's ownership chains come apart. */
  readonly splitAt: readonly string[];
  /** Undefined while a fault keeps the ring from being sharded. */
  readonly progress: Progress | undefined;
}

const leaseNames = (leases: Membership['leases']) =>
  listSome(leases.map(({ namespace, name }) => `${namespace}/${name}`));

const STOPPED = { reason: 'Stopped', message: 'Nothing moves until the ring is Ready.' } as const;

const THROTTLED = {
  reason: 'Throttled',
  message:
    "The API server is turning the sharder's requests away, so namespaces move slowly, failovers first. Give the " +
    'sharder more seats in API Priority and Fairness.',
} as const;

const PAUSED = {
  reason: 'Paused',
  message: 'No namespace leaves a live shard until "shardctl resume". Failovers and new namespaces go on.',
} as const;

const NOBODY_OBSERVES =
  "No sidecar observes. Check that the member's pod runs, and is of the same synth as the ring. If so, its " +
  `controller ${NOT_CALLING}.`;

const NO_STRAYS = 'A sidecar ring labels no objects, so it has no strays.';
const ALL_WELL = {
  labels: { converged: 'Every object is on its shard.', watched: 'Strays are reported as they appear.' },
  sidecars: { converged: 'Every namespace is served by its shard.', watched: NO_STRAYS },
  observing: { converged: 'The ring only observes, so nothing is placed.', watched: NO_STRAYS },
};

function readyFault({ fault, membership: { clashes }, progress }: RingFacts): Fault<'Ready'> | undefined {
  if (progress?.sidecars) return fault ?? progress.sidecars.membersFault;
  // Namespaces still move under these two faults, and not under a clash of Lease names.
  const isLesser = !fault || fault.reason === 'WebhookUnreachable' || fault.reason === 'WebhookContested';
  if (!isLesser || clashes.length === 0) return fault;
  return {
    reason: 'LeaseNameClash',
    message: `Nothing moves while Leases share a name: ${leaseNames(clashes.flat())}. Delete the wrong one, or set spec.members.`,
  };
}

function convergedFault({ progress, isThrottled, isPaused }: RingFacts): Fault<'Converged'> | undefined {
  if (!progress) return STOPPED;
  const { stuck, refused, failing } = progress;
  const sentences = [
    stuck.map(({ object, cause }) => `${cause} of ${object}`),
    [...refused.map(({ object, cause }) => `Cannot label ${object}: ${cause}`), ...failing],
  ].flatMap((some) => (some.length > 0 ? `${listSome(some, '; ')}.` : []));
  if (sentences.length > 0) {
    return { reason: stuck.length > 0 ? 'DrainNotAcknowledged' : 'WriteFailed', message: sentences.join(' ') };
  }
  const work = workLeft(progress);
  if (!work && progress.blockedDrains?.length) {
    const message = `No shard may take what is left on ${listSome(progress.blockedDrains)}: add or uncordon one.`;
    return { reason: 'DrainBlocked', message };
  }
  if (work?.reason !== 'Moving') return work;
  if (isThrottled) return THROTTLED;
  return isPaused ? { reason: 'Paused', message: `${work.message} Handovers are paused.` } : work;
}

function workLeft(progress: Progress): Fault<'Converged'> | undefined {
  const { moving, unassignedObjects, objectsToAssign = unassignedObjects, isMeasuring, waiting } = progress;
  if (waiting) return waiting;
  if (moving + unassignedObjects === 0) {
    return progress.swept ? undefined : { reason: 'Moving', message: "Listing the ring's objects." };
  }
  const sentences = [
    moving > 0 && `Namespaces to move: ${moving}.`,
    // A move that is only planned has no objects to assign yet.
    (objectsToAssign > 0 || moving === 0) && `Objects to assign: ${objectsToAssign}.`,
    moving > 0 && isMeasuring && "Measuring the shards' load.",
  ];
  return { reason: 'Moving', message: sentences.filter(Boolean).join(' ') };
}

function ignoredLeases({ ignored, namespace: home }: Membership): string {
  if (ignored.length === 0) return '';
  const isElsewhere = home !== undefined && ignored.some(({ namespace }) => namespace !== home);
  const rule = isElsewhere ? ` By spec.members, a shard's Lease has to be in ${home}.` : '';
  return ` Ignored, as they cannot be members: ${leaseNames(ignored)}.${rule}`;
}

function shardsFault({ membership, progress, sidecar }: RingFacts): Fault<'ShardsAvailable'> | undefined {
  const { shardsFault: ofSidecars, members } = progress?.sidecars ?? {};
  if (ofSidecars) return ofSidecars;
  if ((members ?? membership.ready).length === 0)
    return { reason: 'NoShards', message: sidecar?.observe ? NOBODY_OBSERVES : 'No shard holds a current Lease.' };
  const sentences = (progress?.pools ?? [])
    .filter(({ unserved }) => unserved > 0)
    .map(({ name, unserved }) => {
      const why = name === DEFAULT_POOL ? 'Every ready shard is in a pool' : `Pool ${name} has no ready shard to use`;
      return `${why}, so ${unserved} of the namespaces wait for one`;
    });
  return sentences.length > 0 ? { reason: 'PoolUnavailable', message: `${listSome(sentences, '; ')}.` } : undefined;
}

/** What an operator has to know of the shards, although the ring works. */
export function shardWarnings({ membership, progress }: Pick<RingFacts, 'membership' | 'progress'>) {
  const tooLong = membership.leases.filter(({ isTooLong }) => isTooLong);
  const removed = membership.removedPools;
  const fallingBack = (progress?.pools ?? []).filter((pool) => pool.isFallingBack && pool.namespaces > 0);
  return [
    tooLong.length > 0 && {
      reason: 'LeaseTooLong',
      message: `These Leases count as lasting ${LONGEST_LEASE_MS / 1000} s, although they state more: ${leaseNames(tooLong)}.`,
    },
    removed.length > 0 && {
      reason: 'PoolRemoved',
      message: `These pools have left the ring, so their pods get no namespace: ${listSome(removed)}. Delete each workload, or list it in spec.members.workloads.`,
    },
    fallingBack.length > 0 && {
      reason: 'PoolFallback',
      message: `These pools have no ready shard, so the default pool stands in: ${listSome(fallingBack.map(({ name }) => name))}.`,
    },
  ].filter((warning) => warning !== false);
}

function watchFault(progress: Progress | undefined): Fault<'StraysWatched'> | undefined {
  if (!progress) return STOPPED;
  if (progress.unwatched.length === 0) return undefined;
  return {
    reason: 'WatchForbidden',
    message: `The sharder may not watch ${listSome(progress.unwatched)}, so only its sweep finds strays. Grant it "watch".`,
  };
}

function chainFault({ splitAt }: RingFacts): Fault<'ChainsTogether'> | undefined {
  if (splitAt.length === 0) return undefined;
  return {
    reason: 'ChainsSplit',
    message: `Under key Object, ${listSome(splitAt)} go to other shards than their owners. Set spec.sharding.key to Namespace.`,
  };
}

/** As JSON has them, to be compared with what is stored. */
export function blockedIn(progress: Progress | undefined, most: number): BlockedObject[] {
  return [...(progress?.refused ?? []), ...(progress?.stuck ?? [])]
    .slice(0, most)
    .map(({ object, namespace, cause }) => ({ object, ...(namespace && { namespace }), cause }));
}

export function shardCounts({ membership, progress }: Pick<RingFacts, 'membership' | 'progress'>) {
  const { members } = progress?.sidecars ?? {};
  if (!members) return { shards: membership.leases.length, availableShards: membership.available };
  return { shards: members.length, availableShards: members.filter(({ state }) => state === 'AtWork').length };
}

/** The status of a ring. A condition keeps its transition time for as long as it keeps its status. */
export function ringStatus(facts: RingFacts, previous: RingStatus | undefined, timestamp: string): RingStatus {
  const { generation, membership, progress, knownPools = [] } = facts;
  const condition = <T extends ConditionType>(type: T, fault: Fault<T> | undefined, message: string): Condition => {
    const status = fault ? 'False' : 'True';
    const before = previous?.conditions?.find((old) => old.type === type && old.status === status);
    return {
      type,
      status,
      reason: fault?.reason ?? CONDITIONS[type].healthy,
      message: fault?.message ?? message,
      lastTransitionTime: before?.lastTransitionTime ?? timestamp,
      observedGeneration: generation,
    };
  };

  const { members, round, fitFault } = progress?.sidecars ?? {};
  const blocked = blockedIn(progress, MOST_BLOCKED);
  const ignored = ignoredLeases(membership);
  const noShards = shardsFault(facts);
  const allWell = !facts.sidecar ? ALL_WELL.labels : facts.sidecar.observe ? ALL_WELL.observing : ALL_WELL.sidecars;
  return {
    observedGeneration: generation,
    ...shardCounts(facts),
    ...(blocked.length > 0 && { blocked }),
    ...(members && { members: [...members] }),
    ...(round && { round }),
    ...(knownPools.length > 0 && { knownPools: [...knownPools] }),
    unassignedObjects: progress?.unassignedObjects ?? 0,
    conditions: [
      condition('Ready', readyFault(facts), 'The sharder serves this ring.'),
      condition(
        'ShardsAvailable',
        noShards && { ...noShards, message: noShards.message + ignored },
        [`Shards are ready for work.${ignored}`, ...shardWarnings(facts).map(({ message }) => message)].join(' '),
      ),
      condition('Converged', convergedFault(facts), allWell.converged),
      ...(members ? [condition('ControllerFits', fitFault, 'The sidecars have seen nothing that does not fit.')] : []),
      condition('StraysWatched', watchFault(progress), allWell.watched),
      condition('ChainsTogether', chainFault(facts), 'Every object goes to the shard of its owner.'),
      condition('HandoversAllowed', facts.isPaused ? PAUSED : undefined, 'The ring is not paused.'),
    ],
  };
}

/** The conditions that deserve a warning Event: faults, but not work in progress or the consequence of another fault. */
export function warningsOf({ conditions = [] }: RingStatus): Condition[] {
  const isConsequence = ({ type, reason }: Condition) =>
    reason === 'Moving' || reason === 'Stopped' || (type === 'Converged' && reason === 'Paused');
  return conditions.filter((condition) => condition.status === 'False' && !isConsequence(condition));
}
