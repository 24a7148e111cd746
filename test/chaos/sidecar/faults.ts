/** What can go wrong in a sidecar ring. Each fault starts from three shards, and leaves three behind. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { pinAnnotation, shardLabel } from '../../../src/api/labels';
import { SIDECAR_CONTAINER } from '../../../src/api/config/sidecar';
import { namespaces } from '../../../src/kube/resource';
import type { LocalCluster } from '../../cluster/cluster';
import type { LocalContainer } from '../../cluster/container';
import type { LocalPod } from '../../cluster/pod';
import { SHARD_LEASE_SECONDS, controllerManager } from '../../support/controller-manager';
import { eventually } from '../../support/eventually';
import { conditionBecomes, shardOf } from '../../support/paas';
import type { Random } from '../../support/random';
import { pods } from '../../support/resources';
import { atRest, failedOver, shardPods, spreadOver } from '../../support/sidecar-stack';
import { SHARDER_NAMESPACE, leader, podNamed, restart, scale } from '../../support/stack';
import { cordon, setPaused, startCanary } from '../../support/steering';
import { STEADY, type Users } from './users';

const { ring, namespace, deployment } = controllerManager;

export interface FaultContext {
  readonly cluster: LocalCluster;
  readonly random: Random;
  readonly users: Users;
  /** Says that a shard has just stopped serving, and why, for the times that are printed. */
  readonly lost: (pod: LocalPod, cause: string) => void;
}

export interface Fault {
  /** How many pods the sharder may evict for it. */
  readonly evictions: number;
  /** It loses a pod whose replacement can come after the failover. The other shards are then that one's donors. */
  readonly mayBeReplacedLate?: boolean;
  run(context: FaultContext): Promise<unknown>;
}

const homeOf = async ({ client }: LocalCluster, name: string) => shardOf(await client.get(namespaces, { name }), ring);
/** One that has namespaces. */
const pickShard = async ({ cluster, random }: FaultContext) =>
  podNamed(cluster, (await homeOf(cluster, random.pick(STEADY)))!);
const controllerOf = (pod: LocalPod) => pod.main[0];
const sidecarOf = (pod: LocalPod) => pod.containerNamed(SIDECAR_CONTAINER);
const deletePod = ({ client }: LocalCluster, { name }: LocalPod) => client.delete(pods, { namespace, name });
const emptied = (cluster: LocalCluster, pod: LocalPod) => failedOver(cluster, controllerManager, pod);

async function scaleTo(cluster: LocalCluster, shards: number): Promise<void> {
  await scale(cluster, shards, deployment, namespace);
  await spreadOver(cluster, controllerManager, STEADY, shards);
}

async function freeze(container: LocalContainer, until: () => Promise<unknown>): Promise<void> {
  container.signal('SIGSTOP');
  await until();
  container.signal('SIGCONT');
}

async function kill(container: LocalContainer): Promise<void> {
  const runs = container.runs.length;
  container.signal('SIGKILL');
  await eventually(() => assert.ok(container.runs.length > runs && container.ready, `${container.name} is not back`));
}

/** Deletes one shard's pod, and disturbs another's controller at about the time that it gains namespaces. */
async function duringGain(context: FaultContext, disturb: (controller: LocalContainer) => Promise<void>) {
  const { cluster, random } = context;
  const leaving = await pickShard(context);
  const staying = random.pick(shardPods(cluster, controllerManager).filter((pod) => pod !== leaving));
  context.lost(leaving, 'a deleted pod, with a second fault');
  await deletePod(cluster, leaving);
  await emptied(cluster, leaving);
  await sleep(random.between(0, 200));
  await disturb(controllerOf(staying));
}

const frozenForLong = (what: string, containerOf: (pod: LocalPod) => LocalContainer): Fault => ({
  evictions: 1,
  async run(context) {
    const { cluster, random } = context;
    const pod = await pickShard(context);
    context.lost(pod, `a frozen ${what}`);
    await freeze(containerOf(pod), () => emptied(cluster, pod).then(() => sleep(random.between(0, 1000))));
    await pod.ended;
  },
});

