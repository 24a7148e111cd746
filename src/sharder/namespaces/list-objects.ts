import { type Assignment, assignmentOf } from '../../api/labels';
import { resourceId } from '../../api/ring';
import { byGeneration } from '../../api/topology';
import { type ListedObject, needsListsInOrder } from './step';
import type { KubeClient } from '../../kube/client';
import { keyOf } from '../../kube/resource';
import type { Ring, ShardedResource } from '../rings/catalog';

/** As little of an object as a conditional write of its labels needs. */
export interface ShardedObject extends ListedObject {
  readonly resource: ShardedResource;
  readonly namespace?: string;
  readonly name: string;
  readonly resourceVersion: string;
}

export const describeObject = (object: Pick<ShardedObject, 'resource' | 'namespace' | 'name'>): string =>
  `${resourceId(object.resource)} ${keyOf(object)}`;

/** Lists a namespace's objects, as they are now and not as a cache has them. */
export async function listObjects(
  client: KubeClient,
  { name: ring, resources }: Ring,
  namespace: string,
  record: Assignment,
): Promise<ShardedObject[]> {
  async function listSideBySide(kinds: readonly ShardedResource[]): Promise<ShardedObject[]> {
    const objects: ShardedObject[] = [];
    const list = async (resource: ShardedResource) => {
      for await (const { items } of client.pages(resource, { namespace, metadataOnly: true })) {
        for (const { metadata } of items) {
          const { name, uid, resourceVersion, labels } = metadata;
          objects.push({ resource, namespace, name, uid, resourceVersion, ...assignmentOf(ring, labels) });
        }
      }
    };
    await Promise.all(kinds.map(list));
    return objects;
  }

  // Only main objects must not be missed.
  const main = resources.filter((resource) => resource.main);
  const generations = byGeneration(main, ({ generation }) => generation);
  if (generations.length === 1) return listSideBySide(resources);
  if (!needsListsInOrder(record)) {
    const objects = await listSideBySide(resources);
    if (!needsListsInOrder(record, objects)) return objects;
  }

  async function listMainInOrder(): Promise<ShardedObject[]> {
    const lists = [];
    for (const generation of generations) lists.push(await listSideBySide(generation));
    return lists.flat();
  }
  return (await Promise.all([listMainInOrder(), listSideBySide(resources.filter(({ main }) => !main))])).flat();
}
