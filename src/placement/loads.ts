import { TOLERATED_IMBALANCE, fairShare, imbalance } from './fair-share';
import type { WeighedNamespace } from './balanced';

export interface ShardLoad {
  namespaces: number;
  load: number;
}

/** How the work of a ring is spread. */
export interface Loads {
  /** Every ready shard, and any other that has a namespace. */
  readonly shards: ReadonlyMap<string, ShardLoad>;
  /** The busiest shard's load, divided by the optimum. */
  readonly imbalance: number;
  /** Namespaces that, with their groups, are clearly more than a share. Heaviest first. */
  readonly oversized: readonly string[];
}

export function loadsOf(namespaces: readonly WeighedNamespace[], ready: readonly string[]): Loads {
  const shards = new Map(ready.map((shard) => [shard, { namespaces: 0, load: 0 }]));
  for (const { shard, weight = 0 } of namespaces) {
    if (shard === undefined) continue;
    const { namespaces: count = 0, load = 0 } = shards.get(shard) ?? {};
    shards.set(shard, { namespaces: count + 1, load: load + weight });
  }
  const units = unitsOf(namespaces);
  const fair = fairShare(
    units.map(({ weight }) => weight),
    ready.length,
  );
  // With a shard for each, none is in another's way.
  const isCrowded = ready.length > 0 && units.length > ready.length;
  const oversized = units.filter(({ weight }) => isCrowded && weight > TOLERATED_IMBALANCE * fair.share);
  const loads = [...shards.values()].map(({ load }) => load);
  return {
    shards,
    imbalance: imbalance(loads, fair),
    oversized: oversized.sort(heaviestFirst).map(({ name }) => name),
  };
}

const heaviestFirst = ({ weight: a = 0 }: { weight?: number }, { weight: b = 0 }: { weight?: number }) => b - a;

/** The namespaces that have work, where a group is one, under the name of its heaviest. */
function unitsOf(namespaces: readonly WeighedNamespace[]): { name: string; weight: number }[] {
  const units = new Map<unknown, { name: string; weight: number }>();
  for (const namespace of namespaces.filter(({ weight }) => weight).sort(heaviestFirst)) {
    const { name, weight } = units.get(namespace.group ?? namespace) ?? { name: namespace.name, weight: 0 };
    units.set(namespace.group ?? namespace, { name, weight: weight + (namespace.weight ?? 0) });
  }
  return [...units.values()];
}
