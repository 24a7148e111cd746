/** What every controller in a sidecar ring is put through, under load, from its installation to its rollback. */
import { SIDECAR_CONTAINER } from '../../../src/api/config/sidecar';
import { reportOf } from '../../../src/api/reports/sidecar';
import { type ObjectRef, leases } from '../../../src/kube/resource';
import type { Write } from '../../cluster/audit-log';
import type { LocalPod } from '../../cluster/pod';
import { eventually } from '../../support/eventually';
import { pods } from '../../support/resources';
import {
  type StockController,
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  failedOver,
  replicasOf,
  shardPods,
  spreadOver,
  verdictOf,
} from '../../support/sidecar-stack';
import { leader, restart, scale } from '../../support/stack';
import { cluster } from './suite';

export interface ControllerUnderTest extends StockController {
  readonly leaderElectionLease: ObjectRef;
  /** The namespaces that have work: at least five. */
  readonly tenants: string[];
  /** Creates them and their objects, once, under the unsharded leader. */
  populate(): Promise<void>;
  /** Asks for new work in every one, and waits until it is done. It may have to wait for a failover. */
  work(round: number): Promise<void>;
  /** Throws if the controller's writes so far did more than was asked for. */
  verify(writes: readonly Write[]): Promise<void> | void;
}

/** Declares the tests. Call it inside `onClusterWithSidecars`. */
export function sidecarSteps(controller: ControllerUnderTest): void {
  const { ring, namespace, deployment, tenants } = controller;
  let round = 0;
  let placements: Record<string, string> = {};
  const work = () => controller.work(++round);
  const shards = () => shardPods(cluster, controller);
  const names = () => shards().map(({ name }) => name);
  const busyShard = () => shards().find(({ name }) => name === placements[tenants[0]])!;
  const deletePod = ({ name }: LocalPod) => cluster.client.delete(pods, { namespace, name });

  async function promisesHeld(): Promise<void> {
    expect(brokenOf(await verdictOf(cluster, controller))).toEqual([]);
    await controller.verify(auditOf(cluster, controller).work);
  }

  /** Work is asked for during the change, and again after it. Resolves with the pods that were evicted. */
  async function step(shardsAfter: number, change: () => Promise<unknown>): Promise<string[]> {
    const before = auditOf(cluster, controller).evictions.length;
    await Promise.all([change(), work()]);
    placements = await atRest(cluster, controller, tenants, shardsAfter);
    const since = Date.now();
    await work();
    await eventually(() => {
      const writes = auditOf(cluster, controller).shardsWork.filter(({ receivedAt }) => receivedAt > since);
      expect(tenants.filter((tenant) => !writes.some((write) => write.namespace === tenant))).toEqual([]);
    }, 5000);
    await promisesHeld();
    return auditOf(cluster, controller)
      .evictions.slice(before)
      .map(({ name }) => name!);
  }

  const failsOver = (pod: LocalPod) => failedOver(cluster, controller, pod);
  const spreadsOver = (count: number) => spreadOver(cluster, controller, tenants, count);

  test('it works unsharded', async () => {
    await deployStock(cluster, controller);
    await controller.populate();
    await work();
    await promisesHeld();
  });

  test('three shards wait beside the unsharded leader', async () => {
    const [original] = replicasOf(cluster, controller);
    // Without its labels it leaves its ReplicaSet, and so outlasts the rollout.
    await cluster.client.patch(pods, original, { metadata: { labels: null } });
    await deployStock(cluster, controller, 3);
    await eventually(async () => {
      const reports = await Promise.all(names().map((name) => cluster.client.get(leases, { namespace, name })));
      const waiting = reports.filter(({ metadata }) => reportOf(metadata.annotations)?.waitingForLeader);
      expect(waiting).toHaveLength(3);
    });
    await work();
    expect(auditOf(cluster, controller).shardsWork).toEqual([]);
    await promisesHeld();
  });

  test('they take over when it goes', async () => {
    await step(3, () => deletePod(replicasOf(cluster, controller)[0]).then(() => spreadsOver(3)));
  });

  test('3 → 5 evicts each donor at most once', async () => {
    const donors = names();
    const evicted = await step(5, () => scale(cluster, 5, deployment, namespace).then(() => spreadsOver(5)));
    expect(evicted).not.toEqual([]);
    expect(donors).toEqual(expect.arrayContaining(evicted));
  });

  test('5 → 2 evicts nothing', async () => {
    expect(await step(2, () => scale(cluster, 2, deployment, namespace))).toEqual([]);
  });

  test('a rolling update evicts nothing', async () => {
    const old = names();
    expect(await step(2, () => restart(cluster, deployment, namespace))).toEqual([]);
    expect(names().filter((name) => old.includes(name))).toEqual([]);
    expect(new Set(Object.values(placements)).size).toBe(2);
  });

  test('a controller that is killed starts again in its pod', async () => {
    const [before, pod] = [names(), busyShard()];
    expect(await step(2, async () => pod.signal('SIGKILL'))).toEqual([]);
    expect(pod.exitCodes).toContain(137);
    expect(names()).toEqual(before);
  });

  test('a frozen controller loses its namespaces, and writes nothing when it thaws', async () => {
    const pod = busyShard();
    await step(2, async () => {
      pod.signal('SIGSTOP');
      await failsOver(pod);
      pod.signal('SIGCONT');
      await eventually(() => expect(pod.terminating).toBe(true));
    });
  });

  test('a pod whose sidecar is killed is replaced', async () => {
    const pod = busyShard();
    const evicted = await step(2, async () => {
      pod.containerNamed(SIDECAR_CONTAINER).signal('SIGKILL');
      await failsOver(pod);
    });
    expect(evicted).toContain(pod.name);
  });

  test("the sharder's other replica finishes a failover", async () => {
    const [sharder, pod] = [await leader(cluster), busyShard()];
    await step(2, async () => {
      sharder.signal('SIGKILL');
      await deletePod(pod);
      await failsOver(pod);
    });
  });

  test('a restart of the API server replaces no pod', async () => {
    const [before, placed] = [names(), placements];
    await cluster.controlPlane.killApiServer();
    await cluster.controlPlane.startApiServer();
    await cluster.controlPlane.restartControllerManager();
    expect(await step(2, () => leader(cluster))).toEqual([]);
    expect(names()).toEqual(before);
    expect(placements).toEqual(placed);
  });

  test('after a rollback the unsharded controller waits for the shards, and then does all the work', async () => {
    const last = shards();
    await Promise.all([deployStock(cluster, controller), work()]);
    await Promise.all(last.map(({ ended }) => ended));
    await work();
    await promisesHeld();
    await cluster.kubectl(['delete', 'controllerring', ring]);
    await work();
    await controller.verify(auditOf(cluster, controller).work);
  });
}
