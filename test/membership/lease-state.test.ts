import { SHARDER_HOLDER } from '../../src/api/labels';
import { leaseState, observeLease } from '../../src/membership/lease-state';

const HELD = {
  ring: 'paas',
  namespace: 'paas-system',
  name: 'shard-a',
  holder: 'shard-a',
  durationMs: 15_000,
  renewTime: '2001-01-01T00:00:00.000000Z',
  stateLabel: 'ready',
};
const RELEASED = { holder: '', durationMs: 1000, stateLabel: 'dead' };
const TAKEN = { holder: SHARDER_HOLDER, durationMs: 30_000, stateLabel: 'dead' };

const seen = (changes = {}) => observeLease(undefined, { ...HELD, ...changes }, 0);
const stateAt = (lease, until, since = 0) => leaseState(lease, { since, until, longestEarlierMs: 0 });

describe('the state of a Lease', () => {
  test.each([
    [14_999, 'ready'],
    [15_000, 'expired'],
    [29_999, 'expired'],
    [30_000, 'uncertain'],
    [1_000_000, 'uncertain'],
  ])('held and unchanged for %d ms, is %s', (ms, state) => {
    expect(stateAt(seen(), ms)).toBe(state);
  });

  test.each([
    ['released', RELEASED, 61_000],
    ['taken', TAKEN, 90_000],
  ])('%s, is dead, and orphaned a minute after it expires', (_, changes, orphanedAt) => {
    const states = [0, orphanedAt - 1, orphanedAt].map((ms) => stateAt(seen(changes), ms));
    expect(states).toEqual(['dead', 'dead', 'orphaned']);
  });

  test("is timed from when the sharder saw a renewal, whatever the shard's clock says", () => {
    const renewed = observeLease(seen(), { ...HELD, renewTime: '1970-01-01T00:00:00.000000Z' }, 10_000);
    expect([stateAt(renewed, 24_999), stateAt(renewed, 25_000)]).toEqual(['ready', 'expired']);
  });

  test('is not refreshed by a write that is no renewal', () => {
    const labelled = observeLease(seen(), { ...HELD, stateLabel: 'expired' }, 15_000);
    expect(stateAt(labelled, 30_000)).toBe('uncertain');
  });

  test('ages only since the end of an outage', () => {
    expect([stateAt(seen(), 114_999, 100_000), stateAt(seen(), 115_000, 100_000)]).toEqual(['ready', 'expired']);
  });

  test('stays expired for a new leader, until it is renewed', () => {
    const inherited = seen({ stateLabel: 'uncertain' });
    expect(stateAt(inherited, 0)).toBe('expired');
    expect(stateAt(observeLease(inherited, { ...HELD, stateLabel: 'uncertain', renewTime: 'later' }, 1), 1)).toBe(
      'ready',
    );
  });

  test('stays expired through an outage', () => {
    const labelled = observeLease(seen(), { ...HELD, stateLabel: 'expired' }, 15_000);
    expect(stateAt(labelled, 100_000, 100_000)).toBe('expired');
  });
});

test("a release counts as the shard's own only if the shard held the Lease", () => {
  expect(observeLease(seen(), { ...HELD, ...RELEASED }, 7).releasedAt).toBe(7);
  expect(observeLease(seen(TAKEN), { ...HELD, ...RELEASED }, 7).releasedAt).toBeUndefined();
});
