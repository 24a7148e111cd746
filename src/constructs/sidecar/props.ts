import type { Duration } from 'cdk8s';
import type { ContainerResources, IApiResource, k8s } from 'cdk8s-plus-28';
import type { Code } from '../code/code';
import type { ScrapeOptions } from '../monitoring/monitoring';
import type { LogLevel } from '../sharder/props';

export interface LeaseRef {
  readonly namespace: string;
  readonly name: string;
}

export interface SharedWrite {
  readonly resource: IApiResource;
  readonly namespace: string;
}

/** How the sidecar runs in each member's pod. */
export interface SidecarPodOptions {
  /**
   * What to run: the built-in sidecar on another Node image, or an image built from this package's Dockerfile.
   * @default Code.fromBuiltInSidecar()
   */
  readonly code?: Code;
  /**
   * Requests and limits. Each of `cpu`, `memory` and `ephemeralStorage` that you give replaces its default.
   * @default - requests of 100m and 100 MiB; a limit of 256 MiB
   */
  readonly resources?: ContainerResources;
  /**
   * Where the controller reaches the sidecar, on loopback.
   * @default 18443
   */
  readonly port?: number;
  /**
   * Where the sidecar answers probes and serves `/metrics`.
   * @default 18081
   */
  readonly healthPort?: number;
  /**
   * How long a shard's Lease lasts. The sidecar lengthens it for a controller whose own leader election is slower.
   * @default Duration.seconds(15)
   */
  readonly leaseDuration?: Duration;
  /**
   * Whether `kubernetes.default.svc` leads the controller to the sidecar too. Turn it off only if a second client in the
   * controller calls that name with a CA or a client certificate of its own. That client is then not filtered or fenced.
   * @default true
   */
  readonly redirectByName?: boolean;
  /** @default LogLevel.INFO */
  readonly logLevel?: LogLevel;
  /**
   * Replaces the sidecar's user and group: pass `{}` on OpenShift, which picks them itself. The settings that Pod
   * Security `restricted` requires stay, unless you set them here.
   * @default - user and group 65532, unless a `ShardedController` has `platformAssignsUser`
   */
  readonly securityContext?: k8s.SecurityContext;
  /**
   * Emits a PodMonitor for the sidecars of each member. Pass `{}` for the defaults.
   * @default - none
   */
  readonly monitoring?: ScrapeOptions;
  /**
   * The names of Services whose callers may reach any shard. Synth stops at any other that selects a member's pods,
   * unless it is headless, only for metrics or for a webhook.
   * @default - none
   */
  readonly sharedServices?: string[];
  /**
   * The names of Services for webhooks that the controller registers at run time. They are pointed at a copy of the
   * member that sees everything and never leads.
   * @default - those that the app's webhook configurations, CRDs and APIServices name
   */
  readonly webhookServices?: string[];
}

/** What the sidecars let the controller do, and how they run. */
export interface SidecarOptions extends SidecarPodOptions {
  /**
   * A Lease with which the controller elects its leader. Naming it spares the shards one restart at the install.
   * @default - the sidecars learn the controller's election Leases from its requests
   */
  readonly leaderElectionLease?: LeaseRef;
  /**
   * Whether the controller does nothing until it leads. If so, a rollout starts a new pod beside the old one, to take
   * its shard over. If not, it replaces one pod at a time, with no extra pod.
   * @default - true with `leaderElectionLease`, and otherwise false
   */
  readonly electsLeader?: boolean;
  /**
   * The names of Leases that always pass to the API server. The ring's conditions say so if one is needed here.
   * @default - the sidecars tell elections from locks and heartbeats by themselves
   */
  readonly passedLeases?: string[];
  /**
   * How many shards there are, in a ring whose pods join only through `grantMembership`.
   * @default - one for each replica of each member
   */
  readonly shards?: number;
  /**
   * Namespaces in which every shard sees the controlled resources, such as the Secrets of cluster-wide issuers.
   * @default - none
   */
  readonly sharedNamespaces?: string[];
  /**
   * The cluster-scoped resources that every shard may write. For any, use
   * `ApiResource.custom({ apiGroup: '*', resourceType: '*' })`.
   * @default - none
   */
  readonly clusterScopedWrites?: IApiResource[];
  /**
   * The resources that every shard may write in one namespace, such as a Secret in the controller's own. Every shard
   * also sees them there, unless they are main resources.
   * @default - none
   */
  readonly sharedWrites?: SharedWrite[];
  /**
   * Lets a shard write into other shards' namespaces, for a controller that applies manifests anywhere.
   * @default false
   */
  readonly crossNamespaceWrites?: boolean;
  /**
   * Runs one replica, filters and refuses nothing, and records what the controller watches and writes, for
   * `shardctl suggest`. The ring's `resources` may then be empty.
   * @default false
   */
  readonly observe?: boolean;
}
