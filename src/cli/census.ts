/** The namespaces that a ring covers, or its roots, each with its shard and its weight. */
import { type Assignment, LOAD_ANNOTATION, type Labels } from '../api/labels';
import { parseLoadReport, ratesOf, weightOfRate } from '../api/reports/load';
import type { ObjectMeta } from '../kube/resource';
import type { WeighedNamespace } from '../placement/balanced';
import type { Steering } from '../placement/steering';
import { type RingWithStatus, covers, steeringFor } from './ring';

export type Described = Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'ownerReferences'>;

export interface CountedNamespace extends WeighedNamespace, Assignment, Steering {
  weight: number;
  /** In a label ring: objects that are not at rest on its shard. */
  strays: number;
}

export class Census {
  readonly namespaces = new Map<string, CountedNamespace>();

  /** @param leaseAnnotations - by shard, for those whose report of their load is current */
  constructor(
    readonly ring: RingWithStatus,
    namespaces: readonly Described[],
    placementOf: (namespace: Described) => Assignment & Pick<Steering, 'pool'>,
    private readonly leaseAnnotations: ReadonlyMap<string, Labels | undefined>,
  ) {
    for (const namespace of namespaces.filter(({ labels }) => covers(ring, labels))) {
      const { name } = namespace;
      const steering = steeringFor(ring, namespace);
      const counts = { weight: steering.statedWeight ?? Number(ring.kind.placesRoots), strays: 0 };
      this.namespaces.set(name, { name, ...steering, ...placementOf(namespace), ...counts });
    }
  }

  count({ namespace }: Described, main: boolean): void {
    if (main && namespace) this.weigh(namespace);
  }

  /** Adds one main object to a namespace's weight. */
  weigh(namespace: string): void {
    const home = this.namespaces.get(namespace);
    if (home && home.statedWeight === undefined) home.weight++;
  }

  /** Under `weightBy: Load`, adds the work in each shard's last report. Call it once, when the objects are counted. */
  weighLoad(): void {
    const { sharding, spec } = this.ring;
    if (sharding.weightBy !== 'Load') return;
    const all = [...this.namespaces.values()];
    for (const [name, annotations] of this.leaseAnnotations) {
      const own = all.filter(({ shard, statedWeight }) => shard === name && statedWeight === undefined);
      const rates = reportedRates(annotations, own);
      for (const namespace of own)
        namespace.weight += Math.round((rates?.get(namespace.name) ?? 0) * weightOfRate(spec));
    }
  }
}

/** Undefined without a report that can be read. The sharder gives an Event for that. */
function reportedRates(annotations: Labels | undefined, namespaces: readonly CountedNamespace[]) {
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
