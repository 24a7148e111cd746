import { SHARDER_HOLDER } from '../../../src/api/labels';
import { nextLeaseStep } from '../../../src/sharder/leases/step';

const RELEASED = { holder: '', stateLabel: 'dead' };
const TAKEN = { holder: SHARDER_HOLDER, stateLabel: 'dead' };

/** The phase and the action at 10 s. Unless said otherwise, a move last needed the Lease at 0 s, and renewed it at 9 s. */
function next(lease, state, { hold = {}, ...facts }: any = {}) {
  const { phase, action } = nextLeaseStep({
    lease: { name: 'a', holder: 'a', stateLabel: 'ready', changedAt: 0, ...lease },
    state,
    isRejoining: false,
    hasReadyShard: true,
    hold: { isClaimed: false, neededAt: 0, takenAt: 9000, search: 'due', ...hold },
    now: 10_000,
    renewEveryMs: 5000,
    lingerMs: 2500,
    ...facts,
  });
  return action ? `${phase}: ${action}` : phase;
}

test('a Lease is labelled when its state has changed', () => {
  expect([next({}, 'ready'), next({}, 'expired')]).toEqual(['Ready', 'Expired: label']);
});

test('an uncertain one is taken, once writing its label has shown that our copy is current', () => {
  expect(next({ stateLabel: 'expired' }, 'uncertain')).toBe('Uncertain: label');
  expect(next({ stateLabel: 'uncertain' }, 'uncertain')).toBe('Uncertain: take');
});

test('it is released instead if no shard is ready, so that its pod is not locked out', () => {
  expect(next({ stateLabel: 'uncertain' }, 'uncertain', { hasReadyShard: false })).toBe('Uncertain: release');
});

test.each([
  ['a move needs it', { isClaimed: true }, 'Held'],
  ['a move needs it, and its renewal is due', { isClaimed: true, takenAt: 4000 }, 'Held: take'],
  ['a move needs it, and an earlier leader took it', { isClaimed: true, takenAt: undefined }, 'Held: take'],
  ['a move has just ended', { neededAt: 8000 }, 'Lingering'],
  ['no late create can come', {}, 'Searching: search'],
  ['the search takes long', { search: 'running', takenAt: 4000 }, 'Searching: take'],
  ['the ring is not being sharded', { search: 'unavailable', takenAt: 0 }, 'Searching'],
  ['the search has found a move to make', { search: 'done', isClaimed: true }, 'Held'],
  ['the search is done', { search: 'done' }, 'Searching: release'],
])('a taken one, when %s', (_, hold, expected) => {
  expect(next(TAKEN, 'dead', { hold })).toBe(expected);
});

test('a released one is left for a move to take', () => {
  expect(next(RELEASED, 'dead', { hold: { isClaimed: true, takenAt: undefined } })).toBe('Released');
});

test('an orphaned one is labelled and then deleted, unless its shard may rejoin', () => {
  const orphaned = { ...RELEASED, stateLabel: 'orphaned' };
  expect(next(RELEASED, 'orphaned')).toBe('Orphaned: label');
  expect(next(orphaned, 'orphaned')).toBe('Orphaned: delete');
  expect(next(orphaned, 'orphaned', { isRejoining: true })).toBe('Rejoining');
});
