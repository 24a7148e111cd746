import { HashRing, loadHash } from '../../../src/placement/hash-ring';
import { eventually } from '../../support/eventually';
import { RING, chainsAtRest, createApps, createNamespaces, numbered } from '../../support/paas';
import { SHARD_NAMESPACE } from '../../support/stack';
import { cluster } from './suite';

/**
 * On a Hash ring in a proxied cluster: starts one more shard, but keeps it from its Lease until `join`.
 * Meanwhile it makes namespaces, each with an App, that will move to it.
 */
export async function newcomer(prefix: string, count = 1) {
  const shards = () => cluster.pods(SHARD_NAMESPACE).map(({ name }) => name);
  const before = shards();
  const join = cluster.proxy.inject(({ pod }) => pod.startsWith(RING) && !before.includes(pod) && 503);
  await cluster.kubectl(['scale', '-n', SHARD_NAMESPACE, `deployment/${RING}`, `--replicas=${before.length + 1}`]);
  await eventually(() => expect(shards()).toHaveLength(before.length + 1));

  const shard = shards().at(-1)!;
  const ring = new HashRing(shards(), await loadHash());
  const moving = numbered(prefix, 100 * count)
    .filter((name) => ring.shardFor(name) === shard)
    .slice(0, count);
  await createNamespaces(cluster, moving);
  await createApps(cluster, moving);
  return { shard, moving, homes: await chainsAtRest(cluster, moving), join };
}
