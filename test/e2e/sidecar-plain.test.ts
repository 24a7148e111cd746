/** Sidecar rings for a controller that elects no leader, so that nothing but the ring keeps two replicas apart. */
import { SIDECAR_CONTAINER } from '../../src/api/config/sidecar';
import { pinAnnotation, shardLabel } from '../../src/api/labels';
import { unlessNotFound } from '../../src/kube/errors';
import { namespaces } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import { applyFolder } from '../support/install';
import { conditionBecomes, createNamespaces, numbered } from '../support/paas';
import { PLAIN_IMAGES, type PlainOptions, plainController, plainWork } from '../support/plain-controller';
import {
  type StockController,
  assertAtWork,
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  holderOf,
  refusalsOf,
  replicasOf,
  shardPods,
  spreadOver,
  synthesizeStock,
  verdictOf,
} from '../support/sidecar-stack';
import { SHARDER_NAMESPACE, restart, scale } from '../support/stack';
import { cluster, onClusterWithSidecars } from './support/suite';

const TEAMS = numbered('team', 12);
const work = (names = TEAMS) => plainWork(cluster, names);
const patchNamespace = (name: string, metadata: object) => cluster.client.patch(namespaces, { name }, { metadata });
const createNamespace = (name: string, labels = {}) =>
  cluster.client.create(namespaces, { metadata: { name, labels } });

/** Runs the change, and resolves with the pods that it had evicted, and with how often any controller listed. */
async function costOf(controller: StockController, change: () => Promise<unknown>) {
  const lists = () => replicasOf(cluster, controller).flatMap(({ log }) => log.match(/^listed/gm) ?? []).length;
  const [evictionsBefore, listsBefore] = [auditOf(cluster, controller).evictions.length, lists()];
  await change();
  expect(brokenOf(await verdictOf(cluster, controller))).toEqual([]);
  expect(refusalsOf(cluster, controller)).toEqual([]);
  const evicted = auditOf(cluster, controller).evictions.slice(evictionsBefore);
  return { evicted: evicted.map(({ name }) => name), lists: lists() - listsBefore };
}
const FREE = { evicted: [], lists: 0 };

onClusterWithSidecars(
  'a Deployment whose controller elects no leader',
  () => {
    const controller = plainController();
    const { ring, namespace, deployment } = controller;
    const rest = (shards: number) => atRest(cluster, controller, TEAMS, shards);

    test('is installed over its running original, which is never scaled and never works beside a shard', async () => {
      await deployStock(cluster, controller);
      await createNamespaces(cluster, TEAMS);
      await work();
      await costOf(controller, async () => {
        await Promise.all([deployStock(cluster, controller, 3), work()]);
        await spreadOver(cluster, controller, TEAMS, 3);
        await work();
      });
      expect(replicasOf(cluster, controller).filter(({ containers }) => containers.length === 1)).toHaveLength(1);
    });

    test('with no sharder, a new namespace is served, a shard label has no effect, and a rollout ends', async () => {
      const homes = await rest(3);
      await scale(cluster, 0, 'sharder', SHARDER_NAMESPACE);
      const cost = await costOf(controller, async () => {
        await patchNamespace(TEAMS[0], { labels: { [shardLabel(ring)]: homes[TEAMS[1]] } });
        await createNamespace('late');
        await work([...TEAMS, 'late']);
      });
      expect(cost).toEqual(FREE);
      await costOf(controller, async () => {
        await Promise.all([restart(cluster, deployment, namespace), work()]);
        await eventually(() => assertAtWork(cluster, controller, 3));
      });
      await scale(cluster, 2, 'sharder', SHARDER_NAMESPACE);
      expect(await rest(3)).toEqual(homes);
    });

    test('a PodDisruptionBudget holds a scale-out up, with every namespace served, and the ring says so', async () => {
      const budget = ['poddisruptionbudget', ring, `--namespace=${namespace}`];
      await cluster.kubectl(['create', ...budget, `--selector=app=${deployment}`, '--max-unavailable=0']);
      const blocked = await costOf(controller, async () => {
        await scale(cluster, 4, deployment, namespace);
        const message = await conditionBecomes(cluster, 'Converged', 'EvictionBlocked', ring);
        expect(message).toMatch(/Cannot evict pod plain-.*disruption budget/);
        await work();
      });
      expect(blocked.evicted).toEqual([]);
      await costOf(controller, async () => {
        await cluster.kubectl(['delete', ...budget]);
        await Promise.all([spreadOver(cluster, controller, TEAMS, 4), work()]);
      });
    });

    test('a release whose controller makes one request and exits takes one shard down, and the ring says why', async () => {
      const working = shardPods(cluster, controller);
      const env = JSON.stringify([
        { op: 'add', path: '/spec/template/spec/containers/0/env/-', value: { name: 'EXIT_AFTER_LIST', value: '1' } },
      ]);
      await cluster.kubectl(['patch', 'deployment', deployment, `--namespace=${namespace}`, '--type=json', '-p', env]);
      const message = await conditionBecomes(cluster, 'ShardsAvailable', 'ShardNotAtWork', ring);
      expect(message).toMatch(/^Shard plain-\d is not at work: the controller of pod plain-\S+ keeps crashing\.$/);
      expect(working.filter(({ terminating }) => terminating)).toHaveLength(1);
    });
  },
  { images: PLAIN_IMAGES },
);

