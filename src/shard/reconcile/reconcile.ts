/** One reconcile of one object, in a shard or in a unit test. */
import type { KubeClient } from '../../kube/client';
import { unlessNotFound } from '../../kube/errors';
import { type KubeObject, type ObjectRef, type OwnerReference, type Resource, apiVersionOf } from '../../kube/resource';
import type { Logger } from '../../runtime/log';
import { type CacheReader, namespaceFor, refTo } from '../cache/reader';
import type { ApplyOptions, Draft, ReconcileContext } from './context';
import { errorFields, withServerMessage } from '../errors';
import type { EventRecorder } from './events';
import { asStored } from '../kinds/define';
import type { ControllerOptions, ReconcileResult } from './options';
import { withoutRingLabels } from '../cache/ring-labels';
import type { Subject } from './subject';

export interface Reconciliation {
  readonly subject: Subject;
  readonly client: KubeClient;
  readonly caches: CacheReader;
  readonly events: Pick<EventRecorder, 'record'>;
  readonly fieldManager: string;
  readonly signal: AbortSignal;
  readonly log: Logger;
}

export async function reconcileOnce(
  options: ControllerOptions<KubeObject>,
  run: Reconciliation,
): Promise<ReconcileResult | undefined> {
  const { subject } = run;
  const { finalizer } = options;
  const [object, context] = [withoutRingLabels(subject.object), contextOf(run)];
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  if (!finalizer || !deletionTimestamp) {
    if (finalizer) await explained(subject.resource, subject.addFinalizer(finalizer.name));
    return (await options.reconcile(object, context)) ?? undefined;
  }
  if (!finalizers.includes(finalizer.name)) return undefined;
  const result = (await finalizer.cleanup(object, context)) ?? undefined;
  if (result?.requeueAfterMs === undefined) await explained(subject.resource, subject.removeFinalizer(finalizer.name));
  return result;
}

const explained = <T>(resource: Resource<object>, request: Promise<T>): Promise<T> =>
  request.catch((error: unknown) => {
    throw withServerMessage(error, resource);
  });

function contextOf({ subject, client, caches, events, fieldManager, signal, log }: Reconciliation): ReconcileContext {
  const home = subject.object.metadata.namespace;
  const ref = (resource: Resource<object>, name: string | ObjectRef) => refTo(resource, name, home);
  const write = async <T extends KubeObject>(resource: Resource<object>, request: Promise<T>) =>
    withoutRingLabels(subject.wrote(await explained(resource, request)));
  function complete(resource: Resource<object>, draft: Draft<object>, { owner }: ApplyOptions = {}) {
    const namespace = draft.metadata.namespace ?? namespaceFor(resource, {}, home);
    const ownerReferences = owner && [referenceTo(owner, namespace, subject)];
    return { ...draft, metadata: { ...draft.metadata, namespace, ownerReferences } };
  }

  return {
    signal,
    log,
    cache: caches.in(home),
    get: async (resource, name) =>
      unlessNotFound(explained(resource, client.get(asStored(resource), ref(resource, name))).then(withoutRingLabels)),
    async list(resource, given = {}) {
      const options = typeof given === 'string' ? { labelSelector: given } : given;
      const query = { namespace: namespaceFor(resource, options, home), labelSelector: options.labelSelector };
      return (await explained(resource, client.list(asStored(resource), query))).map(withoutRingLabels);
    },
    async create(resource, draft, options) {
      const query = { fieldManager, fieldValidation: 'Strict' };
      return write(resource, client.create(asStored(resource), complete(resource, draft, options), query));
    },
    apply: async (resource, draft, options) =>
      write(resource, client.apply(asStored(resource), complete(resource, draft, options), fieldManager)),
    patch: async (resource, name, patch) =>
      write(resource, client.patch(asStored(resource), ref(resource, name), patch)),
    async delete(resource, name) {
      await unlessNotFound(
        explained(resource, client.delete(asStored(resource), ref(resource, name))).then(() =>
          subject.listener?.deleted(resource, ref(resource, name)),
        ),
      );
    },
    patchStatus: (status) => explained(subject.resource, subject.patchStatus(status)),
    setCondition: (condition) => explained(subject.resource, subject.setCondition(condition)),
    recordEvent: (event) =>
      events.record(client, subject.resource, subject.object, event).catch((error: unknown) => {
        if (!signal.aborted) log.warn({ ...errorFields(error), reason: event.reason }, 'cannot record an Event');
      }),
  };
}

function referenceTo(owner: KubeObject, childNamespace: string | undefined, subject: Subject): OwnerReference {
  const { name, namespace, uid } = owner.metadata;
  // The garbage collector would find no such owner beside the child, and delete it.
  if (namespace !== undefined && namespace !== childNamespace) {
    throw new Error(`${namespace}/${name} cannot own an object outside its namespace`);
  }
  // The items of a list do not say what they are.
  const isSubject = uid === subject.object.metadata.uid;
  const { apiVersion, kind } = isSubject ? { ...subject.resource, apiVersion: apiVersionOf(subject.resource) } : owner;
  if (!apiVersion || !kind) throw new Error(`owner ${name} has no apiVersion and kind: read it with get()`);
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}
