/** `cdk8s-controller-sharding/shard`: what a sharded controller in TypeScript is written with. */
export { ApiError } from '../kube/errors';
export { LeaseLostError } from '../kube/election';
export type { Logger } from '../runtime/log';
export type { ConfigMap, KubeObject, ObjectMeta, ObjectRef, OwnerReference, Resource, Secret } from '../kube/resource';
export { type Cache, type Index, type NamespaceOptions, index } from './cache/reader';
export type { Condition, ConditionUpdate } from './reconcile/conditions';
export type { ApplyOptions, Draft, ListOptions, MergePatch, ReconcileContext, StatusPatch } from './reconcile/context';
export type { EventOptions } from './reconcile/events';
export { type DefinedResource, type Json, type Stored, defineResource } from './kinds/define';
export * from './kinds/built-in';
export type { ControllerOptions, Finalizer, ReconcileResult } from './reconcile/options';
export { TerminalError } from './errors';
export { type Predicate, annotationsChanged, generationChanged, labelsChanged } from './triggers/predicates';
export { Shard, type ShardOptions } from './shard';
export { type Watch, type WatchOptions, watch } from './triggers/watches';
