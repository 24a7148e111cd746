/** What to write to a sidecar ring's map next. rounds.ts has the two steps of a move, and evictions.ts the pods' part. */
import { isDeepStrictEqual } from 'node:util';
import { weightOfRate } from '../../api/reports/load';
import type { ResolvedRing } from '../../api/ring/resolved';
import type { RoundStatus } from '../../api/ring/shard-status';
import { BUCKETS, type Hash, type Position, type ShardMap, shardAt } from '../../api/shares/map';
import type { Imbalance } from '../../placement/shares/balance';
import { type Candidate, mostDonors, targetsOf } from '../../placement/shares/targets';
import { type PlacedNamespace, spacesOf, unitsOf } from '../../placement/shares/units';
import { type Members, shardsToAdd } from './members';
import { type Change, type PlannedRound, begin, callOff, emptied, finish, planRound } from './rounds';
import type { Shard } from './shards';
import type { Pauses, Timers } from './waits';

export interface RingNamespace extends PlacedNamespace {
  /** Where its labels put it, if its record says otherwise. */
  readonly wanted: Position | undefined;
  readonly hasUnreadableRecord?: boolean;
}

export interface Facts {
  readonly now: number;
  readonly ring: ResolvedRing;
  readonly hash: Hash;
  readonly map: ShardMap;
  readonly members: Members;
  readonly shards: readonly Shard[];
  /** In a ring by object, the buckets that have roots. */
  readonly namespaces: readonly RingNamespace[];
  /** Set for a ring by object. */
  readonly objectTypes?: ShardMap['objectTypes'];
  /** No shard's Lease is held with a view that may include what the round moves. */
  readonly haveDonorsGone: boolean;
  /** Whether no unsharded replica can work beside the shards. Undefined while the sharder is finding out. */
  readonly mayInstall: boolean | undefined;
  /** For how long the weights have been those of the last count. Infinity before the first. */
  readonly countAgeMs: number;
  readonly isMeasuring: boolean;
  /** What the reported work of all namespaces weighs. */
  readonly load: number;
  readonly isPaused: boolean;
  /** The shards whose pods the Eviction API has refused to evict. */
  readonly blocked: ReadonlySet<string>;
  readonly timers: Timers;
  readonly pauses: Pauses;
}

export interface MapStep {
  /** Undefined if it stays as it is. */
  readonly map?: ShardMap;
  /**
   * A condition on the write, for which the Leases are read again from the API server. Buckets are given away only if
   * the donors have `Gone`. A round is called off only if a donor is `Left`, as otherwise an earlier leader may have
   * written the round's records.
   */
  readonly ifDonors?: 'Gone' | 'Left';
  readonly round?: RoundStatus;
  /** The shards whose eviction is to be tried as a dry run, until it is allowed. */
  readonly waitsToEvict?: readonly string[];
  /** The namespaces that have yet to move, in this round and in later ones. */
  readonly moving?: number;
  readonly needsCount?: boolean;
  /** The pauses to start once the round has started. */
  readonly pauses?: ReadonlyMap<string, number>;
}

/** How long a round waits for the shards of the last one, for a new shard, or for a rollout. */
const CALM_MS = 120_000;
/** For how long each imbalance has to last, and the first pause before it may be mended again. */
const BALANCING: Record<Imbalance, { readonly afterMs: number; readonly pauseMs: number }> = {
  NewShard: { afterMs: 0, pauseMs: 0 },
  IdleShard: { afterMs: 60_000, pauseMs: 120_000 },
  Drift: { afterMs: 600_000, pauseMs: 3_600_000 },
};
/** Reported load is smoothed already. */
const LOAD_DRIFT_MS = 45_000;
/** In events a second. On a quiet ring, a few events more on one shard look like an imbalance, and are worth no restart. */
const NOISY_RATE = 0.5;
/** The first pause between two moves of one namespace for the same reason. */
const NAMESPACE_PAUSE_MS = 30_000;
/**
 * A budget that lets one pod go at a time refuses every round with several donors, and only after one of them has
 * restarted.
 */
const [SEVERAL_DONORS, SEVERAL_DONORS_PAUSE_MS] = ['SeveralDonors', 3_600_000];

