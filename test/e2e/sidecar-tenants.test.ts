/** An operator whose roots are cluster-scoped: Tenant → Namespace → ConfigMap. */
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { Duration } from 'cdk8s';
import { ShardingKey } from '../../src/index';
import { type Resource, configMaps, namespaces } from '../../src/kube/resource';
import { requestToken } from '../cluster/volumes';
import { eventually } from '../support/eventually';
import { conditionBecomes, numbered } from '../support/paas';
import { plainController } from '../support/plain-controller';
import { pods } from '../support/resources';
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
  replicasOf,
  spreadOver,
  verdictOf,
} from '../support/sidecar-stack';
import { LEASE_SECONDS, scale } from '../support/stack';
import { crdOf } from './support/framework-steps';
import { ProxyClient, endpointOf } from './support/proxy-client';
import { cluster, onClusterWithSidecars } from './support/suite';

const tenants: Resource<any> = {
  group: 'example.dev',
  version: 'v1',
  resource: 'tenants',
  kind: 'Tenant',
  namespaced: false,
};
const rootOf = (name: string) => `example.dev/Tenant//${name}`;
const run = buildShardctl(scratchFolder());
const leaseDuration = Duration.seconds(2 * LEASE_SECONDS);

const operatorWith = (ring: object): StockController => ({
  ...plainController({ habits: {}, ring }),
  resources: [tenants, namespaces, configMaps],
  unitOf: ({ namespace, name }) => rootOf(namespace ?? name!),
});

