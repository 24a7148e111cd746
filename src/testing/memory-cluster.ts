import { EventEmitter } from 'node:events';
import { matchesSelector, parseSelector } from '../api/selector';
import { KubeClient } from '../kube/client';
import { type KubeObject, type ObjectMeta, type ObjectRef, type Resource, apiVersionOf, keyOf } from '../kube/resource';
import type { Logger } from '../runtime/log';
import { type CacheSpec, planCaches } from '../shard/cache/plan';
import { CacheReader, type CachedResource, type Store, refTo } from '../shard/cache/reader';
import type { StatusPatch } from '../shard/reconcile/context';
import type { EventOptions } from '../shard/reconcile/events';
import { asStored } from '../shard/kinds/define';
import { type ControllerOptions, type ReconcileResult, checkedOptions } from '../shard/reconcile/options';
import { reconcileOnce } from '../shard/reconcile/reconcile';
import { Subject } from '../shard/reconcile/subject';
import { MemoryApi, type Write } from './memory-api';

/** An object as a test writes it. The rest of its metadata is filled in, and its namespace is `default`. */
export type TestObject<T> = Partial<Omit<T, 'metadata'>> & { readonly metadata: Partial<ObjectMeta> & ObjectRef };

/** What one reconcile did. */
export interface Reconciled<T> {
  /** What it returned. */
  readonly result: ReconcileResult | undefined;
  /** In order, without its Events. */
  readonly writes: readonly Write[];
  readonly events: readonly EventOptions[];
  /** The object afterwards. Undefined if it has gone. */
  readonly object: T | undefined;
}

const ignore = () => undefined;
const SILENT: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => SILENT };
const keyIn = (resource: Resource<object>, name: string | ObjectRef) => keyOf(refTo(resource, name, 'default'));

/**
 * Objects in memory, to run a reconcile against in a unit test. It has no schemas, defaults, admission or garbage
 * collection, and an apply replaces a list whole. A plain name is looked up in the namespace `default`.
 */
export class MemoryCluster {
  private readonly api = new MemoryApi();

  /** Stores the object, in place of any of that name. */
  add<T extends object>(resource: Resource<T>, object: TestObject<T>): T & KubeObject {
    const ref = refTo(resource, object.metadata, 'default');
    const type = { apiVersion: apiVersionOf(resource), kind: resource.kind };
    const whole = { ...object, ...type, metadata: { ...object.metadata, ...ref } };
    return this.api.store(this.objectsOf(resource), keyOf(ref), whole) as T & KubeObject;
  }

  get<T extends object>(resource: Resource<T>, name: string | ObjectRef): (T & KubeObject) | undefined {
    return this.objectsOf(resource).get(keyIn(resource, name)) as (T & KubeObject) | undefined;
  }

  /** An object that has finalizers stays, with a `deletionTimestamp`. */
  delete(resource: Resource<object>, name: string | ObjectRef): void {
    this.api.remove(this.objectsOf(resource), keyIn(resource, name));
  }

  /**
   * Reconciles a stored object once, as a shard would, with its finalizer. The cache has the objects as they were at
   * the start. Rejects with whatever the reconcile throws; what it wrote until then stays.
   */
  async reconcile<T extends object>(
    resource: Resource<T>,
    controller: ControllerOptions<T & KubeObject, StatusPatch<T>>,
    name: string | ObjectRef,
  ): Promise<Reconciled<T & KubeObject>> {
    const options = checkedOptions(resource, controller);
    const object = this.get(resource, name);
    if (!object) throw new Error(`there is no ${resource.kind} ${keyIn(resource, name)}: add it first`);
    const events: EventOptions[] = [];
    const run = new AbortController();
    const client = new KubeClient(this.api, { signal: run.signal });
    const specs = planCaches([{ resource: asStored(resource), owns: controller.owns, watches: controller.watches }]);
    const writes = (this.api.writes = []);
    const result = await reconcileOnce(options, {
      subject: new Subject(client, asStored(resource), object, object),
      client,
      caches: new CacheReader(
        [...specs.values()].map((spec) => this.snapshotOf(spec)),
        (error) => {
          throw error;
        },
      ),
      events: { record: (_client, _resource, _object, event) => Promise.resolve(void events.push(event)) },
      fieldManager: 'test',
      signal: run.signal,
      log: SILENT,
    }).finally(() => run.abort(new Error('the reconcile has ended')));
    return { result, writes, events, object: this.get(resource, name) };
  }

  private snapshotOf(spec: CacheSpec): CachedResource {
    const selector = parseSelector(spec.labelSelector ?? '');
    const isSelected = ({ namespace, labels }: ObjectMeta) =>
      namespace === (spec.namespace ?? namespace) && matchesSelector(selector, labels);
    const objects = new Map([...this.objectsOf(spec.resource)].filter(([, { metadata }]) => isSelected(metadata)));
    const informer: Store = {
      get: (key) => objects.get(key),
      values: () => objects.values(),
      events: new EventEmitter(),
    };
    return { ...spec, informer };
  }

  private objectsOf({ group, resource }: Resource<object>) {
    return this.api.objectsOf(group, resource);
  }
}
