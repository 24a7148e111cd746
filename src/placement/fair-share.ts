export interface FairShare {
  /** The least that the busiest shard could carry: the larger of the mean load and the heaviest weight. */
  readonly optimum: number;
  /** The mean load of the other shards, once each weight that is above that mean has a shard to itself. */
  readonly share: number;
}

/** The ring is out of balance when its busiest shard carries this many times the optimum. */
export const TOLERATED_IMBALANCE = 1.15;

/** A weight is oversized if it is above the `share` that this returns. */
export function fairShare(weights: readonly number[], shards: number): FairShare {
  const ascending = Float64Array.from(weights).sort();
  // Summed from the light end, as subtracting a huge weight would round the rest away.
  let sum = 0;
  const sums = ascending.map((weight) => (sum += weight));
  let last = ascending.length - 1;
  let shardsLeft = Math.max(1, shards);
  const mean = sum / shardsLeft;
  const share = () => (sums[last] ?? 0) / shardsLeft;
  for (; shardsLeft > 1 && (ascending[last] ?? 0) > share(); last--) shardsLeft--;
  return { optimum: Math.max(mean, ascending.at(-1) ?? 0), share: share() };
}

/** The busiest shard's load, in optimums. 1 when there is no work. */
export function imbalance(loads: Iterable<number>, { optimum }: FairShare): number {
  return optimum > 0 ? Math.max(0, ...loads) / optimum : 1;
}
