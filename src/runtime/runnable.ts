/** The one way to start and to stop a part. */
import type { EventEmitter } from 'node:events';
import type { Clock } from './clock';
import { anySignal, whenAborted } from './signals';

/**
 * A part with loops, timers or listeners. Its constructor starts none of them. `run` does, and resolves once the signal
 * has aborted and they have ended. It rejects only for a failure that the part cannot retry by itself.
 */
export interface Runnable {
  run(signal: AbortSignal): Promise<void>;
}

/**
 * For a part that is made of others. It starts them in order, and rejects as soon as one of them does. The rest then
 * stop with their group, which does not wait for them.
 */
export async function runAll(signal: AbortSignal, parts: readonly Runnable[]): Promise<void> {
  await Promise.all(parts.map((part) => unlessStopped(signal, () => part.run(signal))));
}

/** Stopping cancels requests, and what they throw then is no failure. */
async function unlessStopped(signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/** Parts that stop together. */
export interface Group {
  readonly signal: AbortSignal;
  readonly start: (...parts: Runnable[]) => void;
}

/**
 * Runs `main`, which starts parts. They all stop when it returns, when any of them fails, or when one of `until`
 * aborts. Resolves once they have stopped, or rejects with the first failure.
 */
export async function runGroup(until: readonly AbortSignal[], main: (group: Group) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  const signal = anySignal(stop.signal, ...until);
  const failures: unknown[] = [];
  const running: Promise<void>[] = [];
  const fail = (error: unknown) => {
    failures.push(error);
    stop.abort();
  };
  const start = (...parts: Runnable[]) => void running.push(...parts.map((part) => runAll(signal, [part]).catch(fail)));

  await unlessStopped(signal, () => main({ signal, start })).catch(fail);
  stop.abort();
  await Promise.all(running);
  if (failures.length > 0) throw failures[0];
}

/** Calls the listener on each event. If it throws, the part that listens fails, and not the one that emits. */
export function listen<Events extends Record<keyof Events, unknown[]>, Name extends keyof Events & string>(
  emitter: EventEmitter<Events>,
  name: Name,
  listener: (...args: Events[Name]) => void,
): Runnable {
  const source = emitter as EventEmitter;
  return {
    async run(signal) {
      let fail: (error: unknown) => void;
      const failed = new Promise<never>((_, reject) => (fail = reject));
      const guarded: typeof listener = (...args) => {
        try {
          if (!signal.aborted) listener(...args);
        } catch (error) {
          fail(error);
        }
      };
      source.on(name, guarded);
      await Promise.race([failed, whenAborted(signal)]).finally(() => source.off(name, guarded));
    },
  };
}

/** Does the work at once, and again `pauseMs` after each time that it ends. */
export function periodically(clock: Clock, pauseMs: number, work: () => unknown): Runnable {
  return {
    async run(signal) {
      while (!signal.aborted) {
        await work();
        await clock.sleep(pauseMs, signal);
      }
    },
  };
}
