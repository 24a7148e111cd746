/** Turns the changes of owned and watched objects into the keys of the objects to reconcile. */
import { type KubeObject, type Resource, controllerOf, groupOf, keyOf } from '../../kube/resource';
import { type CacheReader, refTo } from '../cache/reader';
import { type Trigger, deletionId, versionId } from './own-writes';
import type { Predicate } from './predicates';
import { withoutRingLabels } from '../cache/ring-labels';
import type { Watch } from './watches';

/** `current` is undefined for a deletion, and `previous` for a new object. */
export type Change = readonly [current: KubeObject | undefined, previous: KubeObject | undefined];

export const statesOf = (change: Change): KubeObject[] => change.filter((state) => state !== undefined);

/** For the change of an owned or a watched object. */
export function triggerOf(resource: Resource<object>, [current, previous]: Change): Trigger {
  if (current && !current.metadata.deletionTimestamp) return { id: versionId(current) };
  const gone = current ?? previous;
  return { id: gone && deletionId(resource, gone.metadata) };
}

export function ownersOf(change: Change, { kind, group, namespaced = true }: Resource): string[] {
  return statesOf(change).flatMap(({ metadata }) => {
    const owner = controllerOf(metadata);
    if (owner?.kind !== kind || groupOf(owner.apiVersion) !== group) return [];
    return keyOf({ namespace: namespaced ? metadata.namespace : undefined, name: owner.name });
  });
}

export function passes([current, previous]: Change, predicate: Predicate | undefined): boolean {
  if (!predicate || !current || current.metadata.uid !== previous?.metadata.uid) return true;
  const isDeleted = current.metadata.deletionTimestamp !== previous.metadata.deletionTimestamp;
  return isDeleted || predicate(withoutRingLabels(current), withoutRingLabels(previous));
}

export function mappedBy({ map, namespace }: Watch, state: KubeObject, to: Resource, caches: CacheReader): string[] {
  // Objects that depend on a shared namespace are in other namespaces.
  const home = namespace === undefined ? state.metadata.namespace : undefined;
  const targets = [...(map?.(withoutRingLabels(state), caches.in(home)) ?? [])];
  return targets.map((target) => keyOf(refTo(to, 'metadata' in target ? target.metadata : target, home)));
}
