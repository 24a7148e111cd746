/** Cold starts, scale-outs, pauses and progress in a label ring, on virtual time. */
import { recordOf } from '../../../src/api/labels';
import { RING, assignmentIn } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';
import { numbered } from '../../support/paas';

const TEAMS = numbered('team', 12);
const [A, B, C] = ['b', 'c', 'd'].map((letter) => `web-6b6f66f8b6-5qvz${letter}`);

const countOn = ({ store }: Scenario, shard: string) =>
  store.list('namespaces').filter((namespace) => assignmentIn(namespace).shard === shard).length;
const drainsOf = ({ calls }: Scenario) =>
  calls.filter(({ body }) =>
    Object.entries(body?.metadata?.labels ?? {}).some(([key, value]) => key.startsWith('drain.') && value),
  );

/** With namespaces of one App each, no shard, and no `settleSeconds` of its own. */
async function withoutShards(apps = 1): Promise<Scenario> {
  const world = await Scenario.atRest({ sweepSeconds: 20, maxConcurrentWrites: 4 });
  world.steering.changeSpec({ sharding: { settleSeconds: null } });
  world.store.delete('namespaces', { name: 'red' });
  for (const object of world.workload.in('red')) world.workload.delete(object);
  for (const shard of world.shards.values()) shard.leave();
  await world.clock.advance(2000);
  for (const name of TEAMS) world.createNamespace(name);
  for (const name of TEAMS) for (let app = 0; app < apps; app++) void world.workload.create(name, 'user');
  await world.clock.advance(20_000);
  world.calls.length = 0;
  return world;
}

async function onTwoShards(apps = 1): Promise<Scenario> {
  const world = await withoutShards(apps);
  for (const shard of [A, B]) world.startShard(shard);
  await world.clock.advance(30_000);
  expect(world.auditor.unrest()).toBeUndefined();
  world.calls.length = 0;
  return world;
}

describe('a cold start', () => {
  async function startOneBySecond(world: Scenario, shards: string[]) {
    for (const shard of shards) {
      world.startShard(shard);
      await world.clock.advance(1000);
    }
  }

  test('uses every shard, and labels each object once', async () => {
    const world = await withoutShards();
    await startOneBySecond(world, [A, B, C]);
    await world.clock.advance(60_000);
    expect([A, B, C].map((shard) => countOn(world, shard))).toEqual([4, 4, 4]);
    expect(world.calls.filter(({ method, resource }) => method === 'PATCH' && resource === 'apps')).toHaveLength(12);
  });

  test('after all shards were down waits for as many as there were, and no longer', async () => {
    const world = await onTwoShards();
    for (const shard of [A, B]) world.shards.get(shard)!.leave();
    await startOneBySecond(world, ['next-0', 'next-1']);
    expect(['next-0', 'next-1'].map((shard) => countOn(world, shard))).toEqual([6, 6]);
  });

  test('does not wait for ever while more keep coming', async () => {
    const world = await withoutShards();
    await startOneBySecond(world, numbered('web', 33));
    expect(world.store.list('namespaces').every(({ metadata }) => recordOf(RING, metadata).shard)).toBe(true);
  });
});

describe('a new shard', () => {
  test('of a scale-out has its share within 7 s', async () => {
    const world = await onTwoShards();
    world.startShard(C);
    await world.clock.advance(7000);
    expect(countOn(world, C)).toBe(4);
  });

  test.each([
    ['of a rolling update', 'web-77bfcf9597-rxvnj', () => {}],
    ['that replaces one which has died unnoticed', C, (world: Scenario) => world.shards.get(A)!.kill()],
    [
      'of a ring that states its settleSeconds',
      C,
      (world: Scenario) => world.steering.changeSpec({ sharding: { settleSeconds: 15 } }),
    ],
  ])('%s drains nothing for 14 s', async (_, shard, before) => {
    const world = await onTwoShards();
    before(world);
    world.startShard(shard);
    await world.clock.advance(14_000);
    expect(drainsOf(world)).toEqual([]);
  });
});

describe('a pause', () => {
  test('lets a handover end that has begun, and holds the release of a namespace', async () => {
    const world = await onTwoShards();
    world.when(
      (call) => drainsOf({ calls: [call] } as Scenario).length > 0 && call.resource === 'apps',
      () => world.steering.pause(true),
    );
    const moved = TEAMS.find((name) => world.shardsIn(name)[0] === A)!;
    world.pin(moved, B);
    await world.clock.advance(10_000);
    expect(world.shardsIn(moved)).toEqual([B]);

    world.select(moved, false);
    await world.clock.advance(60_000);
    expect([world.shardsIn(moved), world.condition('Converged').reason]).toEqual([[B], 'Paused']);
    world.steering.pause(false);
    await world.clock.advance(15_000);
    expect(world.shardsIn(moved)).toEqual([undefined]);
  });

  test('stops the retries of a handover that was called off', async () => {
    const world = await onTwoShards();
    const [app] = world.store.list('apps');
    world.neverAcknowledged.add(app.metadata.uid);
    world.pin(app.metadata.namespace, assignmentIn(app).shard === A ? B : A);
    await world.clock.advance(12_000);
    world.steering.pause(true);
    world.calls.length = 0;
    await world.clock.advance(120_000);
    expect(drainsOf(world)).toEqual([]);
  });
});

test('an uncordon ends a drain that is stuck', async () => {
  const world = await onTwoShards();
  const app = world.store.list('apps').find((one) => assignmentIn(one).shard === A);
  world.neverAcknowledged.add(app.metadata.uid);
  world.steering.cordon(A, 'drain');
  await world.clock.advance(12_000);
  expect([countOn(world, A), world.condition('Converged').reason]).toEqual([1, 'DrainNotAcknowledged']);
  world.steering.cordon(A, null);
  await world.clock.advance(30_000);
  expect([countOn(world, A), world.condition('Converged').reason]).toEqual([6, 'Converged']);
});

test('a drain that has nowhere to go keeps its namespaces served, and the ring says so', async () => {
  const world = await onTwoShards();
  world.steering.cordon(B, 'true');
  world.steering.cordon(A, 'drain');
  await world.clock.advance(10_000);
  expect([countOn(world, A), world.condition('Converged').message]).toEqual([
    6,
    expect.stringContaining(`left on ${A}`),
  ]);
});

test('the namespaces of a pool without a shard are not read again and again', async () => {
  const world = await withoutShards();
  world.steering.changeSpec({ pools: [{ name: 'absent', percent: 100, fallback: false }] });
  world.startShard(A);
  await world.clock.advance(20_000);
  world.calls.length = 0;
  await world.clock.advance(60_000);
  // Each of the three sweeps finds their objects without a label.
  expect(world.calls.filter(({ name }) => name === 'team-0').length).toBeLessThanOrEqual(3);
  expect(world.condition('ShardsAvailable').reason).toBe('PoolUnavailable');
});

test('a large failover counts its objects down', async () => {
  const world = await onTwoShards(10);
  world.network.latencyMs = () => 50;
  world.shards.get(A)!.leave();
  const left: number[] = [];
  for (let tick = 0; tick < 40; tick++) {
    await world.clock.advance(250);
    const count = Number(/Objects to assign: (\d+)/.exec(world.condition('Converged').message)?.[1]);
    if (count >= 0 && count !== left.at(-1)) left.push(count);
  }
  expect([left[0], left.length > 2, left]).toEqual([180, true, left.toSorted((a, b) => b - a)]);
  expect(left).not.toContain(0);
});
