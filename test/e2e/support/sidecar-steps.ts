/** What every controller in a sidecar ring is put through, under load, from its installation to its rollback. */
import { SIDECAR_CONTAINER } from '../../../src/api/config/sidecar';
import { type ObjectRef } from '../../../src/kube/resource';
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
  assertAtWork,
  holderOf,
  refusalsOf,
  replaced,
  replicasOf,
  shardPods,
  spreadOver,
  statusOf,
  verdictOf,
} from '../../support/sidecar-stack';
import { SHARDER_NAMESPACE, leader, restart, scale } from '../../support/stack';
import { cluster } from './suite';
import { shownAsNew } from './witnesses';

export const NEW_NAMESPACE = 'newcomer';

export interface ControllerUnderTest extends StockController {
  readonly leaderElectionLease: ObjectRef;
  /** The namespaces that have work: at least five. */
  readonly tenants: string[];
  /** Creates them and their objects, once, under the unsharded leader. */
  populate(): Promise<void>;
  /** Asks for new work in every one, and waits until it is done. It may have to wait for a failover. */
  work(round: number): Promise<void>;
  /** Creates one more namespace with work, and waits until that is done. */
  workInNew(namespace: string): Promise<void>;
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
  const busyPod = () => holderOf(cluster, controller, placements[tenants[0]]);
  /** A write may be refused only after a fault has cost a pod its Lease. */
  let refusable: string[] = [];
  const deletePod = ({ name }: LocalPod) => cluster.client.delete(pods, { namespace, name });

  async function promisesHeld(): Promise<void> {
    expect(brokenOf(await verdictOf(cluster, controller))).toEqual([]);
    expect(refusalsOf(cluster, controller).filter((reason) => !refusable.includes(reason))).toEqual([]);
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
      const audit = auditOf(cluster, controller);
      const writes = audit.shardsWork.filter(({ receivedAt }) => receivedAt > since);
      const isServed = (tenant: string) =>
        writes.some((write) => write.namespace === tenant && audit.shardOf(write) === placements[tenant]);
      expect(tenants.filter((tenant) => !isServed(tenant))).toEqual([]);
    }, 5000);
    await promisesHeld();
    return auditOf(cluster, controller)
      .evictions.slice(before)
      .map(({ name }) => name!);
  }

  /** For a change without a fault, as a second client would hide from a sidecar that its controller has died. */
  async function witnessedStep(...args: Parameters<typeof step>): Promise<string[]> {
    let evicted: string[] = [];
    const [main] = controller.resources;
    // The first work gives every watch something to show before its pod can end.
    const change = async () => (await work(), (evicted = await step(...args)));
    expect(await shownAsNew(shards(), main, change)).toEqual([]);
    return evicted;
  }

  const isReplaced = (pod: LocalPod) => replaced(cluster, controller, placements[tenants[0]], pod);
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
      const { members = [] } = await statusOf(cluster, controller);
      expect(members.map(({ state }) => state)).toEqual(Array(3).fill('WaitingForLeader'));
    });
    await work();
    expect(auditOf(cluster, controller).shardsWork).toEqual([]);
    await promisesHeld();
  });

  test('they take over when it goes', async () => {
    await step(3, () => deletePod(replicasOf(cluster, controller)[0]).then(() => spreadsOver(3)));
  });

  test('3 → 5 restarts each donor once, and the new shards once a round', async () => {
    const donors = names();
    const evicted = await witnessedStep(5, () => scale(cluster, 5, deployment, namespace).then(() => spreadsOver(5)));
    const rounds = evicted.filter((name) => donors.includes(name)).length;
    expect(rounds).toBeGreaterThan(0);
    expect(evicted.length - rounds).toBeLessThanOrEqual(2 * rounds);
  });

  test('5 → 2 restarts each shard that stays at most once', async () => {
    expect((await witnessedStep(2, () => scale(cluster, 2, deployment, namespace))).length).toBeLessThanOrEqual(2);
  });

  test('with no sharder, a new namespace is served, a deleted pod is replaced and a rolling update ends, and nothing moves', async () => {
    const [placed, pod] = [placements, await busyPod()];
    const atWork = () => eventually(() => assertAtWork(cluster, controller, 2));
    const evicted = await witnessedStep(2, async () => {
      const ends = cluster.pods(SHARDER_NAMESPACE).map(({ ended }) => ended);
      await Promise.all([scale(cluster, 0, 'sharder', SHARDER_NAMESPACE), ...ends]);
      await controller.workInNew(NEW_NAMESPACE);
      await deletePod(pod);
      await isReplaced(pod).then(atWork);
      const old = names();
      await restart(cluster, deployment, namespace).then(atWork);
      expect(names().filter((name) => old.includes(name))).toEqual([]);
      await scale(cluster, 2, 'sharder', SHARDER_NAMESPACE);
    });
    expect([evicted, placements]).toEqual([[], placed]);
  });

  test('a controller that is killed starts again in its pod', async () => {
    const [before, pod] = [names(), await busyPod()];
    expect(await step(2, async () => pod.signal('SIGKILL'))).toEqual([]);
    expect(pod.exitCodes).toContain(137);
    expect(names()).toEqual(before);
  });

  test('a sidecar that is killed starts again in its pod, with the same view', async () => {
    const [before, sidecar] = [names(), (await busyPod()).containerNamed(SIDECAR_CONTAINER)];
    const evicted = await step(2, async () => {
      sidecar.signal('SIGKILL');
      await eventually(() => expect([sidecar.runs.length, sidecar.ready]).toEqual([2, true]));
    });
    expect([evicted, names()]).toEqual([[], before]);
  });

  test('a frozen controller loses its shard, and writes nothing when it thaws', async () => {
    const pod = await busyPod();
    refusable = ['NoLease', 'NotLeading'];
    const evicted = await step(2, async () => {
      pod.signal('SIGSTOP');
      await isReplaced(pod);
      pod.signal('SIGCONT');
    });
    expect(evicted).toEqual([pod.name]);
  });

  test("the sharder's other replica replaces a pod whose sidecar is frozen", async () => {
    const [sharder, pod] = [await leader(cluster), await busyPod()];
    const sidecar = pod.containerNamed(SIDECAR_CONTAINER);
    const evicted = await step(2, async () => {
      sharder.signal('SIGKILL');
      sidecar.signal('SIGSTOP');
      await isReplaced(pod);
      sidecar.signal('SIGCONT');
    });
    expect(evicted).toEqual([pod.name]);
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
