import { weightAnnotation } from '../../../src/api/labels';
import { ApiError } from '../../../src/kube/errors';
import { RING } from '../../simulation/names';
import { Stage } from './stage';
import { ObjectCounts } from '../../../src/sharder/planning/object-counts';

test.each([
  { strategy: 'RollingUpdate', election: 'after informers', maxSurge: 3 },
  { strategy: 'RollingUpdate', election: 'none' },
  { strategy: 'Ordered' },
] as const)('a rollout moves nothing and evicts nobody: %j', async (settings) => {
  const stage = await Stage.atRest(settings);
  const { map } = stage;
  stage.stock.roll();
  await stage.rest();
  expect(stage.map).toBe(map);
  expect(stage.evicted).toEqual([]);
});

test("3 → 4 with a controller that takes 30 s to start leaves only one donor's and the new shard's unserved", async () => {
  const stage = await Stage.atRest({ replicas: 3, namespaces: 24 });
  Object.assign(stage.stock.release, { bootMs: 30_000 });
  stage.stock.scale(4);
  await stage.rest(300_000);
  expect(stage.shards.map((shard) => stage.on(shard).length)).toEqual([6, 6, 6, 6]);
  expect(stage.evicted.filter((shard) => shard !== 'stock-3').sort()).toEqual(['stock-0', 'stock-1', 'stock-2']);
  expect(stage.mostUnserved).toBeLessThanOrEqual(12);
});

test('a scale-out costs no more if the leader changes in each round', async () => {
  const stage = await Stage.atRest();
  stage.stock.scale(3);
  for (let round = 0; round < 2; round++) {
    await stage.until(() => stage.evicted.length > 2 * round);
    await stage.changeLeader();
    await stage.until(() => stage.evicted.length > 2 * round + 1);
  }
  await stage.rest();
  expect(stage.evicted.sort()).toEqual(['stock-0', 'stock-1', 'stock-2', 'stock-2']);
});

test('a new shard gives nothing back during its scale-out, although its namespaces grow', async () => {
  const stage = await Stage.atRest({ replicas: 3, namespaces: 24 });
  stage.stock.scale(5);
  await stage.until(() => stage.on('stock-3').length > 1);
  const metadata = { annotations: { [weightAnnotation(RING)]: '50' } };
  for (const name of stage.on('stock-3')) stage.store.patch('namespaces', { name }, { metadata });
  await stage.until(() => !stage.map!.rebalanced);
  expect(stage.evicted.filter((shard) => shard < 'stock-3').length).toBeLessThanOrEqual(3);
  expect(stage.evicted.filter((shard) => shard === 'stock-3').length).toBeLessThanOrEqual(3);
});

test('a new leader goes on with a scale-out only once it has counted', async () => {
  const stage = await Stage.atRest();
  stage.stock.scale(3);
  await stage.until(() => stage.evicted.length > 0);
  const { sweep } = ObjectCounts.prototype;
  const slow = jest.spyOn(ObjectCounts.prototype, 'sweep').mockImplementation(async function (this: any, ...args) {
    await stage.clock.sleep(60_000);
    return sweep.apply(this, args);
  });
  await stage.changeLeader();
  await stage.pass(50_000);
  slow.mockRestore();
  expect(stage.evicted).toHaveLength(2);
  await stage.until(() => stage.evicted.length === 4);
});

test('a scale-out ends although a restart takes longer than rejoinSeconds', async () => {
  const stage = await Stage.atRest({ strategy: 'Ordered', replicas: 1, rejoinMs: 1000, minReadyMs: 5000 });
  stage.stock.scale(2);
  await stage.rest();
  expect(stage.evicted).toEqual(['stock-0', 'stock-1']);
});

test('a scale-out does not wait for a pin that is backing off', async () => {
  const stage = await Stage.atRest();
  const [pinned] = stage.on('stock-0');
  stage.pin(pinned, 'stock-1');
  await stage.rest();
  stage.pin(pinned, 'stock-0');
  stage.stock.scale(3);
  await stage.until(() => stage.on('stock-2').length > 0);
  expect(stage.homeOf(pinned)).toBe('stock-1');
});

test('a scale-in restarts only its receiver', async () => {
  const stage = await Stage.atRest();
  stage.stock.scale(1);
  await stage.rest();
  expect(stage.evicted).toEqual(stage.shards);
});

test('a scale-in by several pods is one round', async () => {
  const stage = await Stage.atRest({ replicas: 4 });
  stage.stock.scale(2);
  await stage.rest();
  expect(stage.evicted.sort()).toEqual(stage.shards.sort());
});

test('a pin waits while the ring is paused, and then moves nothing else', async () => {
  const stage = await Stage.atRest({ replicas: 3 });
  const [pinned, ...others] = stage.on('stock-0');
  stage.steering.pause(true);
  await stage.pass(1000);
  stage.pin(pinned, 'stock-1');
  await stage.untilReason('Converged', 'Paused');
  await stage.pass(5000);
  expect(stage.evicted).toEqual([]);
  stage.steering.pause(false);
  await stage.rest();
  expect([stage.evicted, stage.on('stock-0')]).toEqual([['stock-0', 'stock-1'], others]);
});

test.each([false, true])(
  'a drain that a budget blocks evicts nobody after a new leader and an uncordon (paused: %s)',
  async (isPaused) => {
    const stage = await Stage.atRest();
    stage.protectedUntil = Infinity;
    stage.cordon('stock-1', 'drain');
    await stage.untilReason('Converged', 'EvictionBlocked');
    stage.steering.pause(isPaused);
    await stage.changeLeader();
    await stage.pass(2000);
    stage.cordon('stock-1', null);
    await stage.pass(1000);
    stage.protectedUntil = 0;
    await stage.pass(15_000);
    await stage.rest();
    expect([stage.evicted, stage.mostUnserved]).toEqual([[], 0]);
  },
);

