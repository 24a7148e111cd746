/** Decides which namespaces are worth taking from live shards. Each donor costs an eviction, so few are. */
import { LOAD_PERIOD_MS } from '../../api/reports/load';
import type { EvictionReason } from '../../api/reports/sharder-note';
import { place } from '../../placement/balanced';
import { fairShare } from '../../placement/fair-share';
import { placeInPools } from '../../placement/in-pools';
import type { Subset } from '../../placement/pools';
import { donorsOf } from './evictions';
import { PAUSES, nextPause } from './pause';
import { isRollingUpdate } from '../../membership/pod-names';
import type { Draft, Move, SeenNamespace } from './state';
import { type View, asPlanned, establish, isOnLiveShard, targetsOf } from './view';

/** A shard with less than this part of a fair share, both of the namespaces and of their weight, has too little. */
const TOO_LITTLE = 0.5;
/** Far out of balance: the busiest shard has this many optimums, or another less than this part of its share. */
const FAR = { above: 1.5, below: 0.25 };
/** How long that has to last, with the same shards. */
const DRIFT_MS = 600_000;
/** Reported load is smoothed already. But after a rise, the median is first that of the period in which it began. */
const DRIFT_OF_LOAD_MS = 1.5 * LOAD_PERIOD_MS;

/** Why handovers that are wanted are not planned yet. */
export interface Deferral {
  readonly why: 'Settling' | 'Counting' | 'Measuring' | 'RollingUpdate' | 'Pausing' | 'ReplacementsTooSlow';
  readonly namespaces: number;
}

function balanceOf(view: View, subset: Subset, all: readonly SeenNamespace[]) {
  const namespaces = all.filter(({ shard }) => view.subsets.ofShard(shard) === subset);
  const shards = new Map(subset.ready.map((shard) => [shard, { count: 0, load: 0 }]));
  for (const { shard = '', weight = 0 } of namespaces) {
    const sums = shards.get(shard);
    if (sums) Object.assign(sums, { count: sums.count + 1, load: sums.load + weight });
  }
  const weights = view.hash ? [] : namespaces.map(({ weight = 0 }) => weight);
  const { share, optimum } = fairShare(weights, shards.size);
  const leastCount = (TOO_LITTLE * namespaces.length) / shards.size;
  const sums = [...shards];
  return {
    haveEnough: sums
      .filter(([, { count, load }]) => count > 0 && (count >= leastCount || (share > 0 && load >= TOO_LITTLE * share)))
      .map(([shard]) => shard),
    haveNoneToSpare: sums.filter(([, { load }]) => load <= share).map(([shard]) => shard),
    isFarOut: share > 0 && sums.some(([, { load }]) => load > FAR.above * optimum || load < FAR.below * share),
  };
}

/** Call it only while no namespace is waiting for a shard, every live shard is ready, and no pod is on its way out. */
export function planHandovers(state: Draft, view: View): Deferral | undefined {
  const placed = asPlanned(view, new Map()).filter(({ shard }) => isOnLiveShard(view, shard));
  const leaving = evacuationsOf(view, placed);
  // What has to move anyway may be all that a newcomer needs.
  const actual = placed.map((namespace) => {
    const to = leaving.get(namespace.name);
    return to === undefined ? namespace : { ...namespace, shard: to, pin: to, group: undefined };
  });
  const balances = view.subsets.open.map((subset) => balanceOf(view, subset, actual));
  const haveNoneToSpare = new Set(balances.flatMap((balance) => balance.haveNoneToSpare));
  const isFarOut = balances.some((balance) => balance.isFarOut);
  for (const shard of balances.flatMap(({ haveEnough }) => haveEnough)) establish(state, view, shard);
  // Placement may swap namespaces to get the loads more even, which is not worth evicting a shard that has no surplus.
  const guarded = actual.map((namespace) => {
    const { shard = '', pin = '' } = namespace;
    return haveNoneToSpare.has(shard) && !view.ready.includes(pin) ? { ...namespace, pin: shard } : namespace;
  });
  const forNewcomers = planForNewcomers(state, view, guarded);
  // By the end of a pause the weights may be anything.
  if (!forNewcomers && !view.isPaused) planForDrift(state, view, guarded, isFarOut);
  const forSteering = planSteering(state, view);
  return forNewcomers ?? forSteering;
}

