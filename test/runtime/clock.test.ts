import { getEventListeners } from 'node:events';
import { backoffMs, systemClock } from '../../src/runtime/clock';

test.each([
  [0, [50, 100, 200, 400, 500, 500]],
  [0.5, [75, 150, 300, 600, 750, 750]],
  [1, [100, 200, 400, 800, 1000, 1000]],
])('backoff doubles up to its cap, and a draw of %d places it in the upper half', (draw, expected) => {
  const delayAfter = (failures) => backoffMs({ initialMs: 100, maxMs: 1000 }, failures, { random: () => draw });
  expect([1, 2, 3, 4, 5, 5000].map(delayAfter)).toEqual(expected);
});

test('a sleep leaves no listener on its signal, and ends quietly when that aborts', async () => {
  const stop = new AbortController();
  await systemClock.sleep(1, stop.signal);
  expect(getEventListeners(stop.signal, 'abort')).toEqual([]);

  const long = systemClock.sleep(3_600_000, stop.signal);
  stop.abort();
  await expect(Promise.all([long, systemClock.sleep(3_600_000, stop.signal)])).resolves.toEqual([undefined, undefined]);
});

test('a delay too long for a timer does not fire at once', async () => {
  const fired = jest.fn();
  const cancel = systemClock.after(90 * 86_400_000, fired);
  await systemClock.sleep(5);
  cancel();
  expect(fired).not.toHaveBeenCalled();
});
