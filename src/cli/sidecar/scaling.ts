/** What scaling a pool of a sidecar ring would move and restart, by the sharder's own placement of buckets. */
import type { Hash } from '../../api/shares/map';
import { mostDonors, targetsOf } from '../../placement/shares/targets';
import type { Unit } from '../../placement/shares/units';

export interface Transfer {
  readonly from: string;
  readonly to: string;
}

/**
 * The units once the sharder has no more to move, and what it moved on the way.
 * @param hash - set for Hash placement
 */
export function settled(start: readonly Unit[], names: readonly string[], hash: Hash | undefined) {
  const shards = names.map((name) => ({ name, pool: undefined, cordon: undefined, role: 'Receives' as const }));
  const transfers: Transfer[] = [];
  const step = (units: readonly Unit[]): Unit[] => {
    const { moves, imbalance } = targetsOf({ units, shards, pools: [], hash });
    return units.map((unit) => {
      const move = moves.get(unit);
      if (!move || (move.reason === 'Rebalance' && !imbalance)) return unit;
      if (unit.shard !== undefined) transfers.push({ from: unit.shard, to: move.to });
      return { ...unit, shard: move.to };
    });
  };
  // The balance is judged only once everything has a shard.
  return { units: step(step(start)), transfers };
}

/**
 * A round restarts its donors and its receivers. What the departed shards had goes out in one round, without a donor.
 * @param shards - those that there are afterwards
 */
export function restartsFor(transfers: readonly Transfer[], shards: readonly string[]) {
  const donors = [...new Set(transfers.map(({ from }) => from))].filter((shard) => shards.includes(shard));
  const roundOf = new Map(donors.map((donor, index) => [donor, Math.floor(index / mostDonors(shards.length))]));
  const rounds = new Map<number | undefined, Set<string>>();
  for (const { from, to } of transfers) {
    const round = roundOf.get(from);
    const restarted = (rounds.get(round) ?? new Set<string>()).add(to);
    rounds.set(round, round === undefined ? restarted : restarted.add(from));
  }
  const all = [...rounds.values()].flatMap((restarted) => [...restarted]);
  return { evictions: shards.filter((shard) => all.includes(shard)), restarts: all.length };
}
