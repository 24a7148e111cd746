import { type Hash, HashRing } from './hash-ring';
import { type Membership, isLive } from '../membership/membership';
import type { Targets, WeighedNamespace } from './balanced';

/** Hash placement: a namespace belongs where its name falls on the hash ring. */
export function placeByHash(
  namespaces: Iterable<Pick<WeighedNamespace, 'name' | 'shard'>>,
  shards: Pick<Membership, 'ready' | 'live' | 'standingOf'>,
  hash: Hash,
): Targets {
  const ring = new HashRing(shards.live, hash);
  const readyRing = shards.ready.length === shards.live.length ? ring : new HashRing(shards.ready, hash);
  const targets: Targets = { homes: new Map(), moves: new Map() };

  for (const { name, shard } of namespaces) {
    const standing = shard === undefined ? 'dead' : shards.standingOf(shard);
    if (!isLive(standing)) {
      const refuge = readyRing.shardFor(name);
      if (refuge !== undefined) targets.homes.set(name, refuge);
    } else if (standing === 'ready') {
      const home = ring.shardFor(name);
      if (home !== undefined && home !== shard && shards.standingOf(home) === 'ready') targets.moves.set(name, home);
    }
  }
  return targets;
}
