/** Balanced placement: a namespace stays where it is until its shard leaves, or the ring is out of balance. */
import { Bin, type Item, Ranking } from './bins';
import { type ShardHealth, isLive } from '../membership/membership';
import { rebalance } from './rebalance';
import { sumOf } from './sum';

export interface WeighedNamespace {
  readonly name: string;
  readonly shard: string | undefined;
  /** Undefined until it has been measured. */
  readonly weight: number | undefined;
  /** Namespaces of one group share a shard. */
  readonly group?: string;
  /** Ignored unless that shard is ready. The rest of its group follows it. */
  readonly pin?: string;
  /** Undefined for the default pool. `place` ignores it: see planner.ts. */
  readonly pool?: string;
}

export interface Shards {
  /** Of two that tie, the earlier is served first. */
  readonly ready: readonly string[];
  readonly healthOf: (shard: string) => ShardHealth;
}

/** Namespaces that should move, each with its target. */
export interface Targets {
  /** Those without a live shard, which move at once. */
  readonly immediate: Map<string, string>;
  /** Those that a live shard is to hand over. */
  readonly handovers: Map<string, string>;
}

/** Namespaces that move together. */
interface Unit extends Item {
  readonly members: WeighedNamespace[];
  weight: number;
  /** How many of the members are known to have work, and how many have not been measured. */
  working: number;
  unmeasured: number;
  /** Where it is pinned, or else where it is now. */
  startsIn: Bin | undefined;
}

/** A shard that carries at most this part of a departed shard's load is as good as empty, and can inherit it. */
const AS_GOOD_AS_EMPTY = 0.15;

const weightOf = (things: readonly { weight: number | undefined }[]): number =>
  sumOf(things, ({ weight = 0 }) => weight);

function groupBy<T, K>(things: Iterable<T>, keyOf: (thing: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const thing of things) {
    const key = keyOf(thing);
    const group = groups.get(key);
    if (group) group.push(thing);
    else groups.set(key, [thing]);
  }
  return groups;
}

export function place(namespaces: Iterable<WeighedNamespace>, { ready, healthOf }: Shards): Targets {
  const targets: Targets = { immediate: new Map(), handovers: new Map() };
  const bins = new Map(ready.map((shard) => [shard, new Bin(shard)]));
  if (bins.size === 0) return targets;

  // A shard that may be dead keeps what it has, and is left out of the balance.
  const counted = [...namespaces].filter(({ shard }) => !shard || bins.has(shard) || !isLive(healthOf(shard)));
  const units = unitsOf(counted, bins);
  const unplaced = units.filter(({ bin }) => !bin).reverse();
  placeUnplaced(unplaced, units, [...bins.values()]);
  // Balance is judged only once every namespace has a shard.
  if (unplaced.length === 0) rebalance([...bins.values()], units);

  for (const { members, bin } of units) {
    for (const { name, shard } of members) {
      if (bin && bin.shard !== shard)
        (shard && bins.has(shard) ? targets.handovers : targets.immediate).set(name, bin.shard);
    }
  }
  return targets;
}

/** Weights as integers, whose sums are exact. With rounding errors, a weight that is lost beside a huge one could be moved for ever. */
function integerScale(namespaces: readonly WeighedNamespace[]): (weight: number) => number {
  const heaviest = namespaces.reduce((most, { weight = 0 }) => Math.max(most, weight), Number.EPSILON);
  const step = 2 ** (Math.ceil(Math.log2(heaviest)) - 32);
  return (weight) => Math.ceil(weight / step);
}

