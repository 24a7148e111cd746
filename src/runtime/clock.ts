import { setTimeout as delay } from 'node:timers/promises';

/** Time and jitter. Whatever takes them from here can be run on virtual time, and replayed from a seed. */
export interface Clock {
  /** Milliseconds on a clock that never jumps, and that keeps running while the process is stopped. */
  now(): number;
  /** The date, for timestamps and certificates. It can jump, so never measure with it. */
  date(): Date;
  /** Calls back once, later. Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
  /** Resolves after `ms`, or as soon as the signal aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** From 0 up to 1. */
  random(): number;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  date: () => new Date(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
  sleep: (ms, signal) => delay(Math.min(ms, LONGEST_TIMER_MS), undefined, { signal }).catch(() => undefined),
  random: () => Math.random(),
};

export interface Backoff {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** Doubles with each failure, and is spread over its upper half so that clients do not return in step. */
export function backoffMs({ initialMs, maxMs }: Backoff, failures: number, clock: Pick<Clock, 'random'>): number {
  const ceiling = Math.min(maxMs, initialMs * 2 ** Math.max(0, failures - 1));
  return (ceiling * (1 + clock.random())) / 2;
}
