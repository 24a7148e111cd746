/** How much work a shard did in each namespace, in an annotation on its Lease. The sharder and shardctl read it. */
import * as z from 'zod';
import { LOAD_ANNOTATION, type Labels } from '../labels';
import { dnsLabel } from '../names';
import type { RingSpec } from '../ring/schema';
import { validate } from '../validation';

/** A report covers this long, and is then replaced. */
export const LOAD_PERIOD_MS = 30_000;
/** The report travels with every renewal, so it names few namespaces. */
const MOST_NAMESPACES = 50;
const LONGEST_TEXT = 8192;

/** Seconds of reconciling, or in a sidecar ring writes and events, for each second. */
const rate = z.number().min(0).max(1e7);

const loadReport = z.object({
  /** When the period ended, or empty before the first has. Only ever compared for change: it comes from the shard's clock. */
  until: z.string(),
  busiest: z.record(dnsLabel, rate),
  /** All its other namespaces together. */
  rest: rate,
});

export type LoadReport = z.infer<typeof loadReport>;

/**
 * What a rate of 1 weighs, in main objects. An object at rest is taken to cost one write, or one reconcile of 100 ms,
 * in 1,000 s. So work outweighs any count of idle objects, and a ring without work is still balanced by its objects.
 */
export const weightOfRate = ({ sidecar }: RingSpec): number => (sidecar ? 1000 : 10_000);

const rounded = (value: number): number => Number(value.toPrecision(3));

/** @param period - its rates are by namespace, and those of cluster-scoped objects under "" */
export function loadAnnotation({ endedAt, rates }: { endedAt?: Date; rates: ReadonlyMap<string, number> }): Labels {
  const busiestFirst = [...rates].filter(([namespace]) => namespace !== '').sort(([, a], [, b]) => b - a);
  const report: LoadReport = {
    until: endedAt?.toISOString() ?? '',
    busiest: Object.fromEntries(busiestFirst.slice(0, MOST_NAMESPACES).map(([name, one]) => [name, rounded(one)])),
    rest: rounded(busiestFirst.slice(MOST_NAMESPACES).reduce((sum, [, one]) => sum + one, 0)),
  };
  return { [LOAD_ANNOTATION]: JSON.stringify(report) };
}

/** Throws, with the cause, if the annotation is not a report. */
export function parseLoadReport(text: string): LoadReport {
  if (text.length > LONGEST_TEXT) throw new Error(`it has more than ${LONGEST_TEXT} characters`);
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch (error) {
    throw new Error('it is not JSON', { cause: error });
  }
  return validate(loadReport, parsed, 'report');
}

/** The rate of each of a shard's namespaces. Those that the report does not name share the rest by their objects. */
export function ratesOf(
  { busiest, rest }: LoadReport,
  namespaces: readonly { readonly name: string; readonly objects: number }[],
): Map<string, number> {
  const named = new Map(Object.entries(busiest));
  const unnamedObjects = namespaces.reduce((sum, { name, objects }) => sum + (named.has(name) ? 0 : objects), 0);
  return new Map(
    namespaces.map(({ name, objects }) => [name, named.get(name) ?? (objects && (rest * objects) / unnamedObjects)]),
  );
}
