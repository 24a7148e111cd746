import type { ResolvedRing } from '../../api/ring/resolved';
import type { Informer } from '../../kube/informer';
import type { Lease } from '../../kube/resource';
import { isHeldByShard, isLabelledExpired, shardLease } from '../../membership/lease-state';
import { Membership } from '../../membership/membership';
import { type Hash, HashRing } from '../../placement/hash-ring';
import { type Runnable, listen } from '../../runtime/runnable';

interface RingShards {
  readonly membership: Membership;
  hashRing?: HashRing;
}

/** Changes only when the Lease can make a difference to which shards are ready or live. */
function summaryOf(stored: Lease | undefined): string | undefined {
  const lease = stored && shardLease(stored);
  return lease && JSON.stringify([lease.ring, isHeldByShard(lease), isLabelledExpired(lease)]);
}

/** Each ring's shards, as any replica can tell from the Leases and the leader's labels on them. */
export class KnownShards implements Runnable {
  private byRing = new WeakMap<ResolvedRing, RingShards>();

  constructor(
    private readonly leases: Informer<Lease>,
    private readonly hash: Hash,
  ) {}

  run(signal: AbortSignal): Promise<void> {
    return listen(this.leases.events, 'change', (_, current, previous) => {
      if (summaryOf(current) !== summaryOf(previous)) this.byRing = new WeakMap();
    }).run(signal);
  }

  isReady(ring: ResolvedRing, shard: string): boolean {
    return this.of(ring).membership.healthOf(shard) === 'ready';
  }

  /** Among the live shards, which include those that are late to renew. */
  shardFor(ring: ResolvedRing, key: string): string | undefined {
    const shards = this.of(ring);
    shards.hashRing ??= new HashRing(shards.membership.live, this.hash);
    return shards.hashRing.shardFor(key);
  }

  private of(ring: ResolvedRing): RingShards {
    const shards = this.byRing.get(ring) ?? { membership: Membership.asLabelled(ring, this.leases.values()) };
    this.byRing.set(ring, shards);
    return shards;
  }
}
