/** Where the buckets of a sidecar ring should be. Every move restarts two shards, so this moves little. */
import type { Cordon } from '../../api/labels';
import type { Pool } from '../../api/ring/pools';
import { type Hash, MOST_NAMED, type RoundReason } from '../../api/shares/map';
import { place } from '../balanced';
import { fairShare } from '../fair-share';
import { HashRing } from '../hash-ring';
import { type Subset, Subsets } from '../pools';
import type { Unit } from './units';

export interface Candidate {
  readonly name: string;
  readonly pool: string | undefined;
  readonly cordon: Cordon | undefined;
  /**
   * - `Receives`: it is at work, and can restart.
   * - `Keeps`: it keeps its share, and gets only buckets that no shard has ever had.
   * - `GivesUp`: it retires, has had no pod for too long, or is a canary that keeps crashing.
   */
  readonly role: 'Receives' | 'Keeps' | 'GivesUp';
}

export interface Target {
  readonly to: string;
  readonly reason: RoundReason;
}

/** Why a pool should be rebalanced: a shard has next to no buckets, or next to no work, or far too much. */
export type Imbalance = 'NewShard' | 'IdleShard' | 'Drift';

export interface Targets {
  readonly moves: ReadonlyMap<Unit, Target>;
  readonly imbalance: Imbalance | undefined;
}

export interface TargetFacts {
  readonly units: readonly Unit[];
  readonly shards: readonly Candidate[];
  readonly pools: readonly Pool[];
  /** Set for `placement: Hash`. */
  readonly hash: Hash | undefined;
  /** How far above the optimum a shard's weight can be by chance. */
  readonly noise?: number;
}

/** The ring has drifted when its busiest shard carries this many times the optimum. */
const DRIFTED = 1.5;
/** A scale-in stays this far below that. */
const FILLED = 1.4;
const NEXT_TO_NOTHING = 0.25;
/** A shard with less than this part of an even share of the buckets is still being filled by a scale-out. */
const STILL_NEW = 0.7;

export function targetsOf({ units, shards, pools, hash, noise = 0 }: TargetFacts): Targets {
  const byName = new Map(shards.map((shard) => [shard.name, shard]));
  const subsetsOf = (some: readonly Candidate[]) => {
    const ready = some.map(({ name }) => name);
    const cordons = new Map(some.flatMap(({ name, cordon }) => (cordon ? [[name, cordon] as const] : [])));
    return new Subsets({ ready, live: ready, pools, cordons });
  };
  const working = subsetsOf(shards.filter(({ role }) => role === 'Receives'));
  // A canary has to show that it works before it gets anything.
  const isCanary = ({ pool }: Candidate) => pools.some(({ name, percent }) => name === pool && percent !== undefined);
  const present = subsetsOf(
    shards.filter((one) => one.role === 'Receives' || (one.role === 'Keeps' && !isCanary(one))),
  );
  const isCrowded = units.filter(({ named }) => named !== undefined).length >= MOST_NAMED;

  const moves = new Map<Unit, Target>();
  const leaving = new Map<Subset, Map<Unit, RoundReason>>();
  for (const unit of units) {
    const from = byName.get(unit.shard ?? '');
    const subsets = unit.shard === undefined ? present : working;
    const isPinOpen = subsets.ofShard(unit.pin) !== undefined && byName.get(unit.pin ?? '')?.cordon === undefined;
    const wanted = subsets.bestFor(unit.pool);
    const reason = reasonToLeave(unit, from, wanted);
    if (unit.pin !== undefined && isPinOpen) {
      if (unit.pin !== unit.shard) moves.set(unit, { to: unit.pin, reason: reason === 'Unserved' ? reason : 'Pin' });
    } else if (wanted && reason) {
      leaving.set(wanted, (leaving.get(wanted) ?? new Map<Unit, RoundReason>()).set(unit, reason));
    } else if (isCrowded && unit.named !== undefined && unit.namespaces.length === 0) {
      // Its namespace has gone, and the name is needed for another.
      const home = units.find(({ space, bucket }) => space === unit.space && bucket === unit.bucket)?.shard;
      if (home !== undefined && home !== unit.shard && working.ofShard(home))
        moves.set(unit, { to: home, reason: 'Pin' });
    }
  }

  for (const [{ ready }, reasons] of leaving) {
    const placed = hash ? byHash([...reasons.keys()], ready, hash) : spread([...reasons.keys()], ready, units);
    for (const [unit, to] of placed) moves.set(unit, { to, reason: reasons.get(unit) ?? 'Unserved' });
  }
  const imbalances = working.open.map((subset) => {
    const own = units.filter((unit) => working.ofShard(unit.shard) === subset && !moves.has(unit));
    // Until those have arrived, it is too early to judge the balance. A pin that keeps changing can wait for hours.
    const isArriving = ({ to, reason }: Target) => reason !== 'Pin' && subset.ready.includes(to);
    if ([...moves.values()].some(isArriving) || own.length === 0) return undefined;
    // A shard that is away for a moment has to come back to the same buckets.
    if (hash && shards.some(({ pool, role, cordon }) => pool === subset.pool && role === 'Keeps' && !cordon))
      return undefined;
    const placed = hash ? byHash(own, subset.ready, hash) : rebalanced(own, subset.ready);
    const changed = [...placed].filter(([unit, to]) => to !== unit.shard);
    for (const [unit, to] of changed) moves.set(unit, { to, reason: 'Rebalance' });
    if (changed.length === 0) return undefined;
    return hash ? 'NewShard' : imbalanceOf(own, subset.ready, noise);
  });
  const imbalance = (['NewShard', 'IdleShard', 'Drift'] as const).find((one) => imbalances.includes(one));
  return { moves, imbalance };
}

