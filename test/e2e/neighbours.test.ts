/** What happens, beside real policies, webhooks and limits. How long it takes is the benchmark's and the simulation's. */
import { Duration } from 'cdk8s';
import { LEADER_LEASE, NAMESPACE_NAME_LABEL, RING_LABEL, assignmentOf, pinAnnotation } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import { isConflict } from '../../src/kube/errors';
import { heldSpec } from '../../src/kube/lease';
import { configMaps, leases, namespaces } from '../../src/kube/resource';
import { namespaceOverlaps } from '../chaos/audit';
import { recordHistory } from '../chaos/history';
import { applyObjects, grantToSharder } from '../reference/install';
import { eventually } from '../support/eventually';
import * as neighbours from '../support/neighbours';
import * as paas from '../support/paas';
import { allReconciles } from '../support/records';
import { samplesOf, total } from '../support/samples';
import { buildShardctl } from '../support/shardctl';
import { SHARDER_NAMESPACE, SHARD_NAMESPACE, deploy, leader } from '../support/stack';
import { scrape } from './support/scrape';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 6);
const ALL = [...TEAMS, 'noisy'];
const APPS = paas.numbered('app', 10);
const subject = (resource) => ({ resource, namespace: 'noisy', name: 'app-0' });

const replaceShards = () => cluster.kubectl(['delete', 'pods', `--namespace=${SHARD_NAMESPACE}`, '--all']);
const pin = (shard: string | null) =>
  cluster.client.patch(
    namespaces,
    { name: 'noisy' },
    { metadata: { annotations: { [pinAnnotation(paas.RING)]: shard } } },
  );
const homeOfNoisy = async () => paas.shardOf(await cluster.client.get(namespaces, { name: 'noisy' }));

/** The Apps of `noisy` that are not at rest on its shard, which has to be a ready one. */
async function unserved(): Promise<string[]> {
  const home = await homeOfNoisy();
  expect(await paas.readyShards(cluster)).toContain(home);
  const all = await cluster.client.list(apps, { namespace: 'noisy' });
  const isServed = ({ metadata }) =>
    assignmentOf(paas.RING, metadata.labels).shard === home && !assignmentOf(paas.RING, metadata.labels).draining;
  return all.filter((app) => !isServed(app)).map(({ metadata }) => metadata.name);
}

