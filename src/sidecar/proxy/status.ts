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

/**
 * 423, because no client sends the same write again after it, and none takes it for a conflict. After a 5xx, a 429 or a
 * 403 some do, for minutes, and the write could then be stored when what it was decided on has long changed.
 */
export const refused = (message: string): StatusError => new StatusError(423, message);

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
