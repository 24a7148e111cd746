import type { Clock } from '../../src/runtime/clock';

interface Timer {
  readonly at: number;
  callback: (() => void) | undefined;
}

/** Every run starts on this date. */
export const EPOCH = Date.UTC(2030, 0, 1);

/** From within a microtask, the next tick comes only when no other microtask is left. */
const settled = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/** A clock that moves only when it is told to. Timers that are due together fire in the order they were set. */
export class VirtualClock implements Clock {
  private time = 0;
  /** The next one last. */
  private readonly timers: Timer[] = [];

  constructor(readonly random: () => number = () => 1) {}

  now(): number {
    return this.time;
  }

  date(): Date {
    return new Date(EPOCH + this.time);
  }

  after(ms: number, callback: () => void): () => void {
    const { timers } = this;
    // Like Node, it counts whole milliseconds, and at least one.
    const timer: Timer = { at: this.time + (ms > 1 ? Math.ceil(ms) : 1), callback };
    let index = timers.length;
    for (; index > 0 && timers[index - 1].at <= timer.at; index--) timers[index] = timers[index - 1];
    timers[index] = timer;
    return () => (timer.callback = undefined);
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return sleepOn(this, ms, signal);
  }

  get pendingTimers(): number {
    return this.timers.filter(({ callback }) => callback).length;
  }

  /** Fires the timers that come due, and after each one lets all that it started run as far as it can. */
  async advance(ms: number): Promise<void> {
    const { timers } = this;
    const end = this.time + ms;
    await settled();
    while (timers.length > 0 && timers[timers.length - 1].at <= end) {
      const { at, callback } = timers.pop()!;
      if (!callback) continue;
      this.time = Math.max(this.time, at);
      callback();
      await settled();
    }
    this.time = end;
  }

  /** Time passes and no timer fires, as for a process that is stopped. */
  skip(ms: number): void {
    this.time += ms;
  }
}

export function sleepOn(clock: Pick<Clock, 'after'>, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = () => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    signal?.addEventListener('abort', wake);
  });
}
