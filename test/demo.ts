/** `npm run demo`: dist/ on a local cluster, with Apps in a few namespaces, through a scale-up and the loss of a shard. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { parseArgs, promisify } from 'node:util';
import { shardLabel } from '../src/api/labels';
import { whenAborted } from '../src/runtime/signals';
import { LocalCluster } from './cluster/cluster';
import { ROOT } from './support/build-runtime';
import { runCommand, unlessStopped } from './support/command';
import { eventually } from './support/eventually';
import { applyDist, rolledOut } from './support/install';
import { RING, chainsAtRest, converged, createApps, createNamespaces, numbered } from './support/paas';
import { buildShardctl } from './support/shardctl';

const TENANTS = ['blog', 'chat', 'maps', 'shop'];

const say = (text: string) => console.log(`\n# ${text}`);

async function tour(cluster: LocalCluster, synthesis: Promise<unknown>): Promise<void> {
  const shardctl = buildShardctl(cluster.dir);
  const kubectl = async (...args: string[]) => {
    console.log(`$ kubectl ${args.join(' ')}`);
    process.stdout.write((await cluster.kubectl(args)).stdout);
  };
  const statusOnceAllWork = async (shards: number) => {
    await rolledOut(cluster, 'paas-system', `deployment/${RING}`);
    await eventually(async () => assert.equal(new Set(Object.values(await converged(cluster, TENANTS))).size, shards));
    const { stdout, stderr } = await shardctl(['status', `--kubeconfig=${cluster.kubeconfig}`]);
    process.stdout.write(`$ shardctl status\n${stdout}${stderr}`);
  };

  await synthesis;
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

runCommand(async (stop) => {
  const { values } = parseArgs({ options: { keep: { type: 'boolean' } } });
  const synthesis = promisify(execFile)('npm', ['run', 'synth'], { cwd: ROOT });
  // Its failure is reported by the tour, once the cluster is there to be stopped.
  synthesis.catch(() => undefined);
  say('Running cdk8s synth, and starting etcd, kube-apiserver and kube-controller-manager on loopback.');
  const cluster = await LocalCluster.start();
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
