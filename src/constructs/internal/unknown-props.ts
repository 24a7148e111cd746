/** Refuses props that would be dropped silently: synth does not check types. */
import type { IConstruct } from 'constructs';
import { refuse } from './props';
import { closestMatch } from '../../api/spelling';

/** The names of an interface's props at run time. The compiler keeps them complete. */
export type PropNames<Props> = Record<keyof Props, true>;

/** Kubernetes' names for what cdk8s-plus calls otherwise. */
const SYNONYMS = new Map([
  ['runAsUser', 'user'],
  ['runAsGroup', 'group'],
  ['runAsNonRoot', 'ensureNonRoot'],
  ['env', 'envVariables'],
  ['readinessProbe', 'readiness'],
  ['livenessProbe', 'liveness'],
  ['startupProbe', 'startup'],
]);

function refuseUnknown(scope: IConstruct, given: object, known: readonly string[], path: string): void {
  for (const [name, value] of Object.entries(given)) {
    if (value === undefined || known.includes(name)) continue;
    const nearest =
      known.find((other) => other === SYNONYMS.get(name)) ??
      closestMatch(name, known) ??
      known.find((other) => isPartOf(name, other) || isPartOf(other, name));
    const fix = nearest ? `use ${nearest}` : 'leave it out';
    refuse(scope, `${path}${name} is not a known prop: ${fix}`);
  }
}

/** As `terminationGracePeriod` is of `terminationGracePeriodSeconds`. */
const isPartOf = (part: string, whole: string) =>
  2 * part.length >= whole.length && whole.toLowerCase().includes(part.toLowerCase());

export function refuseUnknownProps<Props extends object>(
  scope: IConstruct,
  given: Props,
  known: PropNames<Props>,
  prop?: string,
): void {
  refuseUnknown(scope, given, Object.keys(known), prop ? `${prop}.` : '');
}

/**
 * The prop names of cdk8s-plus types are not known at run time. So a prop counts as unknown if `read` never asks for
 * it, at any depth.
 */
export function refuseUnreadProps<T>(scope: IConstruct, prop: string, given: T, read: (value: T) => unknown): void {
  if (given === undefined) return;
  const asked = new Map<object, { path: string; names: string[] }>();
  function recording(value: unknown, path: string): unknown {
    if (Array.isArray(value)) return value.map((item, index) => recording(item, `${path}[${index}]`));
    if (!(value instanceof Object) || value.constructor !== Object) return value;
    const names = asked.get(value)?.names ?? [];
    asked.set(value, { path, names });
    const get = (target: object, name: string | symbol) => {
      names.push(String(name));
      return recording(Reflect.get(target, name), `${path}.${String(name)}`);
    };
    // A copy, because a proxy may not stand in for the values of a frozen object.
    return new Proxy(Object.fromEntries(Object.entries(value)), { get });
  }
  read(recording(given, prop) as T);
  for (const [value, { path, names }] of asked) refuseUnknown(scope, value, names, `${path}.`);
}
