import { type Assignment, assignmentOf } from '../../api/labels';
import { matchesSelector } from '../../api/selector';
import { type MoveMemory, type Step, nextStep } from './step';
import { isStray } from '../../api/labels';
import type { Progress } from '../rings/status';
import { ApiError, isConflict, messageOf, unlessNotFound } from '../../kube/errors';
import { WorkQueue } from '../../runtime/queue';
import { type ObjectMeta, namespaces } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, warnOnError } from '../context';
import { LabelWriter } from '../labels/writer';
import type { Term } from '../leader';
import { FenceLostError } from '../leases/shard-leases';
import { type ShardedObject, describeObject, listObjects } from './list-objects';
import type { Planner } from './planner';
import type { ShardingOptions } from '../ring-kind';

/** The order of passes, and of their writes: work that nobody does comes before work that is only in the wrong place. */
export const PRIORITY = { failover: 0, repair: 1, handover: 2, confirm: 3 } as const;

export interface MoverOptions extends ShardingOptions {
  readonly planner: Planner;
}

/** What is known of a namespace that is not at rest. */
interface Unsettled {
  memory?: MoveMemory<ShardedObject>;
  wroteAt?: number;
  /** The newest versions of the Namespace that a pass, and that the watch during a pass, have seen. */
  version?: number;
  noticed?: number;
  /** When its handover began. */
  pausedAt?: number;
  /** While it is unplaced: when it may be placed. */
  placeableAt?: number;
  strays: number;
  stuck?: ShardedObject;
  failure?: string;
}

const PASSES_AT_ONCE = 32;
const POSTPONE_MS = 500;
const LONGEST_POSTPONEMENT_MS = 30_000;
/** After this many failures in a row a namespace is reported, and stops holding dead shards' Leases between tries. */
const BLOCKED_AFTER = 6;

