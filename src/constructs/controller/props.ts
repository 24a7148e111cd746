import type { Duration } from 'cdk8s';
import type { ContainerPort, Probe } from 'cdk8s-plus-28';
import type { Code } from '../code/code';
import type { PropNames } from '../internal/unknown-props';
import type { ScrapeOptions } from '../monitoring/monitoring';
import type { ControllerRing } from '../ring/controller-ring';
import type { PoolOptions } from '../ring/pools';
import type { LogLevel } from '../sharder/props';
import { WORKLOAD_PROPS, type WorkloadProps } from '../workload/props';
import type { AutoscalingOptions } from './autoscaler';
import type { ControllerNetworkPolicyOptions } from './network-policy';
import type { Permission } from './permissions';

export interface ShardedControllerProps extends WorkloadProps {
  readonly ring: ControllerRing;
  readonly code: Code;
  /**
   * The name of the Deployment and of its service account. At most 46 characters, so that pod names fit in a label.
   * @default - the ring's
   */
  readonly name?: string;
  /**
   * How many shards there are.
   * @default - 2, unless there is `autoscaling`; 1 with `sidecar.observe`
   */
  readonly replicas?: number;
  /**
   * Lets a HorizontalPodAutoscaler set the number of shards, in place of `replicas`. In a sidecar ring it scales in
   * after 30 minutes of lower load, by one shard in 10 minutes.
   * @default - a fixed number
   */
  readonly autoscaling?: AutoscalingOptions;
  /**
   * Gives this controller only some of the namespaces, as for a canary or a large tenant. Give it a `name` too.
   * @default - it shares all that no pool selects
   */
  readonly pool?: PoolOptions;
  /**
   * What the controller may do besides working on the ring's resources and holding its Lease.
   * @default - nothing
   */
  readonly permissions?: Permission[];
  /**
   * Emits a PodMonitor for `/metrics` on port 8081, where `./shard` serves it. Pass `{}` for the defaults.
   * @default - none
   */
  readonly monitoring?: ScrapeOptions;
  /**
   * The container's arguments. Kubernetes expands `$(SHARD_RING)`, `$(SHARD_NAME)` and `$(SHARD_LEASE_NAMESPACE)`.
   * @default - none
   */
  readonly args?: string[];
  /**
   * The ports that the controller serves, besides 8081. The construct can be the `selector` of a cdk8s-plus Service.
   * @default - none
   */
  readonly ports?: ContainerPort[];
  /**
   * Sets the variable `SHARD_LOG_LEVEL`, which `./shard` reads. Give it to any other program in `args`.
   * @default - not set, which `./shard` takes as `LogLevel.INFO`
   */
  readonly logLevel?: LogLevel;
  /**
   * Emits a NetworkPolicy that allows ingress only on `ports` and the metrics ports. Pass `{}` for the defaults.
   * @default - none
   */
  readonly networkPolicy?: ControllerNetworkPolicyOptions;
  /**
   * It should pass only while the shard holds its Lease. A probe's port defaults to 8081.
   * @default - `/readyz` for a bundle in a label ring, and otherwise none
   */
  readonly readiness?: Probe;
  /** @default - `/healthz` for a bundle in a label ring, and otherwise none */
  readonly liveness?: Probe;
  /**
   * How long a new pod must be ready before a rollout takes an old one away. In a label ring it has to be below the
   * ring's `settleTime`, or a rolling update would drain.
   * @default - 0 with a readiness probe or a sidecar; otherwise 5 s for the pod to acquire its Lease, kept below `settleTime`
   */
  readonly minReady?: Duration;
}

/** @internal */
export const CONTROLLER_PROPS: PropNames<ShardedControllerProps> = {
  ...WORKLOAD_PROPS,
  ring: true,
  code: true,
  name: true,
  replicas: true,
  autoscaling: true,
  pool: true,
  permissions: true,
  monitoring: true,
  args: true,
  ports: true,
  logLevel: true,
  networkPolicy: true,
  readiness: true,
  liveness: true,
  minReady: true,
};
