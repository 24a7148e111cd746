import type { ResolvedRing } from '../../api/resolved-ring';
import type { Informer } from '../../kube/informer';
import type { Lease } from '../../kube/resource';
import { shardLease } from '../../membership/lease-state';
import { Membership } from '../../membership/membership';
import { type Hash, HashRing } from '../../placement/hash-ring';
import { type Runnable, listen } from '../../runtime/runnable';

interface RingShards {
  readonly membership: Membership;
  hashRing?: HashRing;
}

/** All of a Lease that `Membership.asLabelled` depends on, which leaves renewals out. */
function summaryOf(stored: Lease | undefined): string {
  const { ring, holder, stateLabel } = stored ? shardLease(stored) : {};
  return JSON.stringify([ring, holder, stateLabel]);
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
