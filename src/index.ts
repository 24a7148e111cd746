/** `cdk8s-controller-sharding`: the constructs. */
export { Code } from './constructs/code/code';
export { BundleLoader, type BundleOptions, type ImageOptions, type ProgramOptions } from './constructs/code/options';
export type { AutoscalingOptions } from './constructs/controller/autoscaler';
export type { ControllerNetworkPolicyOptions } from './constructs/controller/network-policy';
export type { Permission } from './constructs/controller/permissions';
export type { ShardedControllerProps } from './constructs/controller/props';
export { ShardedController } from './constructs/controller/sharded-controller';
export type { MonitoringOptions, ScrapeOptions } from './constructs/monitoring/monitoring';
export {
  type CertManagerPresetOptions,
  type FluxPresetOptions,
  type GatewayApiOptions,
  type KubeControllerManagerPresetOptions,
  type OperatorPresetOptions,
  type Preset,
  Presets,
} from './constructs/presets';
export { ControllerRing, type ServiceAccountRef } from './constructs/ring/controller-ring';
export type { PoolOptions } from './constructs/ring/pools';
export {
  type ControllerRingProps,
  type MemberOptions,
  Placement,
  type RingManifestProps,
  type RingResource,
  ShardingKey,
  WeightBy,
} from './constructs/ring/props';
export { type INamed, type IWorkload, Workload } from './constructs/ring/workload';
export { ControllerRingCrd } from './constructs/sharder/crd';
export type { FlowControlOptions } from './constructs/sharder/flow-control';
export type { NetworkPolicyOptions } from './constructs/sharder/network-policy';
export { LogLevel, type SharderProps } from './constructs/sharder/props';
export { type ISharder, Sharder, type SharderAttributes } from './constructs/sharder/sharder';
export {
  type BuiltInCertificateOptions,
  type CertManagerOptions,
  type IssuerRef,
  WebhookCertificate,
} from './constructs/sharder/webhook-certificate';
export type { LeaseRef, SharedWrite, SidecarOptions, SidecarPodOptions } from './constructs/sidecar/props';
export type { WorkloadProps } from './constructs/workload/props';
