import { RING_LABEL, SHARDER_HOLDER, STATE_LABEL } from '../../src/api/labels';
import { observeLease } from '../../src/membership/lease-state';
import { Membership } from '../../src/membership/membership';

function lease(name, { seenAt = 0, ...changes }: any = {}) {
  const held = { ring: 'paas', namespace: 'paas-system', name, holder: name, durationMs: 15_000 };
  return observeLease(undefined, { ...held, renewTime: 'then', stateLabel: undefined, ...changes }, seenAt);
}

const released = (name) => lease(name, { holder: '', durationMs: 1000 });

const membershipAt = (
  until,
  leases,
  { deleted = [], namespace, rejoinMs = 0, since = 0, longestEarlierMs = 0 }: any = {},
) => new Membership(leases, deleted, { namespace, rejoinMs }, { since, until, longestEarlierMs });

/** Its health just before that time, and at it. */
const healthAround = (ms, name, leases, options?) =>
  [ms - 1, ms].map((until) => membershipAt(until, leases, options).healthOf(name));

describe('a ring with a Lease in each state', () => {
  const membership = membershipAt(40_000, [
    lease('uncertain'),
    lease('renewing', { seenAt: 39_000 }),
    lease('expired', { seenAt: 20_000 }),
    lease('held', { holder: SHARDER_HOLDER }),
    released('left'),
  ]);

  test('gives work only to a shard that renews', () => {
    expect(membership.ready).toEqual(['renewing']);
  });

  test('counts a shard as live and available for as long as it holds its Lease', () => {
    expect(membership.live).toEqual(['expired', 'renewing', 'uncertain']);
    expect(membership.available).toBe(3);
  });

  test('tells a Lease that the sharder has taken from one that it has yet to take', () => {
    expect(['held', 'left'].map(membership.healthOf)).toEqual(['taken', 'dead']);
  });
});

test('a released name keeps its work for rejoinSeconds', () => {
  expect(healthAround(5000, 'a', [released('a')], { rejoinMs: 5000 })).toEqual(['unsure', 'dead']);
});

describe('a name without a Lease', () => {
  const deleted = (durationMs, missingEarlierMs = 0) => [
    { ...lease('a', { durationMs }), deletedAt: 10_000, missingEarlierMs },
  ];

  test('is dead only after two of its lease durations without one', () => {
    expect(healthAround(90_000, 'a', [], { deleted: deleted(40_000) })).toEqual(['unsure', 'dead']);
  });

  const peersOf = (...seconds: number[]) => seconds.map((one, i) => lease(`peer-${i}`, { durationMs: one * 1000 }));

  test("goes by its own duration, whatever its peers' are, also if it was released before it was deleted", () => {
    const releasedAfter = observeLease(lease('a'), released('a'), 0);
    for (const last of [lease('a'), releasedAfter]) {
      const options = { deleted: [{ ...last, deletedAt: 10_000, missingEarlierMs: 0 }] };
      expect(healthAround(40_000, 'a', peersOf(3600), options)).toEqual(['unsure', 'dead']);
    }
  });

  test.each([
    [[20], 20],
    [[1, 20, 3600], 20],
    [[20, 3600], 20],
    [[3600], 120],
  ])('that was never seen held, among peers of %j s, is taken to have had %d s', (peers, seconds) => {
    expect(healthAround(2000 * seconds, 'a', peersOf(...peers))).toEqual(['unsure', 'dead']);
  });

  test('that was never seen is timed from when the leader was last cut off', () => {
    expect(healthAround(130_000, 'a', [], { since: 100_000 })).toEqual(['unsure', 'dead']);
  });

  test('stays dead through an outage', () => {
    const afterOutage = { since: 500_000, longestEarlierMs: 30_000 };
    expect(membershipAt(500_000, [], afterOutage).healthOf('a')).toBe('dead');
    const healthAfter = (ms) =>
      membershipAt(500_000, [], { ...afterOutage, deleted: deleted(15_000, ms) }).healthOf('a');
    expect([healthAfter(29_999), healthAfter(30_000)]).toEqual(['unsure', 'dead']);
  });

  test('can have a Lease made for it only if its namespace is known', () => {
    expect(membershipAt(0, []).namespaceOf('a')).toBeUndefined();
    expect(membershipAt(0, [], { deleted: deleted(1000) }).namespaceOf('a')).toBe('paas-system');
    expect(membershipAt(0, [], { namespace: 'members' }).namespaceOf('a')).toBe('members');
  });
});

describe('two Leases of one name', () => {
  const leases = [lease('a'), lease('a', { namespace: 'elsewhere' }), lease('b')];

  test('clash, and the name gets no more work', () => {
    const { clashes, ready, live } = membershipAt(0, leases);
    expect({ clashes, ready, live }).toEqual({ clashes: [leases.slice(0, 2)], ready: ['b'], live: ['a', 'b'] });
  });

  test("do not clash if one is outside the members' namespace", () => {
    const { clashes, ready, ignored } = membershipAt(0, leases, { namespace: 'paas-system' });
    expect({ clashes, ready, ignored }).toEqual({ clashes: [], ready: ['a', 'b'], ignored: [leases[1]] });
  });
});

test('a Lease whose name cannot be a label value is ignored', () => {
  const tooLong = lease('a'.repeat(64));
  expect(membershipAt(0, [tooLong])).toMatchObject({ ready: [], ignored: [tooLong] });
});

test("whoever goes by the leader's labels finds the same members ready", () => {
  const stored = (name, { state = 'ready', holder = name, namespace = 'paas-system', ring = 'paas' } = {}) => ({
    metadata: { namespace, name, labels: { [RING_LABEL]: ring, [STATE_LABEL]: state } },
    spec: { holderIdentity: holder },
  });
  const leases = [
    stored('renewing'),
    stored('back', { state: 'dead' }),
    stored('late', { state: 'expired' }),
    stored('left', { holder: '' }),
    stored('of-another-ring', { ring: 'other' }),
    stored('a'.repeat(64)),
    stored('twin'),
    stored('twin', { namespace: 'elsewhere' }),
  ];
  const readyWith = (members) => Membership.asLabelled({ name: 'paas', members }, leases).ready;
  expect(readyWith(undefined)).toEqual(['back', 'renewing']);
  expect(readyWith({ namespace: 'paas-system' })).toEqual(['back', 'renewing', 'twin']);
});

test('the shards of a pool that has left the ring are in a pool that selects nothing, and are drained', () => {
  const leases = ['web-0', 'web-canary-0'].map((name) => lease(name));
  const rules = { namespace: undefined, rejoinMs: 0, removedPools: ['web-canary', 'long-gone'] };
  const { pools, cordons } = new Membership(leases, [], rules, { since: 0, until: 0, longestEarlierMs: 0 });
  expect([pools, [...cordons]]).toEqual([[{ name: 'web-canary', percent: 0 }], [['web-canary-0', 'Draining']]]);
});
