/** Balanced placement: a namespace stays where it is until its shard leaves, or the ring is out of balance. */
import { Bin, type Parcel, Ranking } from './bins';
import { type Standing, isLive } from '../membership/membership';
import { rebalance } from './rebalance';

export interface WeighedNamespace {
  readonly name: string;
  readonly shard: string | undefined;
  /** Undefined until it has been measured. */
  readonly weight: number | undefined;
  /** Namespaces of one group share a shard. */
  readonly group?: string;
  /** Ignored unless that shard is ready. The rest of its group follows it. */
  readonly pin?: string;
}

export interface Shards {
  /** Of two that tie, the earlier is served first. */
  readonly ready: readonly string[];
  readonly standingOf: (shard: string) => Standing;
}

/** Namespaces that should move, each with its target. */
export interface Targets {
  /** Those without a live shard, which go at once. */
  readonly homes: Map<string, string>;
  /** Those that a live shard is to hand over. */
  readonly moves: Map<string, string>;
}

interface Bundle extends Parcel {
  readonly members: WeighedNamespace[];
  weight: number;
  /** How many of the members are known to have work, and how many have not been measured. */
  working: number;
  unmeasured: number;
  /** Where it is pinned, or else where it is now. */
  home: Bin | undefined;
}

/** A shard that carries at most this part of a departed shard's load is as good as empty, and can inherit it. */
const AS_GOOD_AS_EMPTY = 0.15;

const sumOf = <T>(things: readonly T[], valueOf: (thing: T) => number): number =>
  things.reduce((total, thing) => total + valueOf(thing), 0);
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

export function place(namespaces: Iterable<WeighedNamespace>, { ready, standingOf }: Shards): Targets {
  const targets: Targets = { homes: new Map(), moves: new Map() };
  const bins = new Map(ready.map((shard) => [shard, new Bin(shard)]));
  if (bins.size === 0) return targets;

  // A shard that may be dead keeps what it has, and is left out of the reckoning.
  const inPlay = [...namespaces].filter(({ shard }) => !shard || bins.has(shard) || !isLive(standingOf(shard)));
  const bundles = bundle(inPlay, bins);
  const homeless = bundles.filter(({ bin }) => !bin).reverse();
  house(homeless, bundles, [...bins.values()]);
  // With a shard just gone, it is too early to judge the balance.
  if (homeless.length === 0) rebalance([...bins.values()], bundles);

  for (const { members, bin } of bundles) {
    for (const { name, shard } of members) {
      if (bin && bin.shard !== shard) (shard && bins.has(shard) ? targets.moves : targets.homes).set(name, bin.shard);
    }
  }
  return targets;
}

/** Sums of these are exact. With rounding errors, a weight that is lost beside a huge one could be moved for ever. */
function inWholeUnits(namespaces: readonly WeighedNamespace[]): (weight: number) => number {
  const heaviest = namespaces.reduce((most, { weight = 0 }) => Math.max(most, weight), Number.EPSILON);
  const unit = 2 ** (Math.ceil(Math.log2(heaviest)) - 32);
  return (weight) => Math.ceil(weight / unit);
}

/** Lightest first, and each in its bin if it has one. */
function bundle(namespaces: readonly WeighedNamespace[], bins: ReadonlyMap<string, Bin>): Bundle[] {
  const binOf = (shard: string | undefined) => (shard === undefined ? undefined : bins.get(shard));
  const groupPins = new Map<string | undefined, Bin | undefined>();
  for (const { group, pin } of namespaces.filter((namespace) => binOf(namespace.pin)).sort(byName)) {
    if (group !== undefined && !groupPins.has(group)) groupPins.set(group, binOf(pin));
  }

  const unitsIn = inWholeUnits(namespaces);
  const bundles: Bundle[] = [];
  const shared = new Map<Bin | string | undefined, Bundle>();
  for (const namespace of namespaces) {
    const { weight, group } = namespace;
    const pin = binOf(namespace.pin) ?? groupPins.get(group);
    const tie = pin ?? group;
    let parcel = shared.get(tie);
    if (parcel) {
      parcel.members.push(namespace);
    } else {
      parcel = { members: [namespace], weight: 0, working: 0, unmeasured: 0, pinned: !!pin, home: pin, bin: undefined };
      bundles.push(parcel);
      if (tie !== undefined) shared.set(tie, parcel);
    }
    parcel.weight += unitsIn(weight ?? 0);
    if (weight) parcel.working++;
    if (weight === undefined) parcel.unmeasured++;
  }

  for (const parcel of bundles) parcel.home ??= homeOf(parcel.members, binOf);
  bundles.sort((a, b) => a.weight - b.weight);
  for (const parcel of bundles) parcel.home?.put(parcel);
  return bundles;
}

const byName = (a: WeighedNamespace, b: WeighedNamespace): number => (a.name < b.name ? -1 : 1);

/** A group that is spread out gathers where most of it is. */
function homeOf(members: readonly WeighedNamespace[], binOf: (shard?: string) => Bin | undefined): Bin | undefined {
  if (members.length === 1) return binOf(members[0]?.shard);
  const parts = [...groupBy(members.toSorted(byName), ({ shard }) => binOf(shard))].filter(([bin]) => bin);
  return parts.sort(([, a], [, b]) => weightOf(b) - weightOf(a) || b.length - a.length)[0]?.[0];
}

/** Finds a bin for each of the homeless, who come heaviest first. */
function house(homeless: readonly Bundle[], all: readonly Bundle[], bins: readonly Bin[]): void {
  if (homeless.length === 0) return;
  bequeath(homeless, all, bins);

  const working = sumOf(all, (parcel) => parcel.working);
  const average = working > 0 ? Math.round(weightOf(all) / working) : 1;
  const expected = new Map(bins.map((bin) => [bin, { bin, load: bin.load }]));
  for (const { bin, unmeasured } of all) {
    const entry = unmeasured > 0 && bin && expected.get(bin);
    if (entry) entry.load += unmeasured * average;
  }

  const ranking = new Ranking(expected.values());
  for (const parcel of homeless.filter(({ bin }) => !bin)) {
    ranking.withLightest((lightest) => {
      lightest.bin.put(parcel);
      // Empty ones count too, or all of them would go to one shard.
      lightest.load += parcel.weight + (parcel.members.length - parcel.working) * average;
    });
  }
}

/** In a rolling update each new shard takes the place of an old one, so that nothing moves twice. */
function bequeath(homeless: readonly Bundle[], all: readonly Bundle[], bins: readonly Bin[]): void {
  const estates = [...groupBy(homeless, ({ members }) => members.find(({ shard }) => shard)?.shard)]
    .filter(([departed]) => departed)
    .map(([, parcels]) => ({ parcels, weight: weightOf(parcels) }))
    .sort((a, b) => b.weight - a.weight);
  if (estates.length === 0) return;

  const tenants = groupBy(all, ({ bin }) => bin);
  const count = (bin: Bin) => tenants.get(bin)?.length ?? 0;
  const heirs = bins.toSorted((a, b) => a.load - b.load || count(a) - count(b));
  for (const { parcels, weight } of estates) {
    const [heir] = heirs;
    const isEmpty = heir && (weight > 0 ? heir.load / weight : count(heir) / parcels.length) <= AS_GOOD_AS_EMPTY;
    if (!isEmpty) continue;
    heirs.shift();
    for (const parcel of parcels.toReversed()) heir.put(parcel);
  }
}
