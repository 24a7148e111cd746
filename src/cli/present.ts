/** What `plan` starts from, whether it was read from a cluster or from a dump. */
import type { Unit } from '../placement/shares/units';
import type { Census, Described } from './census';
import type { RingShares } from './sidecar/shares';
import type { Survey } from './survey';

export interface Present {
  readonly census: Census;
  /** The shards that can be given work. Undefined if none is known, as in a dump without them. */
  readonly ready: readonly string[] | undefined;
  readonly cordoned: readonly string[];
  /** In a sidecar ring. Call it once the census has its weights. */
  readonly units?: () => Unit[];
}

export function presentByLabels(survey: Survey): Present {
  const { leases, ready, cordons } = survey.membership;
  return { census: survey, ready: leases.length > 0 ? ready : undefined, cordoned: [...cordons.keys()] };
}

export function presentByMap(shares: RingShares, namespaces: readonly Described[]): Present {
  const census = shares.census(namespaces);
  const cordoned = shares.members.flatMap(({ name, cordon }) => (cordon ? name : []));
  return { census, ready: shares.shardNames, cordoned, units: () => shares.units(census, namespaces) };
}
