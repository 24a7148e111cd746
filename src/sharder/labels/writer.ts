/**
 * The sharder's one way to patch an object's shard and drain labels, or the annotations of those names on a Namespace.
 *
 * The labels also change in requests that are not the sharder's. The admission.ts of each kind of ring has the API server
 * set them on a user's create or update, and a shard's acknowledgement and `shardctl cleanup` remove them.
 */
import { type Assignment, assignmentPatch, recordPatch } from '../../api/labels';
import { resourceLabels } from '../../api/metrics';
import type { KubeClient } from '../../kube/client';
import type { LabelChanges, LabelledRef, MapField } from '../../kube/label-patch';
import { type ObjectMeta, type Resource, namespaces } from '../../kube/resource';
import type { Limiter, Turn } from '../../runtime/limiter';
import type { Context } from '../context';
import type { WatermarkWriter } from '../watermark/writer';
import type { NamespaceWrites } from './namespace-writes';
import { type ShardedObject, describeObject } from './objects';
import { RefusalError, asRefusal } from './refusal';

/** The order of reconciles and their writes: unserved work comes before work that is only on the wrong shard. */
export const PRIORITY = { failover: 0, repair: 1, handover: 2, recheck: 3 } as const;

const BUSY_MS = 500;

export interface WriteOptions extends Pick<Turn, 'priority' | 'onSlow'> {
  /** Runs just before each write is sent, and throws to stop it. */
  readonly guard: () => void;
  /** Only finds out whether it would be refused. */
  readonly dryRun?: boolean;
  /** The value of a drain label. It is the time of the write, unless several writes are to share one. */
  readonly drainId?: string;
}

/** What the label writes of all rings share. */
export interface SharedWrites {
  /** The one bound on label writes in flight. */
  readonly writes: Limiter;
  readonly namespaceWrites: NamespaceWrites;
  readonly watermark: WatermarkWriter;
}

interface Patch {
  readonly resource: Resource;
  readonly read: LabelledRef;
  readonly description: string;
  readonly field: MapField;
  readonly changes: LabelChanges;
  readonly dryRun?: boolean;
}

/** Resolves with the object as it was stored. It is a conflict if the ring's labels have changed since they were read. */
async function send(client: KubeClient, patch: Patch): Promise<ObjectMeta> {
  const { resource, read, description, field, changes, dryRun } = patch;
  const subject = {
    uid: read.uid,
    object: description,
    namespace: resource === namespaces ? read.name : read.namespace,
  };
  const { metadata } = await client.patchLabels(resource, read, changes, { field, dryRun }).catch((error: unknown) => {
    throw asRefusal(error, subject);
  });
  if (Object.entries(changes).every(([key, value]) => (metadata[field]?.[key] ?? null) === value)) return metadata;
  throw new RefusalError(subject, `a mutating webhook or policy changes the ${field} back`);
}

/** Gives an object these labels at once. */
export async function writeLabels(
  { client, clock, metrics }: Context,
  ring: string,
  object: ShardedObject,
  wanted: Assignment,
  { dryRun, drainId = String(+clock.date()) }: Pick<WriteOptions, 'dryRun' | 'drainId'> = {},
): Promise<void> {
  const { resource } = object;
  const description = describeObject(object);
  const changes = assignmentPatch(ring, wanted, drainId);
  await send(client, { resource, read: object, description, field: 'labels', changes, dryRun });
  if (dryRun || wanted.shard === undefined) return;
  const labels = resourceLabels(ring, resource);
  if (wanted.draining) metrics.drains.inc(labels);
  else if (object.shard === undefined) metrics.assignments.inc(labels);
  else if (object.shard !== wanted.shard) metrics.movements.inc(labels);
}

/** The leader's label writes for one ring. They take turns with those of all other rings. */
export class LabelWriter {
  private waitedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly ring: string,
    private readonly shared: SharedWrites,
  ) {}

  /** Whether writes had to wait for their turn a moment ago. */
  get isBusy(): boolean {
    return this.context.clock.now() - this.waitedAt < BUSY_MS;
  }

  /** Resolves with the Namespace as it was stored. */
  record(namespace: ObjectMeta, wanted: Assignment, options: WriteOptions): Promise<ObjectMeta> {
    const { ring, shared } = this;
    const { name } = namespace;
    const changes = recordPatch(ring, namespace, wanted);
    const patch = { resource: namespaces, description: `namespace ${name}`, field: 'annotations', changes } as const;
    return shared.watermark.aroundWrite(() =>
      shared.namespaceWrites.inOrder(ring, namespace, options.onSlow, (read) =>
        this.inTurn(name, options, ({ client }) => send(client, { ...patch, read })),
      ),
    );
  }

  labelObject(object: ShardedObject, wanted: Assignment, options: WriteOptions): Promise<void> {
    const flow = describeObject({ ...object, name: '*' });
    return this.inTurn(flow, options, (context) => writeLabels(context, this.ring, object, wanted, options));
  }

  private inTurn<T>(flow: string, options: WriteOptions, write: (context: Context) => Promise<T>): Promise<T> {
    const { context, shared } = this;
    const { priority, onSlow, guard } = options;
    if (shared.writes.isFull) this.waitedAt = context.clock.now();
    return shared.writes.schedule({ priority, group: this.ring, flow, onSlow }, () =>
      write({ ...context, client: context.client.scoped({ beforeWrite: guard }) }),
    );
  }
}
