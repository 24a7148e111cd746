/** Which caches a shard's controllers need. */
import { resourceId } from '../../api/ring/schema';
import type { Resource } from '../../kube/resource';
import { asStored } from '../kinds/define';

/** What one controller watches. */
export interface Needs {
  readonly resource: Resource;
  readonly owns?: readonly Resource<object>[];
  readonly watches?: readonly Selection[];
}

export interface CacheSpec {
  readonly resource: Resource;
  /** It holds only the objects that carry this shard's label. */
  readonly isSharded: boolean;
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly metadataOnly: boolean;
}

/** The objects that a watch asks for. */
export interface Selection {
  readonly resource: Resource<object>;
  readonly namespace?: string;
  readonly labelSelector?: string;
}

export const versionedId = (resource: Resource<object>): string => `${resourceId(resource)}/${resource.version}`;

/** Equal for the watches that can share a cache. */
export const cacheKey = ({ resource, namespace, labelSelector }: Selection): string =>
  JSON.stringify([versionedId(resource), namespace, labelSelector]);

export function planCaches(controllers: readonly Needs[]): Map<string, CacheSpec> {
  const main = controllers.map(({ resource }) => resource);
  const owned = controllers.flatMap(({ owns = [] }) => owns.map(asStored));
  const inRing = new Set([...main, ...owned].map(resourceId));
  const reconciled = new Set(main.map(resourceId));

  const plan = new Map<string, CacheSpec>();
  for (const resource of [...owned, ...main]) {
    // Of an object that nobody here reconciles or reads, only the owner matters.
    const metadataOnly = !reconciled.has(resourceId(resource));
    plan.set(cacheKey({ resource }), { resource, isSharded: true, metadataOnly });
  }
  for (const watch of controllers.flatMap(({ watches = [] }) => watches)) {
    const { resource, namespace, labelSelector } = watch;
    const isSharded = namespace === undefined && inRing.has(resourceId(resource));
    plan.set(cacheKey(watch), {
      resource: asStored(resource),
      isSharded,
      namespace,
      labelSelector,
      metadataOnly: false,
    });
  }
  return plan;
}