export const FAULTS: Record<string, Fault> = {
  'scale 3 → 5 → 2 → 3': {
    evictions: 3 + 2,
    async run({ cluster }) {
      for (const shards of [5, 2, 3]) await scaleTo(cluster, shards);
    },
  },

  'a namespace is pinned to another shard': {
    evictions: 1,
    async run({ cluster, random }) {
      const name = random.pick(STEADY);
      const before = await homeOf(cluster, name);
      const target = random.pick(shardPods(cluster, controllerManager).filter((pod) => pod.name !== before)).name;
      const pin = (shard: string | null) =>
        cluster.client.patch(namespaces, { name }, { metadata: { annotations: { [pinAnnotation(ring)]: shard } } });
      await pin(target);
      // The sharder pauses between evictions for pins, and longer each time.
      await eventually(async () => assert.equal(await homeOf(cluster, name), target), 300_000);
      await atRest(cluster, controllerManager, STEADY, 3);
      await pin(null);
    },
  },

  'a canary pool comes, and goes': {
    // Each of the three gives it namespaces, and when it has gone its own are spread over them.
    evictions: 3,
    async run({ cluster, random }) {
      const { pod, remove } = await startCanary(cluster, controllerManager, random.between(20, 40));
      await spreadOver(cluster, controllerManager, STEADY, 4);
      await remove();
      await emptied(cluster, pod);
    },
  },

  'a shard is drained, first under a pause': {
    // Its replacement starts empty, and shares the load of one or both of the others.
    evictions: 1 + 2,
    async run(context) {
      const { cluster } = context;
      const pod = await pickShard(context);
      await setPaused(cluster, ring, true);
      await cordon(cluster, pod, 'drain');
      await conditionBecomes(cluster, 'Converged', 'Paused', ring);
      assert.ok(!pod.terminating, 'a paused ring evicted a pod');
      await setPaused(cluster, ring, false);
      await emptied(cluster, pod);
      await spreadOver(cluster, controllerManager, STEADY, 3);
    },
  },

  "a Namespace's label is removed": {
    evictions: 0,
    async run({ cluster, random }) {
      const name = random.pick(STEADY);
      const before = await homeOf(cluster, name);
      await cluster.client.patch(namespaces, { name }, { metadata: { labels: { [shardLabel(ring)]: null } } });
      await eventually(async () => assert.equal(await homeOf(cluster, name), before));
    },
  },

  'rolling update': { evictions: 0, run: ({ cluster }) => restart(cluster, deployment, namespace) },

  'SIGKILL of a controller': { evictions: 0, run: async (context) => kill(controllerOf(await pickShard(context))) },

  'SIGKILL of a controller that is gaining namespaces': {
    evictions: 0,
    mayBeReplacedLate: true,
    run: (context) => duringGain(context, kill),
  },

  'SIGSTOP of a controller that is gaining namespaces, for a second': {
    evictions: 0,
    mayBeReplacedLate: true,
    run: (context) => duringGain(context, (controller) => freeze(controller, () => sleep(1000))),
  },

  'SIGSTOP of a controller past its Lease, then SIGCONT': frozenForLong('controller', controllerOf),

  'SIGSTOP of a sidecar past its Lease, then SIGCONT': {
    ...frozenForLong('sidecar', sidecarOf),
    mayBeReplacedLate: true,
  },

  'SIGKILL of a sidecar': {
    evictions: 1,
    async run(context) {
      const pod = await pickShard(context);
      context.lost(pod, 'a killed sidecar');
      sidecarOf(pod).signal('SIGKILL');
      await emptied(context.cluster, pod);
    },
  },

  'SIGKILL of a whole pod, for good': {
    evictions: 0,
    mayBeReplacedLate: true,
    async run(context) {
      const pod = await pickShard(context);
      context.lost(pod, 'a lost pod');
      for (const container of pod.containers) container.signal('SIGKILL');
      pod.terminate(0);
      await emptied(context.cluster, pod);
    },
  },

  'SIGKILL of the leading sharder after an eviction': {
    evictions: 3,
    async run({ cluster, random, lost }) {
      const [sharder, donors] = [await leader(cluster), shardPods(cluster, controllerManager)];
      await scale(cluster, 4, deployment, namespace);
      await eventually(() =>
        assert.ok(
          donors.some(({ terminating }) => terminating),
          'no donor was evicted',
        ),
      );
      lost(
        donors.find(({ terminating }) => terminating)!,
        "an evicted donor, with the sharder's failover",
      );
      await sleep(random.between(0, 1500));
      await kill(sharder.main[0]);
      await spreadOver(cluster, controllerManager, STEADY, 4);
      await scale(cluster, 3, deployment, namespace);
    },
  },

  'SIGSTOP of the leading sharder while a shard is replaced, then SIGCONT': {
    evictions: 0,
    mayBeReplacedLate: true,
    async run(context) {
      const { cluster } = context;
      const [sharder, pod] = [await leader(cluster), await pickShard(context)];
      context.lost(pod, "a deleted pod, with the sharder's failover");
      await freeze(sharder.main[0], () => deletePod(cluster, pod).then(() => emptied(cluster, pod)));
    },
  },

  'rolling update of the sharder': {
    evictions: 0,
    run: ({ cluster }) => restart(cluster, 'sharder', SHARDER_NAMESPACE),
  },

  'API server down for up to three Leases': {
    evictions: 0,
    run: ({ cluster, random, users }) =>
      users.withoutNamespaceChanges(async () => {
        await cluster.controlPlane.killApiServer();
        await sleep(random.between(0, 3000 * SHARD_LEASE_SECONDS));
        await cluster.controlPlane.startApiServer();
        await cluster.controlPlane.restartControllerManager();
        await leader(cluster);
      }),
  },
};
