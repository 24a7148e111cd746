import { systemClock } from '../../runtime/clock';

/** How long an aborted reconcile gets to notice. */
export const ABORT_GRACE_MS = 2000;

export class TimeoutError extends Error {}

/** Aborts `run` at the limit. The work then fails with a `TimeoutError`, at the latest after the grace period. */
export async function withTimeLimit<T>(
  limitMs: number | undefined,
  run: AbortController,
  work: Promise<T>,
): Promise<T> {
  if (limitMs === undefined) return work;
  const problem = `the reconcile took longer than its timeoutMs of ${limitMs}`;
  const timers = [systemClock.after(limitMs, () => run.abort(new TimeoutError(problem)))];
  const givenUp = new Promise<never>((_, reject) => {
    const giveUp = () => reject(new TimeoutError(`${problem}, and ignores its signal: it may still be running`));
    timers.push(systemClock.after(limitMs + ABORT_GRACE_MS, giveUp));
  });
  const ended = work.finally(() => {
    if (run.signal.reason instanceof TimeoutError) throw run.signal.reason;
  });
  try {
    return await Promise.race([ended, givenUp]);
  } finally {
    for (const cancel of timers) cancel();
  }
}