/** The namespaces that are in the wrong pool, or on a shard that is being drained, each with its target. */
function evacuationsOf(view: View, namespaces: readonly SeenNamespace[]): Map<string, string> {
  if (!view.pools?.length && !view.cordons?.size) return new Map();
  const { handovers, evacuated } = targetsOf(view, namespaces);
  return new Map([...handovers].filter(([name]) => evacuated.has(name)));
}

/** A shard that has died looks ready for a while, and its replacement like a newcomer. So each has to renew first. */
export const isSettled = ({ shardsChangedAt }: Draft, view: View): boolean =>
  view.now - shardsChangedAt >= view.settleMs &&
  view.ready.every((shard) => (view.shards.get(shard)?.renewedAt ?? -Infinity) > shardsChangedAt);

function planForNewcomers(state: Draft, view: View, actual: readonly SeenNamespace[]): Deferral | undefined {
  const hasWork = new Set(actual.map(({ shard }) => view.subsets.ofShard(shard)));
  const newcomers = view.subsets.open
    .flatMap((subset) => (hasWork.has(subset) ? subset.ready : []))
    .filter((shard) => !state.established.has(shard));
  if (newcomers.length === 0) return undefined;
  // A Deployment's replacement has a new name, and so a new hash. To follow the hashes beyond this would never end.
  const wanted = [...targetsOf(view, actual).handovers].filter(([, to]) => !view.hash || newcomers.includes(to));
  const isWanted = wanted.some(([, to]) => newcomers.includes(to));
  const defer = (why: Deferral['why']) => ({ why, namespaces: isWanted ? wanted.length : 0 });

  if (isRollingUpdate(view.live)) return isWanted ? defer('RollingUpdate') : undefined;
  // There is one plan for each change of the shards, so it is not made on old weights.
  if (!view.hash && (view.countedAt ?? -Infinity) < state.shardsChangedAt) return defer('Counting');
  if (!isWanted) {
    // Weights may yet give a newcomer a share. Hashes would only with its next name, after a rolling update.
    if (view.hash && isSettled(state, view)) for (const shard of newcomers) establish(state, view, shard);
    return undefined;
  }
  if (view.load === 'Measuring') return defer('Measuring');
  if (!isSettled(state, view)) return defer('Settling');
  if (areReplacementsTooSlow(state, view)) return defer('ReplacementsTooSlow');
  const isRefill = !view.hash && newcomers.length <= state.departures.length;
  const refill = isRefill ? view.subsets.open.flatMap((subset) => refillFromFew(view, subset, actual, newcomers)) : [];
  replaceRebalancing(state, view, refill.length > 0 ? refill : wanted);
  return undefined;
}

/** Even the longest wait was in vain, so to evict for balance would only leave other shards empty. */
const areReplacementsTooSlow = ({ waitedInVain }: Draft, view: View): boolean => (waitedInVain?.ms ?? 0) >= view.waitMs;

/**
 * The namespaces of a deleted pod have gone to all the other shards, and to get them back would evict every one. So each
 * newcomer shares the load of one of the busiest.
 */
function refillFromFew(
  view: View,
  subset: Subset,
  actual: readonly SeenNamespace[],
  allNewcomers: readonly string[],
): [string, string][] {
  const newcomers = subset.ready.filter((shard) => allNewcomers.includes(shard));
  const loadOf = (shard: string) => view.placedOn(shard).reduce((sum, { weight = 0 }) => sum + weight, 0);
  const donors = subset.ready
    .filter((shard) => !newcomers.includes(shard) && view.placedOn(shard).filter(({ weight }) => weight).length > 1)
    .sort((a, b) => loadOf(b) - loadOf(a))
    .slice(0, newcomers.length);
  const ready = [...newcomers, ...donors];
  const theirs = actual
    .filter(({ shard = '' }) => ready.includes(shard))
    .map((namespace) =>
      view.ready.includes(namespace.pin ?? '') ? { ...namespace, pin: namespace.shard } : namespace,
    );
  return [...place(theirs, { ready, healthOf: view.healthOf }).handovers];
}

