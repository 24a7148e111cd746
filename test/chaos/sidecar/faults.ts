/** What can go wrong in a sidecar ring. Each fault starts from three shards, and leaves three behind. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { pinAnnotation, shardLabel } from '../../../src/api/labels';
import { SIDECAR_CONTAINER } from '../../../src/api/config/sidecar';
import { claimName } from '../../../src/api/shares/leases';
import { namespaces } from '../../../src/kube/resource';
import type { LocalCluster } from '../../cluster/cluster';
import type { LocalContainer } from '../../cluster/container';
import type { LocalPod } from '../../cluster/pod';
import { SHARD_LEASE_SECONDS, controllerManager, withCanary } from '../../support/controller-manager';
import { eventually } from '../../support/eventually';
import { conditionBecomes } from '../../support/paas';
import type { Random } from '../../support/random';
import { pods } from '../../support/resources';
import {
  atRest,
  deployStock,
  holderOf,
  homesOf,
  replaced,
  shardPods,
  spreadOver,
  statusOf,
} from '../../support/sidecar-stack';
import { SHARDER_NAMESPACE, leader, restart, scale } from '../../support/stack';
import { cordon, setPaused } from '../../support/steering';
import { STEADY } from './users';

const { ring, namespace, deployment } = controllerManager;

export interface FaultContext {
  readonly cluster: LocalCluster;
  readonly random: Random;
  /** Says that a shard has just stopped serving, and why, for the times that are printed. */
  readonly lost: (pod: LocalPod, cause: string) => void;
}

export interface Fault {
  /** How many pods the sharder may evict for it. */
  readonly evictions: number;
  /** A controller goes on running, and loses its watches for a while. */
  readonly breaksWatches?: boolean;
  run(context: FaultContext): Promise<unknown>;
}

const homeOf = async (cluster: LocalCluster, name: string) => (await homesOf(cluster, controllerManager, [name]))[name];
const controllerOf = (pod: LocalPod) => pod.main[0];
const sidecarOf = (pod: LocalPod) => pod.containerNamed(SIDECAR_CONTAINER);
const deletePod = ({ client }: LocalCluster, { name }: LocalPod) => client.delete(pods, { namespace, name });

/** One that has namespaces. */
async function pickShard({ cluster, random }: FaultContext) {
  const shard = await homeOf(cluster, random.pick(STEADY));
  const pod = await holderOf(cluster, controllerManager, shard);
  return { shard, pod, isReplaced: () => replaced(cluster, controllerManager, shard, pod) };
}

/** A round evicts its donor, and each of its receivers. */
const rounds = (count: number, receivers: number) => count * (1 + receivers);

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

const frozenForLong = (what: string, containerOf: (pod: LocalPod) => LocalContainer): Fault => ({
  evictions: 1,
  async run(context) {
    const { pod, isReplaced } = await pickShard(context);
    context.lost(pod, `a frozen ${what}`);
    await freeze(containerOf(pod), () => isReplaced().then(() => sleep(context.random.between(0, 1000))));
    await pod.ended;
  },
});

