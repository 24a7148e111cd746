import { shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import type { ObjectMeta } from '../../kube/resource';
import { type WatchOptions, listAndWatch } from '../../kube/watch';
import type { Runnable } from '../../runtime/runnable';
import { anySignal, whenAborted } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';
import type { ServedRing } from '../rings/served-ring';
import { PLACEMENT_METADATA } from './objects';

export interface StrayWatchOptions {
  readonly ring: ServedRing;
  /** The resources that the sharder may not watch. */
  readonly unwatched: readonly string[];
  readonly onError: (error: unknown) => void;
  /** `listed` tells the objects that a watch begins with from those that it reports later. */
  readonly onObject: (resource: ShardedResource, object: ObjectMeta, listed: boolean) => void;
}

/**
 * One watch for each resource, of the objects that no live shard has. It keeps none of them. A label selector cannot
 * name namespaces, so it also gets every unlabelled object of those that the ring does not cover.
 */
export class StrayWatches implements Runnable {
  private shards: ReadonlySet<string> = new Set();
  private outdated = new AbortController();

  constructor(
    private readonly context: Context,
    private readonly options: StrayWatchOptions,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    const { ring, unwatched } = this.options;
    const resources = ring.resources.filter((resource) => !unwatched.includes(resourceId(resource)));
    let before: ReadonlySet<string> = new Set();
    let versions: (string | undefined)[] = [];
    while (!stop.aborted) {
      const { shards } = this;
      // A list makes the server go through every object. When a shard has only joined, the watch can resume without
      // one.
      const from = [...before].every((shard) => shards.has(shard)) ? versions : [];
      this.outdated = new AbortController();
      const signal = anySignal(stop, this.outdated.signal);
      versions = await Promise.all(resources.map((resource, i) => this.watch(resource, { signal, from: from[i] })));
      await whenAborted(signal);
      before = shards;
    }
  }

  /** The shards whose objects are not reported. */
  get ignoredShards(): ReadonlySet<string> {
    return this.shards;
  }

  ignoreShards(shards: readonly string[]): void {
    if (shards.length === this.shards.size && shards.every((shard) => this.shards.has(shard))) return;
    this.shards = new Set(shards);
    this.outdated.abort();
  }

  private watch(resource: ShardedResource, options: Omit<WatchOptions, 'clock'>): Promise<string | undefined> {
    const { context, shards } = this;
    const { ring, onObject, onError } = this.options;
    const labelSelector = shards.size > 0 ? `${shardLabel(ring.name)} notin (${[...shards].join(',')})` : '';
    return listAndWatch(
      context.client,
      resource,
      { labelSelector, ...PLACEMENT_METADATA },
      {
        list: async (pages) => {
          for await (const { items } of pages) for (const { metadata } of items) onObject(resource, metadata, true);
        },
        event: ({ type, object }) => {
          if (type !== 'DELETED') onObject(resource, object.metadata, false);
        },
        failed: (error) => {
          warnOnError(context, 'a watch for strays failed', { resource: resourceId(resource) })(error);
          onError(error);
        },
      },
      { ...options, clock: context.clock },
    );
  }
}
