/**
 * The sharder's one way to patch a shard label or a drain label, on an object or on a Namespace.
 *
 * The labels also change in requests that are not the sharder's. The admission.ts of each kind of ring has the API server
 * set them on a user's create or update, and a shard's acknowledgement and `shardctl cleanup` remove them.
 */
import pMap from 'p-map';
import { type Assignment, assignmentPatch } from '../../api/labels';
import { resourceLabels } from '../../api/metrics';
import { hasCode, isConflict, isNotFound } from '../../kube/errors';
import { type ObjectMeta, namespaces } from '../../kube/resource';
import { Limiter, type Turn } from '../../runtime/limiter';
import type { Context } from '../context';
import type { WatermarkWriter } from '../watermark/writer';
import type { ShardedObject } from './objects';

/** The order of reconciles and of their writes: work that nobody does comes before work that is in the wrong place. */
export const PRIORITY = { failover: 0, repair: 1, handover: 2, recheck: 3 } as const;

const BUSY_MS = 500;

export interface WriteOptions extends Turn {
  /** Runs just before each write is sent, and throws to stop it. */
  readonly guard: () => void;
}

/** Gives an object these labels at once, on condition that it has not changed since it was read. */
export async function writeLabels(
  { client, metrics }: Pick<Context, 'client' | 'metrics'>,
  ring: string,
  object: ShardedObject,
  wanted: Assignment,
): Promise<void> {
  await client.patchLabels(object.resource, object, assignmentPatch(ring, wanted));
  const labels = resourceLabels(ring, object.resource);
  if (wanted.draining) metrics.drains.inc(labels);
  else if (object.shard === undefined) metrics.assignments.inc(labels);
  else if (object.shard !== wanted.shard) metrics.movements.inc(labels);
}

/** The leader's label writes for one ring. They take turns with those of all other rings. */
export class LabelWriter {
  /** Smaller than the bound for all rings, so that a ring whose writes hang leaves room for the others. */
  private readonly ringLimit: number;
  private readonly ringWrites: Limiter;
  private waitedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly ring: string,
    private readonly shared: { readonly writes: Limiter; readonly watermark: WatermarkWriter },
  ) {
    this.ringLimit = Math.ceil((context.config.maxConcurrentWrites * 3) / 4);
    this.ringWrites = new Limiter(this.ringLimit);
  }

  /** Whether writes had to wait for their turn a moment ago. */
  get isBusy(): boolean {
    return this.context.clock.now() - this.waitedAt < BUSY_MS;
  }

  /** Resolves with the Namespace as it was stored. */
  labelNamespace(read: ObjectMeta, wanted: Assignment, options: WriteOptions): Promise<ObjectMeta> {
    const patch = assignmentPatch(this.ring, wanted);
    return this.shared.watermark.aroundWrite(() =>
      this.inTurn(options, async ({ client }) => (await client.patchLabels(namespaces, read, patch)).metadata),
    );
  }

  labelObject(object: ShardedObject, wanted: Assignment, options: WriteOptions): Promise<void> {
    return this.inTurn(options, (context) => writeLabels(context, this.ring, object, wanted));
  }

  /**
   * Labels objects side by side, and skips those that are gone. Resolves with the errors of those that the server refuses
   * to change. If one had changed, it rejects after trying the rest; on any other error, without trying them.
   */
  async labelObjects(
    objects: readonly ShardedObject[],
    wanted: (object: ShardedObject) => Assignment,
    options: WriteOptions,
  ): Promise<unknown[]> {
    const [refusals, conflicts, failures]: [unknown[], unknown[], unknown[]] = [[], [], []];
    const label = async (object: ShardedObject) => {
      try {
        if (failures.length === 0) await this.labelObject(object, wanted(object), options);
      } catch (error) {
        if (isNotFound(error)) return;
        (isConflict(error) ? conflicts : hasCode(error, 400, 403, 422) ? refusals : failures).push(error);
      }
    };
    // One goes ahead alone, so that a namespace whose writes hang occupies one slot and not all.
    const [first, ...rest] = objects;
    if (first) await label(first);
    await pMap(rest, label, { concurrency: this.ringLimit });
    for (const errors of [failures, conflicts]) if (errors.length > 0) throw errors[0];
    return refusals;
  }

  private inTurn<T>(options: WriteOptions, write: (context: Context) => Promise<T>): Promise<T> {
    const { context, ringWrites, shared } = this;
    if (ringWrites.isBackedUp) this.waitedAt = context.clock.now();
    const send = () => write({ ...context, client: context.client.scoped({ beforeWrite: options.guard }) });
    return ringWrites.schedule(options, () => shared.writes.schedule(options, send));
  }
}
