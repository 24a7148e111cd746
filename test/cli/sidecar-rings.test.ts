import { LOAD_ANNOTATION, RING_LABEL, STATE_LABEL, pinAnnotation, shardLabel } from '../../src/api/labels';
import type { SidecarReport } from '../../src/api/reports/sidecar';
import type { RoundStatus, ShardStatus } from '../../src/api/ring/shard-status';
import type { ShardMap } from '../../src/api/shares/map';
import { recordMetadata } from '../../src/api/shares/records';
import { judgeConditions } from '../../src/cli/checks/ring';
import { hasNativeSidecars, judgeNamespaces, judgeShards, judgeWrites } from '../../src/cli/checks/sidecar';
import { answerFor } from '../../src/cli/explain/obstacles';
import { parseRing } from '../../src/cli/ring';
import { placementReasons } from '../../src/cli/sidecar/explain';
import { restartsFor } from '../../src/cli/sidecar/scaling';
import { RingShares } from '../../src/cli/sidecar/shares';
import { checkHasReceiver, emptyingStep, moveStep } from '../../src/cli/sidecar/steering';
import { summarizeSidecars } from '../../src/cli/sidecar/summary';
import { summarize } from '../../src/cli/status/summary';
import { describeRing } from '../../src/cli/status/text';
import { Survey } from '../../src/cli/survey';
import type { StoredLease } from '../../src/membership/lease-state';
import { heldLease, mapOf, sharesOf } from './sidecar-ring';

/** Namespace `t7` is in bucket 7. */
const hash = (key: string) => BigInt(key.replace(/\D/g, ''));
const namespace = (name: string, pin?: string, labels = {}): any => ({
  name,
  labels,
  annotations: pin ? { [pinAnnotation('kcm')]: pin } : {},
});
const TENANTS = ['t0', 't1', 't2', 't3'].map((name) => namespace(name));

interface Scene {
  shards?: Record<string, Partial<ShardStatus> & { report?: Partial<SidecarReport> }>;
  /** Null if there is none. */
  map?: Partial<ShardMap> | null;
  round?: RoundStatus;
  fault?: [type: string, reason: string];
  spec?: object;
  leases?: StoredLease[];
}

function ringOf({ shards = { 'kcm-0': {}, 'kcm-1': {} }, map, round, fault, spec, leases = [] }: Scene = {}) {
  const members = Object.entries(shards).map(([name, { report: _, ...member }]) => {
    return { name, state: 'AtWork' as const, pod: `pod-of-${name}`, buckets: 8192, namespaces: 2, ...member };
  });
  const conditions: any = [
    { type: 'Ready', status: 'True' },
    ...(fault ? [{ type: fault[0], status: 'False', reason: fault[1], message: 'The cause.' }] : []),
  ];
  const resources = [{ group: 'apps', resource: 'deployments' }];
  const stored = {
    metadata: { name: 'kcm', generation: 1 },
    spec: { resources, members: { namespace: 'system' }, sidecar: {}, ...spec },
    status: { observedGeneration: 1, shards: 2, availableShards: 2, members, round, conditions },
  };
  const claims = Object.entries(shards).map(([name, { report }]) => heldLease(name, report));
  const storedMap = map === null ? undefined : { ...mapOf(Object.keys(shards), map), uid: 'uid' };
  return new RingShares(parseRing(stored, 'sharding-system'), storedMap, [...claims, ...leases], hash);
}

function summaryOf(shares: RingShares, namespaces = TENANTS, surroundings = {}) {
  const census = shares.census(namespaces);
  for (const { name } of namespaces) census.weigh(name);
  census.weighLoad();
  return summarizeSidecars(shares, census, surroundings);
}

const status = (...args: Parameters<typeof summaryOf>) => describeRing(summaryOf(...args)).join('\n');
const refused = (reason: string, count: number, last = 'create pods in t0') => ({ [reason]: { count, last } });
const withReport = (report: Partial<SidecarReport>) => ringOf({ shards: { 'kcm-0': { report }, 'kcm-1': {} } });
const record = (name: string, space: string, key = name) => ({
  metadata: { namespace: 'system', ...recordMetadata('kcm', name, { space, key }) },
});

const ROUND: RoundStatus = {
  reason: 'Pin',
  state: 'Restarting',
  donors: ['kcm-0'],
  receivers: ['kcm-1'],
  namespaces: 1,
};
const roundTo = (next: ShardMap['shares'], records = {}) => ({
  round: { reason: 'Pin' as const, donors: { 'kcm-0': 1 }, receivers: ['kcm-1'], next, records },
});
const T0_MOVING = roundTo(sharesOf({ '': ['kcm-0', 'kcm-1'] }, { '/t0': 'kcm-1' }));

