/** `weightBy: Load`, on virtual time. In the sidecar ring the sidecars that ship do the measuring. */
import { LOAD_ANNOTATION } from '../../../src/api/labels';
import { LOAD_PERIOD_MS, loadAnnotation } from '../../../src/api/reports/load';
import { loadHash } from '../../../src/placement/hash-ring';
import { RateMeter } from '../../../src/runtime/rate-meter';
import { LOAD_NAMESPACES, SkewedLoad } from '../../simulation/load';
import { LEASE_NAMESPACE } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';
import { Controller } from '../../simulation/sidecars/controller';
import { DEFAULT_SETTINGS, SidecarWorld } from '../../simulation/sidecars/world';
import { Random } from '../../support/random';

// A plan goes through every bucket, and would take most of a test's time.
jest.mock('../../../src/api/shares/map', () => ({
  ...jest.requireActual('../../../src/api/shares/map'),
  BUCKETS: 1024,
}));

const MINUTE = 60_000;
const BY_LOAD = { sharding: { weightBy: 'Load' } };

const annotate = ({ store }: Scenario, name: string, annotations: object) =>
  store.patch('leases', { namespace: LEASE_NAMESPACE, name }, { metadata: { annotations } });
const warnings = ({ store }: Scenario) =>
  store.list('events').flatMap(({ reason, message }) => (reason === 'LoadReportIgnored' ? message : []));

async function labelRing() {
  const world = await Scenario.atRest();
  const { clock, random } = world;
  world.store.delete('namespaces', { name: 'red' });
  for (const object of world.workload.in('red')) world.workload.delete(object);
  world.startShard('shard-c');
  world.steering.changeSpec(BY_LOAD);
  await clock.advance(5000);
  for (let index = 0; index < LOAD_NAMESPACES; index++) {
    world.createNamespace(`ns-${index}`);
    void world.workload.create(`ns-${index}`, 'user');
  }
  await clock.advance(30_000);
  const load = new SkewedLoad(world);
  const meters = new Map([...world.shards.keys()].map((name) => [name, new RateMeter(clock, LOAD_PERIOD_MS)]));
  void (async () => {
    for (; ; await clock.sleep(2000)) {
      for (const [name, shard] of Object.entries(load.homes())) {
        meters.get(shard)?.add(name, 0.03 * load.work.get(name)! * (0.5 + random.next()));
      }
      for (const [name, meter] of meters) annotate(world, name, loadAnnotation(meter.lastPeriod()));
    }
  })();
  return { world, load, meters };
}

async function sidecarRing() {
  // The controller's own resyncs would be work that the test does not count.
  jest.spyOn(Controller.prototype, 'touch').mockImplementation(() => {});
  const settings = { ...DEFAULT_SETTINGS, replicas: 3, namespaces: LOAD_NAMESPACES, election: 'none' as const };
  const hash = await loadHash();
  const world = new SidecarWorld(new Random(1), settings, (text) => hash(text) % 1024n);
  const { clock, random, store } = world;
  await world.install();
  world.steering.changeSpec(BY_LOAD);
  world.auditor.allowRounds(1);
  await clock.advance(30_000);
  const load = new SkewedLoad(world);
  void (async () => {
    for (; ; await clock.sleep(1000)) {
      for (const { metadata } of world.objects('configmaps')) {
        if (!random.chance(load.work.get(metadata.namespace)! / 40)) continue;
        store.patch('configmaps', metadata, { metadata: { annotations: { at: `${clock.now()}` } } });
      }
    }
  })();
  return { world, load };
}

describe.each(Object.entries({ 'a label ring': labelRing, 'a sidecar ring': sidecarRing }))('%s', (_, start) => {
  test('ends within 1.15 of the optimum, and then stays still through a burst and a change of leader', async () => {
    const { world, load } = await start();
    expect(load.imbalance()).toBeGreaterThan(2.4);
    await world.clock.advance(4 * MINUTE);
    expect(load.imbalance()).toBeLessThanOrEqual(1.15);
    const moves = await load.movesDuring(async () => {
      await load.burst();
      await world.clock.advance(2 * MINUTE);
      world.leader!.kill();
      await world.clock.advance(4 * MINUTE);
    });
    expect([moves, world.auditor.violations]).toEqual([0, []]);
  });

  test('that is even moves nothing for a burst, also if a new leader starts in it', async () => {
    const { world, load } = await start();
    for (const name of load.work.keys()) load.work.set(name, 1);
    const moves = await load.movesDuring(async () => {
      await world.clock.advance(2 * MINUTE);
      world.leader!.kill();
      await load.burst();
      await world.clock.advance(3 * MINUTE);
    });
    expect(moves).toBe(0);
  });
});

test('a leader that starts with a failover, and beside new shards, takes no missing report for an idle namespace', async () => {
  const { world, load, meters } = await labelRing();
  await world.clock.advance(4 * MINUTE);
  world.leader!.kill();
  for (const name of meters.keys()) meters.set(name, new RateMeter(world.clock, LOAD_PERIOD_MS));
  world.shards.get('shard-c')!.leave();
  meters.delete('shard-c');
  world.startShard('shard-d');
  meters.set('shard-d', new RateMeter(world.clock, LOAD_PERIOD_MS));
  await world.clock.advance(40_000);
  expect(await load.movesDuring(() => world.clock.advance(4 * MINUTE))).toBe(0);
});

test.each([
  ['malformed', (now) => `{"busiest":${now}}`, 'is malformed: report.until is missing'],
  ['stale', () => '{"until":"then","busiest":{},"rest":0}', 'is stale'],
  [
    "about another shard's namespace",
    (now) => `{"until":"${now}","busiest":{"red":9},"rest":0}`,
    "other shards' namespaces: red",
  ],
  ['missing', () => null, 'reports no load'],
])('a report that is %s gets an Event, and changes no weight', async (_, textAt, cause) => {
  const world = await Scenario.atRest();
  world.steering.changeSpec(BY_LOAD);
  for (let period = 0; period < 6; period++) {
    annotate(world, 'shard-b', { [LOAD_ANNOTATION]: textAt(world.clock.now()) });
    await world.clock.advance(LOAD_PERIOD_MS);
  }
  expect(warnings(world).filter((message) => message.includes('shard-b'))).toEqual([expect.stringContaining(cause)]);
  expect(await world.leader!.metrics.scrape()).toContain('shard_load{controllerring="paas",shard="shard-a"} 2\n');
  expect(world.auditor.unrest()).toBeUndefined();
});
