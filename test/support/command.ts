import { addAbortListener } from 'node:events';
import { messageOf } from '../../src/kube/errors';

/** Runs the body of an `npm run` command. `stop` aborts on SIGINT or SIGTERM, and an error is printed as one message. */
export function runCommand(body: (stop: AbortSignal) => Promise<void>): void {
  const stop = new AbortController();
  // Not `once`: a terminal's Ctrl-C arrives twice, as npm passes it on.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop.abort());
  body(stop.signal).then(
    () => process.exit(),
    (error) => {
      console.error(stop.signal.aborted ? 'interrupted' : messageOf(error));
      process.exit(1);
    },
  );
}

export function unlessStopped<T>(stop: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    addAbortListener(stop, () => reject(stop.reason));
    work.then(resolve, reject);
  });
}

export function wholeNumber(flag: string, text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${flag} is ${JSON.stringify(text)}: use a whole number`);
  return Number(text);
}
