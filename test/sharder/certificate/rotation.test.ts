import { nextRotationStep } from '../../../src/sharder/certificate/rotation';

const [SECOND, DAY] = [1000, 86_400_000];

test.each([
  ['more than a third is left', 30 * DAY + 1, false, 0, undefined],
  ['a third is left', 30 * DAY, false, 0, 'stage'],
  ['it has expired, with no successor', -1, false, DAY, 'stage'],
  ['the new CA has only just been published', 30 * DAY, true, 59 * SECOND, undefined],
  ['the new CA has been trusted for a minute', 30 * DAY, true, 60 * SECOND, 'promote'],
  ['the new CA cannot be published, but there is time', 61 * SECOND, true, 0, undefined],
  ['the new CA cannot be published, and time is up', 60 * SECOND, true, 0, 'promote'],
])('the step for a 90-day certificate when %s', (_, remainingMs, staged, trustedForMs, step) => {
  expect(nextRotationStep({ remainingMs, staged, trustedForMs }, 90 * DAY)).toBe(step);
});

test('a short-lived certificate waits a tenth of its life for trust to spread', () => {
  const step = (trustedForMs: number) => nextRotationStep({ remainingMs: 5000, staged: true, trustedForMs }, 30_000);
  expect([step(2999), step(3000)]).toEqual([undefined, 'promote']);
});
