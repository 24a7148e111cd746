/**
 * A share changes by a restart, in a round of two steps, so that no pod waits for another:
 *
 * 1. `begin` takes what is to move out of the donors' views, and their pods are evicted. If one may not be, `callOff`.
 * 2. Once no Lease shows an earlier view of a donor's, `finish` gives it to the receivers, whose pods are then evicted.
 */
import type { Position, Round, RoundReason, ShardMap } from '../../api/shares/map';
import { ROUND_REASONS } from '../../api/shares/map';
import { type Unit, sharesAfter } from '../../placement/shares/units';

/** One thing that calls for a restart. Without `to`, the donor only has to take a new view. */
export interface Change {
  readonly reason: RoundReason;
  /** Undefined for what no shard has. */
  readonly from: string | undefined;
  readonly to?: string;
  readonly unit?: Unit;
  readonly record?: { readonly namespace: string; readonly at: Position };
  readonly namespaces: readonly string[];
}

export interface PlannedRound {
  readonly reason: RoundReason;
  readonly donors: readonly string[];
  readonly receivers: readonly string[];
  readonly changes: readonly Change[];
}

/** The most urgent changes, and all else that their donors have to give. */
export function planRound(changes: readonly Change[], mostDonors: number): PlannedRound | undefined {
  const reason = ROUND_REASONS.find((one) => changes.some((change) => change.reason === one));
  if (!reason) return undefined;
  const urgent = changes.filter((change) => change.reason === reason);
  // Nobody works on what is unserved, so all of it goes at once.
  const most = reason === 'Unserved' ? Infinity : mostDonors;
  const donors = new Set<string | undefined>();
  const receivers = new Set<string | undefined>();
  const taken: Change[] = [];
  for (const change of [...urgent, ...changes.filter((one) => one.reason !== reason)]) {
    const { from, to } = change;
    const isDonor = donors.has(from) || (change.reason === reason && donors.size < most && !receivers.has(from));
    // A shard that both gained and lost in one round would restart twice.
    if (!isDonor || (to !== undefined && donors.has(to))) continue;
    // What no shard has needs no donor, but its receivers restart.
    if (from === undefined && !receivers.has(to) && receivers.size >= most) continue;
    donors.add(from);
    if (to !== undefined) receivers.add(to);
    taken.push(change);
  }
  const names = (some: Set<string | undefined>) => [...some].filter((name) => name !== undefined);
  return { reason, donors: names(donors), receivers: names(receivers), changes: taken };
}

const withRevision = (map: ShardMap, revisionOf: (shard: string) => number | undefined): ShardMap['shards'] =>
  Object.fromEntries(
    Object.entries(map.shards).map(([name, shard]) => [
      name,
      { ...shard, revision: revisionOf(name) ?? shard.revision },
    ]),
  );

/** This and the next functions take the map with the revision that it is to be written with. */
export function begin(
  map: ShardMap,
  units: readonly Unit[],
  { reason, donors, receivers, changes }: PlannedRound,
): ShardMap {
  const targets = new Map(changes.flatMap(({ unit, to }) => (unit && to !== undefined ? [[unit, to] as const] : [])));
  const round: Round = {
    reason,
    donors: Object.fromEntries(donors.map((name) => [name, map.shards[name]?.revision ?? 0])),
    receivers: [...receivers],
    next: sharesAfter(map.shares, units, targets),
    records: Object.fromEntries(
      changes.flatMap(({ record }) => (record ? [[record.namespace, record.at] as const] : [])),
    ),
  };
  return { ...map, round, shards: withRevision(map, (name) => (donors.includes(name) ? map.revision : undefined)) };
}

export function callOff({ round, ...map }: ShardMap): ShardMap {
  return { ...map, shards: withRevision(map, (name) => round?.donors[name]) };
}

export function finish({ round, ...map }: ShardMap): ShardMap {
  if (!round) return map;
  const shards = withRevision(map, (name) => (round.receivers.includes(name) ? map.revision : undefined));
  const involved = new Set([...(map.rebalanced ?? []), ...Object.keys(round.donors), ...round.receivers]);
  const rebalanced = round.reason === 'Rebalance' ? [...involved] : map.rebalanced;
  return { ...map, shards, shares: round.next, rebalanced };
}

/**
 * Empties all shares, so that the next install begins as the first did. Used on the way back to an unsharded
 * controller, and for another key.
 */
export const emptied = (map: ShardMap): ShardMap => ({
  ...map,
  shares: { buckets: new Map(), named: new Map() },
  shards: withRevision(map, () => map.revision),
  scaled: undefined,
});