export function nextStep(facts: Facts): MapStep {
  const { map, shards } = facts;
  const next = { ...map, revision: map.revision + 1 };
  if (map.round) {
    const { reason, receivers } = map.round;
    const donors = Object.keys(map.round.donors);
    const moving = facts.namespaces.filter((one) => isMoving(facts, one)).length;
    const round = { reason, state: 'Restarting', donors, receivers, namespaces: moving } as const;
    if (facts.haveDonorsGone) return { map: finish(next), ifDonors: 'Gone', round, moving };
    const isRefused = reason !== 'Unserved' && donors.some((name) => facts.blocked.has(name));
    if (!isRefused) return { round, moving };
    const pauses = new Map(donors.length > 1 ? [[SEVERAL_DONORS, SEVERAL_DONORS_PAUSE_MS]] : []);
    return { map: callOff(next), ifDonors: 'Left', round, moving, pauses };
  }
  if (facts.members.missing.length > 0 && facts.members.all.length === 0) return {};

  const isEmpty = map.shares.buckets.size === 0;
  if (isEmpty && (facts.mayInstall === undefined || facts.countAgeMs === Infinity)) return {};
  if (!isEmpty && facts.mayInstall === false && shards.every(({ claim }) => !claim)) return { map: emptied(next) };
  // Another key or other owners put objects into other buckets, so no old view may be left when a new one is given.
  const isRehashed = !isDeepStrictEqual(map.objectTypes, facts.objectTypes);
  if (!isEmpty && isRehashed) return { map: emptied(next) };
  const kept = withMembers(withRules(isRehashed ? withTypes(next, facts) : next, facts), facts);
  const hasChanged = !isDeepStrictEqual(kept, next);
  if (!isEmpty) return hasChanged ? { map: kept } : nextRound(next, facts);

  // In one write, so that no pod starts with an empty view.
  const added = Object.entries(kept.shards).flatMap(([name, { workload }]) => {
    const pool = facts.ring.pools.find((one) => one.name === workload)?.name;
    return name in map.shards ? [] : ({ name, pool, cordon: undefined, role: 'Keeps' } as const);
  });
  const { units, changes } = changesOf({ ...facts, map: kept }, [...shards, ...added]);
  const first = facts.mayInstall ? planRound(changes, Infinity) : undefined;
  if (!first) return { map: hasChanged ? kept : undefined };
  const installed = finish(begin(kept, units, first));
  return {
    map: { ...installed, rules: kept.recordsSince === undefined ? undefined : rulesOf(facts.ring, installed) },
    ifDonors: 'Gone',
  };
}

const withTypes = (map: ShardMap, { objectTypes }: Facts): ShardMap => ({
  ...map,
  version: objectTypes ? 2 : 1,
  objectTypes,
});

function isMoving({ map, hash }: Facts, { name, at }: RingNamespace): boolean {
  const { round } = map;
  return (
    !!round && (Object.hasOwn(round.records, name) || shardAt(round.next, hash, at) !== shardAt(map.shares, hash, at))
  );
}

/**
 * A pool's selector takes effect once shards have all its buckets, or at once if its namespaces are to wait for their
 * own pool.
 */
function rulesOf({ pools, sharding }: ResolvedRing, map: ShardMap): ShardMap['rules'] {
  const waits = (name: string) => pools.some((pool) => pool.name === name && pool.fallback === false);
  const isGiven = (name: string) => map.shares.buckets.get(name)?.filter(Boolean).length === BUCKETS;
  const spaces = spacesOf(pools).filter(({ name }) => isGiven(name) || waits(name));
  const { groupByLabel, placement } = sharding;
  return { spaces, ...(groupByLabel !== undefined && placement === 'Balanced' && { groupByLabel }) };
}

/**
 * Rules on labels apply once every shard reads records. Until then, each record gives the placement that a shard
 * without records would.
 */
function withRules(map: ShardMap, facts: Facts): ShardMap {
  const { ring, shards } = facts;
  const { namespaceSelector: selector } = ring.spec;
  if (!isDeepStrictEqual(selector, map.selector))
    return withRules({ ...map, selector, selectorSince: map.revision }, facts);
  const needsRecords = spacesOf(ring.pools).length > 0 || ring.sharding.groupByLabel !== undefined;
  const { recordsSince } = map;
  if (recordsSince === undefined) return needsRecords ? { ...map, recordsSince: map.revision } : map;
  const goByRecords = Object.values(map.shards).every(({ revision }) => revision >= recordsSince);
  // A receiver has its new revision while its old pod still runs.
  const haveRestarted = shards.every(({ claim, role }) => (claim ? claim.isCurrent : role === 'GivesUp'));
  return goByRecords && (map.rules || haveRestarted) ? { ...map, rules: rulesOf(ring, map) } : map;
}

