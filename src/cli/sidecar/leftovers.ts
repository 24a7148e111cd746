/** What `cleanup` has to know of the pods and Leases of a sidecar ring. A Lease can outlive its pod. */
import { SIDECAR_REPORT_ANNOTATION } from '../../api/labels';
import { reportOf } from '../../api/reports/sidecar';
import { SIDECAR_RING } from '../../api/shares/leases';
import { RECORD_LABEL } from '../../api/shares/records';
import { listSome } from '../../api/validation';
import { unlessNotFound } from '../../kube/errors';
import { type Lease, keyOf, leases } from '../../kube/resource';
import { type Cluster, pods } from '../cluster';

/**
 * The pods whose sidecar is older than the shard map. Such a sidecar stops for good if a Namespace loses its shard
 * label.
 */
export async function podsGoingByLabels(cluster: Cluster, ring: string): Promise<string[]> {
  const found: string[] = [];
  for (const { metadata, spec } of await cluster.leasesOf({ name: ring })) {
    const { name, annotations = {} } = metadata;
    const isEnforcing = SIDECAR_REPORT_ANNOTATION in annotations && !reportOf(annotations)?.observed;
    if (!isEnforcing || spec?.holderIdentity !== name) continue;
    const pod = await unlessNotFound(cluster.client.get(pods, metadata));
    // A StatefulSet's new pod has the name of the old one.
    if (pod && pod.metadata.annotations?.[SIDECAR_RING] === undefined) found.push(keyOf(metadata));
  }
  return found;
}

/** The claims, reservations and records of a ring that is gone. Throws while a pod holds one, and so goes by them. */
export async function leasesLeftBy({ client }: Cluster, ring: string): Promise<Lease[]> {
  const labelled = (label: string) => client.list(leases, { labelSelector: `${label}=${ring}` });
  const [ofShards, records] = await Promise.all([labelled(SIDECAR_RING), labelled(RECORD_LABEL)]);
  const held = ofShards.filter(({ spec }) => spec?.holderIdentity);
  const holders = new Set(held.map(({ spec }) => spec?.holderIdentity));
  for (const namespace of new Set(held.map(({ metadata }) => metadata.namespace))) {
    const all = await client.list(pods, { namespace, metadataOnly: true });
    const running = all.flatMap(({ metadata }) => (holders.has(metadata.uid) ? keyOf(metadata) : []));
    if (running.length > 0) {
      throw new Error(`these pods still hold a shard: ${listSome(running)}: take their workload out of the ring`);
    }
  }
  return [...ofShards, ...records];
}
