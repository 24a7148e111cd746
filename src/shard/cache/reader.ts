/** Reads from a shard's caches, by name or by index. */
import { resourceId } from '../../api/ring/schema';
import type { Informer } from '../../kube/informer';
import { type KubeObject, type ObjectRef, type Resource, keyOf, versionOf } from '../../kube/resource';
import { type CacheSpec, versionedId } from './plan';
import { asStored } from '../kinds/define';
import { withoutRingLabels } from './ring-labels';

/** A way to look cached objects up by something other than their names. */
export interface Index<T> {
  readonly resource: Resource;
  valuesOf(object: T): string | readonly string[] | undefined;
}

/** Declare it once, outside a reconcile. It is built on its first use, and then kept current. */
export function index<T extends object>(
  resource: Resource<T>,
  valuesOf: (object: T & KubeObject) => string | readonly string[] | undefined,
): Index<T & KubeObject> {
  return { resource: asStored(resource), valuesOf };
}

export interface NamespaceOptions {
  /** @default - that of the object being reconciled or mapped */
  readonly namespace?: string;
  /** @default - true for a cluster-scoped object, and in the `map` of a shared namespace */
  readonly allNamespaces?: boolean;
}

/**
 * The objects that this shard reconciles, and those of its `watches`. It can lag behind the API server, also just after
 * a move, so ask the server before you act on an object's absence. Do not modify what it returns.
 */
export interface Cache {
  readonly get: <T extends object>(resource: Resource<T>, name: string | ObjectRef) => (T & KubeObject) | undefined;
  readonly list: <T extends object>(resource: Resource<T>, options?: NamespaceOptions) => (T & KubeObject)[];
  /** The objects that have this value in the index. */
  readonly find: <T>(index: Index<T>, value: string, options?: NamespaceOptions) => T[];
}

export type Store = Pick<Informer<KubeObject>, 'get' | 'values' | 'events'>;
export type CachedResource = CacheSpec & { readonly informer: Store };

/** Where a call looks, unless it says otherwise. Undefined is everywhere. */
export function namespaceFor(
  { namespaced = true }: Resource<object>,
  { namespace, allNamespaces }: NamespaceOptions,
  fallback: string | undefined,
): string | undefined {
  return namespaced && !allNamespaces ? (namespace ?? fallback) : undefined;
}

export function refTo(resource: Resource<object>, name: string | ObjectRef, fallback: string | undefined): ObjectRef {
  const ref = typeof name === 'string' ? { name } : name;
  return { name: ref.name, namespace: namespaceFor(resource, ref, fallback) };
}

type ValuesOf = Pick<Index<KubeObject>, 'valuesOf'>;
const BY_NAMESPACE: ValuesOf = { valuesOf: ({ metadata }) => metadata.namespace };

/** The keys of one store's objects, by value and then by namespace. */
class Lookup {
  private readonly keys = new Map<string, Set<string>>();

  constructor(
    store: Store,
    private readonly valuesOf: (object: KubeObject) => readonly string[],
  ) {
    for (const object of store.values()) this.update(keyOf(object.metadata), object, undefined);
    // Ahead of the controllers' listeners, whose mappings read it.
    store.events.prependListener('change', (key, current, previous) => this.update(key, current, previous));
  }

  find(value: string, namespace: string | undefined): Iterable<string> {
    return this.keys.get(`${namespace ?? ''}/${value}`) ?? [];
  }

  private update(key: string, current: KubeObject | undefined, previous: KubeObject | undefined): void {
    for (const entry of this.entriesOf(previous)) {
      this.keys.get(entry)?.delete(key);
      if (this.keys.get(entry)?.size === 0) this.keys.delete(entry);
    }
    for (const entry of this.entriesOf(current)) this.keys.set(entry, (this.keys.get(entry) ?? new Set()).add(key));
  }

  private entriesOf(object: KubeObject | undefined): string[] {
    if (!object) return [];
    return this.valuesOf(object).flatMap((value) => [`/${value}`, `${object.metadata.namespace ?? ''}/${value}`]);
  }
}

/** An index that is declared inside a reconcile is a new one each time, and would never be freed. */
const MOST_INDEXES = 100;

export class CacheReader {
  private readonly lookups = new Map<Store, Map<ValuesOf, Lookup>>();

  /** @param onError - told of an index that throws for an object, which is then left out of it */
  constructor(
    private readonly caches: readonly CachedResource[],
    private readonly onError: (error: unknown, object: KubeObject) => void,
  ) {}

  /** With that namespace as the default of each call. */
  in(fallback: string | undefined): Cache {
    const get = (resource: Resource<object>, name: string | ObjectRef) => {
      const key = keyOf(refTo(resource, name, fallback));
      return this.read(resource, () => [key])[0];
    };
    const list = (resource: Resource<object>, options: NamespaceOptions = {}) => {
      const namespace = namespaceFor(resource, options, fallback);
      return this.read(resource, (store) =>
        namespace === undefined
          ? [...store.values()].map(({ metadata }) => keyOf(metadata))
          : this.lookup(store, BY_NAMESPACE).find(namespace, undefined),
      );
    };
    const find = (by: Index<KubeObject>, value: string, options: NamespaceOptions = {}) =>
      this.read(by.resource, (store) =>
        this.lookup(store, by).find(value, namespaceFor(by.resource, options, fallback)),
      );
    return { get, list, find } as Cache;
  }

  /** A resource can be in several caches, such as the shard's own and a shared namespace's. The newest copy counts. */
  private read(resource: Resource<object>, keysIn: (store: Store) => Iterable<string>): KubeObject[] {
    const id = versionedId(resource);
    const stores = this.caches.filter((cache) => !cache.metadataOnly && versionedId(cache.resource) === id);
    if (stores.length === 0) {
      throw new Error(`${resourceId(resource)} is not in the cache: add it to watches, or read it with get or list`);
    }
    const found = new Map<string, KubeObject>();
    for (const { informer } of stores) {
      for (const key of keysIn(informer)) {
        const object = informer.get(key);
        const other = found.get(key);
        if (object && (!other || versionOf(object.metadata) > versionOf(other.metadata))) found.set(key, object);
      }
    }
    return [...found.values()].map(withoutRingLabels);
  }

  private lookup(store: Store, by: ValuesOf): Lookup {
    const ofStore = this.lookups.get(store) ?? new Map<ValuesOf, Lookup>();
    if (!ofStore.has(by) && ofStore.size >= MOST_INDEXES) {
      throw new Error(`a resource has over ${MOST_INDEXES} indexes: call index() once, outside a reconcile`);
    }
    const lookup = ofStore.get(by) ?? new Lookup(store, (object) => this.valuesOf(by, object));
    this.lookups.set(store, ofStore.set(by, lookup));
    return lookup;
  }

  private valuesOf(by: ValuesOf, object: KubeObject): string[] {
    try {
      return [by.valuesOf(withoutRingLabels(object)) ?? []].flat();
    } catch (error) {
      this.onError(error, object);
      return [];
    }
  }
}
