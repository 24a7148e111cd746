import { assignmentOf } from '../../api/labels';
import { type ObjectMove, nextObjectMove, objectKey } from './step';
import { HashRing } from '../../placement/hash-ring';
import { isConflict, messageOf, unlessNotFound } from '../../kube/errors';
import { WorkQueue } from '../../runtime/queue';
import type { ObjectMeta, ObjectRef } from '../../kube/resource';
import { type Context, warnOnError } from '../context';
import type { ShardedResource } from '../rings/catalog';
import { LabelWriter } from '../labels/writer';
import type { Term } from '../leader';
import { FenceLostError } from '../leases/shard-leases';
import { PRIORITY } from '../namespaces/reconciler';
import { describeObject } from '../namespaces/list-objects';
import type { ShardingOptions } from '../ring-kind';

interface Pending {
  readonly resource: ShardedResource;
  readonly ref: ObjectRef;
  /** Undefined once a write has shown it to be stale. */
  read: ObjectMeta | undefined;
  failure?: string;
}

const REPORT_AFTER_FAILURES = 3;
/** Beyond this many, objects are left to the next sweep: memory must not grow with them. */
const MAX_PENDING = 2000;

/** Moves single objects of an Object ring, and tries again those that fail. */
export class ObjectMover {
  private readonly pending = new Map<string, Pending>();
  private readonly writer: LabelWriter;
  private readonly queue: WorkQueue;
  private hashRing: HashRing;

  constructor(
    private readonly context: Context,
    private readonly term: Term,
    private readonly options: ShardingOptions,
    private readonly covers: (resource: ShardedResource, object: ObjectMeta) => Promise<boolean>,
  ) {
    this.hashRing = new HashRing([], term.hash);
    this.writer = new LabelWriter(context, options.ring.name, term);
    this.queue = new WorkQueue({
      concurrency: context.config.maxConcurrentWrites,
      backoff: { initialMs: 50, maxMs: 15_000 },
      process: (key) => this.process(key),
      onError: (key, error, failures) => {
        if (isConflict(error) || error instanceof FenceLostError) return;
        warnOnError(context, 'cannot label an object', { object: key })(error);
        options.onError(error);
        const pending = this.pending.get(key);
        if (pending && failures >= REPORT_AFTER_FAILURES) pending.failure = `At ${key}: ${messageOf(error)}`;
      },
    });
  }

  hashOver(shards: readonly string[]): void {
    this.hashRing = new HashRing(shards, this.term.hash);
    this.context.metrics.calculations.inc({ controllerring: this.options.ring.name });
  }

  /** Undefined if the object is where it belongs, or belongs nowhere. */
  moveOf(resource: ShardedResource, object: ObjectMeta): ObjectMove | undefined {
    const { ring, membership } = this.options;
    const key = objectKey(ring.resources, resource, object);
    if (key === undefined) return undefined;
    const current = { ...assignmentOf(ring.name, object.labels), main: resource.main };
    return nextObjectMove(current, this.hashRing.shardFor(key), membership());
  }

  /** Resolves with whether the first try succeeded. */
  async mend(resource: ShardedResource, object: ObjectMeta): Promise<boolean> {
    try {
      await this.write(resource, object);
      return true;
    } catch {
      this.enqueue(resource, object, undefined);
      return false;
    }
  }

  mendLater(resource: ShardedResource, object: ObjectMeta): void {
    this.enqueue(resource, object, object);
  }

  failures(): string[] {
    return [...this.pending.values()].flatMap(({ failure }) => failure ?? []);
  }

  stop(): Promise<void> {
    return this.queue.stop();
  }

  private enqueue(resource: ShardedResource, { namespace, name }: ObjectRef, read: ObjectMeta | undefined): void {
    if (this.pending.size >= MAX_PENDING) return;
    const key = describeObject({ resource, namespace, name });
    this.pending.set(key, { ...this.pending.get(key), resource, ref: { namespace, name }, read });
    this.queue.add(key);
  }

  private async process(key: string): Promise<undefined> {
    const pending = this.pending.get(key);
    if (!pending) return;
    const { resource, ref, read } = pending;
    pending.read = undefined;
    // By a list, as the sharder is not allowed to get.
    const query = { namespace: ref.namespace, fieldSelector: nameIs(ref.name), metadataOnly: true };
    const object = read ?? (await this.context.client.list(resource, query))[0]?.metadata;
    if (object && (await this.covers(resource, object))) await this.write(resource, object);
    if (this.pending.get(key) === pending) this.pending.delete(key);
  }

  private async write(resource: ShardedResource, object: ObjectMeta): Promise<void> {
    const { ring, leases } = this.options;
    const { write, fence } = this.moveOf(resource, object) ?? {};
    if (!write) return;
    const fences = fence === undefined ? [] : [fence];
    try {
      for (const shard of fences) {
        leases.claim(object.uid, shard);
        await leases.raiseFence(shard);
      }
      const read = { ...object, ...assignmentOf(ring.name, object.labels), resource };
      const priority = fence ? PRIORITY.failover : read.shard === undefined ? PRIORITY.repair : PRIORITY.handover;
      await unlessNotFound(this.writer.relabel(read, write, { priority, guard: () => leases.assertFences(fences) }));
    } finally {
      leases.dropClaims(object.uid);
    }
  }
}

/** The names of some kinds, such as Roles, may hold what a field selector takes for syntax. */
const nameIs = (name: string): string => `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
