import type { SHARDER_METRICS } from '../api/metrics';
import type { SharderConfig } from '../api/sharder-config';
import type { KubeClient } from '../kube/client';
import { messageOf } from '../kube/errors';
import type { Logger } from '../runtime/log';
import type { Metrics } from '../runtime/metrics';
import { childController } from '../runtime/signals';

export type SharderMetrics = Metrics<typeof SHARDER_METRICS>;

/** What every part of the sharder works with. */
export interface Context {
  readonly config: SharderConfig;
  /** Its requests end with the signal. Under a leader, it also refuses to write once the Lease is lost. */
  readonly client: KubeClient;
  readonly log: Logger;
  readonly metrics: SharderMetrics;
  readonly signal: AbortSignal;
}

/** A context for a part that can be stopped before its parent. */
export function subcontext(parent: Context, fields: object = {}): Context & { readonly cancel: () => void } {
  const controller = childController(parent.signal);
  const { signal } = controller;
  return {
    ...parent,
    client: parent.client.scoped({ signal }),
    log: parent.log.child(fields),
    signal,
    cancel: () => controller.abort(),
  };
}

/** A handler for errors that will be retried. Stopping cancels requests, which is not worth a line. */
export function warnOnError({ log, signal }: Context, message: string, fields: object = {}): (error: unknown) => void {
  return (error) => {
    if (!signal.aborted) log.warn({ ...fields, error: messageOf(error) }, message);
  };
}
