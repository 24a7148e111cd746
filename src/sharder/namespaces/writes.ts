/** Carries out the writes of one step, so that an object which is slow or refuses holds up only what depends on it. */
import pMap from 'p-map';
import { type Assignment, UNASSIGNED } from '../../api/labels';
import { isConflict, isNotFound } from '../../kube/errors';
import type { ObjectMeta } from '../../kube/resource';
import type { Context } from '../context';
import type { ShardedObject } from '../labels/objects';
import { RefusalError } from '../labels/refusal';
import type { LabelWriter, WriteOptions } from '../labels/writer';
import type { ObjectWrite, RecordWrite, Write } from './observation';

/** Gives a shard's informers a head start on the children before their owners arrive. */
const HEAD_START_MS = 100;

export interface Outcome {
  /** The Namespace as it was stored, if it was written. */
  recorded?: ObjectMeta;
  readonly labelled: Set<ShardedObject>;
  readonly refusals: RefusalError[];
  /** The uids of the objects that refuse, and of their owners. */
  readonly heldBack: Set<string>;
  /** The refusal of a required write. */
  endedBy?: RefusalError;
  /** Somebody else changed the ring's labels on an object. The other writes went ahead. */
  conflict?: unknown;
  /** Anything else, such as an outage. No more writes were started. */
  failure?: unknown;
}

/** `later`: it was not written, and another try may do. */
type Result = 'done' | 'refused' | 'later';

export class StepWrites {
  private readonly outcome: Outcome = { labelled: new Set(), refusals: [], heldBack: new Set() };
  /** Writes that later ones have overtaken. */
  private readonly slow: Promise<Result>[] = [];
  /** By the uid of an owner: its children that are slow, or were not written. */
  private readonly missingChildren = new Map<string, Promise<Result>[]>();

  /** @param onRecorded - told at once, as the rest of the step can take long */
  constructor(
    private readonly context: Context,
    private readonly writer: LabelWriter,
    private readonly options: WriteOptions,
    private readonly onRecorded: (stored: ObjectMeta) => void,
  ) {}

  /** How many objects have been given their shard so far. */
  get labelled(): number {
    return this.outcome.labelled.size;
  }

  /** It never rejects, and resolves only when no write is in flight. */
  async run(namespace: ObjectMeta, writes: readonly Write[]): Promise<Outcome> {
    const { outcome, context } = this;
    let hasLabelled = false;
    for (const write of writes) {
      if (this.isOver) break;
      if (write.kind === 'record') {
        if (await this.record(namespace, write)) continue;
        break;
      }
      if (write.kind === 'label' && hasLabelled) await context.clock.sleep(HEAD_START_MS, context.signal);
      hasLabelled ||= write.kind === 'label';
      const concurrency = context.config.maxConcurrentWrites;
      await pMap(write.objects, (object) => this.untilDoneOrSlow(object, write), { concurrency });
      if (!write.isRequired) continue;
      await Promise.all(this.slow);
      if (outcome.conflict) break;
    }
    await Promise.all(this.slow);
    return outcome;
  }

  private get isOver(): boolean {
    return this.outcome.endedBy !== undefined || this.outcome.failure !== undefined;
  }

  /** Resolves with whether the step goes on. */
  private async record(namespace: ObjectMeta, { record, isRequired = false }: RecordWrite): Promise<boolean> {
    try {
      this.outcome.recorded = await this.writer.record(namespace, record, this.options);
      this.onRecorded(this.outcome.recorded);
      return true;
    } catch (error) {
      return this.note(error, isRequired) === 'refused' && !isRequired;
    }
  }

  private async untilDoneOrSlow(object: ShardedObject, write: ObjectWrite): Promise<void> {
    let result!: Promise<Result>;
    const soon = await new Promise<Result | 'slow'>((resolve) => {
      result = this.write(object, write, () => resolve('slow'));
      void result.then(resolve);
    });
    if (soon === 'slow') this.slow.push(result);
    const { owner } = object;
    if (soon === 'done' || owner === undefined) return;
    this.missingChildren.set(owner, [...(this.missingChildren.get(owner) ?? []), result]);
  }

  private async write(object: ShardedObject, write: ObjectWrite, onSlow: () => void): Promise<Result> {
    const shard = write.kind === 'drain' ? object.shard : write.shard;
    const children = shard === object.shard ? undefined : this.missingChildren.get(object.uid);
    if (children) {
      onSlow();
      const results = await Promise.all(children);
      if (results.includes('refused')) return this.holdBack(object, write);
      if (results.includes('later')) return 'later';
    }
    const result = await this.send(object, { shard, draining: write.kind === 'drain' }, write, onSlow);
    if (result === 'done' && write.kind === 'label' && !write.isDryRun) this.outcome.labelled.add(object);
    return result;
  }

  /** The owner cannot follow for now. It is taken from its dead shard, which may return once its Lease is released. */
  private async holdBack(owner: ShardedObject, write: ObjectWrite): Promise<Result> {
    this.outcome.heldBack.add(owner.uid);
    if (owner.shard !== undefined) await this.send(owner, UNASSIGNED, write);
    return 'refused';
  }

  private async send(
    object: ShardedObject,
    wanted: Assignment,
    { isDryRun, isRequired = false }: ObjectWrite,
    onSlow?: () => void,
  ): Promise<Result> {
    const guard = () => {
      // It may have waited long for its turn.
      if (this.isOver) throw new StepEndedError();
      this.options.guard();
    };
    const onSlowWrite = () => {
      this.options.onSlow?.();
      onSlow?.();
    };
    try {
      if (this.isOver) return 'later';
      await this.writer.labelObject(object, wanted, { ...this.options, guard, onSlow: onSlowWrite, dryRun: isDryRun });
      return 'done';
    } catch (error) {
      return isNotFound(error) ? 'done' : this.note(error, isRequired);
    }
  }

  private note(error: unknown, isRequired: boolean): Result {
    const { outcome } = this;
    if (error instanceof RefusalError) {
      outcome.refusals.push(error);
      outcome.heldBack.add(error.uid);
      if (isRequired) outcome.endedBy ??= error;
      return 'refused';
    }
    if (isConflict(error)) outcome.conflict ??= error;
    else if (!(error instanceof StepEndedError)) outcome.failure ??= error;
    return 'later';
  }
}

class StepEndedError extends Error {}
