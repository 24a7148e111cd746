import type { Duration } from 'cdk8s';
import type { IApiResource, k8s } from 'cdk8s-plus-28';
import type { PropNames } from '../internal/unknown-props';
import type { ISharder } from '../sharder/sharder';
import type { SidecarOptions, SidecarPodOptions } from '../sidecar/props';
import type { PoolOptions } from './pools';

/** One reconciler of a controller. */
export interface RingResource {
  /** What it reconciles. */
  readonly resource: IApiResource;
  /**
   * What it creates and owns. If that is reconciled in turn, give it an entry of its own too.
   * @default - nothing
   */
  readonly controls?: IApiResource[];
  /**
   * In a sidecar ring by object: every shard sees and reconciles all of these. That is for a resource that other
   * objects refer to, such as an Issuer, and fits only if all shards come to the same result.
   * @default false
   */
  readonly shared?: boolean;
}

/** The unit that is assigned to a shard. */
export enum ShardingKey {
  /** A namespace, with every object in it, however deep its ownership goes. */
  NAMESPACE = 'Namespace',
  /**
   * An object, which may be cluster-scoped. In a sidecar ring it takes along all that it owns, at any depth. In a label
   * ring it takes along what it owns directly, as with the reference sharder, and no prop about placement applies.
   */
  OBJECT = 'Object',
}

/** How a namespace's shard is chosen. */
export enum Placement {
  /** By load. A namespace stays where it is until its shard leaves, or the ring is out of balance. */
  BALANCED = 'Balanced',
  /** By the namespace's name, on a consistent hash ring. */
  HASH = 'Hash',
}

/** What a namespace weighs, under Balanced placement. */
export enum WeightBy {
  /** Its number of main objects. */
  OBJECTS = 'Objects',
  /** The work that is done in it, over the last few minutes. `./shard` and the sidecar report that. */
  LOAD = 'Load',
}

export interface ControllerRingProps {
  readonly sharder: ISharder;
  /** The ring's name in the cluster, which also ends its label keys. At most 63 characters. */
  readonly name: string;
  /** One entry for each reconciler. */
  readonly resources: RingResource[];
  /**
   * Makes it a sidecar ring, for a controller that was not written to be sharded: a proxy in each member's pod shows
   * it only its shard's share. Pass `{}` for the defaults.
   * @default - a label ring
   */
  readonly sidecar?: SidecarOptions;
  /**
   * The namespaces to shard. The sharder's own and kube-system are left out, except that a sidecar ring and
   * `ShardingKey.OBJECT` use a selector as it is written.
   * @default - all others; in a sidecar ring, all
   */
  readonly namespaceSelector?: k8s.LabelSelector;
  /** @default ShardingKey.NAMESPACE */
  readonly key?: ShardingKey;
  /** @default Placement.BALANCED */
  readonly placement?: Placement;
  /** @default WeightBy.OBJECTS */
  readonly weightBy?: WeightBy;
  /**
   * Namespaces that have the same value of this label share a shard. It needs `Placement.BALANCED`.
   * @default - every namespace is placed on its own
   */
  readonly groupByLabel?: string;
  /**
   * How long the set of shards must stay unchanged before any namespace moves off a live shard. In a sidecar
   * ring, a new shard gets its share once it has been at work for this long.
   * @default - 15 s, but in a label ring about 3 s for a plain scale-out
   */
  readonly settleTime?: Duration;
  /**
   * How long to wait after a drain before the new shard gets the namespace. The old shard's last writes must arrive
   * within this time. Only label rings use it.
   * @default Duration.seconds(2)
   */
  readonly quietPeriod?: Duration;
  /**
   * How long a handover waits for the next acknowledgement before the namespace returns to its old shard. Make it
   * longer than your longest reconcile. Only label rings use it.
   * @default Duration.seconds(60)
   */
  readonly drainTimeout?: Duration;
  /**
   * How long a shard without a pod keeps its namespaces. In a label ring that is for pods that come back under the
   * same name. In a sidecar ring, zero means the default.
   * @default - 5 minutes in a sidecar ring; in a label ring 60 s if a StatefulSet is a member, and otherwise none
   */
  readonly rejoinTime?: Duration;
}

/** @internal */
export const RING_PROPS: PropNames<ControllerRingProps> = {
  sharder: true,
  name: true,
  resources: true,
  sidecar: true,
  namespaceSelector: true,
  key: true,
  placement: true,
  weightBy: true,
  groupByLabel: true,
  settleTime: true,
  quietPeriod: true,
  drainTimeout: true,
  rejoinTime: true,
};

export interface RingManifestProps {
  readonly sharder: ISharder;
  /** A YAML or JSON file, absolute or relative to the working directory. Objects of other kinds are ignored. */
  readonly path: string;
  /**
   * Which ring to take.
   * @default - the only one in the file
   */
  readonly name?: string;
  /**
   * How the sidecar runs, if the ring has `spec.sidecar`.
   * @default - the defaults of each option
   */
  readonly sidecar?: SidecarPodOptions;
}

/** @internal */
export const MANIFEST_PROPS: PropNames<RingManifestProps> = {
  sharder: true,
  path: true,
  name: true,
  sidecar: true,
};

export interface MemberOptions {
  /**
   * How many shards the workload runs. If a sidecar ring's manifest shows no election, a number above 1 goes into the
   * ring, and the sharder scales the workload once no unsharded replica is left.
   * @default - its own `replicas`; with `sidecar.observe`, 1
   */
  readonly replicas?: number;
  /**
   * The name of the controller's container. A sidecar ring needs it if the pod has several.
   * @default - the only one; in a label ring, all
   */
  readonly container?: string;
  /**
   * Gives the workload only some of the namespaces, as for a canary or a large tenant.
   * @default - it shares all that no pool selects
   */
  readonly pool?: PoolOptions;
}
