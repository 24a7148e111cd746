import { refusal } from '../../simulation/cluster/store';
import { CHAIN } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';

const SWEEP_SECONDS = 100;

const isSweep = ({ method, namespace, query }) => method === 'GET' && !namespace && !query.labelSelector;

test('a resource that cannot be listed is retried by itself, with backoff, and the others are swept as ever', async () => {
  const world = await Scenario.atRest({ sweepSeconds: SWEEP_SECONDS });
  const sweeps = () =>
    CHAIN.map((resource) => world.calls.filter((call) => call.resource === resource && isSweep(call)).length);
  world.refuses = (call) => (call.resource === 'secrets' && isSweep(call) ? refusal(500, 'InternalError') : undefined);
  await world.clock.advance(3000 * SWEEP_SECONDS);

  const [apps, secrets, configMaps] = sweeps();
  expect([apps, configMaps]).toEqual([3, 3]);
  expect(secrets).toBeGreaterThan(8);
  expect(secrets).toBeLessThan(25);
  expect(world.condition('Converged')).toMatchObject({
    reason: 'WriteFailed',
    message: 'Cannot list secrets: REQUEST: 500 InternalError.',
  });

  world.refuses = () => undefined;
  await world.clock.advance(31_000);
  expect(world.condition('Converged').status).toBe('True');
});
