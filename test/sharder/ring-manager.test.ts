import { RING_LABEL } from '../../src/api/labels';
import { heldSpec } from '../../src/kube/lease';
import { ShardLeases } from '../../src/sharder/leases/shard-leases';
import { ObjectReconciler } from '../../src/sharder/objects/reconciler';
import { ObjectSharding } from '../../src/sharder/objects/sharding';
import { groupResource } from '../simulation/names';
import { Scenario } from '../simulation/scenario';

afterEach(() => jest.restoreAllMocks());

/** Has a method throw whenever it is called for the ring `other`. */
function breakInOtherRing(prototype: any, method: string) {
  const sound = prototype[method];
  return jest.spyOn(prototype, method).mockImplementation(function (this: any, ...args) {
    if ((this.ring ?? this.options.ring).name === 'other') throw new TypeError('a bug');
    return sound.apply(this, args);
  });
}

test.each([
  ['a loop', ShardLeases.prototype, 'reconcileAll'],
  ['a listener, or as it starts', ObjectReconciler.prototype, 'hashOver'],
  ['its status', ObjectSharding.prototype, 'progress'],
  ['a sweep', ObjectSharding.prototype, 'sweep'],
])('a ring that throws in %s says so, harms no other, and recovers', async (_, prototype, method) => {
  const world = await Scenario.atRest();
  const { clock, store, leader } = world;
  const broken = breakInOtherRing(prototype, method);
  store.create('controllerrings', {
    metadata: { name: 'other', generation: 1 },
    spec: { resources: [groupResource('services')] },
  });
  const metadata = { namespace: 'other-system', name: 'one', labels: { [RING_LABEL]: 'other' } };
  store.create('leases', { metadata, spec: heldSpec(undefined, 'one', 3600, clock.date()) });
  await clock.advance(2000);

  world.shards.get('shard-a')!.leave();
  for (let second = 0; second < 40; second++) {
    await clock.advance(1000);
    expect(world.condition('Ready', 'other')).toMatchObject({ status: 'False', reason: 'InternalError' });
  }
  expect(world.condition('Ready', 'other').message).toContain('a bug');
  expect(store.list('events').map(({ reason }) => reason)).toContain('InternalError');
  expect([world.shardsIn('red'), world.condition('Ready').status]).toEqual([['shard-b'], 'True']);

  broken.mockRestore();
  await clock.advance(30_000);
  expect(world.condition('Ready', 'other').status).toBe('True');
  expect(world.leader).toBe(leader);
});

test("a ring that throws during a scrape leaves the other rings' metrics whole", async () => {
  const world = await Scenario.atRest();
  world.store.create('controllerrings', {
    metadata: { name: 'other', generation: 1 },
    spec: { resources: [groupResource('services')] },
  });
  await world.clock.advance(2000);
  breakInOtherRing(ObjectSharding.prototype, 'loads');
  expect(await world.leader!.metrics.scrape()).toContain('shard_namespaces{controllerring="paas",shard="shard-a"} 1');
  await world.clock.advance(1000);
  expect(world.condition('Ready', 'other').reason).toBe('InternalError');
});

test('a ring that fails only now and then is started again at once, every time', async () => {
  const world = await Scenario.atRest();
  const starts = jest.spyOn(ShardLeases.prototype, 'run');
  const loop = jest.spyOn(ShardLeases.prototype as any, 'reconcileAll');
  for (let failures = 1; failures <= 10; failures++) {
    loop.mockImplementationOnce(() => JSON.parse('{'));
    await world.clock.advance(1000);
    expect(starts).toHaveBeenCalledTimes(failures);
    await world.clock.advance(15_000);
  }
});
