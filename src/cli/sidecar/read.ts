/** Reads a sidecar ring's map, records and Leases from a cluster. */
import { SIDECAR_RING } from '../../api/shares/leases';
import { parseMap, shardMapName } from '../../api/shares/map';
import { RECORD_LABEL, recordName } from '../../api/shares/records';
import { messageOf, unlessNotFound } from '../../kube/errors';
import { type ConfigMap, configMaps, leases } from '../../kube/resource';
import { loadHash } from '../../placement/hash-ring';
import type { Cluster } from '../cluster';
import type { RingWithStatus } from '../ring';
import { RingShares, type StoredMap } from './shares';

export function storedMap(ring: string, data: ConfigMap['data'], uid?: string): StoredMap {
  try {
    return { ...parseMap(data), uid };
  } catch (error) {
    const fix = "use the shardctl of the sharder's version";
    throw new Error(`cannot read ConfigMap ${shardMapName(ring)}, as ${messageOf(error)}: ${fix}`, { cause: error });
  }
}

/** @param only - the one namespace that will be looked up, which spares listing every record */
export async function readShares({ client }: Cluster, ring: RingWithStatus, only?: string): Promise<RingShares> {
  const { name, members } = ring;
  const hash = await loadHash();
  if (!members) return new RingShares(ring, undefined, [], hash);

  const { namespace } = members;
  const stored = await unlessNotFound(client.get(configMaps, { namespace, name: shardMapName(name) }));
  const map = stored && storedMap(name, stored.data, stored.metadata.uid);
  const fieldSelector = only && `metadata.name=${recordName(name, only)}`;
  const found = await Promise.all([
    client.list(leases, { namespace, labelSelector: `${SIDECAR_RING}=${name}` }),
    map?.recordsSince === undefined
      ? []
      : client.list(leases, { namespace, labelSelector: `${RECORD_LABEL}=${name}`, fieldSelector }),
  ]);
  return new RingShares(ring, map, found.flat(), hash);
}
