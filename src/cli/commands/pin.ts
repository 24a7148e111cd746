import { Command } from 'commander';
import { type Assignment, UNASSIGNED, assignmentOf, isStray, pinAnnotation, shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { quote } from '../../api/validation';
import { namespaces } from '../../kube/resource';
import { deploymentOf } from '../../membership/pod-names';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { type WaitOptions, follow, withWaitOptions } from '../follow';
import { waitOf } from '../reports';
import { type RingWithStatus, covers } from '../survey';
import { counted, note, printable } from '../terminal';

interface Options extends WaitOptions {
  readonly ring?: string;
}

const withOptions = (command: Command) =>
  withWaitOptions(command.option('--ring <name>', 'the ring, if there are several'), 'the namespace is at rest');

export const pin = (): Definition => [
  withOptions(new Command('pin'))
    .description('keep a namespace on a shard, moving it there by a handover, or in a sidecar ring by an eviction')
    .argument('<namespace>')
    .argument('[shard]', 'by default, the one that it is on')
    .action((namespace: string, shard: string | undefined, options: Options, command: Command) =>
      withCluster(command, async (cluster) => {
        const ring = await cluster.ring(options.ring);
        const target = await checkedTarget(cluster, ring, namespace, shard);
        await annotate(cluster, ring, namespace, target);
        if (options.wait) await followMove(cluster, ring, namespace, target, options.timeout);
        print(command, { ring: ring.name, namespace, pin: target }, () => [
          `namespace/${namespace} pinned to ${target}`,
        ]);
      }),
    ),
  'shardctl pin shop paas-controller-2',
  'shardctl pin shop --ring paas-controller --no-wait',
];

export const unpin = (): Definition => [
  withOptions(new Command('unpin'))
    .description('let the sharder place a namespace again; it stays where it is unless the balance needs it')
    .argument('<namespace>')
    .action((namespace: string, options: Options, command: Command) =>
      withCluster(command, async (cluster) => {
        const ring = await cluster.ring(options.ring);
        const { labels } = await cluster.namespace(namespace);
        await annotate(cluster, ring, namespace, null);
        const isPlaced = ring.kind.placesNamespaces && covers(ring, labels);
        const shard =
          options.wait && isPlaced ? await followMove(cluster, ring, namespace, undefined, options.timeout) : undefined;
        const where = shard ? `; it is on ${printable(shard)}` : '';
        print(command, { ring: ring.name, namespace, shard }, () => [`namespace/${namespace} unpinned${where}`]);
      }),
    ),
  'shardctl unpin shop',
];

async function checkedTarget(
  cluster: Cluster,
  ring: RingWithStatus,
  name: string,
  wanted: string | undefined,
): Promise<string> {
  if (ring.kind.observes) throw new Error(`ring ${ring.name} places nothing: turn its sidecar.observe off`);
  if (!ring.kind.placesNamespaces || ring.sharding.placement !== 'Balanced') {
    throw new Error(`ring ${ring.name} ignores pins: set its spec.sharding to key Namespace and placement Balanced`);
  }
  const { labels } = await cluster.namespace(name);
  if (!covers(ring, labels)) throw new Error(`ring ${ring.name} does not cover ${name}: see shardctl explain ${name}`);
  const { ready, cordons } = (await cluster.shardsOf(ring)).membership;
  const { shard: home = '' } = assignmentOf(ring.name, labels);
  const target = wanted ?? home;
  if (cordons.get(target) === 'Draining' || (cordons.has(target) && target !== home)) {
    throw new Error(`${target} is cordoned, so it gets no namespace: run shardctl uncordon ${target}`);
  }
  if (ready.includes(target)) {
    if (deploymentOf(target)) {
      note(
        `warning: ${target} is a Deployment's pod, so the pin lapses with the next rollout: use a pool or a StatefulSet`,
      );
    }
    if (ring.kind.hasSidecars && target !== home && ready.includes(home)) {
      note(`To move ${name}, the sharder evicts pod ${home}. Its other namespaces pause until it is replaced.`);
    }
    return target;
  }
  if (ready.length === 0) throw new Error(`ring ${ring.name} has no ready shard: start its controller`);
  const problem = wanted === undefined ? `${name} is not on a ready shard` : `${quote(wanted)} is not a ready shard`;
  throw new Error(`${problem}: name one of ${ready.join(', ')}`);
}

async function annotate({ client }: Cluster, ring: RingWithStatus, name: string, shard: string | null): Promise<void> {
  await client.patch(namespaces, { name }, { metadata: { annotations: { [pinAnnotation(ring.name)]: shard } } });
}

/** Until the namespace is at rest on the target, or without one anywhere. Resolves with where. */
async function followMove(
  cluster: Cluster,
  ring: RingWithStatus,
  namespace: string,
  target: string | undefined,
  timeoutMs: number,
) {
  const resources = await cluster.resourcesOf(ring);
  let record = UNASSIGNED;
  const nextStep = async () => {
    record = assignmentOf(ring.name, (await cluster.namespace(namespace)).labels);
    const isThere = record.shard !== undefined && record.shard === (target ?? record.shard);
    if (!isThere && record.shard !== undefined && (await cluster.ring(ring.name)).pausedSince !== undefined) {
      return 'waiting for the ring to be resumed';
    }
    return ring.kind.hasSidecars
      ? sidecarStep(cluster, ring, record, isThere)
      : handoverStep(cluster, ring, resources, namespace, record, isThere);
  };
  const advice = `the annotation stays as you set it; see shardctl status ${ring.name}`;
  await follow(namespace, timeoutMs, nextStep, (step) => `${namespace} was not at rest in time (${step}): ${advice}`);
  return record.shard;
}

/** What a move in a label ring is waiting for. Undefined at rest. */
async function handoverStep(
  { client }: Cluster,
  ring: RingWithStatus,
  resources: readonly ShardedResource[],
  namespace: string,
  record: Assignment,
  isThere: boolean,
): Promise<string | undefined> {
  const lists = resources.map(async (resource) => {
    const items = await client.list(resource, { namespace, metadataOnly: true });
    return items.map(({ metadata }) => ({ main: resource.main, ...assignmentOf(ring.name, metadata.labels) }));
  });
  const objects = (await Promise.all(lists)).flat();
  const held = objects.filter(({ main, shard }) => main && shard === record.shard).length;
  const astray = objects.filter((object) => isStray(object, record)).length;
  if (record.draining)
    return held > 0 ? `${record.shard} has ${counted(held, 'object')} to give up` : 'drained, and resting';
  if (!isThere) return 'waiting for the sharder to begin';
  return astray > 0 ? `${counted(astray, 'object')} to label for ${record.shard}` : undefined;
}

/** The same in a sidecar ring. A report has only counts, so this waits until the shard serves all that it was given. */
async function sidecarStep(
  cluster: Cluster,
  ring: RingWithStatus,
  { shard }: Assignment,
  isThere: boolean,
): Promise<string | undefined> {
  if (shard === undefined) return 'waiting for the sharder to begin';
  const { membership, reports } = await cluster.shardsOf(ring);
  if (!membership.ready.includes(shard)) return `waiting for the sharder to take it from ${shard}`;
  if (!isThere) return `waiting for the sharder to evict ${shard}`;
  const labelSelector = `${shardLabel(ring.name)}=${shard}`;
  const given = await cluster.client.list(namespaces, { labelSelector, metadataOnly: true });
  const report = reports.get(shard);
  const isServed = report !== undefined && report.namespaces >= given.length;
  return (report && waitOf(shard, report)) ?? (isServed ? undefined : `waiting for ${shard} to serve it`);
}
