import { assignmentOf, recordOf } from '../../api/labels';
import { resourceId } from '../../api/ring/schema';
import { hasCode, messageOf } from '../../kube/errors';
import { type KubeObject, namespaces } from '../../kube/resource';
import type { ShardedResource } from '../../api/ring/resolved';
import type { Cluster } from '../cluster';
import { type RingWithStatus, covers } from '../ring';

/** Has the API server admit an object without storing it, and looks for the label. */
export async function checkWebhook(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  const byNamespace = ring.kind.placesNamespaces;
  const open = (await cluster.client.list(namespaces, { metadataOnly: true })).flatMap(({ metadata }) => {
    const { shard, draining } = recordOf(ring.name, metadata);
    const isAtRest = !byNamespace || (shard !== undefined && !draining);
    return covers(ring, metadata.labels) && isAtRest && !metadata.deletionTimestamp ? metadata.name : [];
  });
  if (open.length === 0) throw new Error('cannot try it, as no namespace has a shard yet: see shardctl status');

  let refusal = 'the ring has no resource to try it with';
  for (const resource of (await cluster.resourcesOf(ring)).filter(({ main }) => main || byNamespace)) {
    try {
      const { metadata } = await dryRun(cluster, resource, open);
      const { shard } = assignmentOf(ring.name, metadata.labels);
      if (shard) return `a dry-run create of ${resourceId(resource)} was given to ${shard}`;
      throw new Error(
        `a dry-run create of ${resourceId(resource)} got no shard: can the API server reach the sharder?`,
      );
    } catch (error) {
      if (!hasCode(error, 400, 403, 409, 422)) throw error;
      refusal = messageOf(error);
    }
  }
  throw new Error(`cannot try it, as the API server refused every dry-run create: ${refusal}`);
}

/** An empty object if the kind allows one, or else the copy of one that exists. */
async function dryRun({ client }: Cluster, resource: ShardedResource, open: readonly string[]): Promise<KubeObject> {
  const create = (content: object, namespace: string | undefined) => {
    const metadata = { name: 'shardctl-check', namespace: resource.namespaced ? namespace : undefined };
    return client.create(resource, { ...content, metadata }, { dryRun: 'All' });
  };
  try {
    return await create({}, open[0]);
  } catch (error) {
    if (!hasCode(error, 400, 422)) throw error;
    for await (const { items } of client.pages(resource, { metadataOnly: true })) {
      const model = items.find(({ metadata: { namespace } }) => !namespace || open.includes(namespace));
      if (model) return create(await client.get(resource, model.metadata), model.metadata.namespace);
    }
    throw error;
  }
}
