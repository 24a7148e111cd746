import { shardLabel } from '../../../src/api/labels';
import { recordName } from '../../../src/api/shares/records';
import { ApiError } from '../../../src/kube/errors';
import { LEASE_NAMESPACE, RING, TENANT_LABEL } from '../../simulation/names';
import { GROUP_LABEL, POOL_LABEL, Stage, undoneWork, unserved } from './stage';

const listVersions = ({ pods }: Stage) =>
  pods.flatMap(({ controller }) => controller!.informers.map(({ listedAt }) => listedAt));

test('a stale shard label that is applied every 10 s has no effect', async () => {
  const stage = await Stage.atRest();
  const { map } = stage;
  for (const shard of ['stock-0', 'stock-1', 'gone']) {
    stage.label('ns-0', { [shardLabel(RING)]: shard });
    await stage.pass(10_000);
  }
  expect(stage.map).toBe(map);
  expect([stage.evicted, stage.mostUnserved]).toEqual([[], 0]);
});

test('without a sharder, a replaced Namespace and a new one are served, a pod is replaced and a rollout ends', async () => {
  const stage = await Stage.atRest();
  stage.stopSharder();
  stage.store.replace('namespaces', { metadata: { name: 'ns-0', labels: {} } });
  stage.createNamespace('new');
  for (const name of ['ns-0', 'new']) stage.createApp(name);
  await stage.until(() => !undoneWork(stage), 1000);
  stage.pods[0].terminate();
  await stage.until(() => !undoneWork(stage));
  stage.stock.roll();
  await stage.until(() => !undoneWork(stage));
});

test('a namespace that is deleted and made again six times is served at once, with no relist', async () => {
  const stage = await Stage.atRest({ hasSelector: true, hasGroups: true });
  const before = listVersions(stage);
  for (let time = 0; time < 6; time++) {
    stage.deleteNamespace('ns-0');
    await stage.pass(time % 2 === 0 ? 0 : 1000);
    stage.createNamespace('ns-0');
    stage.createApp('ns-0');
    await stage.until(() => !undoneWork(stage), 1000);
  }
  expect([listVersions(stage), stage.evicted]).toEqual([before, []]);
});

test("an operator's pin does not wait for namespaces that have left the selector", async () => {
  const stage = await Stage.atRest({ hasSelector: true, namespaces: 8 });
  const [pinned, ...leaving] = stage.on('stock-0');
  for (const name of leaving.slice(0, 3)) {
    stage.label(name, { [TENANT_LABEL]: 'false' });
    await stage.rest();
  }
  expect(stage.evicted).toEqual(['stock-0', 'stock-0', 'stock-0']);
  stage.pin(pinned, 'stock-1');
  await stage.until(() => stage.evicted.length > 3, 2000);
  await stage.rest();
  expect(stage.homeOf(pinned)).toBe('stock-1');
});

test('a namespace that is labelled before its first main object joins by one relist', async () => {
  const stage = await Stage.atRest({ hasSelector: true });
  stage.store.create('namespaces', { metadata: { name: 'late', labels: {} } });
  stage.store.create('configmaps', { metadata: { namespace: 'late', generateName: 'root-ca-' } });
  await stage.pass(1000);
  const before = listVersions(stage);
  stage.label('late', { [TENANT_LABEL]: 'true' });
  stage.createApp('late');
  await stage.rest(5000);
  expect(listVersions(stage).filter((version, index) => version !== before[index])).toHaveLength(1);
  expect(stage.evicted).toEqual([]);
});

test('a group is brought together', async () => {
  const stage = await Stage.atRest({ hasGroups: true });
  const group = [stage.on('stock-0')[0], stage.on('stock-1')[0]];
  for (const name of group) stage.label(name, { [GROUP_LABEL]: 'red' });
  await stage.rest();
  expect(stage.homeOf(group[0])).toBe(stage.homeOf(group[1]));
  expect([stage.evicted.length, unserved(stage)]).toEqual([2, []]);
});