/** Runs passes over namespaces: read, ask `nextStep`, write. A namespace that waits occupies nothing. */
export class Mover {
  private readonly unsettled = new Map<string, Unsettled>();
  private readonly writer: LabelWriter;
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly term: Term,
    private readonly options: MoverOptions,
  ) {
    this.writer = new LabelWriter(context, options.ring.name, term);
    this.queue = new WorkQueue({
      concurrency: PASSES_AT_ONCE,
      backoff: { initialMs: 50, maxMs: 15_000 },
      process: async (name, priority) => {
        if (priority === PRIORITY.confirm && this.canWait(name)) return POSTPONE_MS;
        // A namespace can be forgotten in mid-pass, and then no later pass would drop what this one claims.
        return this.pass(name).finally(() => {
          if (!this.unsettled.has(name)) options.leases.dropClaims(name);
        });
      },
      onError: (name, error, failures) => this.onFailure(name, error, failures),
    });
  }

  look(namespace: string, priority: number): void {
    this.queue.add(namespace, priority);
  }

  /** Looks again at every namespace that is waiting for something, as a change of membership may be it. */
  revisit(): void {
    for (const [name, { strays, memory, stuck }] of this.unsettled) {
      if (strays > 0 || memory?.drain || memory?.quiet || stuck) this.look(name, PRIORITY.repair);
    }
  }

  /** The watch shows a changed record. If that is only our own write, the pass that made it has done what it takes. */
  noticeRecord({ name, resourceVersion }: ObjectMeta): void {
    const state = this.unsettled.get(name);
    if (state && this.queue.isRunning(name)) state.noticed = Number(resourceVersion);
    else if (Number(resourceVersion) > (state?.version ?? 0)) this.look(name, PRIORITY.repair);
  }

  forget(namespace: string): void {
    this.queue.forget(namespace);
    this.unsettled.delete(namespace);
    this.options.leases.dropClaims(namespace);
  }

  progress(): Pick<Progress, 'unassignedObjects' | 'stuck' | 'failing'> {
    const all = [...this.unsettled];
    return {
      unassignedObjects: all.reduce((sum, [, { strays }]) => sum + strays, 0),
      stuck: all.flatMap(([, { stuck }]) =>
        stuck ? [`Shard ${stuck.shard} has not acknowledged the drain of ${describeObject(stuck)}`] : [],
      ),
      failing: all.flatMap(([name, { failure }]) => (failure ? [`In namespace ${name}: ${failure}`] : [])),
    };
  }

  stop(): Promise<void> {
    return this.queue.stop();
  }

  private async pass(name: string): Promise<undefined> {
    const { ring, planner } = this.options;
    const state = this.unsettled.get(name) ?? { strays: 0 };
    this.unsettled.set(name, state);

    const readStartedAt = monotonicNow();
    const namespace = (await unlessNotFound(this.context.client.get(namespaces, { name })))?.metadata;
    if (!namespace || !matchesSelector(ring.namespaceSelector, namespace.labels)) {
      this.unsettled.delete(name);
      planner.forget(name);
      return;
    }
    const record = assignmentOf(ring.name, namespace.labels);
    planner.track(namespace);
    state.version = Number(namespace.resourceVersion);
    await this.term.sealer.afterRead(namespace);
    if (this.mustWaitForPlacement(namespace, record, state)) return;
    this.prepareMove(name, record);
    const objects = await listObjects(this.context.client, ring, name, record);

    const { standingOf, clashes } = this.options.membership();
    const step = nextStep(
      {
        record,
        objects,
        target: planner.targetOf(name, record.shard),
        standingOf,
        frozen: clashes.length > 0,
        readStartedAt,
        now: monotonicNow(),
        wroteAt: state.wroteAt,
        quietMs: ring.sharding.quietSeconds * 1000,
        drainTimeoutMs: ring.sharding.drainTimeoutSeconds * 1000,
      },
      state.memory,
    );
    const strays = objects.filter((object) => isStray(object, record));
    Object.assign(state, { memory: step.memory, stuck: step.stuck, strays: strays.length });

    if (record.draining) state.pausedAt ??= readStartedAt;
    await this.carryOut(namespace, step, state.pausedAt ?? readStartedAt);
    const isPaused = (step.writes.find((write) => write.kind === 'record')?.record ?? record).draining;
    if (state.pausedAt !== undefined && !isPaused) {
      this.context.metrics.handover.observe({ controllerring: ring.name }, (monotonicNow() - state.pausedAt) / 1000);
      state.pausedAt = undefined;
    }
    const labelled = new Set(step.writes.flatMap((write) => (write.kind === 'label' ? write.objects : [])));
    state.strays = strays.filter((object) => !labelled.has(object)).length;
    state.failure = undefined;
    if (step.writes.length > 0) state.wroteAt = monotonicNow();
    if ((state.noticed ?? 0) > state.version) this.look(name, PRIORITY.repair);
    state.noticed = undefined;

    const waitsForShard = step.memory.drain ?? step.memory.quiet ?? step.lookAgainMs === 0;
    if (step.lookAgainMs !== undefined) {
      this.queue.addAfter(name, step.lookAgainMs, waitsForShard ? PRIORITY.repair : PRIORITY.confirm);
    } else if (state.strays === 0 && !record.draining) {
      this.unsettled.delete(name);
    }
  }

  /** Objects may have been admitted to the shard of a deleted namesake. A quiet period lets them land, and be listed. */
  private mustWaitForPlacement(namespace: ObjectMeta, record: Assignment, state: Unsettled): boolean {
    if (record.shard !== undefined) {
      state.placeableAt = undefined;
      return false;
    }
    state.placeableAt ??=
      this.term.sealer.namesakeSealedUntil(namespace) + this.options.ring.sharding.quietSeconds * 1000;
    const waitMs = state.placeableAt - monotonicNow();
    if (waitMs > 0) this.queue.addAfter(namespace.name, waitMs, PRIORITY.repair);
    return waitMs > 0;
  }

  /** A mere second look seldom finds anything, so for a while it gives way to writes that are waiting. */
  private canWait(name: string): boolean {
    const { wroteAt = -Infinity, strays, pausedAt, stuck } = this.unsettled.get(name) ?? {};
    const isAtRest = strays === 0 && pausedAt === undefined && !stuck && !this.queue.isFailing(name);
    return isAtRest && this.writer.isBusy && monotonicNow() - wroteAt < LONGEST_POSTPONEMENT_MS;
  }

  /** Starts the writes to Leases that a move will need, so that they overlap with its lists. It repeats any that fail. */
  private prepareMove(name: string, { shard, draining }: Assignment): void {
    const { planner, leases, membership } = this.options;
    const { standingOf } = membership();
    const target = planner.targetOf(name, shard);
    if (target === undefined || standingOf(target) !== 'ready' || draining) return;
    // While lists fail nothing can move, and the shard's pod must be able to return.
    if (this.queue.isFailing(name)) return;
    this.term.sealer.withdraw().catch(() => undefined);
    if (shard !== undefined && standingOf(shard) === 'dead') leases.raiseFence(shard).catch(() => undefined);
  }

  private async carryOut(namespace: ObjectMeta, step: Step<ShardedObject>, since: number): Promise<void> {
    const { leases } = this.options;
    const { name } = namespace;
    leases.dropClaims(name);
    for (const shard of step.fences) leases.claim(name, shard);
    await Promise.all(step.fences.map((shard) => leases.raiseFence(shard)));

    const labels = step.writes.some(({ kind }) => kind === 'label');
    await this.writer.perform(namespace, step.writes, {
      priority: step.fences.length > 0 ? PRIORITY.failover : labels ? PRIORITY.repair : PRIORITY.handover,
      since,
      guard: () => leases.assertFences(step.fences),
      onRecorded: (written) => this.onRecorded(namespace, written),
    });
    if (!step.memory.quiet) leases.dropClaims(name);
  }

  private onRecorded({ name, labels }: ObjectMeta, written: ObjectMeta): void {
    const { ring, planner } = this.options;
    const record = assignmentOf(ring.name, written.labels);
    const from = assignmentOf(ring.name, labels).shard;
    const to = record.draining ? planner.targetOf(name, from) : record.shard;
    const message = record.draining
      ? 'handing a namespace over'
      : from === to
        ? 'called a handover off'
        : 'placed a namespace';
    this.context.log.info({ namespace: name, from, to }, message);
    planner.track(written);
    const state = this.unsettled.get(name);
    if (!state) return;
    state.version = Number(written.resourceVersion);
    if (record.draining) state.pausedAt ??= monotonicNow();
  }

  private onFailure(name: string, error: unknown, failures: number): void {
    // Somebody else wrote first, which a busy namespace does all the time.
    const lostRace = isConflict(error) || error instanceof FenceLostError;
    if (lostRace) this.queue.addAfter(name, Math.min(1000, 10 * failures), PRIORITY.repair);
    else warnOnError(this.context, 'a pass failed', { namespace: name })(error);
    this.options.onError(error);

    const state = this.unsettled.get(name);
    if (!state || failures < (lostRace ? 5 : 1) * BLOCKED_AFTER) return;
    state.failure = messageOf(error);
    // An outage is no reason to let go: the shard cannot return during it, and we can finish right after.
    if (error instanceof ApiError) this.options.leases.dropClaims(name);
  }
}
