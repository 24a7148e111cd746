import type { ShardedResource } from '../../api/ring/resolved';
import type { KubeClient } from '../../kube/client';
import type { ObjectMeta } from '../../kube/resource';
import { PLACEMENT_METADATA } from '../labels/objects';
import type { ListFailures } from '../labels/sweeper';
import type { CoveredNamespaces } from './covered-namespaces';

/** Counts the main objects in each namespace, which are its weight. */
export class ObjectCounts {
  /** For each resource, its objects in each namespace at its last sweep. */
  private readonly counts = new Map<ShardedResource, ReadonlyMap<string, number>>();

  constructor(
    private readonly client: KubeClient,
    private readonly resources: readonly ShardedResource[],
    private readonly namespaces: CoveredNamespaces,
  ) {}

  /** Lists the metadata of these resources. Once every main resource has been listed, the namespaces get their counts. */
  async sweep(
    some: readonly ShardedResource[],
    startedAt: number,
    onObject?: (object: ObjectMeta) => void,
  ): Promise<ListFailures> {
    const failures: ListFailures = new Map();
    for (const resource of some) {
      try {
        this.counts.set(resource, await this.count(resource, onObject));
      } catch (error) {
        failures.set(resource, error);
      }
    }
    const all = [...this.counts];
    const main = all.filter(([resource]) => resource.main);
    const sumOf = (some: typeof all, name: string) =>
      some.reduce((sum, [, counts]) => sum + (counts.get(name) ?? 0), 0);
    const countOf = (name: string) => ({ main: sumOf(main, name), total: sumOf(all, name) });
    const hasAllCounts = this.resources.every((resource) => !resource.main || this.counts.has(resource));
    if (hasAllCounts) this.namespaces.setCounts(countOf, startedAt);
    return failures;
  }

  private async count(resource: ShardedResource, onObject?: (object: ObjectMeta) => void) {
    const counts = new Map<string, number>();
    for await (const { items } of this.client.pages(resource, PLACEMENT_METADATA)) {
      for (const { metadata } of items) {
        const { namespace = '' } = metadata;
        counts.set(namespace, (counts.get(namespace) ?? 0) + 1);
        onObject?.(metadata);
      }
    }
    return counts;
  }
}