const GOLD = { name: 'gold', namespaceSelector: { matchLabels: { tier: 'gold' } } };
const withPool = (goldShard: string, scene: Scene = {}): Scene => ({
  spec: { pools: [GOLD] },
  shards: { 'kcm-0': {}, 'gold-0': { pool: 'gold', ...(goldShard !== 'gold-0' && { state: 'Vacant', buckets: 0 }) } },
  map: {
    shares: sharesOf({ '': ['kcm-0'], gold: [goldShard] }),
    recordsSince: 1,
    rules: { spaces: [{ name: 'gold', selector: GOLD.namespaceSelector }], groupByLabel: 'team' },
  },
  ...scene,
});

describe('status', () => {
  test('shows a ring at rest by its map, whatever shard labels the Namespaces have', () => {
    const labelled = TENANTS.map(({ name }) => namespace(name, undefined, { [shardLabel('kcm')]: 'kcm-1' }));
    expect(status(ringOf(), labelled)).toMatchSnapshot();
  });

  test('shows causes, the round, lapsed pins and refused writes', () => {
    const shares = ringOf({
      shards: {
        'kcm-0': { state: 'Restarting', cordon: 'Cordoned', report: { refused: refused('NoLease', 2) } },
        'kcm-1': { follower: 'new-pod', report: { refused: refused('ClusterScoped', 1, 'patch nodes') } },
        'kcm-10': { state: 'Vacant', pod: undefined, cordon: 'Draining', buckets: 0, namespaces: 0 },
        'kcm-2': {
          state: 'Crashing',
          message: 'Its controller keeps ending',
          report: { refused: refused('NoLease', 3) },
        },
      },
      map: { shares: sharesOf({ '': ['kcm-0', 'kcm-1'] }), ...T0_MOVING },
      round: ROUND,
      fault: ['ShardsAvailable', 'ShardNotAtWork'],
    });
    const namespaces = [namespace('t0', 'kcm-1'), namespace('t1', 'kcm-6b6f66f8b6-5qvz7'), namespace('t2', 'kcm-10')];
    const pods = ['pod-of-kcm-0', 'new-pod', 'spare'].map((name) => ({ metadata: { namespace: 'system', name } }));
    expect(status(shares, namespaces, { pods })).toMatchSnapshot();
  });

  test('says that a pool without buckets is on the default pool', () => {
    const gold = [namespace('t0', undefined, { tier: 'gold' })];
    const poolOf = (shard: string) => summaryOf(ringOf(withPool(shard)), gold).pools?.[1];
    expect(poolOf('gold-0')).toMatchObject({ name: 'gold', readyShards: 1, namespaces: 1, isFallingBack: false });
    expect(poolOf('kcm-0')).toMatchObject({ name: 'gold', readyShards: 0, namespaces: 1, isFallingBack: true });
  });

  test("adds the load on a shard's claim under weightBy Load", () => {
    const claim = heldLease('kcm-1');
    claim.metadata.annotations[LOAD_ANNOTATION] = JSON.stringify({ until: '', busiest: { t1: 0.5 }, rest: 0 });
    const shares = ringOf({ spec: { sharding: { weightBy: 'Load' } }, leases: [claim] });
    expect(summaryOf(shares).shards.map(({ load }) => load)).toEqual([2, 502]);
  });

  test('points to suggest in a ring that observes', () => {
    const { ring } = ringOf({ spec: { sidecar: { observe: true } } });
    const labels = { [RING_LABEL]: 'kcm', [STATE_LABEL]: 'ready' };
    const lease = { metadata: { namespace: 'system', name: 'a', labels }, spec: { holderIdentity: 'a' } };
    expect(describeRing(summarize(new Survey(ring, [lease], []))).join('\n')).toMatchSnapshot();
  });

  test('lets no report steer the terminal, and takes any text for a reason', () => {
    const evil = '\u001b[2J\n\u202e';
    const report = { refused: { ...refused(evil, 1, evil), ...refused('constructor', 1) } };
    const text = status(ringOf({ shards: { 'kcm-0': { pod: evil, message: evil, report } } }));
    expect(text.split('\\u001b[2J\\u000a\\u202e')).toHaveLength(5);
    expect(text).not.toMatch(/[^\n\P{C}]/u);
    expect(text).toContain('as constructor, such as create pods in t0, by kcm-0. See the sidecar');
  });
});

