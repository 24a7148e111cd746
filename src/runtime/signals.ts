import { setMaxListeners } from 'node:events';

/** Calls the listener once the signal aborts, now if it has. Returns a function that cancels the call. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener('abort', listener, { once: true });
  return () => signal?.removeEventListener('abort', listener);
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/**
 * A controller that also aborts with its parents, and lets go of them once aborted.
 * `AbortSignal.any` would do, but on Node 20 it leaks while a parent lives.
 */
export function childController(...parents: AbortSignal[]): AbortController {
  const child = new AbortController();
  // Every request in flight listens, so a count of listeners says nothing about leaks.
  setMaxListeners(0, child.signal);
  for (const parent of parents) {
    const detach = onAbort(parent, () => child.abort(parent.reason));
    onAbort(child.signal, detach);
  }
  return child;
}

/** Aborts on the first SIGTERM or SIGINT. A second one ends the process the usual way. */
export function terminationSignal(): AbortSignal {
  const controller = childController();
  const stop = () => {
    process.off('SIGTERM', stop).off('SIGINT', stop);
    controller.abort();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  return controller.signal;
}
