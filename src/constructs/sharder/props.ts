import type { Duration } from 'cdk8s';
import type { Code } from '../code/code';
import type { PropNames } from '../internal/unknown-props';
import type { MonitoringOptions } from '../monitoring/monitoring';
import { WORKLOAD_PROPS, type WorkloadProps } from '../workload/props';
import type { FlowControlOptions } from './flow-control';
import type { NetworkPolicyOptions } from './network-policy';
import type { WebhookCertificate } from './webhook-certificate';

export enum LogLevel {
  DEBUG = 'debug',
  INFO = 'info',
  WARN = 'warn',
  ERROR = 'error',
}

export interface SharderProps extends WorkloadProps {
  /**
   * What to run: the built-in sharder on another Node image, or an image built from this package's Dockerfile.
   * @default Code.fromBuiltInSharder()
   */
  readonly code?: Code;
  /**
   * Every replica serves admission for label rings, and one leads.
   * @default 2
   */
  readonly replicas?: number;
  /**
   * Whether to emit the ControllerRing CRD. Turn it off to put `ControllerRingCrd` in a chart of its own.
   * @default true
   */
  readonly createCrd?: boolean;
  /** @default LogLevel.INFO */
  readonly logLevel?: LogLevel;
  /**
   * How long the leader's Lease lasts, and so how long nothing moves after the leader crashes.
   * @default Duration.seconds(15)
   */
  readonly leaseDuration?: Duration;
  /**
   * How often every object is listed, to find what the watches missed.
   * @default Duration.minutes(5)
   */
  readonly sweepInterval?: Duration;
  /**
   * How many label writes may be in flight, over all rings. Those that hang do not count.
   * @default 32
   */
  readonly maxConcurrentWrites?: number;
  /**
   * Emits FlowSchemas and priority levels that keep the sharder's label writes apart from its own Leases, and from the
   * requests of all others. Pass `{}` for the defaults.
   * @default - none: it shares `workload-low` with every service account
   */
  readonly flowControl?: FlowControlOptions;
  /**
   * The port on which the pods serve the webhook. Use 10250 on a private GKE cluster, whose control plane reaches no
   * other unprivileged one. The Service's port stays 9443.
   * @default 9443
   */
  readonly webhookPort?: number;
  /**
   * Where the webhook's certificate comes from.
   * @default WebhookCertificate.builtIn()
   */
  readonly certificate?: WebhookCertificate;
  /**
   * How long a terminating pod goes on serving admission, while API servers learn that it has left the Service.
   * @default Duration.seconds(5)
   */
  readonly shutdownDelay?: Duration;
  /**
   * Emits a NetworkPolicy that allows ingress only on the webhook port and the metrics port. Pass `{}` for the
   * defaults.
   * @default - none
   */
  readonly networkPolicy?: NetworkPolicyOptions;
  /**
   * Set it for rings that are written by hand, or come from kubernetes-controller-sharding. It lets the sharder
   * write all Leases, Namespaces and mutating webhook configurations, so its token is then an administrator's. A
   * `ControllerRing` construct brings its own permissions, and does not need it.
   * @default false
   */
  readonly permitAnyRing?: boolean;
  /**
   * Whether to emit a ValidatingAdmissionPolicy that lets the sharder change nothing but its own labels on sharded
   * objects, and its own annotations on Namespaces. It needs Kubernetes 1.30, and also denies a patch to which another webhook adds a change.
   * @default false
   */
  readonly confineToLabels?: boolean;
  /**
   * Emits a ServiceMonitor, alert rules and a Grafana dashboard. Pass `{}` for all three.
   * @default - none
   */
  readonly monitoring?: MonitoringOptions;
}

/** @internal */
export const SHARDER_PROPS: PropNames<SharderProps> = {
  ...WORKLOAD_PROPS,
  code: true,
  replicas: true,
  createCrd: true,
  logLevel: true,
  leaseDuration: true,
  sweepInterval: true,
  maxConcurrentWrites: true,
  flowControl: true,
  webhookPort: true,
  certificate: true,
  shutdownDelay: true,
  networkPolicy: true,
  permitAnyRing: true,
  confineToLabels: true,
  monitoring: true,
};
