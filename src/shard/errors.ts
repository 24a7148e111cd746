/** Makes errors say their cause, without an object's body or a Secret's data. */
import { resourceId } from '../api/ring/schema';
import { ApiError, messageOf } from '../kube/errors';
import type { Resource } from '../kube/resource';

/** Throw it from a reconcile that no retry can fix. The next change to the object is reconciled as usual. */
export class TerminalError extends Error {}

const LONGEST_MESSAGE = 1000;
const MOST_CAUSES = 5;

/** These name a field, and quote no value. */
const FIELD_PROBLEMS =
  /\.[\w.[\]="-]{1,200}: field not declared in schema|(unknown|duplicate) field "[\w.[\]-]{1,200}"/g;
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
/** Where the server quotes a value, which may have been copied from a Secret, or be the whole object. */
const VALUES = [
  new RegExp(
    String.raw`(?<=(?:Invalid|Unsupported|Duplicate) value: )(?:${QUOTED}|[\w.*&[\]]*[{[].*[}\]](?=: |$))`,
    'gs',
  ),
  /(?<=, got ).*/gs,
  // Such as the diff of a pod's spec.
  /\n.*/gs,
];

const withoutValues = (message: string) => VALUES.reduce((text, pattern) => text.replace(pattern, '…'), message);

/** Gives an `ApiError` the server's own message, or for a Secret the parts of it that are safe. */
export function withServerMessage(error: unknown, resource: Resource<object>): unknown {
  if (!(error instanceof ApiError) || typeof error.status.message !== 'string') return error;
  const { message } = error.status;
  const isSecret = resourceId(resource) === 'secrets';
  const detail = isSecret ? (message.match(FIELD_PROBLEMS) ?? []).join(', ') : withoutValues(message);
  if (detail === '') return error;
  const start = error.message.slice(0, error.message.length - error.summary.length).trimEnd();
  const prefix = error.reason && !error.summary.startsWith(message) ? `${error.reason}: ` : '';
  error.message = `${start} ${prefix}${detail.slice(0, LONGEST_MESSAGE)}`;
  return error;
}

/** The fields of a log line. An error that the program did not expect also gets its stack. */
export function errorFields(error: unknown): { error: string; stack?: string } {
  const messages: string[] = [];
  for (let link = error; link !== undefined && messages.length < MOST_CAUSES; link = causeOf(link)) {
    messages.push(messageOf(link));
  }
  const isExpected = error instanceof ApiError || error instanceof TerminalError;
  const { stack } = Object(error) as Partial<Error>;
  return { error: messages.join(': '), ...(!isExpected && typeof stack === 'string' && { stack }) };
}

const causeOf = (error: unknown): unknown => (Object(error) as Partial<Error>).cause;
