import { getEventListeners } from 'node:events';
import { childController } from '../../src/runtime/signals';
import { backoffMs, sleep } from '../../src/runtime/clock';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.restoreAllMocks());

test.each([
  [0, [50, 100, 200, 400, 500, 500]],
  [0.5, [75, 150, 300, 600, 750, 750]],
  [1, [100, 200, 400, 800, 1000, 1000]],
])('backoff doubles up to its cap, and a draw of %d places it in the upper half', (draw, expected) => {
  jest.spyOn(Math, 'random').mockReturnValue(draw);
  const delays = [1, 2, 3, 4, 5, 5000].map((failures) => backoffMs({ initialMs: 100, maxMs: 1000 }, failures));
  expect(delays).toEqual(expected);
});

test('a sleep leaves no listener on its signal, and no timer once aborted', async () => {
  const stop = new AbortController();
  await Promise.all([sleep(10, stop.signal), jest.advanceTimersByTimeAsync(10)]);
  expect(getEventListeners(stop.signal, 'abort')).toEqual([]);

  const long = sleep(60_000, stop.signal);
  stop.abort();
  await Promise.all([long, sleep(60_000, stop.signal)]);
  expect(jest.getTimerCount()).toBe(0);
});

test("a child controller aborts with any parent's reason, and then lets go of the others", () => {
  const [first, second] = [new AbortController(), new AbortController()];
  const child = childController(first.signal, second.signal);
  first.abort('why');

  expect(child.signal.reason).toBe('why');
  expect(childController(first.signal, second.signal).signal.aborted).toBe(true);
  expect(getEventListeners(second.signal, 'abort')).toEqual([]);
});
