import { WorkQueue } from '../../src/runtime/queue';
import { VirtualClock } from '../support/virtual-clock';

let clock: VirtualClock;
beforeEach(() => (clock = new VirtualClock()));

const pass = (ms: number) => clock.advance(ms);
const fail = () => Promise.reject(new Error('failed'));

/** Each run takes 10 ms and ends as `outcome` says. `runs` holds "key@start". */
function queueOf(outcome: (run: number) => any = () => undefined, concurrency = 2) {
  const runs: string[] = [];
  const onError = jest.fn();
  const queue = new WorkQueue({
    clock,
    concurrency,
    onError,
    backoff: { initialMs: 100, maxMs: 400 },
    async process(key) {
      const run = runs.push(`${key}@${clock.now()}`);
      await clock.sleep(10);
      return outcome(run);
    },
  });
  const stop = new AbortController();
  return { queue, runs, onError, stop, running: queue.run(stop.signal) };
}

test('a key waits once, and only so many run at a time', async () => {
  const { queue, runs } = queueOf();
  for (const key of 'abcabcde') queue.add(key);
  expect(queue.depth).toBe(5);
  await pass(1000);
  expect(runs).toEqual(['a@0', 'b@0', 'c@10', 'd@10', 'e@20']);
});

test('a key added while it runs goes once more, afterwards', async () => {
  const { queue, runs } = queueOf();
  queue.add('a');
  await pass(5);
  queue.add('a');
  queue.add('a');
  await pass(1000);
  expect(runs).toEqual(['a@0', 'a@10']);
});

test('lower priority numbers go first, and a waiting key can be promoted but not demoted', async () => {
  const { queue, runs } = queueOf(undefined, 1);
  queue.add('last', 2);
  queue.add('promoted', 2);
  queue.add('urgent', 0);
  queue.add('promoted', 1);
  queue.add('urgent', 2);
  await pass(1000);
  expect(runs).toEqual(['urgent@0', 'promoted@10', 'last@20']);
});

test('failures back off up to the cap, and a success starts the count again', async () => {
  const { queue, runs, onError } = queueOf((run) => (run === 5 ? 1000 : run < 7 ? fail() : undefined));
  queue.add('a');
  await pass(50);
  expect(queue.isFailing('a')).toBe(true);
  await pass(10_000);

  expect(runs).toEqual(['a@0', 'a@110', 'a@320', 'a@730', 'a@1140', 'a@2150', 'a@2260']);
  expect(onError.mock.calls.map(([, , failures]) => failures)).toEqual([1, 2, 3, 4, 1]);
  expect(queue.isFailing('a')).toBe(false);
});

test('of several delays the earliest counts, and a run cancels the rest', async () => {
  const { queue, runs } = queueOf();
  for (const delay of [300, 100, 200]) queue.addAfter('a', delay);
  queue.addAfter('b', 500);
  queue.add('b');
  await pass(1000);
  expect(runs).toEqual(['b@0', 'a@100']);
});

describe.each([
  ['a retry', fail],
  ['a timer', () => 100],
])('a key that asks for %s', (_, outcome) => {
  test.each([
    ['while it runs', 5],
    ['after its run', 50],
  ])('is gone for good when forgotten %s', async (_, ms) => {
    const { queue, runs } = queueOf(outcome);
    queue.add('a');
    await pass(ms);
    queue.add('a');
    queue.forget('a');
    await pass(10_000);
    expect(runs).toEqual(['a@0']);
    expect(queue.isFailing('a')).toBe(false);
  });
});

test('once stopped it waits for the running call, starts no other and leaves no timer', async () => {
  const { queue, runs, stop, running } = queueOf(fail, 1);
  queue.add('running');
  queue.add('waiting');
  queue.addAfter('delayed', 100);
  await pass(5);

  const stopped = jest.fn();
  stop.abort();
  void running.then(stopped);
  queue.add('late');
  await pass(4);
  expect(stopped).not.toHaveBeenCalled();
  await pass(1);
  expect(stopped).toHaveBeenCalled();
  expect(runs).toEqual(['running@0']);
  expect(clock.pendingTimers).toBe(0);
});

test('it has a key from its add until nothing more is due', async () => {
  const { queue } = queueOf((run) => (run === 1 ? 100 : undefined));
  queue.add('a');
  const seen = [queue.has('a')];
  for (const ms of [5, 50, 100]) {
    await pass(ms);
    seen.push(queue.has('a'));
  }
  expect(seen).toEqual([true, true, true, false]);
});

test('nothing is processed before it runs', async () => {
  const process = jest.fn();
  const queue = new WorkQueue({ clock, concurrency: 1, backoff: { initialMs: 1, maxMs: 1 }, process, onError: fail });
  queue.add('a');
  await pass(100);
  expect(process).not.toHaveBeenCalled();
  void queue.run(new AbortController().signal);
  await pass(1);
  expect(process).toHaveBeenCalledTimes(1);
});

test('an error handler that throws fails the queue', async () => {
  const { queue, onError, running } = queueOf(fail);
  onError.mockImplementation(() => JSON.parse('{'));
  queue.add('a');
  await Promise.all([expect(running).rejects.toThrow('JSON'), pass(100)]);
});
