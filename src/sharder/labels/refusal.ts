import type { BlockedObject } from '../../api/ring/schema';
import { ApiError, NoAnswerError, isFromAdmission } from '../../kube/errors';

/** What a write was for. */
export type Subject = Omit<BlockedObject, 'cause'> & { readonly uid: string };

/** A write failed for a cause that lies with its object or its namespace, so other writes are still worth trying. */
export class RefusalError extends Error implements BlockedObject {
  readonly uid: string;
  readonly object: string;
  readonly namespace: string | undefined;

  constructor(
    { uid, object, namespace }: Subject,
    override readonly cause: string,
    readonly answer?: ApiError | NoAnswerError,
  ) {
    super(`Cannot label ${object}: ${cause}`);
    [this.uid, this.object, this.namespace] = [uid, object, namespace];
  }
}

/** These say that the object has changed or is gone, or that the server takes no request now. */
const NOT_REFUSALS = [401, 404, 409, 429, 503];

export function asRefusal(error: unknown, subject: Subject): unknown {
  if (error instanceof NoAnswerError) return new RefusalError(subject, 'no answer, as when a webhook hangs', error);
  if (!(error instanceof ApiError) || (NOT_REFUSALS.includes(error.code) && !isFromAdmission(error))) return error;
  return new RefusalError(subject, `${error.code} ${error.summary}`.trimEnd(), error);
}

/** Whether the write is sure not to be stored later, unlike one that timed out somewhere. */
export function wasTurnedDown(error: unknown): boolean {
  if (error instanceof RefusalError) return !error.answer || wasTurnedDown(error.answer);
  return error instanceof ApiError && (error.code < 500 || isFromAdmission(error));
}
