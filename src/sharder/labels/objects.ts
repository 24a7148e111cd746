import { type Assignment, assignmentOf } from '../../api/labels';
import type { ShardedResource } from '../../api/resolved-ring';
import { resourceId } from '../../api/ring';
import { type ObjectMeta, keyOf } from '../../kube/resource';

/** As little of an object as a conditional write of its labels needs. */
export interface ShardedObject extends Assignment {
  readonly resource: ShardedResource;
  readonly namespace: string | undefined;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

export function shardedObject(ring: string, resource: ShardedResource, metadata: ObjectMeta): ShardedObject {
  const { namespace, name, uid, resourceVersion, labels } = metadata;
  return { resource, namespace, name, uid, resourceVersion, ...assignmentOf(ring, labels) };
}

/** As kubectl would name it: `secrets shop/web`. */
export const describeObject = (object: Pick<ShardedObject, 'resource' | 'namespace' | 'name'>): string =>
  `${resourceId(object.resource)} ${keyOf(object)}`;

export const describeUnacknowledged = (object: ShardedObject): string =>
  `Shard ${object.shard} has not acknowledged the drain of ${describeObject(object)}`;
