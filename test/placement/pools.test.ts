import fc from 'fast-check';
import type { Cordon } from '../../src/api/labels';
import { poolOfShard } from '../../src/membership/pod-names';
import { place } from '../../src/placement/balanced';
import { placeByHash } from '../../src/placement/by-hash';
import { loadHash } from '../../src/placement/hash-ring';
import { planMoves } from '../../src/placement/planner';
import { loadsOf } from '../../src/placement/loads';
import { poolOfNamespace } from '../../src/placement/pools';
import { numbered } from '../support/paas';

const TEAMS = numbered('team', 2000);
const chosen = (percent: number) =>
  TEAMS.filter((name) => poolOfNamespace([{ name: 'canary', percent }], { name }).pool);

describe('the pool of a namespace', () => {
  test('a percent takes about that many, and raising it only adds', () => {
    const sets = [0, 5, 50, 100].map(chosen);
    expect(sets.map(({ length }) => Math.round(length / 100) * 5)).toEqual([0, 5, 50, 100]);
    expect(sets[2]).toEqual(expect.arrayContaining(sets[1]));
  });

  test('the choice is the same in every release, or an upgrade would move tenants', () => {
    expect(chosen(5).slice(0, 4)).toMatchInlineSnapshot(`
     [
       "team-6",
       "team-12",
       "team-16",
       "team-21",
     ]
    `);
  });

  test('a group is drawn as a whole', () => {
    const pools = TEAMS.map((name) => poolOfNamespace([{ name: 'canary', percent: 50 }], { name }, 'red').pool);
    expect(new Set(pools).size).toBe(1);
  });

  test('a percent takes nothing from a pool without one, and of two alike the first wins', () => {
    const namespaceSelector = { matchLabels: { tier: 'big' } };
    const [canary, big, other] = [
      { name: 'canary', percent: 100 },
      { name: 'big', namespaceSelector },
      { name: 'other', namespaceSelector },
    ];
    const namespace = { name: 'shop', labels: { tier: 'big' } };
    expect(poolOfNamespace([canary, big], namespace)).toEqual({ pool: 'big' });
    expect(poolOfNamespace([canary, other, big], namespace)).toEqual({ pool: 'other', overlapsWith: 'big' });
    expect(poolOfNamespace([{ ...canary, namespaceSelector }], { name: 'blog' })).toEqual({});
  });
});

test.each([
  ['web-6b6f66f8b6-5qvz7', 'web'],
  ['web-0', 'web'],
  ['web-canary-6b6f66f8b6-5qvz7', 'web-canary'],
  ['web-canary-12', 'web-canary'],
  ['web-2-6b6f66f8b6-5qvz7', undefined],
  ['web-canary-2-0', undefined],
  ['webs-0', undefined],
  ['web', undefined],
])('shard %s is of pool %s', (shard, pool) => {
  expect(poolOfShard([{ name: 'web' }, { name: 'web-canary' }], shard)).toBe(pool);
});

