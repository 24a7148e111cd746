/** `cdk8s-controller-sharding`: the constructs. */
export type { AutoscalingOptions } from './constructs/controller/autoscaler';
export { Code, type BundleOptions, type ImageOptions } from './constructs/code/code';
export {
  ControllerRing,
  type ControllerRingProps,
  Placement,
  type RingManifestProps,
  type RingResource,
  type ServiceAccountRef,
  ShardingKey,
} from './constructs/ring/controller-ring';
export { ControllerRingCrd } from './constructs/sharder/crd';
export type { Permission } from './constructs/controller/permissions';
export type { INamed, IWorkload } from './constructs/ring/member';
export type { MonitoringOptions, ScrapeOptions } from './constructs/monitoring/monitoring';
export type { NetworkPolicyOptions } from './constructs/sharder/network-policy';
export { ShardedController, type ShardedControllerProps } from './constructs/controller/sharded-controller';
export {
  type ISharder,
  LogLevel,
  Sharder,
  type SharderAttributes,
  type SharderProps,
} from './constructs/sharder/sharder';
export {
  type BuiltInCertificateOptions,
  type CertManagerOptions,
  type IssuerRef,
  WebhookCertificate,
} from './constructs/sharder/webhook-certificate';
export type { WorkloadProps } from './constructs/workload/deployment';
