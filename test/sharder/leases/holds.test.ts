import { SHARDER_HOLDER } from '../../../src/api/labels';
import { heldSpec } from '../../../src/kube/lease';
import { LEASE_NAMESPACE } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';

const SHARD_A = { namespace: LEASE_NAMESPACE, name: 'shard-a' };

test("a dead shard's Lease is held for as long as its failover takes, and its pod returns afterwards", async () => {
  const world = await Scenario.atRest({ settleMs: 600_000 });
  const { clock, network, shards } = world;
  network.lostWrites = { resource: 'apps', until: clock.now() + 100_000 };
  shards.get('shard-a')!.leave();
  await clock.advance(1000);
  world.startShard('shard-a');
  await clock.advance(98_000);
  expect([world.store.get('leases', SHARD_A).spec.holderIdentity, shards.get('shard-a')!.isWorking]).toEqual([
    SHARDER_HOLDER,
    false,
  ]);

  await clock.advance(30_000);
  expect([world.shardsIn('red'), shards.get('shard-a')!.isWorking]).toEqual([['shard-b'], true]);
  expect(world.auditor.violations).toEqual([]);
});

test('a failover stops writing as soon as the Lease is seen to be held by its shard again', async () => {
  const world = await Scenario.atRest({ settleMs: 600_000 });
  const { clock, store } = world;
  const patchesOf =
    (kind) =>
    ({ method, resource }) =>
      method === 'PATCH' && resource === kind;
  world.when(patchesOf('configmaps'), () => {
    store.patch('leases', SHARD_A, { spec: heldSpec(undefined, 'shard-a', 3600, clock.date()) });
  });
  world.shards.get('shard-a')!.leave();
  await clock.advance(2000);
  // The App is drained from the shard that is back, and not taken from it.
  expect(world.calls.filter(patchesOf('apps')).map(({ body }) => Object.values(body.metadata.labels))).toEqual([
    ['shard-a', expect.any(String)],
  ]);
});
