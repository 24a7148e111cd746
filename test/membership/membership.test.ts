import { SHARDER_HOLDER } from '../../src/api/labels';
import { observeLease } from '../../src/membership/lease-state';
import { Membership } from '../../src/membership/membership';

function lease(name, { seenAt = 0, ...changes }: any = {}) {
  const held = { ring: 'paas', namespace: 'paas-system', name, holder: name, durationMs: 15_000 };
  return observeLease(undefined, { ...held, renewTime: 'then', stateLabel: undefined, ...changes }, seenAt);
}

const released = (name) => lease(name, { holder: '', durationMs: 1000 });

const membershipAt = (until, leases, { vanished = [], namespace, rejoinMs = 0, since = 0 }: any = {}) =>
  new Membership(leases, vanished, { namespace, rejoinMs }, { since, until });

/** Its standing just before that time, and at it. */
const standingsAround = (ms, name, leases, options?) =>
  [ms - 1, ms].map((until) => membershipAt(until, leases, options).standingOf(name));

describe('a ring with a Lease in each state', () => {
  const membership = membershipAt(40_000, [
    lease('uncertain'),
    lease('renewing', { seenAt: 39_000 }),
    lease('expired', { seenAt: 20_000 }),
    lease('fenced', { holder: SHARDER_HOLDER }),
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
    expect(['fenced', 'left'].map(membership.standingOf)).toEqual(['taken', 'dead']);
  });
});

test('a released name keeps its work for rejoinSeconds', () => {
  expect(standingsAround(5000, 'a', [released('a')], { rejoinMs: 5000 })).toEqual(['unsure', 'dead']);
});

describe('a name without a Lease', () => {
  const vanished = (durationMs) => [{ ...lease('a', { durationMs }), vanishedAt: 10_000 }];

  test('is dead only after two of its lease durations without one', () => {
    expect(standingsAround(90_000, 'a', [], { vanished: vanished(40_000) })).toEqual(['unsure', 'dead']);
  });

  test("gets its peers' duration if its own was a released Lease's second", () => {
    const peers = [lease('b', { durationMs: 20_000 })];
    expect(standingsAround(50_000, 'a', peers, { vanished: vanished(1000) })).toEqual(['unsure', 'dead']);
  });

  test('that was never seen is timed from when the view became fresh', () => {
    expect(standingsAround(130_000, 'a', [], { since: 100_000 })).toEqual(['unsure', 'dead']);
  });

  test('can have a Lease made for it only if its namespace is known', () => {
    expect(membershipAt(0, []).namespaceOf('a')).toBeUndefined();
    expect(membershipAt(0, [], { vanished: vanished(1000) }).namespaceOf('a')).toBe('paas-system');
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
