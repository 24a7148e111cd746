/** The roots of a sidecar ring by object, counted by bucket. */
import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import { EMPTY_MAP, type ShardMap } from '../../api/shares/map';
import { ObjectTypes, objectTypesOf } from '../../api/roots';
import { listIdentities } from '../../kube/owners';
import { type Loads, loadsOf } from '../../placement/loads';
import type { PlannedNamespace } from '../../placement/plan';
import type { Fleet } from '../../placement/pools';
import { type RootBucket, RootCounts } from '../../placement/shares/root-counts';
import { sumOf } from '../../placement/sum';
import { whenAborted } from '../../runtime/signals';
import type { Context } from '../context';
import type { ListFailures } from '../labels/sweeper';
import type { ShardingOptions } from '../ring-kind';
import type { Contents } from './contents';

export class RootContents implements Contents {
  readonly run = whenAborted;
  private readonly types: ObjectTypes;
  /** Of each resource's last list. */
  private readonly counts = new Map<string, RootCounts>();
  private map = EMPTY_MAP;
  private buckets: RootBucket[] = [];

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
  ) {
    this.types = new ObjectTypes(objectTypesOf(options.ring.spec, options.ring.resources));
  }

  get hasCounts(): boolean {
    return this.options.ring.spec.resources.every((resource) => this.counts.has(resourceId(resource)));
  }

  onMap(map: ShardMap): void {
    const all = new RootCounts(this.options.hash);
    for (const counts of this.counts.values()) all.addAll(counts);
    [this.map, this.buckets] = [map, all.placedBy(map)];
  }

  async count(resources: readonly ShardedResource[]): Promise<ListFailures> {
    const failures: ListFailures = new Map();
    for (const resource of resources) {
      await this.countOne(resource).catch((error: unknown) => failures.set(resource, error));
    }
    this.onMap(this.map);
    return failures;
  }

  placed(): readonly RootBucket[] {
    return this.buckets;
  }

  forStep(): ReturnType<Contents['forStep']> {
    const namespaces = this.buckets.map(({ name, at, weight }) => ({ name, at, weight, wanted: undefined }));
    return { namespaces, isMeasuring: false, load: 0, objectTypes: [...this.types.all] };
  }

  sizeOf(own: readonly PlannedNamespace[]): ReturnType<Contents['sizeOf']> {
    return { namespaces: 0, roots: sumOf(own, ({ objects }) => objects) };
  }

  loads(fleet: Fleet): Loads {
    const { shards, imbalance } = loadsOf(this.buckets, fleet.live, fleet);
    const withoutNamespaces = [...shards].map(([shard, { load }]) => [shard, { load, namespaces: 0 }] as const);
    return { shards: new Map(withoutNamespaces), imbalance, oversized: [] };
  }

  warn(): void {
    // Nobody can pin or weigh a root.
  }

  private async countOne(resource: ShardedResource): Promise<void> {
    const type = this.types.get(resourceId(resource));
    const counts = new RootCounts(this.options.hash);
    if (type?.role === 'Main') {
      for await (const object of listIdentities(this.context.client, resource))
        counts.add(this.types.owned(type, object));
    }
    this.counts.set(resourceId(resource), counts);
  }
}
