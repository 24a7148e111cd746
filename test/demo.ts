/** `npm run demo`: dist/ on a local cluster, through a scale-up and the loss of a shard, and then a stock controller. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { App, Chart } from 'cdk8s';
import { shardLabel } from '../src/api/labels';
import { Sharder } from '../src/index';
import { whenAborted } from '../src/runtime/signals';
import { LocalCluster } from './cluster/cluster';
import { mountObstacle } from './cluster/mounts';
import { ROOT } from './support/build-runtime';
import { runCommand, unlessStopped } from './support/command';
import { clusterOptionsFor, controllerManager } from './support/controller-manager';
import { eventually } from './support/eventually';
import { applyDist, rolledOut } from './support/install';
import { RING, chainsAtRest, converged, createApps, createNamespaces, numbered } from './support/paas';
import { buildShardctl } from './support/shardctl';
import { auditOf, spreadOver } from './support/sidecar-stack';
import { SHARDER_NAMESPACE } from './support/stack';
import { Tenants } from './support/tenants';

const TENANTS = ['blog', 'chat', 'maps', 'shop'];
const TEAMS = numbered('team', 6);

const say = (text: string) => console.log(`\n# ${text}`);

/** Each prints its command and the output. */
function commandsOf(cluster: LocalCluster) {
  const shardctl = buildShardctl(cluster.dir);
  return {
    async kubectl(...args: string[]) {
      console.log(`$ kubectl ${args.join(' ')}`);
      process.stdout.write((await cluster.kubectl(args)).stdout);
    },
    async shardctl(...args: string[]) {
      const { stdout, stderr } = await shardctl([...args, `--kubeconfig=${cluster.kubeconfig}`]);
      process.stdout.write(`$ shardctl ${args.join(' ')}\n${stdout}${stderr}`);
    },
  };
}

type Commands = ReturnType<typeof commandsOf>;

async function labelRing(cluster: LocalCluster, { kubectl, shardctl }: Commands): Promise<void> {
  const statusOnceAllWork = async (shards: number) => {
    await rolledOut(cluster, 'paas-system', `deployment/${RING}`);
    await eventually(async () => assert.equal(new Set(Object.values(await converged(cluster, TENANTS))).size, shards));
    await shardctl('status');
  };

  say('Applying dist/: the sharder, and a controller on three shards.');
  await applyDist(cluster);
  // In place of 15 s, which is too long to watch.
  await cluster.kubectl([
    'patch',
    'controllerring',
    RING,
    '--type=merge',
    '-p',
    '{"spec":{"sharding":{"settleSeconds":1}}}',
  ]);
  await converged(cluster, ['default']);

  say(`Creating Apps in ${TENANTS.join(', ')}. Each makes a Secret, which makes a ConfigMap.`);
  await createNamespaces(cluster, TENANTS);
  await createApps(cluster, TENANTS, ['web', ...numbered('worker', 2)]);
  await chainsAtRest(cluster, TENANTS);
  await kubectl('get', 'app,secret,configmap', '-A', '--field-selector=metadata.name=web', '-L', shardLabel(RING));
  console.log();
  await statusOnceAllWork(3);

  say('Adding a shard. A namespace is drained, and handed over to it.');
  await kubectl('scale', '-n', 'paas-system', `deployment/${RING}`, '--replicas=4');
  await statusOnceAllWork(4);

  say("Deleting a shard's pod. The sharder takes its Lease, and moves its namespaces.");
  await kubectl('delete', 'pod', '-n', 'paas-system', cluster.pods('paas-system')[0].name);
  await statusOnceAllWork(4);
}

async function sidecarRing(cluster: LocalCluster, { kubectl, shardctl }: Commands): Promise<void> {
  const { ring, namespace, deployment } = controllerManager;
  say("A sidecar ring: kube-controller-manager's Deployment and ReplicaSet controllers, unmodified, on three shards.");
  const app = new App({ outdir: join(cluster.dir, 'sidecar-ring') });
  const chart = new Chart(app, 'controller', { namespace });
  const sharder = Sharder.fromAttributes(chart, 'Sharder', { namespace: SHARDER_NAMESPACE });
  controllerManager.define(chart, { sharder, replicas: 3 });
  app.synth();
  await cluster.kubectl(['apply', '--server-side', '-f', app.outdir]);
  await rolledOut(cluster, namespace, `deployment/${deployment}`);
  await kubectl('get', 'pods', '-n', namespace);

  say(
    `Creating a Deployment of 10 pods in each of ${TEAMS.length} namespaces. Each name is in some shard's view already.`,
  );
  const tenants = await Tenants.start(cluster);
  await Promise.all(TEAMS.map((team) => tenants.createNamespace(team).then(() => tenants.scale(team, 'web', 10))));
  await spreadOver(cluster, controllerManager, TEAMS, 3);
  await shardctl('status', ring, '--namespaces');

  say('Adding a shard. One donor at a time restarts with a smaller share, and the new shard with a larger one.');
  await kubectl('scale', '-n', namespace, `deployment/${deployment}`, '--replicas=4');
  await spreadOver(cluster, controllerManager, TEAMS, 4);
  await shardctl('status', ring);

  const { work } = auditOf(cluster, controllerManager);
  const count = (verb: string) =>
    work.filter((write) => write.resource === 'pods' && write.verb === verb && write.code < 300).length;
  say(`By the API server's audit log, the shards created ${count('create')} pods and deleted ${count('delete')}.`);
  assert.deepEqual(await tenants.discrepancies(work), []);
}

async function tour(cluster: LocalCluster, synthesis: Promise<unknown>): Promise<void> {
  const commands = commandsOf(cluster);
  await synthesis;
  await labelRing(cluster, commands);
  const obstacle = mountObstacle();
  if (obstacle) say(`Leaving out the sidecar ring: ${obstacle}.`);
  else await sidecarRing(cluster, commands);
}

runCommand(async (stop) => {
  const { values } = parseArgs({ options: { keep: { type: 'boolean' } } });
  const synthesis = promisify(execFile)('npm', ['run', 'synth'], { cwd: ROOT });
  // Its failure is reported by the tour, once the cluster is there to be stopped.
  synthesis.catch(() => undefined);
  say('Running cdk8s synth, and starting etcd, kube-apiserver and kube-controller-manager on loopback.');
  const cluster = await LocalCluster.start({ ...clusterOptionsFor(TEAMS), inCluster: false });
  try {
    await unlessStopped(stop, tour(cluster, synthesis));
    if (!values.keep) return;
    say(`The cluster runs until Ctrl-C. Its kubectl is ${cluster.binaries.kubectl}`);
    console.log(`export KUBECONFIG=${cluster.kubeconfig}`);
    await whenAborted(stop);
  } finally {
    await cluster.stop();
  }
});
