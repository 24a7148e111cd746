import { type Assignment, LOAD_ANNOTATION, type Labels, assignmentOf, isStray } from '../api/labels';
import { parseLoadReport, ratesOf, weightOfRate } from '../api/reports/load';
import { type ResolvedRing, resolveRing } from '../api/ring/resolved';
import { type RingStatus, pausedSince, ringSpec } from '../api/ring/schema';
import { matchesSelector } from '../api/selector';
import type { SidecarReport } from '../api/reports/sidecar';
import { validate } from '../api/validation';
import { messageOf } from '../kube/errors';
import type { ObjectMeta } from '../kube/resource';
import { Membership } from '../membership/membership';
import type { WeighedNamespace } from '../placement/balanced';
import { type Steering, steeringIn, steeringOf } from '../placement/steering';
import { type RingKind, kindOf } from './kinds';
import { type AnnotatedLease, reportsOf } from './reports';

export interface RingWithStatus extends ResolvedRing {
  readonly kind: RingKind;
  /** Undefined in a file that was never applied. */
  readonly generation: number | undefined;
  readonly status: RingStatus | undefined;
  readonly pausedSince: string | undefined;
}

interface RingSource {
  readonly metadata: { readonly name: string; readonly generation?: number; readonly annotations?: Labels };
  readonly spec?: unknown;
  readonly status?: RingStatus;
}

export function parseRing({ metadata, spec: stored, status }: RingSource, sharderNamespace: string): RingWithStatus {
  const { name, generation } = metadata;
  try {
    const ring = resolveRing(name, validate(ringSpec, stored, 'spec'), sharderNamespace);
    return { ...ring, kind: kindOf(ring), generation, status, pausedSince: pausedSince(metadata) };
  } catch (error) {
    throw new Error(`ring ${name} is invalid: ${messageOf(error)}`, { cause: error });
  }
}

export type Described = Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'ownerReferences'>;

export interface SurveyedNamespace extends WeighedNamespace, Assignment, Steering {
  weight: number;
  /** Objects that are not at rest on its shard. */
  strays: number;
}

/** With the weights and pins that Hash placement ignores, as `plan` shows what Balanced would make of them. */
export const steeringFor = (ring: RingWithStatus, namespace: Described): Steering => ({
  ...steeringOf(ring.name, ring.sharding.groupByLabel, namespace),
  ...steeringIn(ring, namespace),
});

export const covers = (ring: RingWithStatus, labels: Labels | undefined): boolean =>
  matchesSelector(ring.namespaceSelector, labels);

export interface Shards {
  readonly membership: Membership;
  /** By shard. A label ring has none. */
  readonly reports: ReadonlyMap<string, SidecarReport>;
}

export function shardsFrom(ring: RingWithStatus, leases: readonly AnnotatedLease[]): Shards {
  const membership = Membership.asLabelled(ring, leases);
  return { membership, reports: reportsOf(ring.name, membership, ring.kind.hasSidecars ? leases : []) };
}

/** A ring's shards and namespaces, with counts of their objects. */
export class Survey implements Shards {
  readonly membership: Membership;
  readonly reports: Shards['reports'];
  readonly namespaces = new Map<string, SurveyedNamespace>();
  /** The main objects that carry each shard's label. */
  readonly held = new Map<string, number>();
  /** Objects that are not on a ready shard, or on the wrong one. Those of a namespace in transit do not count. */
  strays = 0;

  constructor(
    readonly ring: RingWithStatus,
    private readonly leases: readonly AnnotatedLease[],
    namespaces: readonly Described[],
  ) {
    ({ membership: this.membership, reports: this.reports } = shardsFrom(ring, leases));
    for (const namespace of namespaces.filter(({ labels }) => covers(ring, labels))) {
      const { name, labels } = namespace;
      const steering = steeringFor(ring, namespace);
      const counts = { weight: steering.statedWeight ?? 0, strays: 0 };
      this.namespaces.set(name, { name, ...assignmentOf(ring.name, labels), ...steering, ...counts });
    }
  }

  /** Adds one main object to a namespace's weight. */
  weigh(namespace: string): void {
    const home = this.namespaces.get(namespace);
    if (home && home.statedWeight === undefined) home.weight++;
  }

  /** Under `weightBy: Load`, adds the work in each shard's last report. Call it once, when the objects are counted. */
  weighLoad(): void {
    const { ring, membership } = this;
    if (ring.sharding.weightBy !== 'Load') return;
    const all = [...this.namespaces.values()];
    for (const { metadata } of this.leases.filter((lease) => membership.healthOf(lease.metadata.name) === 'ready')) {
      const own = all.filter(({ shard, statedWeight }) => shard === metadata.name && statedWeight === undefined);
      const rates = reportedRates(metadata.annotations, own);
      for (const namespace of own)
        namespace.weight += Math.round((rates?.get(namespace.name) ?? 0) * weightOfRate(ring.spec));
    }
  }

  count({ namespace, labels, ownerReferences }: Described, main: boolean): void {
    const home = this.namespaces.get(namespace ?? '');
    if (namespace && !home) return;
    if (main && namespace) this.weigh(namespace);
    if (!this.ring.kind.labelsObjects) return;

    const object = assignmentOf(this.ring.name, labels);
    if (main && object.shard) this.held.set(object.shard, (this.held.get(object.shard) ?? 0) + 1);

    const isUnserved = this.membership.healthOf(object.shard ?? '') !== 'ready';
    if (!this.ring.kind.placesNamespaces) {
      // Whether a controlled object should have a label depends on its owner, so only one that has one is judged.
      if (isUnserved && (main || (object.shard && ownerReferences))) this.strays++;
    } else if (home) {
      if (isStray(object, home)) home.strays++;
      if (!home.draining && (isUnserved || isStray(object, home))) this.strays++;
    }
  }
}

/** Undefined without a report that can be read. The sharder gives an Event for that. */
function reportedRates(annotations: Labels | undefined, namespaces: readonly SurveyedNamespace[]) {
  try {
    const report = parseLoadReport(annotations?.[LOAD_ANNOTATION] ?? '');
    return ratesOf(
      report,
      namespaces.map(({ name, weight }) => ({ name, objects: weight })),
    );
  } catch {
    return undefined;
  }
}
