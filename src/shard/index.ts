/** `cdk8s-controller-sharding/shard`: what a sharded controller in TypeScript is written with. */
export { ApiError } from '../kube/errors';
export { LeaseLostError } from '../kube/election';
export type { Logger } from '../runtime/log';
export type { ConfigMap, KubeObject, ObjectMeta, OwnerReference, Resource, Secret } from '../kube/resource';
export { configMaps, secrets } from '../kube/resource';
export type { ApplyOptions, Draft, ReconcileContext } from './context';
export { type ControllerOptions, type ReconcileResult, TerminalError } from './controller';
export { Shard, type ShardOptions } from './shard';