describe('explain', () => {
  const named = { shares: sharesOf({ '': ['kcm-0'] }, { '/t0': 'kcm-1' }) };
  const canary = {
    spec: { pools: [{ name: 'canary', percent: 100 }] },
    shards: { 'canary-0': { pool: 'canary' }, 'kcm-0': {} },
  };
  const gold = namespace('t0', undefined, { tier: 'gold' });

  test.each<[string, Scene, object, RegExp]>([
    ['its bucket', {}, namespace('t3'), /^It hashes to bucket 3, which is in the share of kcm-1\.$/],
    ['a pin', { map: named }, namespace('t0', 'kcm-1'), /to kcm-1 by name.* It is pinned to kcm-1\.$/],
    ['a pin that is yet to be heeded', {}, namespace('t0', 'kcm-1'), /share of kcm-0.* has yet to move there/],
    ['a pin to a pod', {}, namespace('t0', 'pod-of-kcm-1'), /pin has lapsed/],
    ['a group', withPool('gold-0'), namespace('t0', undefined, { team: 'a5' }), /bucket 5.* hashed as "group:a5"/],
    ['a pool', withPool('gold-0'), gold, /belongs to pool gold, whose selector matches it\.$/],
    ['a pool that has fallen back', withPool('kcm-0'), gold, /outside that pool: kcm-0 is in pool \(default\)/],
    ['a percent', canary, namespace('t0'), /pool canary, which serves 100% of the buckets\.$/],
    [
      'a record that outweighs new labels',
      withPool('gold-0', { leases: [record('t0', '')] }),
      gold,
      /share of kcm-0\. Its labels have changed since its placement record/,
    ],
  ])('gives as the reason %s', (_, scene, subject: any, expected) => {
    expect(placementReasons(ringOf(scene), subject).join(' ')).toMatch(expected);
  });

  function answer(shares: RingShares) {
    const resource = { group: 'apps', resource: 'deployments', main: true };
    const facts: any = { resource, object: { namespace: 't0', name: 'web' }, namespace: namespace('t0') };
    return answerFor({ ...facts, ring: shares.ring, shards: shares });
  }

  test('names the pod that serves an object, and the writes that were refused in its namespace', () => {
    const report = { refused: { ...refused('NoLease', 2), ...refused('NamespaceNotOwned', 1, 'create pods in t1') } };
    expect(answer(withReport(report))).toEqual({
      shard: 'kcm-0',
      pod: 'pod-of-kcm-0',
      podNamespace: 'system',
      obstacles: [],
      notes: [expect.stringMatching(/^2 writes refused as NoLease/)],
    });
  });

  const unreadable = { metadata: { ...record('t0', '').metadata, annotations: {} } };
  const recordMoving = {
    recordsSince: 1,
    ...roundTo(mapOf(['kcm-0', 'kcm-1']).shares, { t0: { space: '', key: 'a1' } }),
  };

  test.each<[Scene, string]>([
    [{ map: null }, 'has not written'],
    [{ map: { shares: sharesOf({}) } }, "No shard has the namespace's bucket"],
    [{ map: T0_MOVING }, 'from kcm-0 to kcm-1'],
    [{ map: recordMoving }, 'from kcm-0 to kcm-1'],
    [{ map: { recordsSince: 1 }, leases: [unreadable] }, 'record cannot be read'],
    [{ shards: { 'kcm-0': { state: 'Lost', message: 'No renewal.' } } }, 'kcm-0 is Lost: No renewal.'],
    [{ shards: { 'kcm-0': { report: { outdated: ['t0'] } } } }, 'waits for that pod to restart'],
  ])('names obstacle %#', (scene, obstacle) => {
    expect(answer(ringOf(scene)).obstacles).toEqual([expect.stringContaining(obstacle)]);
  });
});

