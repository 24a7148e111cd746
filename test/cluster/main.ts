/** `npm run cluster`: an empty local cluster, until SIGINT or SIGTERM. */
import { dirname, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { whenAborted } from '../../src/runtime/signals';
import { runCommand } from '../support/command';
import { LocalCluster } from './cluster';
import { lowPortObstacle, mountObstacle } from './mounts';

const USAGE = 'usage: npm run cluster -- --dir DIR [--image IMAGE=PROGRAM]...';

runCommand(async (stop) => {
  const { values } = parseArgs({ options: { dir: { type: 'string' }, image: { type: 'string', multiple: true } } });
  const pairs = (values.image ?? []).map((pair) => pair.split(/=(.*)/));
  if (!values.dir || pairs.some(([image, program]) => !image || !program)) throw new Error(USAGE);

  const images = Object.fromEntries(pairs.map(([image, program]) => [image, [resolve(program)]]));
  const obstacle = mountObstacle();
  if (obstacle) console.error(`Sidecar rings will not work, and pods get a kubeconfig: ${obstacle}`);
  const servesByName = !obstacle && !lowPortObstacle();
  const cluster = await LocalCluster.start({ dir: values.dir, images, inCluster: !obstacle, servesByName });
  console.log(`export KUBECONFIG=${cluster.kubeconfig} PATH=$PATH:${dirname(cluster.binaries.kubectl)}`);
  console.log(`# The logs of pods are in ${cluster.dir}/pods`);
  await whenAborted(stop);
  await cluster.stop();
});
