/** What can go wrong. Each fault starts from three shards, and leaves three behind. */
import { setTimeout as sleep } from 'node:timers/promises';
import assert from 'node:assert/strict';
import { SHARDER_HOLDER, pinAnnotation } from '../../src/api/labels';
import { configMaps, namespaces } from '../../src/kube/resource';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import type { LocalCluster } from '../cluster/cluster';
import type { LocalPod } from '../cluster/pod';
import { eventually } from '../support/eventually';
import { rolledOut } from '../support/install';
import { type Undo, failUpdates, hangUpdates, keepWriting, refuseUpdates } from '../support/neighbours';
import { RING, numbered, shardOf } from '../support/paas';
import type { Random } from '../support/random';
import { LEASE_SECONDS, SHARDER_NAMESPACE, SHARD_NAMESPACE, leader, podNamed, restart, scale } from '../support/stack';
import { cordon, setPaused, startCanary } from '../support/steering';
import type { Change } from './history';
import type { Users } from './users';

/** Users leave it alone, so that its handovers are all of one size. */
export const LARGE = 'large';

/** The tenants that misbehave. Users leave them alone too. */
export const NOISY = numbered('noisy', 10);

export interface FaultContext {
  readonly cluster: LocalCluster;
  readonly random: Random;
  readonly history: Change[];
  readonly users: Users;
  /** The shards that may lose their Leases to this fault, beside those whose pods are deleted. */
  readonly disrupted: Set<string>;
  /** Waits until every namespace is on its shard, and no move is planned. */
  readonly converged: () => Promise<void>;
  /** Waits until every namespace but the noisy ones is on a ready shard. */
  readonly othersServed: () => Promise<void>;
}

export type Fault = (context: FaultContext) => Promise<void>;

/** Returns a function that waits for a matching change made after this call. */
function nextChange({ history }: FaultContext, matches: (change: Change) => boolean): () => Promise<void> {
  const from = history.length;
  return () => eventually(() => assert.ok(history.slice(from).some(matches), `no change was like ${matches}`));
}

const handoverBegins = (context: FaultContext) =>
  nextChange(context, ({ kind, draining }) => kind === 'Namespace' && draining);
const leaseIsTaken = (context: FaultContext, pod: LocalPod) =>
  nextChange(context, ({ name, holder }) => name === pod.name && holder === SHARDER_HOLDER);

function pickShard({ cluster, random, disrupted }: FaultContext): LocalPod {
  const pod = random.pick(cluster.pods(SHARD_NAMESPACE));
  disrupted.add(pod.name);
  return pod;
}

async function untilRestarted(pod: LocalPod, disrupt: () => void): Promise<void> {
  const runs = pod.exitCodes.length;
  disrupt();
  await eventually(() => assert.ok(pod.exitCodes.length > runs && pod.ready, `${pod.name} has not come back`));
}

async function killLeader({ cluster }: FaultContext, pod: LocalPod): Promise<void> {
  await untilRestarted(pod, () => pod.signal('SIGKILL'));
  await leader(cluster);
}

const deletePod = ({ cluster }: FaultContext, { namespace, name }: LocalPod) =>
  cluster.kubectl(['delete', 'pod', `--namespace=${namespace}`, name, '--wait=false']);

const shardsAreBack = ({ cluster }: FaultContext) => rolledOut(cluster, SHARD_NAMESPACE, `deployment/${RING}`);

const countOn = async ({ client }: LocalCluster, { name }: LocalPod) =>
  (await client.list(namespaces)).filter((namespace) => shardOf(namespace) === name).length;

