import { type Assignment, type Labels, STATE_LABEL, assignmentOf, isStray } from '../api/labels';
import { type RingSpec, type RingStatus, type Sharding, ringSpec, shardingOf } from '../api/ring';
import { type LabelSelector, matchesSelector } from '../api/selector';
import { selectorOf } from '../api/topology';
import { validate } from '../api/validation';
import type { WeighedNamespace } from '../placement/balanced';
import { type Steering, steeringOf } from '../placement/steering';
import { messageOf } from '../kube/errors';
import type { Lease, ObjectMeta } from '../kube/resource';

export interface Ring {
  readonly name: string;
  readonly generation: number | undefined;
  readonly spec: RingSpec;
  readonly status: RingStatus | undefined;
  readonly sharding: Sharding;
  readonly sharderNamespace: string;
  readonly covered: LabelSelector;
}

interface RingSource {
  readonly metadata: { readonly name: string; readonly generation?: number };
  readonly spec?: unknown;
  readonly status?: RingStatus;
}

export function parseRing(
  { metadata: { name, generation }, spec: stored, status }: RingSource,
  sharderNamespace: string,
): Ring {
  try {
    const spec = validate(ringSpec, stored, 'spec');
    const covered = selectorOf(spec, sharderNamespace);
    return { name, generation, spec, status, sharding: shardingOf(spec), sharderNamespace, covered };
  } catch (error) {
    throw new Error(`ring ${name} is invalid: ${messageOf(error)}`, { cause: error });
  }
}

export type Described = Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'ownerReferences'>;

export interface ShardLease {
  readonly name: string;
  readonly namespace: string | undefined;
  /** As the sharder has labelled it, or `unknown`. */
  readonly state: string;
  readonly ready: boolean;
}

type LeaseSource = { readonly metadata: Described } & Pick<Lease, 'spec'>;

/** The Leases that count as shards of the ring. */
export function shardsOf({ spec: { members } }: Ring, leases: readonly LeaseSource[]): ShardLease[] {
  return leases
    .filter(({ metadata }) => metadata.namespace === (members?.namespace ?? metadata.namespace))
    .map(({ metadata: { name, namespace, labels }, spec }) => {
      const state = labels?.[STATE_LABEL] ?? 'unknown';
      const ready = spec?.holderIdentity === name && state !== 'expired' && state !== 'uncertain';
      return { name, namespace, state, ready };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

export interface SurveyedNamespace extends WeighedNamespace, Assignment, Steering {
  weight: number;
  /** Objects that are not at rest on its shard. */
  strays: number;
}

export const steeringIn = ({ name, sharding }: Ring, namespace: Described): Steering =>
  steeringOf(name, sharding.groupByLabel, namespace);

export const covers = (ring: Ring, labels: Labels | undefined): boolean => matchesSelector(ring.covered, labels);

/** A ring's shards and namespaces, with counts of their objects. */
export class Survey {
  readonly shards: readonly ShardLease[];
  readonly namespaces = new Map<string, SurveyedNamespace>();
  /** The main objects that carry each shard's label. */
  readonly held = new Map<string, number>();
  /** Objects that no shard looks after as it should. A namespace in transit has none: it is expected to be in disarray. */
  strays = 0;
  private readonly ready: ReadonlySet<string>;

  constructor(
    readonly ring: Ring,
    leases: readonly LeaseSource[],
    namespaces: readonly Described[],
  ) {
    this.shards = shardsOf(ring, leases);
    this.ready = new Set(this.readyShards);
    for (const namespace of namespaces.filter(({ labels }) => covers(ring, labels))) {
      const { name, labels } = namespace;
      const steering = steeringIn(ring, namespace);
      const counts = { weight: steering.statedWeight ?? 0, strays: 0 };
      this.namespaces.set(name, { name, ...assignmentOf(ring.name, labels), ...steering, ...counts });
    }
  }

  get readyShards(): string[] {
    return this.shards.filter(({ ready }) => ready).map(({ name }) => name);
  }

  count({ namespace, labels, ownerReferences }: Described, main: boolean): void {
    const home = this.namespaces.get(namespace ?? '');
    if (namespace && !home) return;
    const object = assignmentOf(this.ring.name, labels);
    if (main && home && home.statedWeight === undefined) home.weight++;
    if (main && object.shard) this.held.set(object.shard, (this.held.get(object.shard) ?? 0) + 1);

    const isOrphan = !this.ready.has(object.shard ?? '');
    if (this.ring.sharding.key === 'Object') {
      // Whether a controlled object should have a label depends on its owner, so only one that has one is judged.
      if (isOrphan && (main || (object.shard && ownerReferences))) this.strays++;
    } else if (home) {
      if (isStray(object, home)) home.strays++;
      if (!home.draining && (isOrphan || isStray(object, home))) this.strays++;
    }
  }
}