/** Lightest first, and each in its bin if it has one. */
function unitsOf(namespaces: readonly WeighedNamespace[], bins: ReadonlyMap<string, Bin>): Unit[] {
  const binOf = (shard: string | undefined) => (shard === undefined ? undefined : bins.get(shard));
  const groupPins = new Map<string | undefined, Bin | undefined>();
  for (const { group, pin } of namespaces.filter((namespace) => binOf(namespace.pin)).sort(byName)) {
    if (group !== undefined && !groupPins.has(group)) groupPins.set(group, binOf(pin));
  }

  const toInteger = integerScale(namespaces);
  const units: Unit[] = [];
  const shared = new Map<Bin | string | undefined, Unit>();
  for (const namespace of namespaces) {
    const { weight, group } = namespace;
    const pin = binOf(namespace.pin) ?? groupPins.get(group);
    const sharedBy = pin ?? group;
    let unit = shared.get(sharedBy);
    if (unit) {
      unit.members.push(namespace);
    } else {
      unit = {
        members: [namespace],
        weight: 0,
        working: 0,
        unmeasured: 0,
        pinned: !!pin,
        startsIn: pin,
        bin: undefined,
      };
      units.push(unit);
      if (sharedBy !== undefined) shared.set(sharedBy, unit);
    }
    unit.weight += toInteger(weight ?? 0);
    if (weight) unit.working++;
    if (weight === undefined) unit.unmeasured++;
  }

  for (const unit of units) unit.startsIn ??= currentBinOf(unit.members, binOf);
  units.sort((a, b) => a.weight - b.weight);
  for (const unit of units) unit.startsIn?.put(unit);
  return units;
}

const byName = (a: WeighedNamespace, b: WeighedNamespace): number => (a.name < b.name ? -1 : 1);

/** A group that is spread over shards goes to the one that has most of it. */
function currentBinOf(
  members: readonly WeighedNamespace[],
  binOf: (shard?: string) => Bin | undefined,
): Bin | undefined {
  if (members.length === 1) return binOf(members[0]?.shard);
  const parts = [...groupBy(members.toSorted(byName), ({ shard }) => binOf(shard))].filter(([bin]) => bin);
  return parts.sort(([, a], [, b]) => weightOf(b) - weightOf(a) || b.length - a.length)[0]?.[0];
}

/** Finds a bin for each unit that has none. They come heaviest first. */
function placeUnplaced(unplaced: readonly Unit[], all: readonly Unit[], bins: readonly Bin[]): void {
  if (unplaced.length === 0) return;
  inheritFromDeparted(unplaced, all, bins);

  const working = sumOf(all, (unit) => unit.working);
  const average = working > 0 ? Math.round(weightOf(all) / working) : 1;
  const expected = new Map(bins.map((bin) => [bin, { bin, load: bin.load }]));
  for (const { bin, unmeasured } of all) {
    const entry = unmeasured > 0 && bin && expected.get(bin);
    if (entry) entry.load += unmeasured * average;
  }

  const ranking = new Ranking(expected.values());
  for (const unit of unplaced.filter(({ bin }) => !bin)) {
    ranking.withLightest((lightest) => {
      lightest.bin.put(unit);
      // Empty units count too, or all of them would go to one shard.
      lightest.load += unit.weight + (unit.members.length - unit.working) * average;
    });
  }
}

/** In a rolling update each new shard takes the place of an old one, so that nothing moves twice. */
function inheritFromDeparted(unplaced: readonly Unit[], all: readonly Unit[], bins: readonly Bin[]): void {
  const departedShards = [...groupBy(unplaced, ({ members }) => members.find(({ shard }) => shard)?.shard)]
    .filter(([departed]) => departed)
    .map(([, units]) => ({ units, weight: weightOf(units) }))
    .sort((a, b) => b.weight - a.weight);
  if (departedShards.length === 0) return;

  const unitsByBin = groupBy(all, ({ bin }) => bin);
  const count = (bin: Bin) => unitsByBin.get(bin)?.length ?? 0;
  const emptiestFirst = bins.toSorted((a, b) => a.load - b.load || count(a) - count(b));
  for (const { units, weight } of departedShards) {
    const [successor] = emptiestFirst;
    const isEmpty =
      successor && (weight > 0 ? successor.load / weight : count(successor) / units.length) <= AS_GOOD_AS_EMPTY;
    if (!isEmpty) continue;
    emptiestFirst.shift();
    for (const unit of units.toReversed()) successor.put(unit);
  }
}