export const FAULTS: Record<string, Fault> = {
  'scale 3 → 5 → 2 → 3': {
    evictions: rounds(3, 2) + 2 + rounds(2, 1),
    async run({ cluster }) {
      for (const shards of [5, 2, 3]) await scaleTo(cluster, shards);
    },
  },

  'a namespace is pinned to another shard': {
    evictions: rounds(1, 1),
    async run({ cluster, random }) {
      const name = random.pick(STEADY);
      const before = await homeOf(cluster, name);
      const { members } = await statusOf(cluster, controllerManager);
      const target = random.pick(members!.filter((shard) => shard.name !== before)).name;
      const pin = (shard: string | null) =>
        cluster.client.patch(namespaces, { name }, { metadata: { annotations: { [pinAnnotation(ring)]: shard } } });
      await pin(target);
      // The moves of one namespace back off.
      await eventually(async () => assert.equal(await homeOf(cluster, name), target), 300_000);
      await atRest(cluster, controllerManager, STEADY, 3);
      await pin(null);
    },
  },

  'a canary pool comes, and goes': {
    // Each of the three may have some of its buckets, and may get some back.
    evictions: rounds(3, 1) + 3,
    async run({ cluster, random }) {
      await deployStock(cluster, withCanary(random.between(20, 40)), 3);
      await spreadOver(cluster, controllerManager, STEADY, 4);
      await cluster.kubectl(['delete', `--namespace=${namespace}`, `deployment/${deployment}-canary`]);
      await deployStock(cluster, controllerManager, 3);
    },
  },

  'a shard is drained, first under a pause, and uncordoned': {
    evictions: rounds(1, 2) + rounds(2, 1),
    async run(context) {
      const { cluster } = context;
      const { shard, pod } = await pickShard(context);
      const lease = { namespace, name: claimName(shard) };
      await setPaused(cluster, ring, true);
      await cordon(cluster, lease, 'drain');
      await conditionBecomes(cluster, 'Converged', 'Paused', ring);
      assert.ok(!pod.terminating, 'a paused ring evicted a pod');
      await setPaused(cluster, ring, false);
      await eventually(async () =>
        assert.ok(!Object.values(await atRest(cluster, controllerManager, STEADY, 3)).includes(shard)),
      );
      await cordon(cluster, lease, null);
      await spreadOver(cluster, controllerManager, STEADY, 3);
    },
  },

  'a Namespace gets a shard label': {
    evictions: 0,
    async run({ cluster, random }) {
      const labels = { [shardLabel(ring)]: `${deployment}-${random.between(0, 2)}` };
      await cluster.client.patch(namespaces, { name: random.pick(STEADY) }, { metadata: { labels } });
    },
  },

  'rolling update': { evictions: 0, run: ({ cluster }) => restart(cluster, deployment, namespace) },

  'a pod is deleted': {
    evictions: 0,
    async run(context) {
      const { pod, isReplaced } = await pickShard(context);
      context.lost(pod, 'a deleted pod');
      await deletePod(context.cluster, pod).then(isReplaced);
    },
  },

  'SIGKILL of a controller': {
    evictions: 0,
    run: async (context) => kill(controllerOf((await pickShard(context)).pod)),
  },

  'SIGKILL of a sidecar': {
    evictions: 0,
    breaksWatches: true,
    run: async (context) => kill(sidecarOf((await pickShard(context)).pod)),
  },

  'SIGSTOP of a controller past its Lease, then SIGCONT': frozenForLong('controller', controllerOf),

  'SIGSTOP of a sidecar past its Lease, then SIGCONT': frozenForLong('sidecar', sidecarOf),

  'SIGKILL of a whole pod, for good': {
    evictions: 0,
    async run(context) {
      const { pod, isReplaced } = await pickShard(context);
      context.lost(pod, 'a lost pod');
      for (const container of pod.containers) container.signal('SIGKILL');
      pod.terminate(0);
      await isReplaced();
    },
  },

  "SIGKILL of the leading sharder between a round's two steps": {
    evictions: rounds(3, 1) + 3,
    async run({ cluster, random, lost }) {
      const [sharder, donors] = [await leader(cluster), shardPods(cluster, controllerManager)];
      await scale(cluster, 4, deployment, namespace);
      const donor = await eventually(
        () => donors.find(({ terminating }) => terminating) ?? assert.fail('no donor was evicted'),
      );
      lost(donor, "an evicted donor, with the sharder's failover");
      await sleep(random.between(0, 200));
      await kill(sharder.main[0]);
      await spreadOver(cluster, controllerManager, STEADY, 4);
      await scale(cluster, 3, deployment, namespace);
    },
  },

  'SIGSTOP of the leading sharder while a pod is replaced, then SIGCONT': {
    evictions: 0,
    async run(context) {
      const { cluster } = context;
      const [sharder, { pod, isReplaced }] = [await leader(cluster), await pickShard(context)];
      context.lost(pod, 'a deleted pod');
      await freeze(sharder.main[0], () => deletePod(cluster, pod).then(isReplaced));
    },
  },

  'rolling update of the sharder': {
    evictions: 0,
    run: ({ cluster }) => restart(cluster, 'sharder', SHARDER_NAMESPACE),
  },

  'API server down for up to three Leases': {
    evictions: 0,
    breaksWatches: true,
    async run({ cluster, random }) {
      await cluster.controlPlane.killApiServer();
      await sleep(random.between(0, 3000 * SHARD_LEASE_SECONDS));
      await cluster.controlPlane.startApiServer();
      await cluster.controlPlane.restartControllerManager();
      await leader(cluster);
    },
  },
};
