/** Which pool a namespace belongs to, and which of the ring's shards may therefore serve it. */
import type { Cordon, Labels } from '../api/labels';
import { type Pool, percentileOf } from '../api/ring/pools';
import { matchesSelector } from '../api/selector';
import type { Membership, ShardSets } from '../membership/membership';
import { poolOfShard } from '../membership/pod-names';

export interface PoolChoice {
  /** Undefined for the default pool. */
  readonly pool?: string;
  /** A later pool that has as good a claim. */
  readonly overlapsWith?: string;
}

/**
 * The first pool that selects the namespace. Those with a percent only take from what the others leave, so that a
 * canary takes no tenant off its own shards. A group is drawn as a whole.
 */
export function poolOfNamespace(
  pools: readonly Pool[],
  { name, labels }: { readonly name: string; readonly labels?: Labels },
  group?: string,
): PoolChoice {
  const claims = pools.filter(
    ({ name: pool, namespaceSelector = {}, percent }) =>
      matchesSelector(namespaceSelector, labels) &&
      (percent === undefined || percentileOf(pool, group ?? name) < percent),
  );
  const whole = claims.filter(({ percent }) => percent === undefined);
  const [first, second] = whole.length > 0 ? whole : claims;
  return { ...(first && { pool: first.name }), ...(second && { overlapsWith: second.name }) };
}

/** A ring's shards, with what operators have said of them. */
export type Fleet = Pick<Membership, 'ready' | 'live' | 'healthOf'> & Partial<Pick<Membership, 'pools' | 'cordons'>>;

/** The shards of one pool that are open, or those that are cordoned, or those that are being drained. */
export interface Subset extends ShardSets {
  readonly pool: string | undefined;
  readonly cordon: Cordon | undefined;
}

const BEST_FIRST = [undefined, 'Cordoned', 'Draining'] as const;

/** Divides the shards into subsets, each of which is balanced by itself. */
export class Subsets {
  /** Those that have a ready shard. */
  readonly all: readonly Subset[];
  private readonly byShard = new Map<string, Subset>();
  private readonly byPool = new Map<string | undefined, Subset | undefined>();

  constructor({ ready, live, pools = [], cordons }: Omit<Fleet, 'healthOf'>) {
    const subsets = new Map<string, Subset & { ready: string[]; live: string[] }>();
    const subsetOf = (shard: string) => {
      const [pool, cordon] = [poolOfShard(pools, shard), cordons?.get(shard)];
      const subset = subsets.get(`${pool}/${cordon}`) ?? { pool, cordon, ready: [], live: [] };
      subsets.set(`${pool}/${cordon}`, subset);
      return subset;
    };
    for (const shard of live) subsetOf(shard).live.push(shard);
    for (const shard of ready) {
      const subset = subsetOf(shard);
      subset.ready.push(shard);
      this.byShard.set(shard, subset);
    }
    this.all = [...subsets.values()].filter((subset) => subset.ready.length > 0);

    const bestOf = (...candidates: (string | undefined)[]) =>
      BEST_FIRST.flatMap((cordon) => candidates.flatMap((pool) => subsets.get(`${pool}/${cordon}`) ?? [])).find(
        (subset) => subset.ready.length > 0,
      );
    this.byPool.set(undefined, bestOf(undefined));
    for (const { name, fallback = true } of pools) {
      this.byPool.set(name, fallback ? bestOf(name, undefined) : bestOf(name));
    }
  }

  /** Those that are not cordoned. */
  get open(): Subset[] {
    return this.all.filter(({ cordon }) => cordon === undefined);
  }

  /** Undefined unless the shard is ready. */
  ofShard(shard: string | undefined): Subset | undefined {
    return shard === undefined ? undefined : this.byShard.get(shard);
  }

  /** Where this pool's namespaces go now. A cordoned shard is the last resort. */
  bestFor(pool: string | undefined): Subset | undefined {
    return this.byPool.get(pool);
  }
}
