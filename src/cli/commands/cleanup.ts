import { Command } from 'commander';
import pMap from 'p-map';
import { UNASSIGNED, assignmentPatch, drainLabel, shardLabel } from '../../api/labels';
import { ringName } from '../../api/names';
import { resourceId } from '../../api/ring';
import { ringResources } from '../../api/topology';
import { validate } from '../../api/validation';
import { discoverAll } from '../../kube/discovery';
import { unlessNotFound } from '../../kube/errors';
import { type ObjectMeta, type Resource, namespaces } from '../../kube/resource';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { explainError } from '../errors';
import { covers } from '../survey';
import { counted, note, table } from '../terminal';

const WRITES_AT_ONCE = 16;

export const cleanup = (): Definition => [
  new Command('cleanup')
    .description('remove the labels that a deleted ring left, or that a live one no longer covers')
    .argument('<ring>')
    .option('--dry-run', 'only count them')
    .action((ring: string, { dryRun = false }: { dryRun?: boolean }, command: Command) =>
      withCluster(command, async (cluster) => {
        const result = await clean(cluster, validate(ringName, ring, 'ring'), dryRun);
        print(command, result, describe);
        if (result.failures.length > 0)
          throw new Error('some labels may be left: fix what the warnings above name, and run it again');
      }),
    ),
  'shardctl cleanup paas-controller --dry-run',
  'shardctl cleanup paas-controller',
];

async function clean(cluster: Cluster, ring: string, dryRun: boolean) {
  const { client } = cluster;
  const failures: string[] = [];
  const fail = (what: string, error: unknown) => {
    failures.push(`${what}: ${explainError(error)}`);
    note(`warning: ${failures.at(-1)}`);
  };
  const isInUse = await labelsInUse(cluster, ring);
  const resources: { resource: string; objects: number }[] = [];
  // The same objects can be served by two groups, as Events are.
  const seen = new Set<string>();

  for (const resource of await discoverAll(client, fail)) {
    const id = resourceId(resource);
    let objects = 0;
    const unlabel = async (metadata: ObjectMeta) => {
      const patch = { metadata: { labels: assignmentPatch(ring, UNASSIGNED) } };
      if (!dryRun) await unlessNotFound(client.patch(resource, metadata, patch));
      objects++;
    };
    try {
      for (const labelSelector of [shardLabel(ring), `${drainLabel(ring)},!${shardLabel(ring)}`]) {
        for await (const { items } of client.pages(resource, { labelSelector, metadataOnly: true })) {
          const stale = items
            .map(({ metadata }) => metadata)
            .filter((one) => !seen.has(one.uid) && !isInUse(resource, one));
          if (resource.kind === 'Event') for (const { uid } of stale) seen.add(uid);
          await pMap(stale, unlabel, { concurrency: WRITES_AT_ONCE });
          if (stale.length > 0) note(`${id}: ${objects} ${dryRun ? 'found' : 'cleaned'}`);
        }
      }
    } catch (error) {
      fail(id, error);
    }
    if (objects > 0) resources.push({ resource: id, objects });
  }
  return { ring, dryRun, resources, failures };
}

async function labelsInUse(
  cluster: Cluster,
  name: string,
): Promise<(resource: Resource, object: ObjectMeta) => boolean> {
  const ring = await cluster.ringIfAny(name);
  if (!ring) return () => false;
  const all = await cluster.client.list(namespaces, { metadataOnly: true });
  // A namespace that is newer than this list is left alone.
  const outside = new Set(all.flatMap(({ metadata }) => (covers(ring, metadata.labels) ? [] : metadata.name)));
  const ids = ringResources(ring.spec).map(resourceId);
  if (ring.sharding.key === 'Namespace') ids.push(resourceId(namespaces));
  return (resource, { namespace, name }) =>
    ids.includes(resourceId(resource)) && !outside.has(namespace ?? (resource.kind === namespaces.kind ? name : ''));
}

function describe({ ring, dryRun, resources }: Awaited<ReturnType<typeof clean>>): string[] {
  if (resources.length === 0) return [`No stale labels of ring ${ring} were found.`];
  const total = resources.reduce((sum, { objects }) => sum + objects, 0);
  return [
    ...table([['RESOURCE', 'OBJECTS'], ...resources.map(({ resource, objects }) => [resource, String(objects)])]),
    `${dryRun ? 'Would remove' : 'Removed'} the labels of ring ${ring} from ${counted(total, 'object')}.`,
  ];
}
