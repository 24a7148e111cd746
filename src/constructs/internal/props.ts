/** Validates props. Every error and warning starts with the construct's path. */
import { type Duration, Lazy } from 'cdk8s';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { validate } from '../../api/validation';
import { hasOwnResolvers, isTokenObject, requireSameAtSynth, resolveTokens } from './tokens';

export function refuse(scope: IConstruct, problem: string): never {
  throw new Error(`${scope.node.path}: ${problem}`);
}

export function warn(scope: IConstruct, problem: string): void {
  console.warn(`${scope.node.path}: warning: ${problem}`);
}

const warnings = new WeakMap<IConstruct, Set<string>>();

/** For a check that runs each time an object is rendered. */
export function warnOnce(scope: IConstruct, problem: string): void {
  const given = warnings.get(scope) ?? new Set();
  if (!given.has(problem)) warn(scope, problem);
  warnings.set(scope, given.add(problem));
}

/** Runs `work`, and puts the construct's path in front of any error that it throws. */
export function within<T>(scope: IConstruct, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${scope.node.path}: ${(error as Error).message}`, { cause: error });
  }
}

/** A value that is not valid as it stands may be a token, so that is resolved and checked in its place. */
export function checked<T>(scope: IConstruct, prop: string, schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  return result.success && !isTokenObject(value) ? result.data : checkedAsResolved(scope, prop, schema, value);
}

function checkedAsResolved<T>(scope: IConstruct, prop: string, schema: z.ZodType<T>, value: unknown): T {
  return within(scope, () => {
    const resolved = resolveTokens(scope, prop, value);
    if (resolved !== value) requireSameAtSynth(scope, prop, value, resolved);
    return validate(schema, resolved, ...prop.split('.'));
  });
}

/** For a name that goes into longer texts, where no resolver would find a token, even one that is a valid name. */
export function checkedName<T>(scope: IConstruct, prop: string, schema: z.ZodType<T>, value: unknown): T {
  const isResolvable = hasOwnResolvers(scope) && schema.safeParse(resolveTokens(scope, prop, value)).success;
  return isResolvable ? checkedAsResolved(scope, prop, schema, value) : checked(scope, prop, schema, value);
}

/** For a value that goes into the manifest unchanged. A token is left unresolved until synth, and is checked then. */
export function checkedAtSynth<T>(scope: IConstruct, prop: string, schema: z.ZodType<T>, value: unknown): T {
  const isToken = (each: unknown) => hasOwnResolvers(scope) || isTokenObject(each);
  if (schema.safeParse(value).success || ![value].flat().some(isToken)) return checked(scope, prop, schema, value);
  const produce = () => within(scope, () => validate(schema, resolveTokens(scope, prop, value), ...prop.split('.')));
  return Lazy.any({ produce }) as T;
}

/** Recognizes a value by a method, because its class may come from another version of cdk8s-plus. */
export const withMethod = <T>(method: string, fix: string) =>
  z.custom<T>((value) => typeof Reflect.get(Object(value) as object, method) === 'function', fix);

// Schemas are module constants, because building one costs far more than using it.
export const onByDefault = z.boolean().default(true);
export const offByDefault = z.boolean().default(false);
export const strings = z.array(z.string()).optional();

const anyDuration = withMethod<Duration>('toMilliseconds', 'use a Duration, such as Duration.seconds(15)');

/** Converts a duration to seconds, and validates those against `schema`. */
export function seconds<T>(
  scope: IConstruct,
  prop: string,
  schema: z.ZodType<T>,
  duration?: Duration,
): number | undefined {
  if (duration === undefined) return undefined;
  const value = checked(scope, prop, anyDuration, duration).toMilliseconds({ integral: false }) / 1000;
  checked(scope, prop, schema, value);
  return value;
}

/** The error for an options object that turns a feature on, where users tend to pass `true`. */
export const OBJECT_EXPECTED: z.core.$ZodObjectParams = {
  error: ({ code }) => (code === 'invalid_type' ? 'use an object, such as {}' : undefined),
};