function withMembers(map: ShardMap, { members, shards }: Facts): ShardMap {
  const named = new Set(map.shares.named.values());
  const retired = shards.filter(({ name, isRetiring, buckets }) => isRetiring && buckets === 0 && !named.has(name));
  const staying = Object.entries(map.shards).filter(([name]) => !retired.some((shard) => shard.name === name));
  const added = members.all.flatMap((member) =>
    shardsToAdd(member, map).map((name) => [name, { workload: member.name, revision: map.revision }] as const),
  );
  const counted = Object.entries(map.scaled ?? {}).filter(([uid]) =>
    members.all.some((one) => one.statedCount?.uid === uid),
  );
  const failed = shards.flatMap(({ name, failedTemplate }) =>
    failedTemplate ? [[name, failedTemplate] as const] : [],
  );
  return {
    ...map,
    shards: Object.fromEntries([...staying, ...added]),
    ...(map.scaled && { scaled: Object.fromEntries(counted) }),
    ...((map.failed ?? failed.length > 0) && { failed: Object.fromEntries(failed) }),
  };
}

function changesOf(facts: Facts, candidates: readonly Candidate[]) {
  const { ring, map, hash, namespaces } = facts;
  const { pools } = ring;
  // A new pool has no namespace until its selector takes effect. So its buckets are not urgent, and wait for its shards
  // to be at work.
  const isNew = (space: string) =>
    space !== '' && map.shares.buckets.size > 0 && !map.rules?.spaces.some(({ name }) => name === space);
  const isAtWork = (name: string) => candidates.some(({ pool, role }) => pool === name && role === 'Receives');
  const waiting = new Set(spacesOf(pools).flatMap(({ name }) => (isNew(name) && !isAtWork(name) ? name : [])));
  const units = unitsOf({ shares: map.shares, pools, namespaces, shards: candidates, hash }).filter(
    ({ space, shard }) => shard !== undefined || !waiting.has(space),
  );
  const byHash = ring.sharding.placement === 'Hash' ? hash : undefined;
  const noise = Math.min(facts.load, NOISY_RATE * weightOfRate(ring.spec));
  const { moves, imbalance } = targetsOf({ units, shards: candidates, pools, hash: byHash, noise });
  const changes = [...moves].map(([unit, { to, reason }]): Change => ({
    reason: unit.shard === undefined && isNew(unit.space) ? 'Rules' : reason,
    from: unit.shard,
    to,
    unit,
    namespaces: unit.namespaces,
  }));
  return { units, changes, imbalance };
}

/** What labels and rules call for: a namespace whose record no longer fits its labels, or a view that has to be taken again. */
function relabellings({ map, hash, shards, namespaces }: Facts): Change[] {
  const receives = (name: string | undefined) =>
    shards.some((shard) => shard.name === name && shard.role === 'Receives');
  const rulesSince = Math.max(map.recordsSince ?? 0, map.selectorSince ?? 0);
  return [
    ...namespaces.flatMap(({ name, at, wanted }): Change[] => {
      const [from, to] = [at, wanted].map((position) => position && shardAt(map.shares, hash, position));
      if (!wanted || from === to || !receives(to)) return [];
      return [{ reason: 'Labels', from, to, record: { namespace: name, at: wanted }, namespaces: [name] }];
    }),
    ...shards.flatMap(({ name: from, claim }): Change[] => [
      ...((claim?.isCurrent && claim.report?.outdated) || []).map(
        (name) => ({ reason: map.objectTypes ? 'Owners' : 'Labels', from, namespaces: [name] }) as const,
      ),
      ...((map.shards[from]?.revision ?? 0) < rulesSince ? [{ reason: 'Rules', from, namespaces: [] } as const] : []),
    ]),
  ];
}

/**
 * A tenant can change its Namespace and its objects at will, so its moves back off. Other tenants' moves do not wait
 * for that.
 */
const pauseKeys = ({ reason, namespaces }: Change): string[] =>
  ['Pin', 'Labels', 'Owners'].includes(reason) ? namespaces.map((name) => `${reason} ${name}`) : [];

