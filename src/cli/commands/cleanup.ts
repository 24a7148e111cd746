import { Command } from 'commander';
import pMap from 'p-map';
import { UNASSIGNED, assignmentOf, assignmentPatch, drainLabel, shardLabel } from '../../api/labels';
import { ringName } from '../../api/names';
import { resourceId } from '../../api/ring/schema';
import { reportOf } from '../../api/reports/sidecar';
import { ringResources } from '../../api/ring/topology';
import { listSome, validate } from '../../api/validation';
import { discoverAll } from '../../kube/discovery';
import { unlessNotFound } from '../../kube/errors';
import { type ObjectMeta, type Resource, namespaces } from '../../kube/resource';
import { type Cluster, pods } from '../cluster';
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
  const sidecars = await runningSidecars(cluster, ring);
  const served: string[] = [];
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
    const isStale = (object: ObjectMeta) => {
      if (seen.has(object.uid) || isInUse(resource, object)) return false;
      const isServed = id === resourceId(namespaces) && sidecars.has(assignmentOf(ring, object.labels).shard ?? '');
      if (isServed) served.push(object.name);
      return !isServed;
    };
    try {
      for (const labelSelector of [shardLabel(ring), `${drainLabel(ring)},!${shardLabel(ring)}`]) {
        for await (const { items } of client.pages(resource, { labelSelector, metadataOnly: true })) {
          const stale = items.map(({ metadata }) => metadata).filter(isStale);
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
  if (served.length > 0) {
    const advice = 'take the workload out of the ring, or wait for the sharder to evict the pod';
    fail('namespaces', new Error(`a running sidecar still serves ${listSome(served)}: ${advice}`));
  }
  return { ring, dryRun, resources, failures };
}

/** The shards whose sidecar would stop for good if a namespace lost its label. A Lease can outlive its pod. */
async function runningSidecars(cluster: Cluster, ring: string): Promise<Set<string>> {
  const running = new Set<string>();
  for (const { metadata, spec } of await cluster.leasesOf({ name: ring })) {
    const report = reportOf(metadata.annotations);
    if (!report || report.observed || spec?.holderIdentity !== metadata.name) continue;
    const pod = await unlessNotFound(cluster.client.get(pods, metadata));
    if (pod?.metadata.uid === report.podUid) running.add(metadata.name);
  }
  return running;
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
  const ids = ring.kind.labelsObjects ? ringResources(ring.spec).map(resourceId) : [];
  if (ring.kind.placesNamespaces) ids.push(resourceId(namespaces));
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