function reasonToLeave(unit: Unit, from: Candidate | undefined, wanted: Subset | undefined): RoundReason | undefined {
  if (!from || from.role === 'GivesUp') return 'Unserved';
  if (!wanted || wanted.cordon !== undefined) return undefined;
  if (from.cordon === 'Draining') return 'Drain';
  // A pin counts for more than a pool, and a pool that is only restarting keeps what it has.
  return unit.pin !== from.name && from.pool !== unit.pool && from.pool !== wanted.pool ? 'Pool' : undefined;
}

function byHash(units: readonly Unit[], shards: readonly string[], hash: Hash): Map<Unit, string> {
  const ring = new HashRing(shards, hash);
  return new Map(units.map((unit) => [unit, ring.shardFor(`${unit.bucket}`) ?? '']));
}

interface Tally {
  readonly shard: string;
  load: number;
  buckets: number;
}

function talliesOf(units: readonly Unit[], shards: readonly string[]): Tally[] {
  const tallies = new Map(shards.map((shard) => [shard, { shard, load: 0, buckets: 0 }]));
  for (const { shard = '', weight, named } of units) {
    const tally = tallies.get(shard);
    if (!tally) continue;
    tally.load += weight;
    if (named === undefined) tally.buckets++;
  }
  return [...tallies.values()];
}

const sumOf = <T>(things: readonly T[], valueOf: (thing: T) => number): number =>
  things.reduce((sum, thing) => sum + valueOf(thing), 0);
const loadOf = (tallies: readonly Tally[]) => sumOf(tallies, ({ load }) => load);
const bucketsOf = (tallies: readonly Tally[]) => sumOf(tallies, ({ buckets }) => buckets);
const lightestFirst = (a: Tally, b: Tally) => a.load - b.load || a.buckets - b.buckets;

