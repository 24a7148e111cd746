import { assignmentOf } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { matchesSelector } from '../../api/selector';
import { isExcludedNamespace } from '../../api/ring/topology';
import { isConflict, messageOf, unlessNotFound } from '../../kube/errors';
import { type ObjectMeta, type ObjectRef, nameIs, namespaces } from '../../kube/resource';
import { HashRing } from '../../placement/hash-ring';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { describeObject, shardedObject } from '../labels/objects';
import { RefusalError } from '../labels/refusal';
import { PRIORITY } from '../labels/writer';
import { HoldLostError } from '../leases/holds';
import type { ShardingOptions } from '../ring-kind';
import { type ObjectStep, nextObjectStep, objectKey } from './step';

interface Pending {
  readonly resource: ShardedResource;
  readonly ref: ObjectRef;
  /** Undefined once a write has shown it to be stale. */
  read: ObjectMeta | undefined;
  failure?: unknown;
}

const REPORT_AFTER_FAILURES = 3;
/** Beyond this many, objects are left to the next sweep: memory must not grow with them. */
const MAX_PENDING = 2000;

/** Moves single objects to the shard that they hash to, and retries those that fail. */
export class ObjectReconciler implements Runnable {
  private readonly pending = new Map<string, Pending>();
  private readonly queue: WorkQueue;
  private hashRing: HashRing;
  /** Changes only with the set of shards, as only that makes an acknowledgement stale. */
  private drainId = '';

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
  ) {
    this.hashRing = new HashRing([], options.hash);
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: context.config.maxConcurrentWrites,
      backoff: { initialMs: 50, maxMs: 15_000 },
      process: (key) => this.reconcile(key),
      onError: (key, error, failures) => {
        if (isConflict(error) || error instanceof HoldLostError) return;
        warnOnError(context, 'cannot label an object', { object: key })(error);
        options.onError(error);
        const pending = this.pending.get(key);
        if (pending && failures >= REPORT_AFTER_FAILURES) pending.failure = error;
      },
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  hashOver(shards: readonly string[]): void {
    this.hashRing = new HashRing(shards, this.options.hash);
    this.drainId = String(+this.context.clock.date());
    this.context.metrics.calculations.inc({ controllerring: this.options.ring.name });
  }

  async isCovered(resource: ShardedResource, { namespace: name, labels }: ObjectMeta): Promise<boolean> {
    const { ring, namespaces: cache } = this.options;
    if (name === undefined) return !isExcludedNamespace(ring.namespaceSelector, resource, labels);
    const namespace = cache.get(name) ?? (await unlessNotFound(this.context.client.get(namespaces, { name })));
    return !!namespace && matchesSelector(ring.namespaceSelector, namespace.metadata.labels);
  }

  /** Undefined if the object is where it belongs, or belongs nowhere. */
  stepOf(resource: ShardedResource, object: ObjectMeta): ObjectStep | undefined {
    const { ring, leases } = this.options;
    const key = objectKey(ring.resources, resource, object);
    if (key === undefined) return undefined;
    const current = { ...assignmentOf(ring.name, object.labels), main: resource.main };
    return nextObjectStep(current, this.hashRing.shardFor(key), leases.membership);
  }

  /** Resolves with whether it succeeded. If not, the object is enqueued. */
  async relabelNow(resource: ShardedResource, object: ObjectMeta): Promise<boolean> {
    try {
      await this.write(resource, object);
      return true;
    } catch {
      this.enqueue(resource, object, undefined);
      return false;
    }
  }

  /** @param read - its metadata, if that is believed to be current */
  enqueue(resource: ShardedResource, { namespace, name }: ObjectRef, read: ObjectMeta | undefined): void {
    if (this.pending.size >= MAX_PENDING) return;
    const key = describeObject({ resource, namespace, name });
    this.pending.set(key, { ...this.pending.get(key), resource, ref: { namespace, name }, read });
    this.queue.add(key);
  }

  failures(): string[] {
    const failing = [...this.pending].filter(([, { failure }]) => failure && !(failure instanceof RefusalError));
    return failing.map(([key, { failure }]) => `At ${key}: ${messageOf(failure)}`);
  }

  refusals(): RefusalError[] {
    return [...this.pending.values()].map(({ failure }) => failure).filter((error) => error instanceof RefusalError);
  }

  private async reconcile(key: string): Promise<undefined> {
    const pending = this.pending.get(key);
    if (!pending) return;
    const { resource, ref, read } = pending;
    pending.read = undefined;
    // By a list, as the sharder is not allowed to get.
    const query = { namespace: ref.namespace, fieldSelector: nameIs(ref.name), metadataOnly: true };
    const object = read ?? (await this.context.client.list(resource, query))[0]?.metadata;
    if (object && (await this.isCovered(resource, object))) await this.write(resource, object);
    if (this.pending.get(key) === pending) this.pending.delete(key);
  }

  private async write(resource: ShardedResource, metadata: ObjectMeta): Promise<void> {
    const { ring, writer, leases } = this.options;
    const { write, hold } = this.stepOf(resource, metadata) ?? {};
    if (!write) return;
    const object = shardedObject(ring.name, resource, metadata);
    const held = hold === undefined ? [] : [hold];
    try {
      for (const shard of held) {
        leases.holds.claim(object.uid, shard);
        await leases.holds.acquire(shard);
      }
      const priority = hold ? PRIORITY.failover : object.shard === undefined ? PRIORITY.repair : PRIORITY.handover;
      const options = { priority, drainId: this.drainId, guard: () => leases.holds.assertHeld(held) };
      await unlessNotFound(writer.labelObject(object, write, options));
    } finally {
      leases.holds.dropClaims(object.uid);
    }
  }
}
