/** Steers a ring without shardctl and without constructs, for the chaos runs. */
import { CORDON_ANNOTATION, PAUSED_ANNOTATION } from '../../src/api/labels';
import type { Pool } from '../../src/api/ring/pools';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { type ObjectRef, leases } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import { rolledOut } from './install';
import { conditionBecomes } from './paas';
import { deployments } from './resources';

export interface Member {
  readonly ring: string;
  readonly namespace: string;
  readonly deployment: string;
}

export async function cordon({ client }: LocalCluster, { namespace, name }: ObjectRef, value: string | null) {
  await client.patch(leases, { namespace, name }, { metadata: { annotations: { [CORDON_ANNOTATION]: value } } });
}

/** Resolves when the sharder has seen it. */
export async function setPaused(cluster: LocalCluster, name: string, isPaused: boolean): Promise<void> {
  const annotations = { [PAUSED_ANNOTATION]: isPaused ? new Date().toISOString() : null };
  await cluster.client.patch(RING_RESOURCE, { name }, { metadata: { annotations } });
  await conditionBecomes(cluster, 'HandoversAllowed', isPaused ? 'Paused' : 'NotPaused', name);
}

export async function setPools({ client }: LocalCluster, name: string, pools: Pool[] | null): Promise<void> {
  await client.patch(RING_RESOURCE, { name }, { spec: { pools } });
}

/** Runs one more pod like the member's, as a pool. Resolves with the pod, and with what takes it away again. */
export async function startCanary(cluster: LocalCluster, { ring, namespace, deployment }: Member, percent: number) {
  const { client } = cluster;
  const name = `${deployment}-canary`;
  const { template } = (await client.get<any>(deployments, { namespace, name: deployment })).spec;
  const labels = { app: name };
  const spec = { selector: { matchLabels: labels }, template: { ...template, metadata: { labels } } };
  await setPools(cluster, ring, [{ name, percent }]);
  await client.create(deployments, { metadata: { namespace, name }, spec });
  await rolledOut(cluster, namespace, `deployment/${name}`);
  const pod = cluster.pods(namespace).find((one) => one.name.startsWith(name))!;
  async function remove() {
    await cluster.kubectl(['delete', `--namespace=${namespace}`, `deployment/${name}`]);
    await pod.ended;
    await setPools(cluster, ring, null);
  }
  return { pod, remove };
}
