import { type Assignment, type Labels, assignmentOf, isOurKey } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { type BlockedObject, resourceId } from '../../api/ring/schema';
import type { Query } from '../../kube/client';
import type { LabelledRef } from '../../kube/label-patch';
import { type KubeObject, type ObjectMeta, controllerOf, keyOf } from '../../kube/resource';

/** As little of an object as a conditional write of its labels needs. */
export interface ShardedObject extends Assignment, LabelledRef {
  readonly resource: ShardedResource;
  /** The uid of its controller. */
  readonly owner: string | undefined;
}

export function shardedObject(ring: string, resource: ShardedResource, metadata: ObjectMeta): ShardedObject {
  const { namespace, name, uid, resourceVersion, labels } = metadata;
  const owner = controllerOf(metadata)?.uid;
  return { resource, namespace, name, uid, resourceVersion, labels, owner, ...assignmentOf(ring, labels) };
}

export const ourLabels = (labels: Labels | undefined): Labels | undefined =>
  labels && Object.fromEntries(Object.entries(labels).filter(([key]) => isOurKey(key)));

/** Lists no more than placement reads, so that memory does not depend on what tenants put in metadata. */
export const PLACEMENT_METADATA: Query = {
  metadataOnly: true,
  trim: ({ metadata }: KubeObject) => {
    const { namespace, name, uid, resourceVersion, labels } = metadata;
    const owner = controllerOf(metadata);
    // A Namespace is matched against the ring's selector by its own labels.
    const kept = namespace === undefined ? labels : ourLabels(labels);
    return { metadata: { namespace, name, uid, resourceVersion, labels: kept, ownerReferences: owner && [owner] } };
  },
};

/** As kubectl would name it: `secrets shop/web`. */
export const describeObject = (object: Pick<ShardedObject, 'resource' | 'namespace' | 'name'>): string =>
  `${resourceId(object.resource)} ${keyOf(object)}`;

export const unacknowledged = (object: ShardedObject): BlockedObject => ({
  object: describeObject(object),
  namespace: object.namespace,
  cause: `Shard ${object.shard} has not acknowledged the drain`,
});
