/** The two ways to find objects that are not where they belong. Neither keeps an object. */
import { shardLabel } from '../../api/labels';
import { resourceId } from '../../api/ring';
import type { KubeClient } from '../../kube/client';
import type { KubeObject } from '../../kube/resource';
import { childController } from '../../runtime/signals';
import { type WatchListener, listAndWatch } from '../../kube/watch';
import { type Context, warnOnError } from '../context';
import type { Ring, ShardedResource } from '../rings/catalog';

/** The metadata of these resources in all namespaces, one after the other. */
export async function* pagesOf(client: KubeClient, resources: readonly ShardedResource[], labelSelector?: string) {
  for (const resource of resources) {
    for await (const { items } of client.pages(resource, { labelSelector, metadataOnly: true })) {
      yield { resource, objects: items };
    }
  }
}

/** One watch a resource, for the objects that no live shard holds. It is silent while all is well. */
export class StrayWatches {
  private running?: {
    readonly shards: readonly string[];
    readonly controller: AbortController;
    /** The version at which each watch stops. */
    readonly ends: readonly Promise<string | undefined>[];
  };

  constructor(
    private readonly context: Context,
    private readonly ring: Ring,
    private readonly unwatched: readonly string[],
    private readonly onError: (error: unknown) => void,
    /** `listed` tells the objects that a watch begins with from those that it reports later. */
    private readonly inspect: (object: KubeObject, resource: ShardedResource, listed: boolean) => void,
  ) {}

  /** The shards whose objects are not being reported. */
  get exempted(): readonly string[] {
    return this.running?.shards ?? [];
  }

  exempt(shards: readonly string[]): void {
    const before = this.running;
    const onlyAdds = before?.shards.every((shard) => shards.includes(shard));
    if (onlyAdds && before?.shards.length === shards.length) return;
    before?.controller.abort();

    const controller = childController(this.context.signal);
    const labelSelector = shards.length > 0 ? `${shardLabel(this.ring.name)} notin (${shards.join(',')})` : '';
    const watched = this.ring.resources.filter((resource) => !this.unwatched.includes(resourceId(resource)));
    const ends = watched.map(async (resource, index) => {
      // A list makes the server go through every object, and has nothing new to tell when a shard has joined.
      const from = onlyAdds ? await before?.ends[index] : undefined;
      const query = { labelSelector, metadataOnly: true };
      return listAndWatch(this.context.client, resource, query, this.listener(resource), controller.signal, { from });
    });
    this.running = { shards, controller, ends };
  }

  private listener(resource: ShardedResource): WatchListener<KubeObject> {
    return {
      list: async (pages) => {
        for await (const { items } of pages) for (const object of items) this.inspect(object, resource, true);
      },
      event: ({ type, object }) => {
        if (type !== 'DELETED') this.inspect(object, resource, false);
      },
      failed: (error) => {
        warnOnError(this.context, 'a watch for strays failed', { resource: resourceId(resource) })(error);
        this.onError(error);
      },
    };
  }
}