describe('check', () => {
  test("gives no say to a Lease outside the members' namespace", () => {
    const crashing = heldLease('kcm-0', { controller: 'Crashing' });
    const foreign = { ...crashing, metadata: { ...crashing.metadata, namespace: 'tenant' } };
    expect(() => judgeShards(ringOf({ leases: [crashing] }))).toThrow('No pod of kcm-0 is at work');
    expect(judgeShards(ringOf({ leases: [foreign] }))).toBe('2 shards at work');
  });

  test('passes a ring at rest', () => {
    const shares = ringOf();
    expect([judgeConditions(shares.ring), judgeShards(shares), judgeNamespaces(shares, TENANTS)]).toMatchSnapshot();
  });

  test.each<[Scene, string]>([
    [{ shards: {} }, 'has no shards'],
    [{ shards: { 'kcm-0': {}, 'kcm-1': { state: 'Crashing', message: 'It exits' } } }, 'kcm-1 is Crashing: It exits.'],
    [{ shards: { 'kcm-0': { report: { controller: 'Crashing' } } } }, 'No pod of kcm-0 is at work'],
    [{ shards: { 'kcm-0': { report: { view: { map: 'deleted', revision: 1 } } } } }, 'No pod of kcm-0 is at work'],
  ])('fails for shards %#', (scene, message) => expect(() => judgeShards(ringOf(scene))).toThrow(message));

  test.each<[string, string]>([
    ['ShardsAvailable', 'ShardNotAtWork'],
    ['Converged', 'Moving'],
    ['HandoversAllowed', 'Paused'],
  ])('fails while %s is False', (...fault) => {
    expect(() => judgeConditions(ringOf({ fault }).ring)).toThrow(`${fault[1]}: The cause.`);
  });

  test('names the namespaces that no shard serves', () => {
    const shares = ringOf({ shards: { 'kcm-0': {}, 'kcm-1': { state: 'Vacant' } } });
    expect(() => judgeNamespaces(shares, TENANTS)).toThrow('no shard serves t1, t3: see shardctl explain t1');
  });

  test('fails only for the refusals that will not end by themselves', () => {
    expect(judgeWrites(ringOf())).toBe('none was refused');
    expect(judgeWrites(withReport({ refused: refused('NoLease', 2) }))).toContain('2 NoLease');
    const lasting = { ...refused('ClusterScoped', 1), ...refused('NamespaceNotOwned', 7) };
    const past = Object.fromEntries(Object.entries(lasting).map(([reason, one]) => [reason, { ...one, isOver: true }]));
    expect(judgeWrites(withReport({ refused: past }))).toContain('7 NamespaceNotOwned');
    expect(() => judgeWrites(withReport({ refused: lasting }))).toThrow(/^7 .* NamespaceNotOwned.* 1 .* ClusterScoped/);
    expect(() => judgeWrites(ringOf({ shards: {} }))).toThrow('cannot tell');
  });

  test('needs Kubernetes 1.29 for native sidecars', () => {
    const versions = ['v1.9.0', 'v1.28.15-eks-1', 'v1.29.0', 'v1.34.3+k3s1', 'v2.0.0', 'devel'];
    expect(versions.filter(hasNativeSidecars)).toEqual(['v1.29.0', 'v1.34.3+k3s1', 'v2.0.0']);
  });
});

describe('steering', () => {
  test('pin waits for the round, and then for a pod whose view is the new share', () => {
    const given = { shares: T0_MOVING.round.next, shards: { 'kcm-1': { workload: 'kcm', revision: 2 } } };
    const scenes: Scene[] = [
      { fault: ['Converged', 'EvictionBlocked'] },
      { map: T0_MOVING },
      { map: given },
      { map: given, shards: { 'kcm-1': { report: { view: { map: 'uid', revision: 2 } } } } },
    ];
    expect(scenes.map((scene) => moveStep(ringOf(scene), namespace('t0'), 'kcm-1'))).toEqual([
      'The sharder has yet to move it. EvictionBlocked: The cause.',
      'A round moves the namespace from kcm-0 to kcm-1.',
      'No pod of kcm-1 is at work on its share yet.',
      undefined,
    ]);
  });

  test('drain waits for the buckets, the namespaces and the round of its shard', () => {
    const step = (buckets: number, namespaces: number, round?: RoundStatus) =>
      emptyingStep(ringOf({ shards: { 'kcm-0': { buckets, namespaces } }, round }).ring, 'kcm-0');
    expect([step(5, 0), step(0, 1), step(0, 0, ROUND)]).toEqual([
      '0 namespaces and 5 buckets left.',
      '1 namespace and 0 buckets left.',
      expect.stringContaining('A round (Pin) is under way'),
    ]);
    expect([step(0, 0), step(0, 0, { ...ROUND, donors: ['kcm-2'] })]).toEqual([undefined, undefined]);
  });

  test.each<[string, Scene, boolean]>([
    ['kcm-0', {}, true],
    ['kcm-0', { shards: { 'kcm-0': {}, 'kcm-1': { cordon: 'Cordoned' } } }, false],
    ['kcm-0', withPool('gold-0'), false],
    ['gold-0', withPool('gold-0'), true],
    ['gold-0', withPool('gold-0', { spec: { pools: [{ ...GOLD, fallback: false }] } }), false],
  ])('drain of %s needs a shard that may take its share (%#)', (shard, scene, isAllowed) => {
    const shares = ringOf(scene);
    const check = expect(() => checkHasReceiver(shares.ring, shares.member(shard)!));
    if (isAllowed) check.not.toThrow();
    else check.toThrow('is the last shard');
  });
});

test('a scale-out restarts each donor and the new shard once a round, and a scale-in its receivers', () => {
  const scaleOut = (shards: string[]) =>
    restartsFor(
      shards.slice(1).map((from) => ({ from, to: shards[0] })),
      shards,
    );
  expect(scaleOut([...'abcd'])).toEqual({ evictions: [...'abcd'], restarts: 6 });
  // Two donors go in each of four rounds.
  expect(scaleOut([...'abcdefgh']).restarts).toBe(7 + 4);
  const toA = ['c', 'd'].map((from) => ({ from, to: 'a' }));
  expect(restartsFor(toA, ['a', 'b'])).toEqual({ evictions: ['a'], restarts: 1 });
});
