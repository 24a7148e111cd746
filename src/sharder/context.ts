import type { SHARDER_METRICS } from '../api/metrics';
import type { SharderConfig } from '../api/config/sharder';
import type { KubeClient } from '../kube/client';
import { messageOf } from '../kube/errors';
import type { Clock } from '../runtime/clock';
import type { Logger } from '../runtime/log';
import type { Metrics } from '../runtime/metrics';
import { type Runnable, runGroup } from '../runtime/runnable';
import { whenAborted } from '../runtime/signals';

export type SharderMetrics = Metrics<typeof SHARDER_METRICS>;

/** What every part of the sharder works with. It reaches the world through `client` and `clock`, and no other way. */
export interface Context {
  readonly config: SharderConfig;
  /** Its requests end with the signal. Under a leader, it also refuses to write once the Lease is lost. */
  readonly client: KubeClient;
  readonly clock: Clock;
  readonly log: Logger;
  readonly metrics: SharderMetrics;
  /** Aborts when the parts that were made with this context stop. */
  readonly signal: AbortSignal;
}

export function withSignal(parent: Omit<Context, 'signal'>, signal: AbortSignal): Context {
  return { ...parent, signal, client: parent.client.scoped({ signal }) };
}

/** Makes parts and runs them until the context ends, `until` aborts or one of them fails, which it rejects with. */
export function runParts(parent: Context, until: AbortSignal, make: (context: Context) => Runnable[]): Promise<void> {
  return runGroup([parent.signal, until], async ({ signal, start }) => {
    start(...make(withSignal(parent, signal)));
    await whenAborted(signal);
  });
}

/** Unlike the client's timeout, which is for one attempt, this bounds a request with all its retries. */
export async function withDeadline<T>(
  { client, clock }: Context,
  ms: number,
  request: (client: KubeClient) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const cancel = clock.after(ms, () => deadline.abort());
  return request(client.scoped({ signal: deadline.signal })).finally(cancel);
}

/** A handler for errors that will be retried. Stopping cancels requests, which is not worth a line. */
export function warnOnError({ log, signal }: Context, message: string, fields: object = {}): (error: unknown) => void {
  return (error) => {
    if (!signal.aborted) log.warn({ ...fields, error: messageOf(error) }, message);
  };
}
