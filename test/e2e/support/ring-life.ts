/** A ring's whole life: an install beside the original, a scale-out, a rollout, a killed pod, a scale-in and the way back. */
import { eventually } from '../../support/eventually';
import {
  type StockController,
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  refusalsOf,
  replicasOf,
  shardPods,
  spreadOver,
  verdictOf,
} from '../../support/sidecar-stack';
import { restart, scale } from '../../support/stack';
import { cluster } from './suite';

export interface Workload {
  /** The namespaces that have work, or in a ring by object the keys of some roots. */
  readonly units: () => string[];
  /** Runs once, when the unsharded controller has been applied. */
  populate(): Promise<void>;
  /** Asks for new work everywhere, waits until it is done, and throws if more was done than was asked for. */
  work(): Promise<void>;
  /** Starts work that is to be under way during a change. What it resolves with ends that work. */
  begin?(): Promise<() => Promise<void>>;
  /** What the controller's log says if it has had to try something again. */
  readonly trouble?: RegExp;
}

/** Declares the tests. No write may be refused, and no container restarted. Call it inside `onClusterWithSidecars`. */
export function ringLife(controller: StockController, { units, trouble, ...workload }: Workload): void {
  const { deployment, namespace } = controller;
  const rest = (shards: number) => atRest(cluster, controller, units(), shards);
  const spread = (shards: number) => spreadOver(cluster, controller, units(), shards);

  /** Work is asked for during the change, and again after it. */
  async function step(change: () => Promise<unknown>): Promise<void> {
    const end = await workload.begin?.();
    await Promise.all([change(), workload.work()]);
    await end?.();
    await workload.work();
    expect([brokenOf(await verdictOf(cluster, controller)), refusalsOf(cluster, controller)]).toEqual([[], []]);
    const pods = replicasOf(cluster, controller);
    expect(pods.flatMap(({ containers }) => containers.flatMap(({ runs }) => runs.slice(1)))).toEqual([]);
    expect(pods.flatMap(({ log }) => log.split('\n')).filter((line) => trouble?.test(line))).toEqual([]);
  }

  test('it works unsharded', async () => {
    await deployStock(cluster, controller);
    await workload.populate();
    await step(async () => {});
  });

  test('two shards are installed beside it, and both work', async () => {
    await step(() => deployStock(cluster, controller, 2).then(() => spread(2)));
    const audit = auditOf(cluster, controller);
    expect(new Set(audit.shardsWork.map((write) => audit.shardOf(write))).size).toBe(2);
  });

  test('they are scaled out', () => step(() => scale(cluster, 3, deployment, namespace).then(() => spread(3))));
  test('they are rolled', () => step(() => restart(cluster, deployment, namespace).then(() => rest(3))));

  test('a pod is killed', () =>
    step(async () => {
      const [pod] = shardPods(cluster, controller);
      // Deleted first, so that its containers are not started again.
      await cluster.kubectl(['delete', 'pod', pod.name, `--namespace=${namespace}`, '--wait=false']);
      await eventually(() => expect(pod.terminating).toBe(true));
      for (const container of pod.containers) container.signal('SIGKILL');
      await pod.ended.then(() => rest(3));
    }));

  test('they are scaled in', () => step(() => scale(cluster, 2, deployment, namespace).then(() => rest(2))));

  test('it goes back to one unsharded replica', async () => {
    const last = shardPods(cluster, controller);
    await step(() => deployStock(cluster, controller).then(() => Promise.all(last.map(({ ended }) => ended))));
  });
}
