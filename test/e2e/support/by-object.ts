import { assignmentOf } from '../../../src/api/labels';
import { HashRing, loadHash } from '../../../src/placement/hash-ring';
import { type Resource, controllerOf, groupOf, keyOf } from '../../../src/kube/resource';
import { eventually } from '../../support/eventually';
import { RING, readyShards } from '../../support/paas';
import { cluster } from './suite';

/** Waits until every object that has a hash key is labelled for the ready shard that its key hashes to. */
export function hashedByObject(namespaces: string[], resources: Resource<any>[], mainKinds: string[]): Promise<void> {
  return eventually(async () => {
    const ring = new HashRing(await readyShards(cluster), await loadHash());
    for (const { group, kind, ...resource } of resources) {
      for (const { metadata } of await cluster.client.list({ group, kind, ...resource }, { metadataOnly: true })) {
        const owner = controllerOf(metadata);
        const key = mainKinds.includes(kind)
          ? `${group}/${kind}/${keyOf(metadata)}`
          : owner && `${groupOf(owner.apiVersion)}/${owner.kind}/${metadata.namespace}/${owner.name}`;
        if (!key || !namespaces.includes(metadata.namespace)) continue;
        expect({ kind, key, ...assignmentOf(RING, metadata.labels) }).toEqual({
          kind,
          key,
          shard: ring.shardFor(key),
          draining: false,
        });
      }
    }
  });
}
