import { EventEmitter } from 'node:events';
import { listen, periodically, runAll, runGroup } from '../../src/runtime/runnable';
import { whenAborted } from '../../src/runtime/signals';
import { VirtualClock } from '../support/virtual-clock';

let clock: VirtualClock;
let log: string[];
beforeEach(() => {
  [clock, log] = [new VirtualClock(), []];
});

/** It takes 10 ms to stop. */
const part = (name: string) => ({
  async run(signal: AbortSignal) {
    log.push(`${name} starts`);
    await whenAborted(signal);
    await clock.sleep(10);
    log.push(`${name} stops`);
  },
});
const failing = (error: string) => ({ run: () => clock.sleep(5).then(() => Promise.reject(error)) });
const outcomeOf = async (promise: Promise<unknown>) => {
  const noted = promise.then(
    () => log.push('resolved'),
    (error) => log.push(`rejected: ${error}`),
  );
  await Promise.all([noted, clock.advance(1000)]);
  return log;
};

describe('a group', () => {
  test('stops its parts when its main function returns, and waits for them', async () => {
    const group = runGroup([], async ({ start }) => start(part('a'), part('b')));
    expect(await outcomeOf(group)).toEqual(['a starts', 'b starts', 'a stops', 'b stops', 'resolved']);
  });

  test('stops the others when one fails, and then rejects with the first failure', async () => {
    const group = runGroup([], async ({ start, signal }) => {
      start(part('a'), failing('first'), failing('second'));
      await whenAborted(signal);
    });
    expect(await outcomeOf(group)).toEqual(['a starts', 'a stops', 'rejected: first']);
  });

  test('takes what is thrown after it was told to stop for no failure', async () => {
    const stop = new AbortController();
    const group = runGroup([stop.signal], async ({ start }) => {
      start(failing('cancelled'));
      stop.abort();
      throw new Error('cancelled too');
    });
    expect(await outcomeOf(group)).toEqual(['resolved']);
  });

  test('is failed by a part of a part', async () => {
    const group = runGroup([], async ({ start, signal }) => {
      start({ run: (signal) => runAll(signal, [part('inner'), failing('deep')]) });
      await whenAborted(signal);
    });
    expect(await outcomeOf(group)).toEqual(['inner starts', 'rejected: deep', 'inner stops']);
  });
});

test('a listener that throws fails its own part, and neither the emitter nor the other listeners', async () => {
  const emitter = new EventEmitter<{ change: [string] }>();
  const stop = new AbortController();
  const broken = listen(emitter, 'change', () => JSON.parse('{')).run(stop.signal);
  const sound = listen(emitter, 'change', (what) => log.push(what)).run(stop.signal);
  emitter.emit('change', 'heard');
  await expect(broken).rejects.toThrow('JSON');

  stop.abort();
  emitter.emit('change', 'too late');
  await sound;
  expect([log, emitter.listenerCount('change')]).toEqual([['heard'], 0]);
});

test('periodic work starts at once, pauses after each round, and leaves no timer', async () => {
  const stop = new AbortController();
  const work = () => (log.push(String(clock.now())), clock.sleep(30));
  const running = periodically(clock, 100, work).run(stop.signal);
  await clock.advance(300);
  stop.abort();
  await running;
  expect([log, clock.pendingTimers]).toEqual([['0', '130', '260'], 0]);
});
