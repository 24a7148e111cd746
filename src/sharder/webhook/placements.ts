import { type Assignment, type Labels, assignmentOf } from '../../api/labels';
import { isSteady, placementShelfLifeMs } from '../namespaces/admission';
import { namespaces } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, warnOnError } from '../context';
import type { Ring } from '../rings/catalog';
import type { KnownShards } from '../leases/known-shards';
import type { SealedCache } from '../watermark/verified-cache';

interface Read {
  readonly sentAt: number;
  /** Undefined if the read failed. */
  readonly labels: Promise<Labels | undefined>;
}

const READ_TIMEOUT_MS = 1000;

/** Tells admission where a namespace is, from live reads or from a cache that is proven to be as good. */
export class Placements {
  /** In the order they were sent. */
  private readonly recent = new Map<string, Read>();

  constructor(
    private readonly context: Context,
    private readonly shards: KnownShards,
    private readonly cache: SealedCache,
  ) {}

  /** Undefined if it cannot be known in time. The object then stays unlabelled, for the leader to mend. */
  async of(ring: Ring, namespace: string): Promise<Assignment | undefined> {
    const shelfLifeMs = placementShelfLifeMs(ring.sharding.quietSeconds);
    const isReady = (shard: string) => this.shards.isReady(ring, shard);
    const cached = assignmentOf(ring.name, this.cache.labelsOf(namespace, shelfLifeMs));
    if (isSteady(cached, isReady)) return cached;

    const isFresh = (read: Read) => monotonicNow() - read.sentAt < shelfLifeMs;
    const placementIn = async (read: Read) => {
      const labels = await read.labels;
      return labels && isFresh(read) ? assignmentOf(ring.name, labels) : undefined;
    };

    const shared = this.recent.get(namespace);
    const known = shared && isFresh(shared) ? await placementIn(shared) : undefined;
    if (known && isSteady(known, isReady)) return known;
    return placementIn(this.read(namespace));
  }

  private read(name: string): Read {
    const sentAt = monotonicNow();
    for (const [key, old] of this.recent) {
      if (sentAt - old.sentAt < READ_TIMEOUT_MS) break;
      this.recent.delete(key);
    }
    // A signal, unlike a timeout, also bounds the retries.
    const client = this.context.client.scoped({ signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
    const labels = client.get(namespaces, { name }).then(
      ({ metadata }) => metadata.labels ?? {},
      (error: unknown) => {
        warnOnError(this.context, 'admitted an object without a shard', { namespace: name })(error);
        return undefined;
      },
    );
    this.recent.delete(name);
    this.recent.set(name, { sentAt, labels });
    return { sentAt, labels };
  }
}