function nextRound(map: ShardMap, facts: Facts): MapStep {
  const { now, shards, timers, pauses, ring } = facts;
  const { units, changes, imbalance } = changesOf(facts, shards);
  const isBusy = (shard: Shard) =>
    (shard.role === 'Keeps' && shard.state !== 'Crashing' && shard.forMs < CALM_MS) ||
    (shard.followedMs ?? Infinity) < CALM_MS;
  const isCalm = !shards.some(isBusy);

  // In a rebalancing a shard gives once, and not after it has received, however the weights change meanwhile.
  const balancing = changes.filter(
    ({ reason, from = '' }) => reason === 'Rebalance' && !map.rebalanced?.includes(from),
  );
  // To a new leader that has yet to count, every bucket looks empty.
  const isUncounted = map.rebalanced !== undefined && facts.countAgeMs === Infinity;
  if (map.rebalanced && !isUncounted && balancing.length === 0 && isCalm)
    return { map: { ...map, rebalanced: undefined } };
  const lastedMs = imbalance ? timers.elapsed(imbalance) : 0;
  const { afterMs, pauseMs } = BALANCING[imbalance ?? 'NewShard'];
  const waitMs = Math.min(afterMs, ring.sharding.weightBy === 'Load' ? LOAD_DRIFT_MS : Infinity);
  const isDue = imbalance !== undefined && lastedMs >= waitMs && pauses.isOver(imbalance, now);
  // A rebalancing is planned once, on weights that are newer than the imbalance. A count that keeps failing is not
  // waited for.
  const isStale = isDue && !map.rebalanced && facts.countAgeMs > lastedMs && lastedMs < waitMs + CALM_MS;
  const needsCount = isStale || isUncounted;

  const wanted = [
    ...changes.filter(({ reason }) => reason !== 'Rebalance'),
    ...relabellings(facts),
    ...(isDue || map.rebalanced ? balancing : []),
  ];
  const moving = new Set(wanted.flatMap(({ namespaces }) => namespaces)).size;
  const canRestart = ({ reason, from }: Change) =>
    reason === 'Unserved' || shards.every((one) => one.name !== from || one.canRestart);
  const due = wanted.filter(
    (change) =>
      canRestart(change) &&
      pauseKeys(change).every((key) => pauses.isOver(key, now)) &&
      !(change.reason === 'Rebalance' && (needsCount || facts.isMeasuring)),
  );
  const allowed = due.filter(({ reason, from = '' }) => reason === 'Unserved' || !facts.blocked.has(from));
  const most = pauses.isOver(SEVERAL_DONORS, now) ? mostDonors(shards.length) : 1;
  const planned = planRound(allowed, most);
  const waiting = planned ?? planRound(due, most) ?? planRound(wanted, most);
  if (!waiting) return {};

  const statusOf = (
    state: RoundStatus['state'],
    { reason, donors, receivers, changes: own }: PlannedRound,
  ): RoundStatus => {
    const namespaces = new Set(own.flatMap((change) => change.namespaces)).size;
    return { reason, state, donors: [...donors], receivers: [...receivers], namespaces };
  };
  const isUrgent = planned?.reason === 'Unserved';
  if (facts.isPaused && !isUrgent) return { round: statusOf('Paused', waiting), moving };
  const waitsToEvict = [...facts.blocked].filter((name) => due.some(({ from }) => from === name));
  if (!planned || !(isCalm || isUrgent)) {
    const state = !planned && waitsToEvict.length > 0 ? 'EvictionBlocked' : 'Waiting';
    return { round: statusOf(state, waiting), moving, needsCount, waitsToEvict };
  }

  const begun = begin(map, units, planned);
  const started = new Map(planned.changes.flatMap(pauseKeys).map((key) => [key, NAMESPACE_PAUSE_MS]));
  if (planned.reason === 'Rebalance' && imbalance && !map.rebalanced) started.set(imbalance, pauseMs);
  const step = { round: statusOf('Restarting', planned), moving, waitsToEvict, pauses: started };
  // Records are written from the stored round.
  const hasTwoSteps = planned.donors.length > 0 || planned.changes.some(({ record }) => record);
  return hasTwoSteps ? { ...step, map: begun } : { ...step, map: finish(begun), ifDonors: 'Gone' };
}
