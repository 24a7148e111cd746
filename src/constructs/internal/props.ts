/** Checks of props. Every error starts with the construct's path. */
import type { Duration } from 'cdk8s';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { validate } from '../../api/validation';

export function refuse(scope: IConstruct, problem: string): never {
  throw new Error(`${scope.node.path}: ${problem}`);
}

/** Runs something that may throw without knowing which construct it serves. */
export function within<T>(scope: IConstruct, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${scope.node.path}: ${(error as Error).message}`, { cause: error });
  }
}

export function checked<T>(scope: IConstruct, prop: string, schema: z.ZodType<T>, value: unknown): T {
  return within(scope, () => validate(schema, value, ...prop.split('.')));
}

/** Told by a method, not by its class, which may come from another version of cdk8s-plus. */
export const withMethod = <T>(method: string, fix: string) =>
  z.custom<T>((value) => typeof Reflect.get(Object(value) as object, method) === 'function', fix);

// Schemas are made once: making one costs far more than using it.
export const onByDefault = z.boolean().default(true);
export const strings = z.array(z.string()).optional();

const anyDuration = withMethod<Duration>('toMilliseconds', 'use a Duration, such as Duration.seconds(15)');

/** A duration as the number of seconds that `schema` takes. */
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

/** For options that switch a feature on, where `true` is the likely mistake. */
export const AN_OBJECT: z.core.$ZodObjectParams = {
  error: ({ code }) => (code === 'invalid_type' ? 'use an object, such as {}' : undefined),
};