onClusterWithSidecars(
  'a StatefulSet, in a ring with a selector and a pool that has one',
  () => {
    const options: PlainOptions = {
      kind: 'StatefulSet',
      ring: { namespaceSelector: { matchLabels: { tenant: 'true' } } },
      pools: { acme: { namespaceSelector: { matchLabels: { customer: 'acme' } }, fallback: false } },
    };
    const controller = plainController(options);
    const rest = (names = TEAMS) => atRest(cluster, controller, names, 3);
    const [TENANT, ACME] = [{ tenant: 'true' }, { tenant: 'true', customer: 'acme' }];

    beforeAll(async () => {
      for (const name of TEAMS) await createNamespace(name, TENANT);
      await applyFolder(cluster, synthesizeStock(cluster, controller, 2), '--server-side');
      await Promise.all([rest(), work()]);
    });

    test('a namespace that is created with its labels is served by its pool, with no restart and no relist', async () => {
      expect(await costOf(controller, () => createNamespace('acme', ACME).then(() => work(['acme'])))).toEqual(FREE);
      expect(await rest(['acme'])).toEqual({ acme: 'plain-acme-0' });
    });

    test('one that is deleted and made again costs none either', async () => {
      const cost = await costOf(controller, async () => {
        for (let time = 0; time < 2; time++) {
          await cluster.client.delete(namespaces, { name: 'acme' });
          await eventually(async () =>
            expect(await unlessNotFound(cluster.client.get(namespaces, { name: 'acme' }))).toBeUndefined(),
          );
          await createNamespace('acme', ACME).then(() => work(['acme']));
        }
      });
      expect(cost).toEqual(FREE);
    });

    test("one that gets the pool's label later moves there in one round", async () => {
      const { [TEAMS[0]]: donor } = await rest();
      const { evicted } = await costOf(controller, async () => {
        await patchNamespace(TEAMS[0], { labels: ACME });
        await eventually(async () => expect((await rest())[TEAMS[0]]).toBe('plain-acme-0'));
        await work();
      });
      expect(evicted).toEqual([donor, 'plain-acme-0']);
    });

    test('a pin restarts its two shards, and moves nothing else', async () => {
      const before = await rest();
      const pinned = TEAMS.find((name) => before[name] === 'plain-0')!;
      const { evicted } = await costOf(controller, async () => {
        await patchNamespace(pinned, { annotations: { [pinAnnotation(controller.ring)]: 'plain-1' } });
        await eventually(async () => expect(await rest()).toEqual({ ...before, [pinned]: 'plain-1' }));
        await work();
      });
      expect(evicted).toEqual(['plain-0', 'plain-1']);
    });

    test("one that leaves the selector leaves with its shard's pod, and a killed sidecar forgets nothing", async () => {
      const [left, ...staying] = TEAMS.slice(1);
      const { [left]: shard } = await rest();
      const pod = await holderOf(cluster, controller, shard);
      const { evicted } = await costOf(controller, async () => {
        const sidecar = pod.containerNamed(SIDECAR_CONTAINER);
        sidecar.signal('SIGKILL');
        await patchNamespace(left, { labels: { tenant: null } });
        await pod.ended;
        await Promise.all([rest(staying), work(staying)]);
      });
      expect(evicted).toEqual([shard]);
    });
  },
  { images: PLAIN_IMAGES },
);
