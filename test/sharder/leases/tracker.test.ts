import { SHARDER_HOLDER, shardLabel } from '../../../src/api/labels';
import { FAULTS } from '../../simulation/faults';
import { LEASE_NAMESPACE, RING, assignmentIn } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';

const SHARD_A = { namespace: LEASE_NAMESPACE, name: 'shard-a' };

/** How long after it is killed shard-a's Lease is taken. */
async function failoverMs(world: Scenario): Promise<number> {
  const killedAt = world.clock.now();
  world.shards.get('shard-a')!.kill();
  while (world.store.get('leases', SHARD_A).spec.holderIdentity !== SHARDER_HOLDER) {
    await world.clock.advance(100);
    if (world.clock.now() - killedAt > 120_000) return Infinity;
  }
  return world.clock.now() - killedAt;
}

test("conflicts on another ring's Lease, and the slow lists that follow them, delay no failover", async () => {
  const undisturbed = await failoverMs(await Scenario.atRest());
  const world = await Scenario.atRest();
  FAULTS['conflicts in another ring'](world);
  world.network.answerMs = () => 150;
  const disturbed = await failoverMs(world);
  expect(
    world.calls.filter(({ resource, name }) => resource === 'leases' && name === 'contended').length,
  ).toBeGreaterThan(10);
  expect(disturbed).toBeLessThan(undisturbed + 2500);
});

test('an outage makes Leases age from zero', async () => {
  const world = await Scenario.atRest();
  world.shards.get('shard-a')!.kill();
  await world.clock.advance(9000);
  // Only the sharder is cut off.
  world.refuses = () => new Error('REQUEST failed');
  await world.clock.advance(6000);
  world.refuses = () => undefined;
  expect(await failoverMs(world)).toBeGreaterThanOrEqual(12_000);
});

test('a shard whose Lease was deleted long ago is still dead after an outage', async () => {
  const world = await Scenario.atRest();
  const { clock, store, workload } = world;
  world.shards.get('shard-a')!.kill();
  store.delete('leases', SHARD_A);
  await clock.advance(200_000);
  expect(store.get('leases', SHARD_A)).toBeUndefined();
  world.refuses = () => new Error('REQUEST failed');
  await clock.advance(6000);
  world.refuses = () => undefined;
  await clock.advance(3000);

  // Were shard-a taken for live, the sharder would drain this and wait.
  const [app] = store.list('apps');
  store.patch('apps', app.metadata, { metadata: { labels: { [shardLabel(RING)]: 'shard-a' } } });
  await clock.advance(1000);
  expect(assignmentIn(workload.objects.get(app.metadata.uid))).toEqual({ shard: 'shard-b', draining: false });
});

test('a stalled watch of Leases is noticed by the first conflict, and no shard is taken for dead', async () => {
  const world = await Scenario.atRest();
  const watch = [...world.leader!.connection.watches].find(({ resource }) => resource === 'leases')!;
  watch.stream.stall(3_600_000);
  await world.clock.advance(25_000);
  expect(world.leader!.connection.watches).not.toContain(watch);
  expect([world.shardsIn('red'), world.auditor.unrest()]).toEqual([['shard-a'], undefined]);
});

test('while a list of Leases is slow, each Lease is corrected by its own conflict', async () => {
  const world = await Scenario.atRest();
  const { connection } = world.leader!;
  const request = connection.request.bind(connection);
  connection.request = (call) =>
    world.clock.sleep(call.path.endsWith('/v1/leases') ? 25_000 : 0).then(() => request(call));
  [...connection.watches].find(({ resource }) => resource === 'leases')!.stream.stall(3_600_000);
  await world.clock.advance(30_000);
  const writes = world.calls.filter(({ method, name }) => method === 'PUT' && name === 'shard-a');
  expect(writes.length).toBeGreaterThan(0);
  expect(writes.length).toBeLessThanOrEqual(5);
});
