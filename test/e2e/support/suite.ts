import { LocalCluster, type ClusterOptions } from '../../cluster/cluster';
import { mountObstacle } from '../../cluster/mounts';

const LAST_LINES = 25;
/** Two clusters share the machine, and this way a control plane takes a sixth less of its CPU. */
const env = { GOGC: '400', GOMAXPROCS: '1' };

/** The cluster of the `onCluster` block that is running. */
export let cluster: LocalCluster;

/** A `describe` that is skipped, with the reason in its title, if there is one. */
export function describeUnless(reason: string | undefined, title: string, body: () => void): void {
  if (reason) describe.skip(`${title} (${reason})`, body);
  else describe(title, body);
}

/** A `describe` with a fresh cluster. Its tests share it, and run in order. */
export function onCluster(title: string, body: () => void, options: ClusterOptions = {}): void {
  describeUnless(process.env.NO_CLUSTER, title, () => {
    beforeAll(async () => {
      cluster = await LocalCluster.start({ dir: process.env.CLUSTER_LOGS, env, ...options });
      Object.assign(globalThis, { podLogs });
    });
    afterAll(() => cluster?.stop());
    body();
  });
}

/** The same, for pods that need the in-cluster paths. In CI a machine that cannot give them fails, and does not skip. */
export function onClusterWithSidecars(title: string, body: () => void, options: ClusterOptions = {}): void {
  const obstacle = process.env.CI === 'true' ? undefined : mountObstacle();
  if (obstacle) describeUnless(obstacle, title, body);
  else onCluster(title, body, { inCluster: true, audit: true, ...options });
}

const podLogs = () =>
  cluster.allPods
    .flatMap((pod) =>
      pod.containers.map(({ name, log, exitCodes }) => {
        const tail = log.split('\n').slice(-LAST_LINES).join('\n');
        return `--- ${pod.namespace}/${pod.name} ${name}, exit codes [${exitCodes}]\n${tail}`;
      }),
    )
    .join('');
