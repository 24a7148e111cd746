/** The stock kube-controller-manager, with all its work in one namespace. */
import { ShardingKey } from '../../src/index';
import { clusterOptionsFor, controllerManagerWith } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { numbered, warningEvents } from '../support/paas';
import { deployments, pods, replicaSets } from '../support/resources';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import {
  type StockController,
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  holderOf,
  homesOf,
  refusalsOf,
  replaced,
  shardPods,
  spreadOver,
  statusOf,
  verdictOf,
} from '../support/sidecar-stack';
import { restart, scale } from '../support/stack';
import { Tenants } from '../support/tenants';
import { cluster, onClusterWithSidecars } from './support/suite';

const SHOP = 'shop';
const NAMES = numbered('web', 200);
const rootOf = (name: string) => `apps/Deployment/${SHOP}/${name}`;
const ROOTS = NAMES.map(rootOf);
const run = buildShardctl(scratchFolder());
const shardctl = (args: string[], input?: string) => run([...args, `--kubeconfig=${cluster.kubeconfig}`], input);

const stock = controllerManagerWith(15);
const keyed = (key: ShardingKey): StockController => ({
  ...stock,
  // The audit log has no name for a pod that is created, and those are counted.
  mustOwn: ({ namespace, name }) => namespace === SHOP && name !== undefined,
  unitOf: ({ name }) => rootOf(name!.split('-', 2).join('-')),
  define: (chart, sharded) => stock.define(chart, { ...sharded!, ring: { key, namespaceSelector: undefined } }),
});
const controller = keyed(ShardingKey.OBJECT);
const { ring, deployment, namespace } = controller;

onClusterWithSidecars(
  'a sidecar ring by object, with 200 Deployments in one namespace',
  () => {
    let tenants: Tenants;
    let round = 0;

    /** A tenth of the Deployments, another each time, gain or lose a pod. */
    async function work(): Promise<void> {
      const some = NAMES.filter((_, index) => index % 10 === round % 10);
      const replicas = round++ % 2 === 0 ? 2 : 0;
      await Promise.all(some.map((name) => tenants.scale(SHOP, name, replicas)));
    }

    /** Work is asked for during the change, and again after it. */
    async function step(change: () => Promise<unknown>): Promise<void> {
      await Promise.all([change(), work()]);
      await work();
      expect(await tenants.discrepancies(auditOf(cluster, controller).work)).toEqual([]);
      expect([brokenOf(await verdictOf(cluster, controller)), refusalsOf(cluster, controller)]).toEqual([[], []]);
    }
    const spread = (shards: number) => spreadOver(cluster, controller, ROOTS, shards);

    test('by namespace one shard has them all, and the ring names the key as the fix', async () => {
      tenants = await Tenants.start(cluster);
      await tenants.createNamespace(SHOP);
      await deployStock(cluster, keyed(ShardingKey.NAMESPACE), 2);
      for (let from = 0; from < NAMES.length; from += 25)
        await Promise.all(NAMES.slice(from, from + 25).map((name) => tenants.scale(SHOP, name, 1)));
      await restart(cluster, 'sharder', 'sharding-system');
      const warning = expect.stringMatching(/^Namespace shop .* set the key to Object/);
      await eventually(async () =>
        expect(await warningEvents(cluster, 'NamespaceOversized', ring)).toContainEqual(warning),
      );
      const { stdout, stderr } = await shardctl(['suggest', ring]);
      expect([stdout.split('\n')[0], stderr]).toEqual([
        'key: ShardingKey.OBJECT,',
        expect.stringContaining('200 of its 202'),
      ]);
    });

    test('the key changes on the live ring, and three shards have a third each', async () => {
      await step(async () => {
        await deployStock(cluster, controller, 3);
        await eventually(async () => expect((await statusOf(cluster, controller)).members![0].roots).toBeDefined());
        await spread(3);
      });
      const roots = (await statusOf(cluster, controller)).members!.map((member) => member.roots!);
      expect(Math.max(...roots)).toBeLessThan(1.15 * (202 / 3));
    });

    test('they are scaled out', () => step(() => scale(cluster, 4, deployment, namespace).then(() => spread(4))));
    test('they are rolled', () => step(() => restart(cluster, deployment, namespace).then(() => spread(4))));

    test('a pod is killed', async () => {
      const [pod] = shardPods(cluster, controller);
      // Deleted first, so that its containers are not started again.
      await cluster.client.delete(pods, { namespace, name: pod.name });
      await eventually(() => expect(pod.terminating).toBe(true));
      for (const container of pod.containers) container.signal('SIGKILL');
      await step(() => pod.ended.then(() => spread(4)));
    });

    test('they are scaled in', () => step(() => scale(cluster, 3, deployment, namespace).then(() => spread(3))));

    test("shardctl finds a pod's shard by its root, and counts and plans by roots", async () => {
      const [{ metadata }] = await cluster.client.list(pods, { namespace: SHOP, labelSelector: 'app=web-0' });
      const [home] = Object.values(await homesOf(cluster, controller, [rootOf('web-0')]));
      const explained = await shardctl(['explain', `pod/${metadata.name}`, '-n', SHOP]);
      expect(explained.stdout).toMatch(new RegExp(`is on ${home}\\nIt goes with its root, Deployment shop/web-0\\.`));
      expect((await shardctl(['explain', SHOP])).stdout).toMatch(new RegExp(`─Pod/${metadata.name} +${home}`));
      expect((await shardctl(['status'])).stdout).toMatch(/Balanced by object.*\nSHARD +STATE +POD +BUCKETS +ROOTS/);
      expect((await shardctl(['check'])).code).toBe(0);

      const plan = ['plan', ring, '--shards=5'];
      const live = await shardctl(plan);
      expect(live.stdout).toContain('202 roots of weight 202, from 3 to 5 shards');
      const dump = await cluster.kubectl(['get', 'controllerrings,configmaps,deployments,replicasets', '-A', '-ojson']);
      expect((await shardctl([...plan, '-f', '-'], dump.stdout)).stdout).toBe(live.stdout);
    });

    test('an orphaned ReplicaSet moves to its own shard by restarts, and keeps its pods', async () => {
      const sets = await cluster.client.list(replicaSets, { namespace: SHOP });
      const keys = sets.map(({ metadata }) => [
        rootOf(metadata.labels!.app),
        `apps/ReplicaSet/${SHOP}/${metadata.name}`,
      ]);
      const homes = await homesOf(cluster, controller, keys.flat());
      const index = keys.findIndex(([root, own], at) => homes[root] !== homes[own] && sets[at].spec.replicas > 0);
      const { name, labels } = sets[index].metadata;
      const shards = keys[index].map((key) => homes[key]);
      const holders = await Promise.all(shards.map((shard) => holderOf(cluster, controller, shard)));
      const podsOf = () => cluster.client.list(pods, { namespace: SHOP, labelSelector: `app=${labels!.app}` });
      const before = (await podsOf()).map(({ metadata }) => metadata.uid);

      await cluster.kubectl(['delete', deployments.resource, labels!.app, '-n', SHOP, '--cascade=orphan']);
      await Promise.all(shards.map((shard, at) => replaced(cluster, controller, shard, holders[at])));
      await atRest(cluster, controller, [], 3);
      expect((await podsOf()).map(({ metadata }) => metadata.uid)).toEqual(before);
      await cluster.client.patch(replicaSets, { namespace: SHOP, name }, { spec: { replicas: before.length + 1 } });
      await eventually(async () => expect(await podsOf()).toHaveLength(before.length + 1));
    });
  },
  clusterOptionsFor([SHOP]),
);
