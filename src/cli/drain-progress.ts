/** What a drain in a label ring would move, and how one that is under way fares. Nothing here reads or writes. */
import { DEFAULT_POOL } from '../api/ring/pools';
import { listSome } from '../api/validation';
import { place } from '../placement/balanced';
import { placeByHash } from '../placement/by-hash';
import type { Hash } from '../placement/hash-ring';
import { type Placer, planMoves } from '../placement/planner';
import { Subsets } from '../placement/pools';
import type { RingWithStatus } from './ring';
import type { Survey } from './survey';
import { counted } from './terminal';

/** The sharder decides for itself, so its targets may differ. Throws if a namespace has nowhere to go. */
export function plannedDrain(survey: Survey, shard: string, hash: Hash) {
  const { ready, live, healthOf, pools, cordons } = survey.membership;
  const fleet = { ready, live, healthOf, pools, cordons: new Map([...cordons, [shard, 'Draining'] as const]) };
  const all = [...survey.namespaces.values()];
  const placer: Placer =
    survey.ring.sharding.placement === 'Hash' ? (some, shards) => placeByHash(some, shards, hash) : place;
  const targets = planMoves(all, fleet, placer);
  const subsets = new Subsets(fleet);
  return all
    .filter((namespace) => namespace.shard === shard)
    .map(({ name, pool, pin, weight }) => {
      const to = targets.get(name)?.to;
      const best = subsets.bestFor(pool);
      if (to !== undefined || (best && best.cordon === undefined)) {
        return { namespace: name, to, weight, isPinnedHere: placer === place && pin === shard };
      }
      const where = pools.length > 0 ? `pool ${pool ?? DEFAULT_POOL}` : `ring ${survey.ring.name}`;
      throw new Error(`${shard} is the last shard of ${where} that can serve ${name}: add or uncordon another first`);
    });
}

export interface DrainProgress {
  readonly text: string;
  /** The sharder has given up on these for now. */
  readonly stuck: readonly string[];
}

/** @param left - the namespaces that are still on the shard */
export function drainStep({ status }: RingWithStatus, left: readonly string[]): DrainProgress {
  const text = `${counted(left.length, 'namespace')} left${left.length <= 3 ? ` (${listSome(left)})` : ''}`;
  const faults = (status?.conditions ?? []).filter((condition) => condition.status === 'False');
  const fault = faults.find(({ type, reason }) => type === 'Ready' || (type === 'Converged' && reason !== 'Moving'));
  if (!fault) return { text, stuck: [] };
  const { reason, message } = fault;
  const hasGivenUp = reason === 'DrainNotAcknowledged' || reason === 'WriteFailed';
  const blocked = new Set(status?.blocked?.map(({ namespace }) => namespace));
  const stuck = left.filter((namespace) => blocked.has(namespace));
  return hasGivenUp && stuck.length === 0 ? { text, stuck } : { text: `${text}. ${reason}: ${message}`, stuck };
}
