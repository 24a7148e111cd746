import { Deployment } from 'cdk8s-plus-28';
import { ControllerRing, Placement, ShardedController, ShardingKey, WeightBy } from '../../../src';
import { scratchFile } from '../../support/scratch';
import { paas } from '../paas';
import { expectRefusal } from '../refusal';

const BIG = { namespaceSelector: { matchLabels: { tier: 'big' } }, fallback: false };

function withPools(pools: Record<string, any>, props = {}) {
  const app = paas(props);
  for (const [name, pool] of Object.entries(pools)) {
    new ShardedController(app.chart, name, { ring: app.ring, code: app.code, name, pool });
  }
  return app;
}

function warningsOf(build: () => unknown): string[] {
  const warn = jest.spyOn(console, 'warn').mockImplementation(() => undefined);
  build();
  const messages = warn.mock.calls.map(([message]) => message);
  warn.mockRestore();
  return messages;
}

test('each member with a pool is an entry of the ring, under the name of its workload', () => {
  const app = withPools({ canary: { percent: 5 } });
  const own = new Deployment(app.chart, 'Own', { metadata: { name: 'big' }, containers: [{ image: 'a' }] });
  app.ring.addMember(own, { pool: BIG });
  expect(app.get('ControllerRing', 'paas').spec.pools).toEqual([
    { name: 'canary', percent: 5 },
    { name: 'big', ...BIG },
  ]);
  expect(paas().get('ControllerRing', 'paas').spec).not.toHaveProperty('pools');
});

test.each([
  [{ percent: 101 }, 'pool.percent is 101', 'from 0 to 100'],
  [{ percent: -1 }, 'pool.percent is -1', 'from 0 to 100'],
  [{ percent: 0.05 }, 'pool.percent is 0.05', 'a whole number'],
  [{}, 'pool is', 'with namespaceSelector, percent or both'],
  [true, 'pool is true', 'use an object'],
  [{ namespaceSelector: { tier: 'big' } }, 'pool.namespaceSelector.tier', 'not a known field'],
])('the pool %j is refused', (pool, value, fix) => {
  expectRefusal(() => withPools({ canary: pool }), 'paas/canary', value, fix);
});

test('so is a pool of a ring that does not place namespaces, or of a workload whose name Kubernetes would cut', () => {
  const byObject = {
    ring: { key: ShardingKey.OBJECT, resources: [{ resource: { apiGroup: '', resourceType: 'secrets' } }] },
  };
  expectRefusal(
    () => withPools({ canary: BIG }, byObject),
    'paas/canary',
    'key is Object',
    'use ShardingKey.NAMESPACE',
  );
  const { chart, ring } = paas();
  const own = new Deployment(chart, 'Own', { metadata: { name: 'x'.repeat(47) }, containers: [{ image: 'a' }] });
  expectRefusal(() => ring.addMember(own, { pool: BIG }), 'paas/Own', 'name is "xxx', 'at most 46 characters');
});

test('pools that are sure to overlap get a warning, and so does a ring in which every member has one', () => {
  expect(warningsOf(() => withPools({ one: BIG, canary: { percent: 5 } }).all())).toEqual([]);
  const overlaps = (first: number, second: number) =>
    warningsOf(() => withPools({ one: { percent: first }, two: { percent: second } })).length > 0;
  expect([overlaps(1, 1), overlaps(60, 60), overlaps(100, 0), overlaps(100, 1)]).toEqual([false, false, false, true]);
  expect(warningsOf(() => withPools({ one: BIG, two: BIG }))).toEqual([
    expect.stringMatching(/^paas\/two: .*what one does/),
  ]);
  expect(warningsOf(() => paas({ controller: { pool: BIG } }).all())).toEqual([
    expect.stringContaining('every member has a pool'),
  ]);
});

test('a ring from a manifest keeps its pools, and leaves a pause behind', () => {
  const app = withPools({ big: BIG });
  const stored = app.get('ControllerRing', 'paas');
  stored.metadata = { name: 'copy', annotations: { 'alpha.sharding.timebertt.dev/paused': 'then' } };
  ControllerRing.fromManifest(app.chart, 'Copy', {
    sharder: app.sharder,
    path: scratchFile('ring.json', JSON.stringify(stored)),
  });
  const { metadata, spec } = app.get('ControllerRing', 'copy');
  expect([spec.pools, Object.keys(metadata.annotations).filter((key) => key.includes('paused'))]).toEqual([
    [{ name: 'big', ...BIG }],
    [],
  ]);
});

test('weightBy needs Balanced placement', () => {
  expect(paas({ ring: { weightBy: WeightBy.LOAD } }).get('ControllerRing', 'paas').spec.sharding.weightBy).toBe('Load');
  const hashed = { ring: { weightBy: WeightBy.LOAD, placement: Placement.HASH } };
  expectRefusal(() => paas(hashed), 'paas/Ring', 'weightBy is "Load"', 'use Balanced placement');
});

test.each([
  [0.5, '500m'],
  [4, '4'],
  [2000, '2k'],
])('an autoscaler with a targetWorkRate of %d goes by the metric of the pods', (targetWorkRate, averageValue) => {
  const { get } = paas({ controller: { autoscaling: { maxReplicas: 9, targetWorkRate } } });
  expect(get('HorizontalPodAutoscaler', 'paas').spec.metrics).toEqual([
    {
      type: 'Pods',
      pods: { metric: { name: 'controller_sharding_work_rate' }, target: { type: 'AverageValue', averageValue } },
    },
  ]);
});
