import { type Hash, HashRing } from './hash-ring';
import { type Membership, isLive } from '../membership/membership';
import type { Targets, WeighedNamespace } from './balanced';

/** Hash placement: a namespace belongs where its name falls on the hash ring. */
export function placeByHash(
  namespaces: Iterable<Pick<WeighedNamespace, 'name' | 'shard'>>,
  shards: Pick<Membership, 'ready' | 'live' | 'healthOf'>,
  hash: Hash,
): Targets {
  const ring = new HashRing(shards.live, hash);
  const readyRing = shards.ready.length === shards.live.length ? ring : new HashRing(shards.ready, hash);
  const targets: Targets = { immediate: new Map(), handovers: new Map() };

  for (const { name, shard } of namespaces) {
    const health = shard === undefined ? 'dead' : shards.healthOf(shard);
    if (!isLive(health)) {
      const target = readyRing.shardFor(name);
      if (target !== undefined) targets.immediate.set(name, target);
    } else if (health === 'ready') {
      const target = ring.shardFor(name);
      if (target !== undefined && target !== shard && shards.healthOf(target) === 'ready')
        targets.handovers.set(name, target);
    }
  }
  return targets;
}
