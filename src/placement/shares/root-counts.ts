import { type Hash, type ShardMap, bucketOf, plainPosition, servingShard, shardAt } from '../../api/shares/map';
import type { Owned } from '../../api/roots';
import type { PlacedNamespace } from './units';

/** The roots in one bucket. In a plan they count as one namespace, which is named after one of the roots. */
export interface RootBucket extends PlacedNamespace {
  readonly weight: number;
  readonly objects: number;
  readonly shard: string | undefined;
  readonly draining: boolean;
}

/** A bucket weighs as much as it has roots. Counting their children would need a table of all owners. */
export class RootCounts {
  private readonly buckets = new Map<number, { readonly key: string; roots: number }>();

  constructor(private readonly hash: Hash) {}

  add({ type, key, owner }: Owned): void {
    if (type.role === 'Main' && !owner) this.addTo(bucketOf(this.hash, key), key, 1);
  }

  addAll(other: RootCounts): void {
    for (const [bucket, { key, roots }] of other.buckets) this.addTo(bucket, key, roots);
  }

  placedBy(map: ShardMap): RootBucket[] {
    return [...this.buckets.values()].map(({ key, roots }) => {
      const at = plainPosition(key);
      const shard = shardAt(map.shares, this.hash, at);
      const draining = shard !== servingShard(map, this.hash, key, at);
      return { name: key, at, weight: roots, objects: roots, shard, draining };
    });
  }

  private addTo(bucket: number, key: string, roots: number): void {
    const known = this.buckets.get(bucket);
    if (known) known.roots += roots;
    else this.buckets.set(bucket, { key, roots });
  }
}