/** These leave the sharder alone, so they show how fast it is. */
export const SHARD_FAULTS: Record<string, Fault> = {
  async 'scale 3 → 6 → 2'(context) {
    await scale(context.cluster, 6);
    await context.converged();
    await scale(context.cluster, 2);
    await context.converged();
    await scale(context.cluster, 3);
  },

  async 'the largest namespace is pinned to another shard'({ cluster, random, converged }) {
    const home = async () => shardOf(await cluster.client.get(namespaces, { name: LARGE }));
    const before = await home();
    const { name } = random.pick(cluster.pods(SHARD_NAMESPACE).filter((pod) => pod.name !== before));
    const pin = (shard: string | null) =>
      cluster.client.patch(
        namespaces,
        { name: LARGE },
        { metadata: { annotations: { [pinAnnotation(RING)]: shard } } },
      );
    await pin(name);
    await eventually(async () => assert.equal(await home(), name));
    await converged();
    await pin(null);
  },

  async 'a canary pool comes, and goes'({ cluster, random, converged }) {
    const member = { ring: RING, namespace: SHARD_NAMESPACE, deployment: RING };
    const { pod, remove } = await startCanary(cluster, member, random.between(20, 60));
    await eventually(async () => assert.ok((await countOn(cluster, pod)) > 0, 'the canary got nothing'));
    if (random.chance(0.5)) await converged();
    await remove();
  },

  async 'a shard is drained while another is cordoned'({ cluster, random }) {
    const drained = random.pick(cluster.pods(SHARD_NAMESPACE));
    const cordoned = random.pick(cluster.pods(SHARD_NAMESPACE).filter((pod) => pod !== drained));
    await cordon(cluster, cordoned, 'true');
    const before = await countOn(cluster, cordoned);
    await cordon(cluster, drained, 'drain');
    await eventually(async () => assert.equal(await countOn(cluster, drained), 0));
    assert.ok((await countOn(cluster, cordoned)) <= before, 'a cordoned shard was given a namespace');
    await Promise.all([drained, cordoned].map((pod) => cordon(cluster, pod, null)));
    await eventually(async () => assert.ok((await countOn(cluster, drained)) > 0, 'it stays empty'));
  },

  async 'a scale-out is paused half way, and a shard is replaced'(context) {
    const { cluster } = context;
    const paused = handoverBegins(context)().then(() => setPaused(cluster, RING, true));
    await Promise.all([scale(cluster, 4), paused]);
    const pod = pickShard(context);
    await deletePod(context, pod);
    await pod.ended;
    await shardsAreBack(context);
    await context.othersServed();
    await setPaused(cluster, RING, false);
    await context.converged();
    await scale(cluster, 3);
  },

  'rolling update': ({ cluster }) => restart(cluster),

  async 'SIGKILL of a shard, which restarts'(context) {
    const pod = pickShard(context);
    await untilRestarted(pod, () => pod.signal('SIGKILL'));
  },

  async 'SIGKILL of a shard, for good'(context) {
    const pod = pickShard(context);
    const taken = leaseIsTaken(context, pod);
    pod.signal('SIGKILL');
    pod.terminate(0);
    await taken();
    await shardsAreBack(context);
  },

  async 'SIGSTOP of a shard past its Lease, then SIGCONT'(context) {
    const pod = pickShard(context);
    const taken = leaseIsTaken(context, pod);
    // The recording controller notes the time, and sends itself the SIGSTOP.
    pod.signal('SIGUSR2');
    await taken();
    await sleep(context.random.between(0, 1000));
    await untilRestarted(pod, () => pod.signal('SIGCONT'));
  },
};

