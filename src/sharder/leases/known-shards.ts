import { labelValue } from '../../api/names';
import { type Hash, HashRing } from '../../placement/hash-ring';
import { type LeaseRecord, isHeldByShard, isLabelledLapsed } from '../../membership/lease-state';
import type { Informer } from '../../kube/informer';
import type { Lease } from '../../kube/resource';
import { leaseRecord } from '../lease-record';
import type { Ring } from '../rings/catalog';

interface RingShards {
  readonly ready: ReadonlySet<string>;
  readonly hashRing: () => HashRing;
}

const standing = (lease: Lease | undefined) => {
  const record = lease && leaseRecord(lease);
  return record && isHeldByShard(record) ? `${record.ring}/${String(isLabelledLapsed(record))}` : '';
};

/** Each ring's shards, as any replica can tell from the Leases and the leader's labels on them. */
export class KnownShards {
  private byRing = new WeakMap<Ring, RingShards>();

  constructor(
    private readonly leases: Informer<Lease>,
    private readonly hash: Hash,
  ) {
    leases.onChange((_, current, previous) => {
      if (standing(current) !== standing(previous)) this.byRing = new WeakMap();
    });
  }

  isReady(ring: Ring, shard: string): boolean {
    return this.of(ring).ready.has(shard);
  }

  /** Among the available shards, which include those that are late to renew. */
  shardFor(ring: Ring, key: string): string | undefined {
    return this.of(ring).hashRing().shardFor(key);
  }

  private of(ring: Ring): RingShards {
    const shards = this.byRing.get(ring) ?? this.survey(ring);
    this.byRing.set(ring, shards);
    return shards;
  }

  private survey({ name, members }: Ring): RingShards {
    const isMember = (lease: LeaseRecord) =>
      lease.ring === name &&
      lease.namespace === (members?.namespace ?? lease.namespace) &&
      labelValue.safeParse(lease.name).success;
    const held = [...this.leases.values()].map(leaseRecord).filter((lease) => isMember(lease) && isHeldByShard(lease));
    let hashRing: HashRing | undefined;
    return {
      ready: new Set(held.filter((lease) => !isLabelledLapsed(lease)).map((lease) => lease.name)),
      hashRing: () =>
        (hashRing ??= new HashRing(
          held.map((lease) => lease.name),
          this.hash,
        )),
    };
  }
}
