import { Command } from 'commander';
import { type Assignment, assignmentOf, isStray, pinAnnotation, recordOf } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { quote } from '../../api/validation';
import { namespaces } from '../../kube/resource';
import { deploymentOf } from '../../membership/pod-names';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { type WaitOptions, follow, withWaitOptions } from '../follow';
import { type RingWithStatus, covers } from '../ring';
import { shardsCalled, shardsOf } from '../shards';
import { readShares } from '../sidecar/read';
import { moveStep } from '../sidecar/steering';
import { counted, note, printable } from '../terminal';

interface Options extends WaitOptions {
  readonly ring?: string;
}

const withOptions = (command: Command) =>
  withWaitOptions(command.option('--ring <name>', 'the ring, if there are several'), 'the namespace is at rest');

export const pin = (): Definition => [
  withOptions(new Command('pin'))
    .description(
      'keep a namespace on a shard, moving it there by a handover, or in a sidecar ring by restarting two pods',
    )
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
  const namespace = await cluster.namespace(name);
  if (!covers(ring, namespace.labels)) {
    throw new Error(`ring ${ring.name} does not cover ${name}: see shardctl explain ${name}`);
  }
  const shards = await shardsOf(cluster, ring);
  const { shard: home } = ring.kind.hasMap
    ? ((await readShares(cluster, ring, name)).locate(namespace) ?? {})
    : recordOf(ring.name, namespace);
  const [found] = shardsCalled(shards, wanted ?? home ?? '');
  if (found?.cordon === 'Draining' || (found?.cordon && found.name !== home)) {
    throw new Error(`${found.name} is cordoned, so it gets no namespace: run shardctl uncordon ${found.name}`);
  }
  if (!found?.isReady) {
    const ready = shards.flatMap((shard) => (shard.isReady ? shard.name : []));
    if (ready.length === 0) throw new Error(`ring ${ring.name} has no ready shard: start its controller`);
    const problem = wanted === undefined ? `${name} is not on a ready shard` : `${quote(wanted)} is not a ready shard`;
    throw new Error(`${problem}: name one of ${ready.join(', ')}`);
  }

  const target = found.name;
  if (ring.kind.hasMap) {
    if (home !== undefined && home !== target) {
      note(`To move ${name}, the sharder restarts the pods of ${home} and ${target}, which pauses their namespaces.`);
    }
  } else if (deploymentOf(target)) {
    note(
      `warning: ${target} is a Deployment's pod, so the pin lapses with the next rollout: use a pool or a StatefulSet`,
    );
  }
  return target;
}

async function annotate({ client }: Cluster, ring: RingWithStatus, name: string, shard: string | null): Promise<void> {
  await client.patch(namespaces, { name }, { metadata: { annotations: { [pinAnnotation(ring.name)]: shard } } });
}

/**
 * Waits until the namespace is at rest on the target, or on any shard if there is no target. Resolves with that shard.
 */
async function followMove(
  cluster: Cluster,
  ring: RingWithStatus,
  namespace: string,
  target: string | undefined,
  timeoutMs: number,
) {
  const resources = await cluster.resourcesOf(ring);
  let home: string | undefined;
  const nextStep = async () => {
    const [current, described] = await Promise.all([cluster.ring(ring.name), cluster.namespace(namespace)]);
    if (ring.kind.hasMap) {
      const shares = await readShares(cluster, current, namespace);
      home = shares.locate(described)?.shard;
      return moveStep(shares, described, target);
    }
    const record = recordOf(ring.name, described);
    home = record.shard;
    const isThere = home !== undefined && home === (target ?? home);
    if (!isThere && home !== undefined && current.pausedSince !== undefined)
      return 'waiting for the ring to be resumed';
    return handoverStep(cluster, ring, resources, namespace, record, isThere);
  };
  const advice = `the annotation stays as you set it; see shardctl status ${ring.name}`;
  await follow(namespace, timeoutMs, nextStep, (step) => `${namespace} was not at rest in time (${step}): ${advice}`);
  return home;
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
