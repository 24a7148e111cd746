import type { Pool } from './pools';
import { type RingMembers, type RingSpec, type RingStatus, type Sharding, shardingOf } from './schema';
import type { LabelSelector } from '../selector';
import { type RingResource, selectorOf } from './topology';

/** A ring with its defaults filled in, as the sharder and shardctl both read it. */
export interface ResolvedRing {
  readonly name: string;
  readonly spec: RingSpec;
  readonly members: RingMembers | undefined;
  readonly pools: readonly Pool[];
  /** Pools whose workloads have left the ring. Their pods may still run, as after a canary's commit is reverted. */
  readonly removedPools: readonly string[];
  readonly sharding: Sharding;
  readonly sharderNamespace: string;
  /** The namespaces that it covers: the spec's selector, less those that are never sharded. */
  readonly namespaceSelector: LabelSelector;
}

/** One of a ring's resources, with what discovery says of it. */
export interface ShardedResource extends RingResource {
  readonly version: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

export function resolveRing(name: string, spec: RingSpec, sharderNamespace: string, status?: RingStatus): ResolvedRing {
  const namespaceSelector = selectorOf(spec, sharderNamespace);
  const { members, pools = [] } = spec;
  const listed = new Set([...pools, ...(members?.workloads ?? [])].map((one) => one.name));
  const removedPools = (status?.knownPools ?? []).filter((pool) => !listed.has(pool));
  return { name, spec, members, pools, removedPools, sharding: shardingOf(spec), sharderNamespace, namespaceSelector };
}
