/** What the sharder does differently for each kind of ring. `namespaces/`, `objects/` and `sidecars/` each implement it, and kinds.ts lists them. */
import type { ResolvedRing } from '../api/ring/resolved';
import type { Hash } from '../placement/hash-ring';
import type { Loads } from '../placement/loads';
import type { Runnable } from '../runtime/runnable';
import type { Context } from './context';
import type { LabelWriter } from './labels/writer';
import type { KnownShards } from './leases/known-shards';
import type { ShardLeases } from './leases/shard-leases';
import type { RingEvents } from './rings/events';
import type { ServedRing } from './rings/served-ring';
import type { Progress } from './rings/status';
import type { NamespaceCache } from './watermark/namespace-cache';
import type { WatermarkWriter } from './watermark/writer';
import type { Admission } from './webhook/review';
import type { WebhooksOfRing } from './webhook/rules';

export interface RingKind {
  matches(ring: ResolvedRing): boolean;
  /** What the API server is to send to admission. A sidecar ring has none, and so no webhook configuration. */
  readonly webhooks: WebhooksOfRing;
  /** Runs on every replica, for all rings of this kind. */
  admission(context: Context, caches: AdmissionCaches): Admission & Runnable;
  /** Runs on the leader, for one ring, while the sharder has the permissions for it. */
  sharding(context: Context, options: ShardingOptions): Sharding;
}

export interface AdmissionCaches {
  readonly namespaces: NamespaceCache;
  readonly shards: KnownShards;
}

export interface ShardingOptions {
  readonly ring: ServedRing;
  readonly leases: ShardLeases;
  readonly writer: LabelWriter;
  readonly namespaces: NamespaceCache;
  readonly watermark: WatermarkWriter;
  readonly events: RingEvents;
  readonly hash: Hash;
  /** Whether an operator has stopped handovers. No event tells of a change. */
  readonly isPaused: () => boolean;
  /** The resources that the sharder may not watch. */
  readonly unwatched: readonly string[];
  /** Told of each failed request, as it may mean lost permissions, or a resource that is gone. */
  readonly onError: (error: unknown) => void;
}

/** Keeps the work of one ring on its shards. */
export interface Sharding extends Runnable {
  /** Lists what a dead shard still has, and moves it. The watches should have found it, but can stall or be forbidden. */
  searchFor(shard: string): Promise<void>;
  /** Undefined until it has read what it needs. */
  progress(): Progress | undefined;
  /** Undefined until the first sweep has ended. */
  loads(): Loads | undefined;
}
