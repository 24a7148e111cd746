/** What `pin` and `drain` refuse and wait for in a sidecar ring. Nothing here reads or writes. */
import { DEFAULT_POOL } from '../../api/ring/pools';
import type { RoundStatus, ShardStatus } from '../../api/ring/shard-status';
import { listSome } from '../../api/validation';
import type { Described } from '../census';
import { unitOf } from '../kinds';
import type { RingWithStatus } from '../ring';
import { counted } from '../terminal';
import { type RingShares, membersOf } from './shares';

const ROUND_STATES: Record<RoundStatus['state'], string> = {
  Waiting: 'is next',
  Paused: 'waits for the ring to be resumed',
  EvictionBlocked: 'waits for an eviction that is refused',
  Restarting: 'is under way',
};

export function describeRound({ reason, state, donors, receivers, namespaces }: RoundStatus, key: string): string {
  const moved = counted(namespaces, key === 'Object' ? 'occupied bucket' : 'namespace');
  const from = donors.length > 0 ? ` from ${listSome(donors)}` : '';
  const to = receivers.length > 0 ? ` to ${listSome(receivers)}` : '';
  return `A round (${reason}) ${ROUND_STATES[state]}: it moves ${moved}${from}${to}.`;
}

/** What the ring says that its moves wait for, to follow a sentence. */
function holdUp({ status, sharding }: RingWithStatus): string {
  const fault = status?.conditions?.find(
    ({ type, status: value, reason }) =>
      value === 'False' && (type === 'Ready' || (type === 'Converged' && reason !== 'Moving')),
  );
  if (fault) return ` ${fault.reason}: ${fault.message}`;
  return status?.round ? ` ${describeRound(status.round, sharding.key)}` : '';
}

/** Undefined once the namespace is served by the target, or without one by any shard. */
export function moveStep(shares: RingShares, namespace: Described, target: string | undefined): string | undefined {
  const { shard, move } = shares.locate(namespace) ?? {};
  if (move || shard === (target ?? shard)) return shares.whyUnserved(namespace);
  return `The sharder has yet to move it.${holdUp(shares.ring)}`;
}

/** Throws unless a shard that is not cordoned is left in its pool, or in the default pool if that may stand in. */
export function checkHasReceiver(ring: RingWithStatus, { name, pool, buckets, namespaces }: ShardStatus): void {
  const mayFallBack = ring.pools.find((one) => one.name === pool)?.fallback !== false;
  const receivers = membersOf(ring).filter(
    (other) => other.name !== name && !other.cordon && (other.pool === pool || (mayFallBack && !other.pool)),
  );
  if (receivers.length > 0 || buckets + namespaces === 0) return;
  const where = ring.pools.length > 0 ? `pool ${pool ?? DEFAULT_POOL}` : `ring ${ring.name}`;
  throw new Error(`${name} is the last shard of ${where} that can serve its share: add or uncordon another first`);
}

/** Undefined once the shard's share is empty, and no round takes from it. A shard that has retired is empty. */
export function emptyingStep(ring: RingWithStatus, shard: string): string | undefined {
  const { buckets = 0, namespaces = 0, roots = namespaces } = membersOf(ring).find(({ name }) => name === shard) ?? {};
  if (buckets + namespaces === 0 && !ring.status?.round?.donors.includes(shard)) return undefined;
  return `${counted(roots, unitOf(ring.kind))} and ${counted(buckets, 'bucket')} left.${holdUp(ring)}`;
}
