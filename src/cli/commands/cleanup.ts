import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import pMap from 'p-map';
import { type Labels, UNASSIGNED, assignmentPatch, drainLabel, shardLabel } from '../../api/labels';
import { ringName } from '../../api/names';
import { resourceId } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import { listSome, validate } from '../../api/validation';
import { discoverAll } from '../../kube/discovery';
import { unlessNotFound } from '../../kube/errors';
import { type ObjectMeta, type Resource, leases, namespaces } from '../../kube/resource';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { explainError } from '../errors';
import { type RingWithStatus, covers } from '../ring';
import { leasesLeftBy, podsGoingByLabels } from '../sidecar/leftovers';
import { counted, note, table } from '../terminal';

const WRITES_AT_ONCE = 16;
const NOTE_EVERY = 500;
/** When a Namespace's labels change, Cilium gives every pod in it a new identity. */
const BETWEEN_NAMESPACES_MS = 500;

export const cleanup = (): Definition => [
  new Command('cleanup')
    .description('remove the labels and Leases that a deleted ring left, or the labels that a live one does not use')
    .argument('<ring>')
    .option('--dry-run', 'only count them')
    .action((ring: string, { dryRun = false }: { dryRun?: boolean }, command: Command) =>
      withCluster(command, async (cluster) => {
        const result = await clean(cluster, validate(ringName, ring, 'ring'), dryRun);
        print(command, result, describe);
        if (result.failures.length > 0)
          throw new Error('something may be left: fix what the warnings above name, and run it again');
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
  const live = await cluster.ringIfAny(ring);
  const isInUse = await labelsInUse(cluster, live);
  const resources: { resource: string; objects: number }[] = [];
  // The same objects can be served by two groups, as Events are.
  const seen = new Set<string>();
  type Patch = (object: ObjectMeta, changes: object) => Promise<void>;

  async function cleanObjects(resource: Resource, patch: Patch): Promise<void> {
    const unlabel = (object: ObjectMeta) => patch(object, { labels: assignmentPatch(ring, UNASSIGNED) });
    const isStale = (object: ObjectMeta) => !seen.has(object.uid) && !isInUse(resource, object);
    for (const labelSelector of [shardLabel(ring), `${drainLabel(ring)},!${shardLabel(ring)}`]) {
      for await (const { items } of client.pages(resource, { labelSelector, metadataOnly: true })) {
        const stale = items.map(({ metadata }) => metadata).filter(isStale);
        if (resource.kind === 'Event') for (const { uid } of stale) seen.add(uid);
        await pMap(stale, unlabel, { concurrency: WRITES_AT_ONCE });
      }
    }
  }

  async function cleanNamespaces(_: Resource, patch: Patch): Promise<void> {
    const stale = (await cluster.namespaces()).filter((one) => !isInUse(namespaces, one) && leftOn(one, ring, live));
    const oldPods = await podsGoingByLabels(cluster, ring);
    if (oldPods.length > 0 && stale.length > 0) {
      const cause = `the sidecars of ${listSome(oldPods)} still go by the labels of ${listSome(stale.map(({ name }) => name))}`;
      throw new Error(`${cause}: roll their workload, or take it out of the ring`);
    }
    for (const namespace of stale) {
      const changes = leftOn(namespace, ring, live) ?? {};
      await patch(namespace, changes).catch((error: unknown) => fail(`namespace ${namespace.name}`, error));
      if ('labels' in changes && !dryRun) await sleep(BETWEEN_NAMESPACES_MS);
    }
  }

  for (const resource of await discoverAll(client, fail)) {
    const id = resourceId(resource);
    let objects = 0;
    const cleanAll = id === resourceId(namespaces) ? cleanNamespaces : cleanObjects;
    await cleanAll(resource, async (object, metadata) => {
      if (!dryRun) await unlessNotFound(client.patch(resource, object, { metadata }));
      if (++objects % NOTE_EVERY === 0) note(`${id}: ${objects} so far`);
    }).catch((error: unknown) => fail(id, error));
    if (objects === 0) continue;
    note(`${id}: ${objects} ${dryRun ? 'found' : 'cleaned'}`);
    resources.push({ resource: id, objects });
  }

  let leaseCount = 0;
  const remove = async ({ metadata }: { metadata: ObjectMeta }) => {
    if (!dryRun) await unlessNotFound(client.delete(leases, metadata));
    leaseCount++;
  };
  try {
    if (!live) await pMap(await leasesLeftBy(cluster, ring), remove, { concurrency: WRITES_AT_ONCE });
  } catch (error) {
    fail(resourceId(leases), error);
  }
  return { ring, dryRun, resources, leases: leaseCount, failures };
}

/** The changes to a Namespace's metadata, if any. Labels that are still a live ring's record of it stay. */
function leftOn({ labels, annotations = {} }: ObjectMeta, ring: string, live: RingWithStatus | undefined) {
  const hasKeys = (map: Labels = {}) => shardLabel(ring) in map || drainLabel(ring) in map;
  const isPlaced = live?.kind.labelsObjects && live.kind.placesNamespaces && covers(live, labels);
  const removal = assignmentPatch(ring, UNASSIGNED);
  const changes = {
    ...(hasKeys(labels) && (!isPlaced || shardLabel(ring) in annotations) && { labels: removal }),
    ...(hasKeys(annotations) && !isPlaced && { annotations: removal }),
  };
  return Object.keys(changes).length > 0 ? changes : undefined;
}

async function labelsInUse(
  cluster: Cluster,
  ring: RingWithStatus | undefined,
): Promise<(resource: Resource, object: ObjectMeta) => boolean> {
  if (!ring?.kind.labelsObjects) return () => false;
  const all = await cluster.namespaces();
  // A namespace that is newer than this list is left alone.
  const outside = new Set(all.flatMap(({ name, labels }) => (covers(ring, labels) ? [] : name)));
  const ids = ringResources(ring.spec).map(resourceId);
  return (resource, { namespace, name }) =>
    ids.includes(resourceId(resource)) && !outside.has(namespace ?? (resource.kind === namespaces.kind ? name : ''));
}

function describe({ ring, dryRun, resources, leases: count }: Awaited<ReturnType<typeof clean>>): string[] {
  const deleted =
    count > 0 ? [`${dryRun ? 'Would delete' : 'Deleted'} ${counted(count, 'Lease')} of ring ${ring}.`] : [];
  if (resources.length === 0) return [`No stale labels of ring ${ring} were found.`, ...deleted];
  const total = resources.reduce((sum, { objects }) => sum + objects, 0);
  return [
    ...table([['RESOURCE', 'OBJECTS'], ...resources.map(({ resource, objects }) => [resource, String(objects)])]),
    `${dryRun ? 'Would remove' : 'Removed'} the labels of ring ${ring} from ${counted(total, 'object')}.`,
    ...deleted,
  ];
}