const SHARDER_FAULTS: Record<string, Fault> = {
  async 'SIGKILL of the leader in mid-handover'(context) {
    const pod = await leader(context.cluster);
    const begun = handoverBegins(context);
    const killed = begun()
      .then(() => sleep(context.random.between(0, 2500)))
      .then(() => killLeader(context, pod));
    await Promise.all([scale(context.cluster, 4), killed]);
    await context.converged();
    await scale(context.cluster, 3);
  },

  async 'SIGKILL of the leader in mid-failover'(context) {
    const pod = await leader(context.cluster);
    const shard = pickShard(context);
    const killed = leaseIsTaken(context, shard)().then(() => killLeader(context, pod));
    await Promise.all([deletePod(context, shard), killed]);
    await shardsAreBack(context);
  },

  async 'rolling update of the sharder'({ cluster }) {
    const old = cluster.pods(SHARDER_NAMESPACE);
    await restart(cluster, 'sharder', SHARDER_NAMESPACE);
    // An API server can still send a review down a connection that an old pod is closing, and then fails open.
    await Promise.all(old.map(({ ended }) => ended));
  },

  async 'both sharders down, while a shard is replaced'(context) {
    const { cluster, users } = context;
    const sharders = cluster.pods(SHARDER_NAMESPACE);
    await scale(cluster, 0, 'sharder', SHARDER_NAMESPACE);
    await Promise.all(sharders.map(({ ended }) => ended));
    const enough = users.done.create + 20;
    await deletePod(context, pickShard(context));
    await eventually(() => assert.ok(users.done.create >= enough, 'creates have stopped'));
    await scale(cluster, 2, 'sharder', SHARDER_NAMESPACE);
    await shardsAreBack(context);
  },

  async 'API server down for longer than a Lease'({ cluster, users, random }) {
    users.outage = true;
    await cluster.controlPlane.killApiServer();
    await sleep(LEASE_SECONDS * random.between(2100, 2600));
    await cluster.controlPlane.startApiServer();
    await eventually(() => assert.ok(cluster.pods(SHARD_NAMESPACE).every(({ ready }) => ready)));
    await leader(cluster);
    users.outage = false;
    await cluster.controlPlane.restartControllerManager();
  },
};

const webOf = (namespace: string, resource: typeof apps | typeof configMaps = configMaps) => ({
  resource,
  namespace,
  name: 'web',
});

/** A shard is replaced and one is added, so that there are failovers and handovers beside the neighbour. */
function beside(neighbour: (cluster: LocalCluster, namespace: string) => Promise<Undo>): Fault {
  return async (context) => {
    const { cluster, random, history } = context;
    const namespace = random.pick(NOISY);
    const undo = await neighbour(cluster, namespace);
    const home = podNamed(cluster, shardOf(await cluster.client.get(namespaces, { name: namespace }))!);
    await deletePod(context, home);
    await home.ended;
    await shardsAreBack(context);
    await context.othersServed();

    const from = history.length;
    await scale(cluster, 4);
    const isHandedOver = ({ kind, name, shard, previous }: Change) =>
      kind === 'Namespace' && !NOISY.includes(name) && previous?.draining && previous.shard !== shard;
    await eventually(() => assert.ok(history.slice(from).some(isHandedOver), 'no namespace was handed over'));
    await context.othersServed();
    await undo();
    await scale(cluster, 3);
    // A handover that was called off is tried again only after a minute or more, unless the ring is started afresh.
    await cluster.client.patch(
      RING_RESOURCE,
      { name: RING },
      { spec: { sharding: { drainTimeoutSeconds: random.between(60, 600) } } },
    );
  };
}

export const NEIGHBOUR_FAULTS: Record<string, Fault> = {
  "ten tenants' webhooks hang": beside((cluster) =>
    hangUpdates(
      cluster,
      NOISY.map((name) => webOf(name)),
    ),
  ),
  'a policy refuses an App': beside((cluster, name) => refuseUpdates(cluster, webOf(name, apps))),
  'a webhook fails for a ConfigMap': beside((cluster, name) => failUpdates(cluster, webOf(name))),
  'a ConfigMap is written 50 times a second': beside((cluster, name) => keepWriting(cluster, webOf(name))),
};

export const FAULTS: Record<string, Fault> = {
  ...SHARD_FAULTS,
  ...NEIGHBOUR_FAULTS,
  ...Object.fromEntries(
    Object.entries(SHARDER_FAULTS).map(([name, fault]) => [
      name,
      (context: FaultContext) => context.users.withoutLabelMistakes(() => fault(context).then(context.converged)),
    ]),
  ),
};
