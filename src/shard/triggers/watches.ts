import type { KubeObject, ObjectRef, Resource } from '../../kube/resource';
import type { Cache } from '../cache/reader';
import { asStored } from '../kinds/define';
import type { Predicate } from './predicates';

export interface WatchOptions<T> {
  /**
   * The objects to reconcile when one of these comes, changes or goes. It is called with the old state and the new.
   * Those that are not on this shard are skipped.
   * @default - none: the objects are only kept in the cache
   */
  readonly map?: (object: T, cache: Cache) => Iterable<KubeObject | ObjectRef>;
  /** @default - every update counts */
  readonly predicate?: Predicate<T>;
  /**
   * A shared namespace, which every shard then watches.
   * @default - this shard's namespaces, if one of its controllers reconciles or owns the resource; otherwise all
   */
  readonly namespace?: string;
  /** @default - any labels */
  readonly labelSelector?: string;
}

/** An entry of a controller's `watches`. */
export interface Watch extends WatchOptions<KubeObject> {
  readonly resource: Resource;
}

/** Keeps a resource in the cache, and reconciles the objects that depend on it. */
export function watch<T extends object>(resource: Resource<T>, options: WatchOptions<T & KubeObject> = {}): Watch {
  return { ...(options as WatchOptions<KubeObject>), resource: asStored(resource) };
}
