import type { Loads } from '../placement/loads';
import type { Membership } from '../membership/membership';
import type { Progress } from './rings/status';
import type { Ring } from './rings/catalog';
import type { LeaseKeeper } from './leases/shard-leases';

export interface ShardingOptions {
  readonly ring: Ring;
  readonly leases: LeaseKeeper;
  readonly unwatched: readonly string[];
  readonly membership: () => Membership;
  /** Told of each failed request, as it may mean lost permissions, or a resource that is gone. */
  readonly onError: (error: unknown) => void;
}

/** Keeps the labels of one ring right, by namespace or by object. */
export interface Sharding {
  /** Call it on every change of membership, and as time passes. */
  observe(membership: Membership): void;
  /** Finds what a dead shard still holds. The watches should have, but they can stall, or be forbidden. */
  searchFor(shard: string): Promise<unknown>;
  progress(): Progress;
  /** Undefined until the first sweep has ended. */
  loads(): Loads | undefined;
  stop(): Promise<void>;
}
