import { webhookConfigurationName } from '../../src/api/labels';
import { RING } from '../simulation/names';
import { Scenario } from '../simulation/scenario';

test('a leader that is told to stop hands over at once, serves admission a moment longer, and leaves nothing behind', async () => {
  const world = await Scenario.atRest();
  const { clock } = world;
  const old = world.leader!;
  const timers = jest.spyOn(old.process, 'after');
  // It is left alive, to see whether anything of it goes on.
  const ended = jest.spyOn(old, 'kill').mockImplementation(() => {});
  old.terminate();

  await clock.advance(500);
  expect(world.leader).not.toBe(old);
  expect([old.review !== undefined, ended.mock.calls.length]).toEqual([true, 0]);
  await clock.advance(2000);
  expect([old.review, ended.mock.calls.length, old.connection.watches.size]).toEqual([undefined, 1, 0]);
  expect(world.leader).toBeDefined();

  timers.mockClear();
  await clock.advance(600_000);
  expect(timers.mock.calls).toEqual([]);
});

test('a replica that cannot reach the API server stops when it is told to', async () => {
  const world = await Scenario.atRest();
  world.network.downUntil = Infinity;
  world.startReplica();
  const replica = world.replicas.at(-1)!;
  await world.clock.advance(5000);
  expect([replica.isInService, replica.process.isAlive]).toEqual([false, true]);
  replica.terminate();
  await world.clock.advance(1);
  expect([replica.process.isAlive, world.auditor.violations]).toEqual([false, []]);
});

test('the webhook is served from the first label ring until the last has gone', async () => {
  const world = await Scenario.atRest();
  const serving = () => world.replicas.map(({ review }) => review !== undefined);
  world.store.delete('controllerrings', { name: RING });
  world.store.delete('mutatingwebhookconfigurations', { name: webhookConfigurationName(RING) });
  await world.clock.advance(1000);
  expect(serving()).toEqual([false, false]);

  world.createRing();
  await world.clock.advance(5000);
  expect(serving()).toEqual([true, true]);
  expect(world.store.list('mutatingwebhookconfigurations')).toHaveLength(1);
  expect(world.auditor.violations).toEqual([]);
});
