import { type Assignment, assignmentPatch } from '../../api/labels';
import type { Write } from '../namespaces/step';
import { hasCode, isConflict, isNotFound } from '../../kube/errors';
import { Limiter, inParallel } from '../../runtime/limiter';
import { type ObjectMeta, type Resource, namespaces } from '../../kube/resource';
import { monotonicNow, sleep } from '../../runtime/clock';
import type { Context } from '../context';
import type { Term } from '../leader';
import type { ShardedObject } from '../namespaces/list-objects';

/** Gives a shard's informers a head start on the children before their parents arrive. */
const GENERATION_GAP_MS = 100;
const BUSY_MS = 500;

export interface WriteOptions {
  readonly priority: number;
  /** Within a priority, the writes of the move that began first go first. */
  readonly since?: number;
  /** Throws if the writes must stop. */
  readonly guard: () => void;
}

/** Carries out the writes of a step, each conditional on what was read. */
export class LabelWriter {
  private readonly share: Limiter;
  private readonly width: number;
  private waitedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly ring: string,
    private readonly term: Pick<Term, 'writes' | 'sealer'>,
  ) {
    // A ring whose writes hang must leave room for the others.
    this.width = Math.ceil((context.config.maxConcurrentWrites * 3) / 4);
    this.share = new Limiter(this.width);
  }

  /** Whether writes had to wait for their turn a moment ago. */
  get isBusy(): boolean {
    return monotonicNow() - this.waitedAt < BUSY_MS;
  }

  /**
   * Throws at the end of the first write in which an object had changed or could not be reached. An object that the
   * server refuses to change does not hold up the rest: that error comes last.
   */
  async perform(
    namespace: ObjectMeta,
    writes: readonly Write<ShardedObject>[],
    options: WriteOptions & { readonly onRecorded: (written: ObjectMeta) => void },
  ): Promise<void> {
    const refusals: unknown[] = [];
    for (const [index, write] of writes.entries()) {
      if (write.kind === 'record') {
        options.onRecorded(
          await this.term.sealer.write(() => this.patch(namespaces, namespace, write.record, options)),
        );
        continue;
      }
      if (write.kind === 'label' && writes[index - 1]?.kind === 'label')
        await sleep(GENERATION_GAP_MS, this.context.signal);

      const conflicts: unknown[] = [];
      const visit = async (object: ShardedObject) => {
        const wanted =
          write.kind === 'drain' ? { shard: object.shard, draining: true } : { shard: write.shard, draining: false };
        try {
          await this.relabel(object, wanted, options);
        } catch (error) {
          if (isConflict(error)) conflicts[0] ??= error;
          else if (hasCode(error, 400, 403, 422)) refusals[0] ??= error;
          else if (!isNotFound(error)) throw error;
        }
      };
      // One goes ahead alone, so that a namespace whose writes hang occupies one slot and not all.
      await inParallel(write.objects.slice(0, 1), 1, visit);
      await inParallel(write.objects.slice(1), this.width, visit);
      if (conflicts.length > 0) throw conflicts[0];
    }
    if (refusals.length > 0) throw refusals[0];
  }

  async relabel(object: ShardedObject, wanted: Assignment, options: WriteOptions): Promise<void> {
    await this.patch(object.resource, object, wanted, options);
    const {
      resource: { group, resource },
      shard,
    } = object;
    const { drains, assignments, movements } = this.context.metrics;
    const labels = { controllerring: this.ring, group, resource };
    if (wanted.draining) drains.inc(labels);
    else if (shard !== wanted.shard) (shard === undefined ? assignments : movements).inc(labels);
  }

  private async patch(
    resource: Resource,
    read: Pick<ObjectMeta, 'namespace' | 'name' | 'resourceVersion'>,
    wanted: Assignment,
    { priority, since, guard }: WriteOptions,
  ): Promise<ObjectMeta> {
    const client = this.context.client.scoped({ beforeWrite: guard });
    if (this.share.isBackedUp) this.waitedAt = monotonicNow();
    const send = () => client.patchLabels(resource, read, assignmentPatch(this.ring, wanted));
    return (await this.share.run(() => this.term.writes.run(send, priority, since), priority, since)).metadata;
  }
}
