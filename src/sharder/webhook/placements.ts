import { type Assignment, recordOf } from '../../api/labels';
import type { ResolvedRing } from '../../api/ring/resolved';
import { type ObjectMeta, namespaces } from '../../kube/resource';
import { type Context, warnOnError, withDeadline } from '../context';
import type { KnownShards } from '../leases/known-shards';
import type { NamespaceCache } from '../watermark/namespace-cache';
import { VerifiedCache } from '../watermark/verified-cache';

interface Read {
  readonly sentAt: number;
  /** Undefined if the read failed. */
  readonly metadata: Promise<ObjectMeta | undefined>;
}

const LONGEST_AGE_MS = 1000;

/** How old a placement may be when an answer rests on it. The rest of the quiet period is for the write to land. */
export const maxPlacementAgeMs = (quietSeconds: number): number => Math.min(LONGEST_AGE_MS, quietSeconds * 500);

/** Whether the placement can change only after a quiet period. Any other has to be read again for every request. */
export function isReusable({ shard, draining }: Assignment, isReady: (shard: string) => boolean): boolean {
  return shard !== undefined && !draining && isReady(shard);
}

/** Tells admission where a namespace is, from live reads or from a cache that is proven to be as good. */
export class Placements {
  private readonly cache: VerifiedCache;
  /** In the order they were sent. */
  private readonly recent = new Map<string, Read>();

  constructor(
    private readonly context: Context,
    private readonly shards: KnownShards,
    cache: NamespaceCache,
  ) {
    this.cache = new VerifiedCache(context, cache);
  }

  /** Undefined if it cannot be known in time. The object then stays unlabelled, until the leader labels it. */
  async of(ring: ResolvedRing, namespace: string): Promise<Assignment | undefined> {
    const maxAgeMs = maxPlacementAgeMs(ring.sharding.quietSeconds);
    const isReady = (shard: string) => this.shards.isReady(ring, shard);
    const cached = recordOf(ring.name, this.cache.get(namespace, maxAgeMs));
    if (isReusable(cached, isReady)) return cached;

    const isFresh = (read: Read) => this.context.clock.now() - read.sentAt < maxAgeMs;
    const placementIn = async (read: Read) => {
      const metadata = await read.metadata;
      return metadata && isFresh(read) ? recordOf(ring.name, metadata) : undefined;
    };

    const shared = this.recent.get(namespace);
    const known = shared && isFresh(shared) ? await placementIn(shared) : undefined;
    if (known && isReusable(known, isReady)) return known;
    return placementIn(this.read(namespace));
  }

  private read(name: string): Read {
    const sentAt = this.context.clock.now();
    for (const [key, old] of this.recent) {
      if (sentAt - old.sentAt < LONGEST_AGE_MS) break;
      this.recent.delete(key);
    }
    const metadata = withDeadline(this.context, LONGEST_AGE_MS, (client) => client.get(namespaces, { name })).then(
      (namespace) => namespace.metadata,
      (error: unknown) => {
        warnOnError(this.context, 'admitted an object without a shard', { namespace: name })(error);
        return undefined;
      },
    );
    this.recent.delete(name);
    this.recent.set(name, { sentAt, metadata });
    return { sentAt, metadata };
  }
}