test('a sidecar that has missed the deletion of a record does not go by it for a new Namespace of that name', async () => {
  const stage = await Stage.atRest({ hasGroups: true });
  const [name] = stage.on('stock-0');
  const groups = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
  const group = groups.find((one) => stage.label(name, { [GROUP_LABEL]: one }) && stage.homeOf(name) === 'stock-1');
  expect(group).toBeDefined();
  stage.deleteNamespace(name);
  await stage.pass(10_000);
  const record = () => stage.store.get('leases', { namespace: LEASE_NAMESPACE, name: recordName(RING, name) });
  stage.requestListeners.add(({ method, resource }) => {
    if (method !== 'DELETE' || resource !== 'leases') return;
    const { watches } = stage.holderOf('stock-0')!.proxy!.connection;
    for (const watch of watches) if (watch.resource === 'leases') watch.stream.stall(10_000);
  });
  stage.holderOf('stock-0')!.terminate();
  await stage.rest();
  expect(record()).toBeDefined();
  stage.holderOf('stock-1')!.terminate();
  await stage.until(() => !record());
  await stage.until(() => stage.holderOf('stock-1')?.controller?.isWorking);

  stage.store.create('namespaces', { metadata: { name, labels: { [GROUP_LABEL]: group } } });
  stage.createApp(name);
  await stage.rest();
  expect(stage.pods.filter(({ proxy }) => proxy!.view!.owns(name))).toEqual([stage.holderOf('stock-1')]);
});

test('new rules on labels wait for a receiver whose old pod still runs', async () => {
  const stage = await Stage.atRest();
  stage.holderOf('stock-1')!.loseKubeletFor(20_000);
  stage.steering.pause(true);
  await stage.pass(500);
  stage.pin(stage.on('stock-0')[0], 'stock-1');
  stage.steering.changeSpec({ sharding: { groupByLabel: GROUP_LABEL } });
  await stage.until(() => stage.map?.recordsSince);
  stage.steering.pause(false);
  await stage.until(() => stage.evicted.length === 2 && stage.holderOf('stock-0')?.controller?.isWorking);
  for (let index = 0; index < 12; index++) {
    stage.store.create('namespaces', { metadata: { name: `new-${index}`, labels: { [GROUP_LABEL]: `${index}` } } });
    stage.createApp(`new-${index}`);
  }
  await stage.rest();
  expect(stage.map?.rules?.groupByLabel).toBe(GROUP_LABEL);
});

describe('a pool with a selector', () => {
  const namespaceSelector = { matchLabels: { [POOL_LABEL]: 'canary' } };

  test.each([undefined, 50])('that is added restarts one shard at a time (percent: %s)', async (percent) => {
    const stage = await Stage.atRest({ replicas: 3, election: 'none' });
    let fewest = 3;
    stage.store.listeners.add(() => {
      fewest = Math.min(
        fewest,
        stage.stock.pods.filter((pod) => pod.controller?.isWorking && !pod.isTerminating).length,
      );
    });
    stage.setPool({ namespaceSelector, percent });
    await stage.rest();
    expect(stage.map?.rules?.spaces).toHaveLength(1);
    expect(fewest).toBe(2);
  });

  test('that never had a shard lets a namespace go when its label does', async () => {
    const stage = await Stage.atRest({ hasGroups: true });
    stage.steering.changeSpec({ pools: [{ name: 'canary', namespaceSelector, fallback: false }] });
    await stage.until(() => stage.map?.rules?.spaces.length);
    stage.store.create('namespaces', { metadata: { name: 'gold', labels: namespaceSelector.matchLabels } });
    stage.createApp('gold');
    await stage.untilReason('ShardsAvailable', 'PoolUnavailable');
    stage.label('gold', { [POOL_LABEL]: 'none' });
    await stage.until(() => stage.pods.some(({ proxy }) => proxy?.view?.owns('gold')), 60_000);
    expect(stage.evicted).toHaveLength(1);
  });
});

test('a record that cannot be read is mended', async () => {
  const stage = await Stage.atRest({ hasGroups: true });
  const ref = { namespace: LEASE_NAMESPACE, name: recordName(RING, stage.on('stock-0')[0]) };
  stage.store.patch('leases', ref, { metadata: { annotations: null } });
  await stage.pass(10_000);
  stage.holderOf('stock-0')!.terminate();
  await stage.rest();
  expect([unserved(stage), stage.evicted]).toEqual([[], []]);
});

test('a namespace whose record is refused stalls no other, is named, and is served once it can be', async () => {
  const stage = await Stage.atRest({ hasGroups: true });
  const quota = new ApiError('REQUEST', 403, { reason: 'Forbidden', message: 'exceeded quota: leases' });
  stage.refuses = ({ method, resource }) => (method === 'POST' && resource === 'leases' ? quota : undefined);
  stage.store.create('namespaces', { metadata: { name: 'late', labels: {} } });
  stage.createApp('late');
  expect(await stage.untilReason('Converged', 'WriteFailed')).toContain('late: 403 Forbidden: exceeded quota');
  for (const shard of stage.shards) stage.createApp(stage.on(shard).find((name) => name !== 'late')!);
  const children = () => stage.objects('configmaps').length;
  const before = children();
  await stage.until(() => children() === before + 2, 5000);
  stage.refuses = () => undefined;
  await stage.rest();
  expect(stage.evicted).toEqual([stage.homeOf('late')]);
});
