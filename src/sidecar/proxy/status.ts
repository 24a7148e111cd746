import { STATUS_CODES } from 'node:http';
import type { V1Status } from '@kubernetes/client-node';
import { messageOf } from '../../kube/errors';
import { RequestError } from '../../runtime/request-body';

/** An answer of the sidecar's own. */
export class StatusError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly reason = STATUS_CODES[code]?.replaceAll(' ', ''),
  ) {
    super(message);
  }
}

/** It has no Retry-After. With one, client-go would send the same write again by itself, and not decide it again. */
export const unavailable = (message: string): StatusError => new StatusError(503, message);

/** For a watch. client-go resumes one after this, as after a refused connection. After any other error it lists again. */
export const tryAgain = (error: unknown): StatusError =>
  new StatusError(429, `cannot reach the API server: ${messageOf(error)}`);

export const expired = (): StatusError =>
  new StatusError(410, "a namespace has joined this shard's view: list again", 'Expired');

export function statusOf(error: unknown): V1Status & { code: number } {
  const { code, reason, message } =
    error instanceof StatusError
      ? error
      : error instanceof RequestError
        ? new StatusError(error.code, error.message, error.code === 413 ? 'RequestEntityTooLarge' : undefined)
        : new StatusError(502, `no usable answer from the API server: ${messageOf(error)}`, 'InternalError');
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: `shard sidecar: ${message}`,
    reason,
    code,
  };
}