function planForDrift(state: Draft, view: View, actual: readonly SeenNamespace[], isFarOut: boolean): void {
  const { now } = view;
  const hasWeights = view.countedAt !== undefined && view.load !== 'Measuring';
  const hasDrifted = isFarOut && !areReplacementsTooSlow(state, view) && hasWeights && !isRollingUpdate(view.live);
  state.driftedSince = hasDrifted ? Math.max(state.driftedSince ?? now, state.shardsChangedAt) : undefined;
  const lastsMs = view.load ? DRIFT_OF_LOAD_MS : DRIFT_MS;
  if (now - (state.driftedSince ?? now) < lastsMs || now < state.pauses.drift.until) return;
  state.driftedSince = undefined;
  const wanted = [...targetsOf(view, actual).handovers];
  if (wanted.length === 0 || donorsOf(state, view).size > 0) return;
  state.pauses = { ...state.pauses, drift: nextPause(state.pauses.drift, PAUSES.drift, now) };
  replaceRebalancing(state, view, wanted);
}

function replaceRebalancing({ moves }: Draft, view: View, wanted: readonly [namespace: string, to: string][]): void {
  for (const [name, { reason }] of moves) if (reason === 'Rebalance' || reason === 'Steering') moves.delete(name);
  for (const [name, to] of wanted) moves.set(name, { from: view.namespaces.get(name)?.shard, to, reason: 'Rebalance' });
}

/** What pins, groups, pools, drains and the selector call for, beyond the moves that are planned. */
function steeredMoves({ moves }: Draft, view: View): [string, Move & { from: string }][] {
  const steered: [string, Move & { from: string }][] = [];
  const add = (name: string, to: string | undefined, reason: EvictionReason) => {
    const from = view.namespaces.get(name)?.shard;
    if (from && isOnLiveShard(view, from)) steered.push([name, { from, to, reason }]);
  };
  const planned = asPlanned(view, moves);
  const evacuations = evacuationsOf(view, planned);
  for (const [name, to] of evacuations) {
    add(name, to, view.cordons?.get(view.namespaces.get(name)?.shard ?? '') === 'Draining' ? 'Drain' : 'Pool');
  }
  // Without weights, placement moves nothing for balance.
  const weightless = planned
    .filter(({ pin, group }) => pin !== undefined || group !== undefined)
    .map((namespace) => ({ ...namespace, shard: evacuations.get(namespace.name) ?? namespace.shard, weight: 0 }));
  for (const [name, to] of placeInPools(weightless, view, place).handovers) add(name, to, 'Steering');
  for (const { name, isCovered, isStuck } of view.namespaces.values()) {
    if (!isCovered && !isStuck && !moves.has(name)) add(name, undefined, 'NamespaceLeft');
  }
  return steered;
}

function planSteering(state: Draft, view: View): Deferral | undefined {
  const { now } = view;
  const donors = donorsOf(state, view);
  const costly: [string, Move][] = [];
  const drains: [string, Move][] = [];
  for (const [name, move] of steeredMoves(state, view)) {
    if (move.to === move.from) state.moves.delete(name);
    else if (donors.has(move.from)) state.moves.set(name, move);
    else (move.reason === 'Drain' ? drains : costly).push([name, move]);
  }
  if (drains.length > 0) return planDrains(state, view, drains);
  state.steeredSince = costly.length > 0 ? (state.steeredSince ?? now) : undefined;
  if (state.steeredSince === undefined) return undefined;

  const defer = (why: Deferral['why']) => ({ why, namespaces: costly.length });
  // Each pod of a rolling update gives its namespaces up anyway.
  if (isRollingUpdate(view.live) && now - state.steeredSince < DRIFT_MS) return defer('RollingUpdate');
  if (now - state.steeredSince < view.settleMs || !isSettled(state, view)) return defer('Settling');
  if (now < state.pauses.steering.until) return defer('Pausing');
  state.pauses = { ...state.pauses, steering: nextPause(state.pauses.steering, PAUSES.steering, now) };
  state.steeredSince = undefined;
  for (const [name, move] of costly) state.moves.set(name, move);
  return undefined;
}

/** An operator is waiting, so a drain goes ahead of other steering, and is not held up by its pauses. */
function planDrains(state: Draft, view: View, drains: readonly [string, Move][]): Deferral | undefined {
  if (!isSettled(state, view)) return { why: 'Settling', namespaces: drains.length };
  if (view.now < state.pauses.drain.until) return { why: 'Pausing', namespaces: drains.length };
  state.pauses = { ...state.pauses, drain: nextPause(state.pauses.drain, PAUSES.drain, view.now) };
  for (const [name, move] of drains) state.moves.set(name, move);
  return undefined;
}
