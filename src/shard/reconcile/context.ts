/** What a reconcile works with. */
import type { KubeObject, ObjectMeta, ObjectRef, Resource } from '../../kube/resource';
import type { Logger } from '../../runtime/log';
import type { Cache, NamespaceOptions } from '../cache/reader';
import type { ConditionUpdate } from './conditions';
import type { EventOptions } from './events';

/** An object to write. Its namespace defaults to that of the object being reconciled. */
export type Draft<T extends object> = Partial<Omit<T, 'metadata'>> & {
  readonly metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'finalizers'>;
};

/** A JSON merge patch: any of the fields at any depth, and null to remove one. A list is replaced whole. */
export type MergePatch<T> = T extends readonly unknown[]
  ? Readonly<T>
  : T extends object
    ? { readonly [K in keyof T]?: MergePatch<T[K]> | null }
    : T;

/** A patch of an object's status, or any object if its type declares none. */
export type StatusPatch<T> = object & ('status' extends keyof T ? MergePatch<NonNullable<T['status']>> : object);

export interface ApplyOptions {
  /** Becomes its controller: it is reconciled when the object changes, and takes the object along when deleted. */
  readonly owner?: KubeObject;
}

export interface ListOptions extends NamespaceOptions {
  readonly labelSelector?: string;
}

/**
 * What a reconcile works with. A name is looked up in the namespace of the object being reconciled; for another, pass
 * `{ namespace, name }`. The objects that it returns lack the ring's labels, as does the one being reconciled.
 * Every call fails once `signal` has aborted, so nothing is written for an object that another shard may have.
 * For a function of your own that writes a typed status, this is `ReconcileContext<StatusPatch<Database>>`.
 */
export interface ReconcileContext<Status extends object = object> {
  /** Aborts when the object leaves this shard, the shard loses its Lease, or time is up. Pass it to anything slow. */
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly cache: Cache;
  /** Reads from the API server. Undefined if there is no such object. */
  readonly get: <T extends object>(
    resource: Resource<T>,
    name: string | ObjectRef,
  ) => Promise<(T & KubeObject) | undefined>;
  /** Reads from the API server. A string is a label selector. */
  readonly list: <T extends object>(
    resource: Resource<T>,
    options?: string | ListOptions,
  ) => Promise<(T & KubeObject)[]>;
  /** For what must be made only once. Fails with an `ApiError` whose `reason` is `AlreadyExists`. */
  readonly create: <T extends object>(
    resource: Resource<T>,
    draft: Draft<T>,
    options?: ApplyOptions,
  ) => Promise<T & KubeObject>;
  /** Creates or updates by server-side apply: fields that an earlier apply set, and this one leaves out, go. */
  readonly apply: <T extends object>(
    resource: Resource<T>,
    draft: Draft<T>,
    options?: ApplyOptions,
  ) => Promise<T & KubeObject>;
  /** A JSON merge patch. Put `metadata.resourceVersion` in it to make it conditional. */
  readonly patch: <T extends object>(
    resource: Resource<T>,
    name: string | ObjectRef,
    patch: object,
  ) => Promise<T & KubeObject>;
  /** Succeeds if the object is gone already. */
  readonly delete: (resource: Resource<object>, name: string | ObjectRef) => Promise<void>;
  /** Merges into the status of the object being reconciled. */
  // eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a method, so that any context fits `ReconcileContext`
  patchStatus(this: void, status: Status): Promise<void>;
  /** Sets one of its `status.conditions`, with `observedGeneration`. It writes only if that changes something. */
  readonly setCondition: (condition: ConditionUpdate) => Promise<void>;
  /** Records an Event about it. A failure to do so is logged, and does not fail the reconcile. */
  readonly recordEvent: (event: EventOptions) => Promise<void>;
}