onClusterWithSidecars(
  'an operator of Tenants',
  () => {
    const names: string[] = [];
    let controller = operatorWith({ resources: [], sidecar: { observe: true } });
    const spread = (shards: number) => spreadOver(cluster, controller, names.map(rootOf), shards);

    /** Adds Tenants, changes all, and waits until each has exactly one ConfigMap. */
    async function work(): Promise<void> {
      names.push(...numbered(`t${names.length}`, 8));
      const spec = { round: names.length };
      for (const name of names) await cluster.client.apply(tenants, { metadata: { name }, spec } as any, 'user');
      await eventually(async () => {
        expect((await cluster.client.list(tenants)).map(({ status }) => status)).toEqual(names.map(() => spec));
        const made = (await cluster.client.list(configMaps)).filter(
          ({ metadata }) => metadata.generateName === 'quota-',
        );
        expect(made.map(({ metadata }) => metadata.namespace).sort()).toEqual(names.toSorted());
      });
    }

    async function step(change: () => Promise<unknown>): Promise<void> {
      await Promise.all([change(), work()]);
      await work();
      expect([brokenOf(await verdictOf(cluster, controller)), refusalsOf(cluster, controller)]).toEqual([[], []]);
      expect(replicasOf(cluster, controller).filter(({ log }) => log.includes('failed'))).toEqual([]);
    }

    test('suggest prints a ring by object, on which each Tenant has one worker', async () => {
      const crd = crdOf(tenants.group, tenants.kind, 'Cluster');
      Object.assign(crd.spec.versions[0], { subresources: { status: {} } });
      await cluster.kubectl(['apply', '-f', '-'], JSON.stringify(crd));
      await deployStock(cluster, controller, 1);
      await work();
      const props = await eventually(async () => {
        const { stdout } = await run(['suggest', controller.ring, `--kubeconfig=${cluster.kubeconfig}`]);
        expect(stdout).toContain('configmaps');
        return runInNewContext(`({${stdout}})`, { ShardingKey });
      });
      expect(props.resources.map(({ resource }) => resource.resourceType)).toEqual(['tenants', 'namespaces']);

      controller = operatorWith({ ...props, sidecar: { ...props.sidecar, leaseDuration } });
      await step(() => deployStock(cluster, controller, 2).then(() => spread(2)));
      expect(new Set(auditOf(cluster, controller).shardsWork.map(({ pod }) => pod)).size).toBeGreaterThan(1);
    });

    test('a scale-out makes nothing twice', () =>
      step(() => scale(cluster, 3, controller.deployment, controller.namespace).then(() => spread(3))));

    describe("a shard's sidecar", () => {
      let client: ProxyClient;
      let [own, foreign] = ['', ''];
      beforeAll(async () => {
        const homes = await homesOf(cluster, controller, names.map(rootOf));
        [own, foreign] = [names[0], names.find((name) => homes[rootOf(name)] !== homes[rootOf(names[0])])!];
        const pod = await holderOf(cluster, controller, homes[rootOf(own)]);
        const token = await requestToken({ client: cluster.client, pod: await cluster.client.get(pods, pod) } as any);
        client = new ProxyClient(endpointOf(pod), token, 'HTTP/2');
      });
      afterAll(() => client?.close());

      const inside = (namespace: string, name = '') =>
        `/api/v1/namespaces/${namespace}/configmaps${name && `/${name}`}`;
      const ownerOf = (name: string, uid: string) => [
        { apiVersion: 'v1', kind: 'Namespace', name, uid, controller: true },
      ];
      const patch = { method: 'PATCH', headers: { 'content-type': 'application/merge-patch+json' }, body: {} };

      test("refuses each kind of write to another root's objects, and passes the same to its own", async () => {
        const codesFor = async (name: string) => {
          const { uid } = (await cluster.client.get(namespaces, { name })).metadata;
          const metadata = { name: 'extra', labels: { extra: '' }, ownerReferences: ownerOf(name, uid) };
          const created = await client.send(inside(name), { method: 'POST', body: { metadata } });
          if (created.code === 423)
            await cluster.client.create(configMaps, { metadata: { ...metadata, namespace: name } });
          const answers = [
            await client.send(`/apis/example.dev/v1/tenants/${name}`, patch),
            await client.send(`/api/v1/namespaces/${name}`, patch),
            await client.send(inside(name, 'extra'), patch),
            await client.send(`${inside(name)}?labelSelector=extra`, { method: 'DELETE' }),
            await client.send(inside(name, 'extra'), { method: 'DELETE' }),
          ];
          return [created, ...answers].map(({ code }) => code);
        };
        expect(await codesFor(own)).toEqual([201, 200, 200, 200, 200, 404]);
        expect(await codesFor(foreign)).toEqual(Array(6).fill(423));
      });

      test('refuses a status that every shard would write', async () => {
        const { json } = await client.send(`/api/v1/namespaces/${own}/services/web/status`, patch);
        expect(json).toMatchObject({ code: 423, message: expect.stringContaining('NotInRing') });
      });

      test('shows what has no owner or one that is gone, whatever its name, and lets that be written', async () => {
        const { events } = await client.watch(`${inside(foreign)}?watch=true&resourceVersion=0`);
        const owners = ['gone', '..', 'a/b', 'a,b=c\\', 'größe', 'x'.repeat(5000), foreign];
        const objects = [undefined, ...owners.map((name) => ownerOf(name, 'other-uid'))].map(
          (ownerReferences, index) => ({
            // The garbage collector would delete them.
            metadata: { namespace: foreign, name: `odd-${index}`, ownerReferences, finalizers: ['example.dev/keep'] },
          }),
        );
        for (const object of objects) await cluster.client.create(configMaps, object);
        const added = () => events.flatMap(({ type, object }) => (type === 'ADDED' ? object.metadata.name : []));
        const odd = objects.map(({ metadata }) => metadata.name);
        await eventually(() => expect(added().filter((name) => name !== 'kube-root-ca.crt')).toEqual(odd));
        for (const name of odd) expect((await client.send(inside(foreign, name), patch)).code).toBe(200);
      });
    });

    test('the ring names a main object whose owner is not declared, until it goes', async () => {
      const { uid } = (await cluster.client.get(namespaces, { name: names[0] })).metadata;
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: names[0], uid, controller: true }];
      await cluster.client.create(tenants, { metadata: { name: 'nested', ownerReferences }, spec: {} });
      const message = await conditionBecomes(cluster, 'ControllerFits', 'OwnerNotDeclared', controller.ring);
      expect(message).toMatch(/^Tenant nested is owned by .* controls/);
      await cluster.client.delete(tenants, { name: 'nested' });
      await atRest(cluster, controller, [], 3);
    });
  },
  { images: { odd: [process.execPath, join(__dirname, '../fixtures/tenant-controller.cjs')] } },
);
