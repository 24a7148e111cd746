import { setTimeout as sleep } from 'node:timers/promises';

/** Runs the check until it stops throwing, and returns its result. At the deadline its last error is the failure. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 120_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(250, pauseMs * 1.5)) {
    const startedAt = performance.now();
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    // A costly check would take the CPU from what it waits for.
    await sleep(Math.max(pauseMs, Math.min(1000, 3 * (performance.now() - startedAt))));
  }
}
