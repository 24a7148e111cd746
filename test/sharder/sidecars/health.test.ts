import { Stage, unserved } from './stage';

describe('a release whose controller makes one request and exits', () => {
  test('replaces no working pod if it follows, and the ring says why', async () => {
    const stage = await Stage.atRest();
    const before = [...stage.pods];
    stage.stock.roll({ exits: 'after one request' });
    expect(await stage.untilReason('Converged', 'RolloutStalled')).toContain('keeps crashing');
    await stage.pass(20_000);
    expect(stage.pods.filter(({ isReady }) => isReady)).toEqual(before);
    expect(stage.mostUnserved).toBe(0);
  });

  test('takes down one shard if it does not, and the ring says why', async () => {
    const stage = await Stage.atRest({ election: 'none' });
    stage.stock.roll({ exits: 'after one request' });
    expect(await stage.untilReason('ShardsAvailable', 'ShardNotAtWork')).toMatch(/stock-\d .* keeps crashing/);
    await stage.pass(20_000);
    expect([stage.status?.availableShards, stage.mostUnserved]).toEqual([1, 3]);
  });

  test('keeps no namespace that is pinned to a working shard', async () => {
    const stage = await Stage.atRest({ election: 'none' });
    stage.stock.roll({ exits: 'after one request' });
    await stage.untilReason('ShardsAvailable', 'ShardNotAtWork');
    const [pinned] = unserved(stage);
    const working = stage.shards.find((shard) => shard !== stage.homeOf(pinned))!;
    stage.pin(pinned, working);
    await stage.until(() => stage.homeOf(pinned) === working);
  });
});

test('a pool whose controller crashes once it leads gets nothing, and the ring names it', async () => {
  const stage = await Stage.atRest({ namespaces: 12 });
  stage.setPool({ percent: 25 }, { exits: 'once it works' });
  expect(await stage.untilReason('ShardsAvailable', 'ShardNotAtWork')).toContain('of pool canary');
  await stage.pass(20_000);
  expect([stage.evicted, stage.mostUnserved]).toEqual([[], 0]);
});

test('a pool by percent that starts to crash falls back', async () => {
  const stage = await Stage.atRest({ replicas: 1, election: 'none' });
  stage.setPool({ percent: 100 });
  await stage.rest();
  expect(stage.on('stock-0')).toEqual([]);
  stage.canary!.roll({ exits: 'once it works' });
  await stage.until(() => stage.on('canary-0').length === 0);
  await stage.until(() => unserved(stage).length === 0);
});

test.each(['RollingUpdate', 'Parallel'] as const)(
  'a pool by percent that crashes on a tenant gets its share back only with another release (%s)',
  async (strategy) => {
    const stage = await Stage.atRest({ replicas: 1, election: 'none', strategy });
    stage.setPool({ percent: 100 });
    await stage.rest();
    const pod = stage.holderOf('canary-0')!;
    await stage.until(
      () => (pod.controller?.isWorking && pod.endController(), stage.on('canary-0').length === 0),
      300_000,
    );
    await stage.until(() => unserved(stage).length === 0);
    await stage.changeLeader();
    await stage.pass(60_000);
    expect(stage.on('canary-0')).toEqual([]);
    expect(stage.condition('ShardsAvailable')!.message).toMatch(/canary-0 .* once its pod template changes/);
    stage.canary!.roll({});
    await stage.rest();
    expect(stage.on('stock-0')).toEqual([]);
  },
);

test('a pod turns ready for good when its follower has died', async () => {
  const stage = await Stage.atRest({ replicas: 1 });
  const [pod, { release }] = [stage.pods[0], stage.stock];
  stage.stock.roll({});
  await stage.until(() => stage.pods[1]?.proxy?.sidecar.health.state === 'StandingBy');
  const asks = () => JSON.stringify(stage.store.list('leases')).includes('isReadyToTakeOver');
  while (!asks()) await stage.clock.advance(10);
  stage.pods[1].loseNode(Infinity);
  stage.stock.roll(release);
  await stage.pass(20_000);
  for (let seconds = 0; seconds < 60; seconds += 5) {
    expect([asks(), pod.isReady]).toEqual([true, true]);
    await stage.pass(5000);
  }
});

test('a shard whose controller is killed again and again keeps its share, and the ring names it', async () => {
  const stage = await Stage.atRest();
  const [pod, before] = [stage.holderOf('stock-1')!, stage.on('stock-1')];
  for (let kills = 0; kills < 3; kills++) {
    await stage.until(() => pod.controller!.isWorking);
    await stage.pass(3000);
    pod.endController();
  }
  expect(stage.condition('ShardsAvailable')).toMatchObject({
    reason: 'ShardNotAtWork',
    message: expect.stringContaining('stock-1'),
  });
  expect([stage.on('stock-1'), stage.evicted]).toEqual([before, []]);
});

test('a pod whose controller hangs is replaced, and no other', async () => {
  const stage = await Stage.atRest();
  stage.auditor.podsAreDisturbedFor(0);
  stage.holderOf('stock-1')!.controller!.process.frozenUntil = 1e9;
  await stage.until(() => stage.evicted.length > 0, 20_000);
  await stage.rest();
  expect(stage.evicted).toEqual(['stock-1']);
});

test("a StatefulSet's shard on a lost node gives its share away after rejoinSeconds", async () => {
  const stage = await Stage.atRest({ strategy: 'Ordered', rejoinMs: 10_000, shardLeaseSeconds: 6 });
  stage.holderOf('stock-1')!.loseNode(1e9);
  await stage.until(() => stage.on('stock-1').length === 0 && unserved(stage).length === 0);
  expect(stage.condition('Converged')?.message).toContain('stock-1 is not at work');
});