test('a receiver is evicted as soon as a budget allows, as its new namespaces are unserved until then', async () => {
  const stage = await Stage.atRest();
  stage.pin(stage.on('stock-0')[0], 'stock-1');
  while (stage.evicted.length === 0) await stage.clock.advance(1);
  stage.protectedUntil = stage.clock.now() + 8000;
  await stage.until(() => stage.evicted.length === 2);
  expect(stage.clock.now() - stage.protectedUntil).toBeGreaterThanOrEqual(0);
  expect(stage.clock.now() - stage.protectedUntil).toBeLessThan(1000);
});

test('the ring is never green while its map cannot be written', async () => {
  const stage = await Stage.atRest();
  const denial = new ApiError('REQUEST', 422, { message: 'a policy denied the request' });
  stage.refuses = ({ method, resource }) => (method !== 'GET' && resource === 'configmaps' ? denial : undefined);
  stage.stock.scale(3);
  expect(await stage.untilReason('Converged', 'WriteFailed')).toContain('Cannot keep the shard map');
  const reasons = new Set();
  stage.store.listeners.add(() => reasons.add(stage.condition('Converged')!.reason));
  await stage.pass(20_000);
  expect([...reasons]).toEqual(['WriteFailed']);
});

test.each([404, 409])('an eviction that is answered with %i is named, and tried again', async (code) => {
  const stage = await Stage.atRest();
  const denial = new ApiError('REQUEST', code, { message: 'admission webhook "guard" denied the request' });
  stage.refuses = ({ subresource }) => (subresource === 'eviction' ? denial : undefined);
  stage.cordon('stock-1', 'drain');
  expect(await stage.untilReason('Converged', 'EvictionBlocked')).toContain('webhook "guard"');
  await stage.pass(10_000);
  expect(stage.mostUnserved).toBe(0);
  stage.refuses = () => undefined;
  await stage.rest();
  expect(stage.on('stock-1')).toEqual([]);
});

test('a round whose donor has gone is not called off by a leader whose watches are behind', async () => {
  const stage = await Stage.atRest();
  const donor = stage.holderOf('stock-1')!;
  const outage = new ApiError('REQUEST', 503, {});
  stage.refuses = ({ subresource }) => (subresource === 'eviction' && stage.pods.includes(donor) ? outage : undefined);
  stage.cordon('stock-1', 'drain');
  await stage.until(() => stage.map.round);
  for (const { resource, stream } of stage.leader!.connection.watches)
    if (['leases', 'pods'].includes(resource)) stream.stall(14_000);
  donor.terminate();
  await stage.untilReason('Converged', 'EvictionBlocked');
  await stage.pass(2000);
  expect(stage.map.round).toBeDefined();
  await stage.rest();
  expect(stage.on('stock-1')).toEqual([]);
});

test('a receiver that a budget protects is deleted in the end', async () => {
  const stage = await Stage.atRest();
  stage.protectedUntil = Infinity;
  stage.stock.scale(1);
  await stage.rest();
  expect(stage.happened).toContain('deletion despite a budget');
});

test('an idle shard gets some of the busy namespaces within two minutes', async () => {
  const stage = await Stage.atRest({ sweepSeconds: 20 });
  for (const name of stage.on('stock-1')) stage.deleteNamespace(name);
  await stage.until(() => stage.on('stock-1').length > 0, 120_000);
});

test('a ring that has drifted is rebalanced after ten minutes, and not again within the hour', async () => {
  const stage = await Stage.atRest({
    replicas: 3,
    namespaces: 15,
    election: 'none',
    shardLeaseSeconds: 60,
    leaderLeaseSeconds: 60,
  });
  const weigh = (busy: string) => {
    for (const name of stage.tenants()) {
      const annotations = { [weightAnnotation(RING)]: stage.homeOf(name) === busy ? '30' : '10' };
      stage.store.patch('namespaces', { name }, { metadata: { annotations } });
    }
  };
  weigh('stock-0');
  await stage.clock.advance(590_000);
  expect(stage.evicted).toEqual([]);
  await stage.until(() => stage.evicted.length > 0);
  await stage.rest();
  const evicted = [...stage.evicted];
  expect(evicted[0]).toBe('stock-0');

  weigh('stock-1');
  await stage.clock.advance(700_000);
  expect(stage.evicted).toEqual(evicted);
});

test('a large ring is scaled out under a budget that lets one pod go at a time', async () => {
  const stage = await Stage.atRest({ replicas: 7, hasBudget: true, election: 'none', shardLeaseSeconds: 60 });
  stage.stock.scale(8);
  await stage.rest(300_000);
  // Each donor once, the new shard once a round, and the first round's one donor twice in vain.
  expect(stage.evicted.length).toBeLessThanOrEqual(7 + 7 + 2);
});

test('a ring that has long had no replicas gives each shard the share that it had', async () => {
  const stage = await Stage.atRest({ replicas: 3, strategy: 'Ordered', rejoinMs: 30_000 });
  stage.stock.scale(0);
  await stage.pass(60_000);
  stage.stock.scale(3);
  await stage.rest();
  expect(stage.evicted).toEqual([]);
});

test('a count that leaves the ring and comes back is applied again', async () => {
  const stage = await Stage.atRest({ election: 'none' });
  const state = (replicas?: number) =>
    stage.steering.changeSpec({ members: { workloads: [{ kind: stage.stock.kind, name: 'stock', replicas }] } });
  state();
  stage.stock.scale(1);
  await stage.rest();
  state(2);
  await stage.until(() => stage.stock.replicas === 2, 10_000);
});