/** Over as few shards as keep the ring from having drifted, and over all that have nothing. */
function spread(leaving: readonly Unit[], shards: readonly string[], all: readonly Unit[]): Map<Unit, string> {
  const tallies = talliesOf(all, shards).sort(lightestFirst);
  const added = { shard: '', load: sumOf(leaving, ({ weight }) => weight), buckets: leaving.length };
  const suffice = (some: readonly Tally[]) =>
    [loadOf, bucketsOf].every(
      (of) => of([...some, added]) / some.length <= (FILLED * of([...tallies, added])) / tallies.length,
    );
  let count = Math.max(1, tallies.findLastIndex(({ buckets }) => buckets === 0) + 1);
  while (count < tallies.length && !suffice(tallies.slice(0, count))) count++;
  const receivers = tallies.slice(0, count);

  const placed = new Map<Unit, string>();
  const isEmpty = ({ weight, namespaces }: Unit) => weight === 0 && namespaces.length === 0;
  const namespaces = new Map<Tally, number>();
  for (const unit of leaving.filter((one) => !isEmpty(one)).sort((a, b) => b.weight - a.weight)) {
    // Those without work yet go round, or all of them would go to one shard.
    const order = (a: Tally, b: Tally) =>
      unit.weight > 0 ? lightestFirst(a, b) : (namespaces.get(a) ?? 0) - (namespaces.get(b) ?? 0);
    const receiver = receivers.reduce((best, one) => (order(one, best) < 0 ? one : best));
    namespaces.set(receiver, (namespaces.get(receiver) ?? 0) + 1);
    receiver.load += unit.weight;
    receiver.buckets++;
    placed.set(unit, receiver.shard);
  }
  const empty = leaving.filter(isEmpty);
  const share = Math.ceil((bucketsOf(receivers) + empty.length) / receivers.length);
  // In runs, which keeps the map short.
  for (const { shard, buckets } of receivers.sort((a, b) => a.buckets - b.buckets)) {
    for (const unit of empty.splice(0, Math.max(0, share - buckets))) placed.set(unit, shard);
  }
  return placed;
}

/** Balances the work as a label ring would, and then the buckets without any, which new namespaces fall into. */
function rebalanced(units: readonly Unit[], ready: readonly string[]): Map<Unit, string> {
  const tallies = talliesOf(units, ready);
  const share = Math.floor(bucketsOf(tallies) / ready.length);
  const short = tallies.filter(({ buckets }) => buckets < 0.9 * share);
  // Each round is planned anew, and restarts all that it touches. So only busy shards give work, and new ones take it first.
  const mean = loadOf(tallies) / ready.length;
  const busy = new Set<string | undefined>(tallies.filter(({ load }) => load > mean).map(({ shard }) => shard));
  const fresh = short.filter(({ load, buckets }) => load < mean || buckets < STILL_NEW * share);
  const mayTake = (to: string) => fresh.length === 0 || fresh.some(({ shard }) => shard === to);

  const weighed = units.filter(({ weight }) => weight > 0);
  const items = weighed.map(({ shard, weight, pin }, index) => ({
    name: `${index}`,
    shard,
    weight,
    pin: busy.has(shard) ? pin : shard,
  }));
  const { handovers } = place(items, { ready, healthOf: () => 'ready' });
  const placed = new Map<Unit, string>();
  for (const [index, unit] of weighed.entries()) {
    const to = handovers.get(`${index}`);
    if (to !== undefined && mayTake(to)) placed.set(unit, to);
  }

  for (const giver of tallies.filter(({ buckets }) => buckets > share)) {
    const spare = units.filter((unit) => unit.shard === giver.shard && unit.weight === 0 && unit.named === undefined);
    // To all that are short, as each giver has a round of its own.
    const part = Math.floor((giver.buckets - share) / short.length);
    for (const taker of short) for (const unit of spare.splice(0, part)) placed.set(unit, taker.shard);
  }
  return placed;
}

function imbalanceOf(units: readonly Unit[], ready: readonly string[], noise: number): Imbalance | undefined {
  const tallies = talliesOf(units, ready);
  const { optimum, share } = fairShare(units.map(({ weight }) => weight).filter(Boolean), ready.length);
  if (tallies.some(({ buckets }) => buckets < (NEXT_TO_NOTHING * bucketsOf(tallies)) / ready.length)) return 'NewShard';
  if (tallies.every(({ load }) => load < optimum + noise)) return undefined;
  if (tallies.some(({ load }) => load < NEXT_TO_NOTHING * share)) return 'IdleShard';
  return tallies.some(({ load }) => load > DRIFTED * optimum) ? 'Drift' : undefined;
}
