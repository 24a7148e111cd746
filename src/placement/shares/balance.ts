/** Balanced placement of buckets. Every move restarts two shards, so this moves little. */
import { place } from '../balanced';
import { fairShare } from '../fair-share';
import { sumOf } from '../sum';
import type { Unit } from './units';

/** Why a pool should be rebalanced: a shard has next to no buckets, or next to no work, or far too much. */
export type Imbalance = 'NewShard' | 'IdleShard' | 'Drift';

/** The ring has drifted when its busiest shard carries this many times the optimum. */
const DRIFTED = 1.5;
/**
 * A scale-in fills its receivers only up to this multiple of the optimum, so that the ring does not count as drifted.
 */
const FILLED = 1.4;
const NEXT_TO_NOTHING = 0.25;
/** A shard with less than this part of an even share of the buckets is still being filled by a scale-out. */
const STILL_NEW = 0.7;

interface Tally {
  readonly shard: string;
  load: number;
  buckets: number;
}

function talliesOf(units: readonly Unit[], shards: readonly string[]): Tally[] {
  const tallies = new Map(shards.map((shard) => [shard, { shard, load: 0, buckets: 0 }]));
  for (const { shard = '', weight, isNamed } of units) {
    const tally = tallies.get(shard);
    if (!tally) continue;
    tally.load += weight;
    if (!isNamed) tally.buckets++;
  }
  return [...tallies.values()];
}

const loadOf = (tallies: readonly Tally[]) => sumOf(tallies, ({ load }) => load);
const bucketsOf = (tallies: readonly Tally[]) => sumOf(tallies, ({ buckets }) => buckets);
const lightestFirst = (a: Tally, b: Tally) => a.load - b.load || a.buckets - b.buckets;

/** Spreads departed shards' buckets over the empty shards, and over as few others as keep the ring from drifting. */
export function spread(leaving: readonly Unit[], shards: readonly string[], all: readonly Unit[]): Map<Unit, string> {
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
    // Buckets without work are dealt out in turn, or all of them would go to one shard.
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
  // Buckets are given in consecutive runs, which keeps the map short.
  for (const { shard, buckets } of receivers.sort((a, b) => a.buckets - b.buckets)) {
    for (const unit of empty.splice(0, Math.max(0, share - buckets))) placed.set(unit, shard);
  }
  return placed;
}

/** Balances the work as a label ring would, and then the buckets without any, which new namespaces fall into. */
export function rebalanced(units: readonly Unit[], ready: readonly string[]): Map<Unit, string> {
  const tallies = talliesOf(units, ready);
  const share = Math.floor(bucketsOf(tallies) / ready.length);
  const short = tallies.filter(({ buckets }) => buckets < 0.9 * share);
  // Each round is planned anew, and restarts all that it touches. So only busy shards give work, and new ones take it first.
  const mean = loadOf(tallies) / ready.length;
  const busy = new Set<string | undefined>(tallies.filter(({ load }) => load > mean).map(({ shard }) => shard));
  const fresh = short.filter(({ load, buckets }) => load < mean || buckets < STILL_NEW * share);
  const takers = (fresh.length > 0 ? fresh : tallies).map(({ shard }) => shard);
  // Other shards are left out. Otherwise the plan would give them a busy shard's excess, and that move would never be
  // made.
  const involved = ready.filter((shard) => busy.has(shard) || takers.includes(shard));

  const weighed = units.filter(({ weight, shard = '' }) => weight > 0 && involved.includes(shard));
  const items = weighed.map(({ shard, weight, pin }, index) => ({
    name: `${index}`,
    shard,
    weight,
    pin: busy.has(shard) ? pin : shard,
  }));
  const { handovers } = place(items, { ready: involved, healthOf: () => 'ready' });
  const placed = new Map<Unit, string>();
  for (const [index, unit] of weighed.entries()) {
    const to = handovers.get(`${index}`);
    if (to !== undefined && takers.includes(to)) placed.set(unit, to);
  }

  for (const giver of tallies.filter(({ buckets }) => buckets > share)) {
    const spare = units.filter((unit) => unit.shard === giver.shard && unit.weight === 0 && !unit.isNamed);
    // Each donor gives to every shard that is short, because each donor has only one round.
    const part = Math.floor((giver.buckets - share) / short.length);
    for (const taker of short) for (const unit of spare.splice(0, part)) placed.set(unit, taker.shard);
  }
  return placed;
}

export function imbalanceOf(units: readonly Unit[], ready: readonly string[], noise: number): Imbalance | undefined {
  const tallies = talliesOf(units, ready);
  const { optimum, share } = fairShare(units.map(({ weight }) => weight).filter(Boolean), ready.length);
  if (tallies.some(({ buckets }) => buckets < (NEXT_TO_NOTHING * bucketsOf(tallies)) / ready.length)) return 'NewShard';
  if (tallies.every(({ load }) => load < optimum + noise)) return undefined;
  if (tallies.some(({ load }) => load < NEXT_TO_NOTHING * share)) return 'IdleShard';
  return tallies.some(({ load }) => load > DRIFTED * optimum) ? 'Drift' : undefined;
}