onCluster('beside a bad neighbour', () => {
  let undo: neighbours.Undo | undefined;

  beforeAll(async () => {
    // The default. With one seat, a shorter Lease is lost to a few slow requests on a busy machine.
    const sharder = { leaseDuration: Duration.seconds(15), permitAnyRing: true };
    await deploy(cluster, { sharder, controller: { replicas: 2 } });
    await paas.createNamespaces(cluster, ALL);
    await paas.createApps(cluster, ALL, APPS);
    await paas.chainsAtRest(cluster, ALL);
    await paas.converged(cluster, ALL);
  });

  afterEach(async () => {
    await undo?.();
    undo = undefined;
    await pin(null);
    await paas.converged(cluster, ALL);
    expect(namespaceOverlaps(allReconciles(cluster))).toEqual([]);
  });

  test.each([[{ other: 'label' }], [undefined]])(
    'a label patch is conditional on its own labels alone (others: %j)',
    async (labels) => {
      const { client } = cluster;
      const draft = { metadata: { namespace: SHARDER_NAMESPACE, name: `patched-${!!labels}`, labels } };
      const { metadata: read } = await client.create(configMaps, draft);
      const touch = () => client.patch(configMaps, read, { data: { at: `${performance.now()}` } });
      const outcomeOf = (patch: Promise<unknown>) =>
        patch.then(
          () => 'stored',
          (error) => (isConflict(error) ? 'conflict' : error),
        );

      await touch();
      const { metadata: first } = await client.patchLabels(configMaps, read, { 'a.b/c': 'one', absent: null });
      expect(first.labels).toEqual({ ...labels, 'a.b/c': 'one' });
      expect(await outcomeOf(client.patchLabels(configMaps, read, { 'a.b/c': 'two' }))).toBe('conflict');
      await touch();
      expect((await client.patchLabels(configMaps, first, { 'a.b/c': null })).metadata.labels).toEqual(labels);
      await client.delete(configMaps, { namespace: read.namespace, name: read.name });
      await client.create(configMaps, draft);
      expect(await outcomeOf(client.patchLabels(configMaps, read, { 'a.b/c': 'one' }))).toBe('conflict');
    },
  );

  test('a page of large metadata is trimmed as it arrives', async () => {
    const annotations = { large: 'x'.repeat(200 * 1024) };
    for (const name of paas.numbered('large', 20)) {
      await cluster.client.create(configMaps, {
        metadata: { namespace: SHARDER_NAMESPACE, name, annotations, labels: { large: '' } },
      });
    }
    const parse = jest.spyOn(JSON, 'parse');
    const trim = ({ metadata: { name } }): any => ({ metadata: { name } });
    const listed = await cluster.client.list(configMaps, { labelSelector: 'large', metadataOnly: true, trim });
    const longest = Math.max(...parse.mock.calls.map(([text]) => text.length));
    parse.mockRestore();
    expect(listed).toEqual(
      paas
        .numbered('large', 20)
        .sort()
        .map((name) => ({ metadata: { name } })),
    );
    expect(longest).toBeLessThan(2_000_000);
  });

  test('an App that is written all the time is handed over with the rest', async () => {
    const home = await homeOfNoisy();
    const target = (await paas.readyShards(cluster)).find((shard) => shard !== home)!;
    undo = await neighbours.keepWriting(cluster, subject(apps), 200);
    await pin(target);
    await eventually(async () => expect(await paas.placements(cluster, ['noisy'])).toEqual({ noisy: target }), 30_000);
  });

  test('a policy that refuses one App calls the handover off, and the ring, shardctl and a metric name both', async () => {
    const home = await homeOfNoisy();
    undo = await neighbours.refuseUpdates(cluster, subject(apps));
    await pin((await paas.readyShards(cluster)).find((shard) => shard !== home)!);
    const cause = new RegExp(`apps.paas.example.com noisy/app-0.*ValidatingAdmissionPolicy '${neighbours.POLICY}'`);
    expect(await paas.conditionBecomes(cluster, 'Converged', 'WriteFailed')).toMatch(cause);
    await eventually(async () => expect(await paas.placements(cluster, ['noisy'])).toEqual({ noisy: home }), 20_000);
    expect(await scrape(await leader(cluster))).toMatch(cause);
    expect((await buildShardctl(cluster.dir)(['status', `--kubeconfig=${cluster.kubeconfig}`])).stdout).toMatch(cause);
  });

  test('a webhook that fails for one ConfigMap keeps only its App from a failover', async () => {
    undo = await neighbours.failUpdates(cluster, subject(configMaps));
    await replaceShards();
    await paas.chainsAtRest(cluster, TEAMS);
    await eventually(async () => expect(await unserved()).toEqual(['app-0']));
    await eventually(async () =>
      expect((await paas.conditionsOf(cluster)).Converged.message).toMatch(
        new RegExp(`configmaps noisy/app-0: 500 .*failed calling webhook "${neighbours.WEBHOOK}"`),
      ),
    );
  });

  test("the others fail over while one tenant's writes hang", async () => {
    undo = await neighbours.hangUpdates(cluster, [subject(configMaps)]);
    await replaceShards();
    await paas.chainsAtRest(cluster, TEAMS);
    const ready = await paas.readyShards(cluster);
    expect(ready).not.toContain(paas.shardOf(await cluster.client.get(apps, subject(apps))));
  });

  test.each([subject(configMaps), subject(apps), { resource: namespaces, name: 'noisy' }])(
    'a failover ends although one of the $resource.resource is written all the time',
    async (hot) => {
      undo = await neighbours.keepWriting(cluster, hot);
      await replaceShards();
      await eventually(() => paas.placements(cluster, ALL));
    },
  );

  test('with one seat a failover ends under the same leader, and the ring says that it is throttled', async () => {
    const lease = () => cluster.client.get(leases, { namespace: SHARDER_NAMESPACE, name: LEADER_LEASE });
    const [{ spec: before }, pod] = [await lease(), await leader(cluster)];
    undo = await neighbours.oneSeat(cluster);
    await replaceShards();
    await paas.chainsAtRest(cluster, ALL, 120_000);
    expect((await lease()).spec).toMatchObject({
      holderIdentity: before!.holderIdentity,
      acquireTime: before!.acquireTime,
    });
    expect(pod.log).not.toContain('no longer leading');
    expect(await scrape(pod)).toMatch(/^controller_sharding_throttled_requests_total [1-9]/m);
    expect(pod.log).toContain('"reason":"Throttled"');
  });

  test('a namespace that leaves the selector is drained, and keeps no label', async () => {
    const history = await recordHistory(cluster);
    const select = (namespaceSelector) =>
      cluster.kubectl([
        'patch',
        'controllerring',
        paas.RING,
        '--type=merge',
        '-p',
        JSON.stringify({ spec: { namespaceSelector } }),
      ]);
    await select({ matchExpressions: [{ key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values: ['noisy'] }] });
    undo = async () => void (await select(null));
    await eventually(async () => expect(await homeOfNoisy()).toBeUndefined());
    const objects = await Promise.all(
      paas.CHAIN.map((resource) => cluster.client.list<any>(resource, { namespace: 'noisy' })),
    );
    expect(objects.flat().filter((object) => paas.shardOf(object))).toEqual([]);
    expect(
      history.filter(({ kind, namespace, draining }) => kind === 'App' && namespace === 'noisy' && draining),
    ).toHaveLength(APPS.length);
  });

  test('50 rings over the same namespaces converge without a conflict on any', async () => {
    const { client, controlPlane } = cluster;
    const patches = async (code: string) => {
      const samples = samplesOf(await controlPlane.text('/metrics'), 'apiserver_request_total');
      return total(
        samples.filter(
          ({ labels }) => labels.resource === 'namespaces' && labels.verb === 'PATCH' && labels.code === code,
        ),
      );
    };
    const rings = paas.numbered('ring', 50);
    const [conflicts, writes] = [await patches('409'), await patches('200')];
    const namespaceSelector = { matchExpressions: [{ key: NAMESPACE_NAME_LABEL, operator: 'In', values: ALL }] };
    for (const name of rings) {
      const metadata = { namespace: SHARD_NAMESPACE, name, labels: { [RING_LABEL]: name } };
      await client.create(leases, { metadata, spec: heldSpec(undefined, name, 3600, new Date()) });
    }
    const spec = {
      resources: [{ group: '', resource: 'limitranges' }],
      namespaceSelector,
      sharding: { key: 'Namespace' },
    };
    await applyObjects(cluster, grantToSharder('limitranges', ['', 'limitranges', 'list watch patch']));
    await Promise.all(rings.map((name) => client.create(RING_RESOURCE, { metadata: { name }, spec })));
    for (const ring of rings) await paas.conditionBecomes(cluster, 'Converged', 'Converged', ring);
    expect(await patches('409')).toBe(conflicts);
    expect((await patches('200')) - writes).toBe(rings.length * ALL.length);
  });
});
