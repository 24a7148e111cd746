import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ROOT } from '../support/build-runtime';
import { applyDist } from '../support/install';
import { cluster, onClusterWithSidecars } from './support/suite';

const KINDS =
  'namespaces,roles,rolebindings,clusterroles,clusterrolebindings,crds,mutatingwebhookconfigurations,deployments,pods';

/** An object that is deleted and created again, or whose spec is changed, shows too. */
async function inventory(kinds = KINDS): Promise<string[]> {
  const columns = '--output=custom-columns=:kind,:metadata.name,:metadata.uid,:metadata.generation';
  const { stdout } = await cluster.kubectl(['get', kinds, '--all-namespaces', '--no-headers', columns]);
  return stdout.split('\n').map((line) => line.replace(/ +/g, ' '));
}

/** The script's own program, without its build of the bundles, which other tests are reading. */
async function testCluster(args: string[], interruptAt?: string) {
  const program = ['--require=ts-node/register', 'test/any-cluster/main.ts', ...args];
  const env = { ...process.env, KUBECONFIG: cluster.kubeconfig };
  const child = spawn(process.execPath, program, { cwd: ROOT, env, signal: cluster.signal });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk: Buffer) => {
      output += chunk;
      if (interruptAt && output.includes(interruptAt)) child.kill('SIGINT');
    });
  }
  const [status] = await once(child, 'close');
  return { status, output };
}

const ended = (status: number, output: RegExp) => ({ status, output: expect.stringMatching(output) });

onClusterWithSidecars('npm run test:cluster', () => {
  const kubeconfig = () => `--kubeconfig=${cluster.kubeconfig}`;

  test('takes no cluster from the environment', async () => {
    expect(await testCluster([])).toEqual(ended(1, /so name it: .* --kubeconfig FILE\n$/));
  });

  test('says why it failed, and removes the sharder and the CRD that it installed', async () => {
    const before = await inventory();
    const result = await testCluster([kubeconfig(), '--node-image=example.com/absent:1', '--timeout=10']);
    expect(result).toEqual(ended(1, /example.com\/absent:1.*\nwaited 10 s until .* 0 of 1 are ready\n$/s));
    expect(await inventory()).toEqual(before);
  });

  test('cleans up after Ctrl-C, however often that is pressed', async () => {
    const before = await inventory();
    expect(await testCluster([kubeconfig()], 'installed a sharder')).toEqual(ended(1, /cleaning up\ninterrupted\n$/));
    expect(await inventory()).toEqual(before);
  });

  test("passes with the cluster's own sharder, and leaves it and its ring alone", async () => {
    await applyDist(cluster);
    const kinds = `${KINDS},controllerrings`;
    const before = await inventory(kinds);
    expect(await testCluster([kubeconfig()])).toEqual(ended(0, /using the sharder in sharding-system\n.* passed\n$/s));
    expect(await inventory(kinds)).toEqual(before);
  });

  test('installs no sharder where there are rings for it to take over', async () => {
    await cluster.kubectl(['delete', 'deployment', 'sharder', '--namespace=sharding-system']);
    expect(await testCluster([kubeconfig()])).toEqual(
      ended(1, /^the cluster has ring paas-controller, but no Deployment/),
    );
  });
});
