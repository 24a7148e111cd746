import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { assignmentOf, isStray, pinAnnotation } from '../../api/labels';
import { quote } from '../../api/validation';
import { namespaces } from '../../kube/resource';
import type { Cluster } from '../cluster';
import { type Definition, durationMs, print, withCluster } from '../command';
import { type RingWithStatus, covers } from '../survey';
import { counted, note, printable } from '../terminal';
import { readNamespace } from './explain';

interface Options {
  readonly ring?: string;
  readonly wait: boolean;
  readonly timeout: number;
}

const POLL_MS = 300;

const withOptions = (command: Command) =>
  command
    .option('--ring <name>', 'the ring, if there are several')
    .option('--no-wait', 'return before the namespace is at rest')
    .addOption(new Option('--timeout <duration>', 'how long to wait').argParser(durationMs).default(300_000, '5m'));

export const pin = (): Definition => [
  withOptions(new Command('pin'))
    .description('keep a namespace on a shard, moving it there by the safe handover')
    .argument('<namespace>')
    .argument('[shard]', 'by default, the one that it is on')
    .action((namespace: string, shard: string | undefined, options: Options, command: Command) =>
      withCluster(command, async (cluster) => {
        const ring = await cluster.ring(options.ring);
        const target = await checkedTarget(cluster, ring, namespace, shard);
        await annotate(cluster, ring, namespace, target);
        if (options.wait) await follow(cluster, ring, namespace, target, options.timeout);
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
        const { labels } = await readNamespace(cluster, namespace);
        await annotate(cluster, ring, namespace, null);
        const isPlaced = ring.sharding.key === 'Namespace' && covers(ring, labels);
        const shard =
          options.wait && isPlaced ? await follow(cluster, ring, namespace, undefined, options.timeout) : undefined;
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
  if (ring.sharding.key !== 'Namespace' || ring.sharding.placement !== 'Balanced') {
    throw new Error(`ring ${ring.name} ignores pins: set its spec.sharding to key Namespace and placement Balanced`);
  }
  const { labels } = await readNamespace(cluster, name);
  if (!covers(ring, labels)) throw new Error(`ring ${ring.name} does not cover ${name}: see shardctl explain ${name}`);
  const { ready } = await cluster.membershipOf(ring);
  const target = wanted ?? assignmentOf(ring.name, labels).shard;
  if (target !== undefined && ready.includes(target)) return target;
  if (ready.length === 0) throw new Error(`ring ${ring.name} has no ready shard: start its controller`);
  const problem = wanted === undefined ? `${name} is not on a ready shard` : `${quote(wanted)} is not a ready shard`;
  throw new Error(`${problem}: name one of ${ready.join(', ')}`);
}

async function annotate({ client }: Cluster, ring: RingWithStatus, name: string, shard: string | null): Promise<void> {
  await client.patch(namespaces, { name }, { metadata: { annotations: { [pinAnnotation(ring.name)]: shard } } });
}

/** Tells of each step, until the namespace is at rest on the target, or without one anywhere. Resolves with where. */
async function follow(
  cluster: Cluster,
  ring: RingWithStatus,
  namespace: string,
  target: string | undefined,
  timeoutMs: number,
) {
  const resources = await cluster.resourcesOf(ring);
  const deadline = performance.now() + timeoutMs;
  for (let told = ''; ;) {
    const record = assignmentOf(ring.name, (await readNamespace(cluster, namespace)).labels);
    const lists = resources.map(async (resource) => {
      const items = await cluster.client.list(resource, { namespace, metadataOnly: true });
      return items.map(({ metadata }) => ({ main: resource.main, ...assignmentOf(ring.name, metadata.labels) }));
    });
    const objects = (await Promise.all(lists)).flat();
    const held = objects.filter(({ main, shard }) => main && shard === record.shard).length;
    const astray = objects.filter((object) => isStray(object, record)).length;

    let step;
    if (record.draining)
      step = held > 0 ? `${record.shard} has ${counted(held, 'object')} to give up` : 'drained, and resting';
    else if (!record.shard || record.shard !== (target ?? record.shard)) step = 'waiting for the sharder to begin';
    else if (astray > 0) step = `${counted(astray, 'object')} to label for ${record.shard}`;
    else return record.shard;
    if (step !== told) note(`${namespace}: ${(told = step)}`);

    if (performance.now() > deadline) {
      const advice = `the annotation stays as you set it; see shardctl status ${ring.name}`;
      throw new Error(`${namespace} was not at rest in time (${step}): ${advice}`);
    }
    await sleep(POLL_MS);
  }
}
