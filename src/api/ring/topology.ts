import { type Labels, NAMESPACE_NAME_LABEL } from '../labels';
import { type GroupResource, type RingSpec, resourceId, shardingOf } from './schema';
import { type LabelSelector, matchesSelector } from '../selector';

export interface RingResource extends GroupResource {
  /** The shard reconciles it, and acknowledges drains on it. */
  readonly main: boolean;
  /** How many owners are above it in the longest chain, from 0. Resources that own each other have the same. */
  readonly depth: number;
}

/** Each resource of a ring once, owners first. */
export function ringResources({ resources }: Pick<RingSpec, 'resources'>): RingResource[] {
  const all = new Map<string, GroupResource>();
  const children = new Map<string, string[]>();
  for (const main of resources) {
    const controlled = main.controlledResources ?? [];
    for (const { group, resource } of [main, ...controlled])
      all.set(resourceId({ group, resource }), { group, resource });
    children.set(resourceId(main), controlled.map(resourceId));
  }

  const descendantsOf = new Map([...all.keys()].map((id) => [id, selfAndDescendants(id, children)]));
  const reaches = (from: string, to: string) => descendantsOf.get(from)?.has(to) === true;
  const depths = new Map<string, number>();
  const depthOf = (id: string): number => {
    const above = () => [...all.keys()].filter((other) => reaches(other, id) && !reaches(id, other));
    const depth = depths.get(id) ?? Math.max(-1, ...above().map(depthOf)) + 1;
    depths.set(id, depth);
    return depth;
  };

  return [...all]
    .map(([id, resource]) => ({ ...resource, main: children.has(id), depth: depthOf(id) }))
    .sort((a, b) => a.depth - b.depth);
}

function selfAndDescendants(id: string, children: ReadonlyMap<string, readonly string[]>): Set<string> {
  const found = new Set([id]);
  for (const parent of found) for (const child of children.get(parent) ?? []) found.add(child);
  return found;
}

/** Groups things by their depth, owners first. */
export function byDepth<T>(things: Iterable<T>, depthOf: (thing: T) => number): T[][] {
  const depths: (T[] | undefined)[] = [];
  for (const thing of things) (depths[depthOf(thing)] ??= []).push(thing);
  return depths.filter((group) => group !== undefined);
}

/** The namespaces that a ring covers. A sharder must not depend on itself, nor the control plane on it. */
export function coveredNamespaces(selector: LabelSelector | undefined, sharderNamespace: string): LabelSelector {
  return {
    ...selector,
    matchExpressions: [
      ...(selector?.matchExpressions ?? []),
      { key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values: [...new Set(['kube-system', sharderNamespace])] },
    ],
  };
}

/**
 * A ring by object keeps its selector as it is written, as under the reference. So does a sidecar ring, which has no
 * webhook that the control plane could depend on.
 */
export function selectorOf(spec: RingSpec, sharderNamespace: string): LabelSelector {
  const { namespaceSelector } = spec;
  if (spec.sidecar) return namespaceSelector ?? {};
  const standsAlone = namespaceSelector && shardingOf(spec).key === 'Object';
  return standsAlone ? namespaceSelector : coveredNamespaces(namespaceSelector, sharderNamespace);
}

/** A webhook's selector is matched against a Namespace's own labels. The labels of any other object do not count. */
export const isExcludedNamespace = (selector: LabelSelector, resource: GroupResource, labels?: Labels): boolean =>
  resourceId(resource) === 'namespaces' && !matchesSelector(selector, labels);

/** A label ring's Object key hashes a main object by its own name, so one that is also controlled is parted from its owner. */
export function chainSplits(spec: RingSpec): GroupResource[] {
  if (spec.sidecar || shardingOf(spec).key !== 'Object') return [];
  const controlled = spec.resources.flatMap(({ controlledResources = [] }) => controlledResources.map(resourceId));
  return spec.resources.filter((main) => controlled.includes(resourceId(main)));
}