describe('placement', () => {
  const fleetOf = (ready: string[], cordons: Record<string, Cordon> = {}, fallback = true) => ({
    ready,
    live: ready,
    healthOf: (shard: string) => (ready.includes(shard) ? ('ready' as const) : ('dead' as const)),
    pools: [{ name: 'big', fallback }],
    cordons: new Map(Object.entries(cordons)),
  });
  const targetOf = (namespace: object, fleet: ReturnType<typeof fleetOf>) => {
    return planMoves([{ name: 'shop', shard: undefined, weight: 1, ...namespace }], fleet, place).get('shop')?.to;
  };
  const BOTH = ['main-0', 'big-0'];

  test.each([
    ['a new namespace goes to its pool', { pool: 'big' }, fleetOf(BOTH), 'big-0'],
    ['or to the default one while that has no shard', { pool: 'big' }, fleetOf(['main-0']), 'main-0'],
    ['unless it says so', { pool: 'big' }, fleetOf(['main-0'], {}, false), undefined],
    [
      'but one that runs there already is not left without',
      { pool: 'big', shard: 'main-0' },
      fleetOf(['main-0'], {}, false),
      undefined,
    ],
    ['no pool stands in for the default one', {}, fleetOf(['big-0']), undefined],
    ['it returns to its pool', { pool: 'big', shard: 'main-0' }, fleetOf(BOTH), 'big-0'],
    ['a pin counts for more than a pool', { shard: 'main-0', pin: 'big-0' }, fleetOf(BOTH), 'big-0'],
    [
      'and for less than a cordon',
      { shard: 'main-0', pin: 'big-0' },
      fleetOf(BOTH, { 'big-0': 'Cordoned' }),
      undefined,
    ],
    ['or a drain', { shard: 'big-0', pin: 'big-0' }, fleetOf(BOTH, { 'big-0': 'Draining' }), 'main-0'],
    [
      'a cordoned shard keeps its own',
      { pool: 'big', shard: 'big-0' },
      fleetOf(BOTH, { 'big-0': 'Cordoned' }),
      undefined,
    ],
    ['and takes a failover that no other can', { shard: 'gone' }, fleetOf(BOTH, { 'main-0': 'Cordoned' }), 'main-0'],
    [
      'the last shard keeps what it has, though it is drained',
      { shard: 'main-0' },
      fleetOf(BOTH, { 'main-0': 'Draining' }),
      undefined,
    ],
  ])('%s', (_, namespace, fleet, expected) => {
    expect(targetOf(namespace, fleet)).toBe(expected);
  });

  test('the balance of each pool is judged by itself', () => {
    const on = (shard: string, weight: number, pool?: string) => ({ name: `${shard}-${weight}`, shard, weight, pool });
    const namespaces = [
      on('big-0', 900, 'big'),
      ...[4, 6].map((w) => on('main-0', w)),
      ...[3, 7].map((w) => on('main-1', w)),
    ];
    const fleet = fleetOf([...BOTH, 'main-1']);
    expect(loadsOf(namespaces, fleet.ready, fleet)).toMatchObject({ imbalance: 1, oversized: [] });
    expect(planMoves(namespaces, fleet, place).size).toBe(0);
  });

  test('whatever is said of shards and namespaces, it comes to rest, and hands nothing to a cordoned shard', async () => {
    const hash = await loadHash();
    const SHARDS = ['main-0', 'main-1', 'main-2', 'big-0', 'big-1'];
    const maybe = <T>(...values: T[]) => fc.option(fc.constantFrom(...values), { nil: undefined, freq: 2 });
    const namespace = fc.record({
      shard: maybe(...SHARDS),
      weight: fc.nat(50),
      pool: maybe('big'),
      pin: maybe(...SHARDS),
      group: maybe('a', 'b'),
    });
    const cordons = fc.dictionary(fc.constantFrom(...SHARDS), fc.constantFrom<Cordon>('Cordoned', 'Draining'));
    const property = fc.property(
      fc.array(namespace),
      fc.subarray(SHARDS),
      cordons,
      fc.boolean(),
      fc.boolean(),
      (given, ready, closed, fallback, isHashed) => {
        const fleet = fleetOf(ready, closed, fallback);
        const placer = isHashed ? (some, shards) => placeByHash(some, shards, hash) : place;
        let all = given.map((one, index) => ({
          ...one,
          name: `n${index}`,
          ...(isHashed && { pin: undefined, group: undefined }),
        }));
        for (let round = 0; ; round++) {
          const moves = planMoves(all, fleet, placer);
          if (moves.size === 0) break;
          const handovers = [...moves.values()].filter(({ reason }) => reason !== 'Unserved');
          expect([round < 3, handovers.filter(({ to }) => to in closed)]).toEqual([true, []]);
          all = all.map((one) => ({ ...one, shard: moves.get(one.name)?.to ?? one.shard }));
        }
        const mayGoToMain = all.filter(
          ({ pool }) => (!pool || fallback) && ready.some((shard) => shard.startsWith('main')),
        );
        expect(mayGoToMain.filter(({ shard }) => !ready.includes(shard!))).toEqual([]);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});
