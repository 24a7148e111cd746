/** Milliseconds on a clock that never jumps, and that keeps running while the process is stopped. */
export const monotonicNow = (): number => performance.now();

/** Resolves after `ms`, or as soon as the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) {
      resolve();
      return;
    }
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener('abort', wake);
  });
}

export interface Backoff {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** Doubles with each failure, and is spread over its upper half so that clients do not return in step. */
export function backoffMs({ initialMs, maxMs }: Backoff, failures: number): number {
  const ceiling = Math.min(maxMs, initialMs * 2 ** Math.max(0, failures - 1));
  return (ceiling * (1 + Math.random())) / 2;
}
