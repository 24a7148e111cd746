/** The objects of a scenario: half are Secrets, and each of those controls a ConfigMap of its name. */
import pMap from 'p-map';
import { shardLabel } from '../../src/api/labels';
import { HashRing, loadHash } from '../../src/placement/hash-ring';
import type { KubeClient } from '../../src/kube/client';
import { type ObjectRef, configMaps, namespaces, secrets } from '../../src/kube/resource';
import { RING, numbered } from '../../test/support/paas';
import type { Population } from '../sizes';

export const IN_FLIGHT = 32;
/** The ring covers only the namespaces with these labels. */
export const TEAM_LABELS = { tenant: 'true' };

export const teams = (count: number): string[] => numbered('team', count);
export const hashKey = ({ namespace, name }: ObjectRef): string => `/Secret/${namespace}/${name}`;

/**
 * Resolves with the Secrets.
 * @param shards - if given, they get the namespaces in turn, and every name is one that hashes to its namespace's
 * shard. So the same labels are at rest under either sharder.
 */
export async function populate(
  client: KubeClient,
  size: Population,
  shards: string[] = [],
  { secretBytes = 0 } = {},
): Promise<ObjectRef[]> {
  const names = teams(size.namespaces);
  const homeOf = (team: number): string | undefined => shards[team % shards.length];
  const labelsOf = (team: number) => {
    const shard = homeOf(team);
    return shard === undefined ? undefined : { [shardLabel(RING)]: shard };
  };
  const hashRing = new HashRing(shards, await loadHash());

  await pMap(
    names.entries(),
    async ([team, name]) => {
      await client.create(namespaces, { metadata: { name, labels: { ...TEAM_LABELS, ...labelsOf(team) } } });
    },
    { concurrency: IN_FLIGHT },
  );

  const stringData = secretBytes > 0 ? { padding: 'x'.repeat(secretBytes) } : undefined;
  let serial = 0;
  const pairs = Array.from({ length: size.objects / 2 }, (_, index) => {
    const team = index % names.length;
    for (;;) {
      const ref = { namespace: names[team], name: `object-${serial++}` };
      if (hashRing.shardFor(hashKey(ref)) === homeOf(team)) return { ref, labels: labelsOf(team) };
    }
  });
  await pMap(
    pairs,
    async ({ ref, labels }) => {
      const { name, uid } = (await client.create(secrets, { metadata: { ...ref, labels }, stringData })).metadata;
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Secret', name, uid, controller: true }];
      await client.create(configMaps, { metadata: { ...ref, labels, ownerReferences } });
    },
    { concurrency: IN_FLIGHT },
  );
  return pairs.map(({ ref }) => ref);
}
