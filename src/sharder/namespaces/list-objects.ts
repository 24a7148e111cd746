import type { Assignment } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { byDepth } from '../../api/ring/topology';
import type { KubeClient } from '../../kube/client';
import { PLACEMENT_METADATA, type ShardedObject, shardedObject } from '../labels/objects';
import type { ServedRing } from '../rings/served-ring';

/**
 * An owner that is seen without a shard has made all its children, and only a later list is sure to have them. Where no
 * owner is, and children are created with the recorded shard, the lists can go side by side: each may wait 100 ms for etcd.
 */
export function needsListsInOrder(record: Assignment, listed: readonly ShardedObject[] = []): boolean {
  const isReleased = ({ resource, shard }: ShardedObject) => resource.main && shard === undefined;
  return record.draining || record.shard === undefined || listed.some(isReleased);
}

/** Lists a namespace's objects, as they are now and not as a cache has them. */
export async function listObjects(
  client: KubeClient,
  { name: ring, resources }: ServedRing,
  namespace: string,
  record: Assignment,
): Promise<ShardedObject[]> {
  async function listSideBySide(kinds: readonly ShardedResource[]): Promise<ShardedObject[]> {
    const objects: ShardedObject[] = [];
    const list = async (resource: ShardedResource) => {
      for await (const { items } of client.pages(resource, { namespace, ...PLACEMENT_METADATA })) {
        for (const { metadata } of items) objects.push(shardedObject(ring, resource, metadata));
      }
    };
    await Promise.all(kinds.map(list));
    return objects;
  }

  // Only main objects must not be missed.
  const main = resources.filter((resource) => resource.main);
  const mainByDepth = byDepth(main, ({ depth }) => depth);
  if (mainByDepth.length === 1) return listSideBySide(resources);
  if (!needsListsInOrder(record)) {
    const objects = await listSideBySide(resources);
    if (!needsListsInOrder(record, objects)) return objects;
  }

  async function listMainInOrder(): Promise<ShardedObject[]> {
    const lists = [];
    for (const kinds of mainByDepth) lists.push(await listSideBySide(kinds));
    return lists.flat();
  }
  return (await Promise.all([listMainInOrder(), listSideBySide(resources.filter(({ main }) => !main))])).flat();
}
