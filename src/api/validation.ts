import { inspect } from 'node:util';
import type * as z from 'zod';
import { closestMatch } from './spelling';

/** Such as the no-break spaces that come with text pasted from a web page. */
const INVISIBLE = /(?! )[\p{Z}\p{Cf}]/gu;

/** A value as it can be shown on one line of a terminal. */
export function quote(value: unknown): string {
  const raw = asJson(value) ?? inspect(value, { depth: 0, breakLength: Infinity });
  const text = raw.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
  return text.length > 100 ? `${text.slice(0, 100)}…` : text;
}

const MAX_LISTED = 5;

/** Keeps a message short however much goes wrong at once. */
export function listSome(items: readonly string[], separator = ', '): string {
  const rest = items.length - MAX_LISTED;
  return items.toSorted().slice(0, MAX_LISTED).join(separator) + (rest > 0 ? `${separator}and ${rest} more` : '');
}

/** JSON has no NaN, functions or cycles, and every construct is a cycle. */
function asJson(value: unknown): string | undefined {
  try {
    return typeof value === 'number' ? undefined : JSON.stringify(value);
  } catch {
    return undefined;
  }
}

function pathText(path: readonly PropertyKey[]): string {
  return path
    .map((part) => (typeof part === 'string' && /^\w+$/.test(part) ? `.${part}` : `[${quote(part)}]`))
    .join('')
    .replace(/^\./, '');
}

function describeIssue(issue: z.core.$ZodIssue, root: readonly string[]): string {
  const path = [...root, ...issue.path];
  const where = pathText(path) || 'the content';
  if (issue.code === 'unrecognized_keys') {
    const unknown = issue.keys.map((key) => `${pathText([...path, key])} is not a known field`).join('; ');
    return `${unknown}: ${issue.message}`;
  }
  if (issue.code === 'invalid_key') return `${where} has an invalid key: ${issue.issues[0]?.message ?? issue.message}`;
  if (issue.input === undefined) return `${where} is missing`;
  return `${where} is ${quote(issue.input)}: ${issue.message.replace(/^Invalid (input|option): /, '')}`;
}

const fixForUnknownKeys: z.core.$ZodErrorMap = (issue) => {
  if (issue.code !== 'unrecognized_keys') return undefined;
  const known = Object.keys((issue.inst as z.ZodObject).shape);
  const nearest = issue.keys.flatMap((key) => closestMatch(key, known) ?? []);
  return nearest.length > 0 ? `use ${nearest.join(', ')}` : 'leave it out';
};

export class ValidationError extends Error {}

const MAX_ISSUES = 20;

/** Parses a value, or throws one line that names each bad field, its value and the fix. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, ...root: string[]): T {
  const result = schema.safeParse(value, { reportInput: true, error: fixForUnknownKeys });
  if (result.success) return result.data;
  const { issues } = result.error;
  const described = issues.slice(0, MAX_ISSUES).map((issue) => describeIssue(issue, root));
  if (issues.length > MAX_ISSUES) described.push(`and ${issues.length - MAX_ISSUES} more`);
  throw new ValidationError(described.join('; '));
}
