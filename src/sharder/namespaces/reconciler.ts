import { type Assignment, isStray, recordOf } from '../../api/labels';
import { matchesSelector } from '../../api/selector';
import { ApiError, isConflict, isThrottled, messageOf, unlessNotFound } from '../../kube/errors';
import { type ObjectMeta, namespaces, versionOf } from '../../kube/resource';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { RefusalError } from '../labels/refusal';
import { PRIORITY } from '../labels/writer';
import { HoldLostError } from '../leases/holds';
import { lateWriteMs } from '../leases/shard-leases';
import { noteSkipped } from '../planning/warnings';
import type { ShardingOptions } from '../ring-kind';
import { listObjects } from './list-objects';
import { isOnlyRechecking } from './move';
import type { NamespaceStep, Observation } from './observation';
import type { Mover } from './mover';
import { isTooEarlyToPlace, nextStep } from './step';
import { type Tracked, newTracked } from './tracked';
import { type Outcome, StepWrites } from './writes';

const RECONCILES_AT_ONCE = 32;
const POSTPONE_MS = 500;
const LONGEST_POSTPONEMENT_MS = 30_000;
/** After this many failures in a row a namespace is reported, and stops holding dead shards' Leases between tries. */
const REPORT_AFTER_FAILURES = 6;
/**
 * After this long the dead shard's Lease is released, so that one tenant cannot lock its pod out. The pod may then work
 * on the object that refuses to leave.
 */
const HOLD_FOR_REFUSAL_MS = 60_000;

/** Reconciles namespaces: reads one, asks `nextStep`, and writes. One that waits, or whose writes hang, occupies no worker. */
export class NamespaceReconciler implements Runnable {
  /** The namespaces in any phase but Steady. */
  readonly tracked = new Map<string, Tracked>();
  /** The namespaces that nobody may be serving, and whose moves are making progress. */
  private readonly failovers = new Set<string>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
    private readonly mover: Mover,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: RECONCILES_AT_ONCE,
      backoff: { initialMs: 50, maxMs: 15_000 },
      process: async (name, priority) => {
        if (priority === PRIORITY.recheck && this.canPostpone(name)) return POSTPONE_MS;
        // The namespace can be forgotten during the reconcile. No later reconcile would then release the Leases that
        // this one holds.
        await this.reconcile(name).finally(() => {
          if (!this.tracked.has(name)) options.leases.holds.dropClaims(name);
        });
        this.endFailover(name);
        return undefined;
      },
      onError: (name, error, failures) => this.onFailure(name, error, failures),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  enqueue(namespace: string, priority: number): void {
    if (priority === PRIORITY.failover && !this.queue.runsWithoutWorker(namespace)) this.failovers.add(namespace);
    this.queue.add(namespace, priority);
  }

  get isFailingOver(): boolean {
    return this.failovers.size > 0;
  }

  /** Whether the object is known to be a stray that cannot be labelled. It is retried with backoff, however often it changes. */
  isHeldBack({ namespace = '', uid }: ObjectMeta): boolean {
    return this.queue.isFailing(namespace) && !!this.tracked.get(namespace)?.heldBack?.has(uid);
  }

  /** Enqueues those of the namespaces that nothing else is going to reconcile. */
  resync(names: Iterable<string>): void {
    for (const name of names) if (!this.queue.has(name)) this.enqueue(name, PRIORITY.repair);
  }

  /** For a change of membership: enqueues every namespace that may be waiting for one. */
  enqueueWaiting(): void {
    for (const [name, { move, strays }] of this.tracked) {
      if (strays > 0 || !isOnlyRechecking(move)) this.enqueue(name, PRIORITY.repair);
    }
  }

  /** The watch shows a changed record. If that is our own write, the reconcile that made it has done all that it takes. */
  onRecordChanged(namespace: ObjectMeta): void {
    const { name } = namespace;
    const tracked = this.tracked.get(name);
    if (tracked && this.queue.isRunning(name)) tracked.changedVersion = versionOf(namespace);
    else if (versionOf(namespace) > (tracked?.seenVersion ?? 0n)) this.enqueue(name, PRIORITY.repair);
  }

  forget(namespace: string): void {
    this.queue.forget(namespace);
    this.tracked.delete(namespace);
    this.options.leases.holds.dropClaims(namespace);
    this.endFailover(namespace);
  }

  private async reconcile(name: string): Promise<void> {
    const { client, clock, log } = this.context;
    const tracked = this.tracked.get(name) ?? newTracked();
    this.tracked.set(name, tracked);

    const readStartedAt = clock.now();
    const namespace = (await unlessNotFound(client.get(namespaces, { name })))?.metadata;
    if (!namespace) {
      this.tracked.delete(name);
      return;
    }
    this.noteRead(namespace, tracked);
    const seen = await this.observe(namespace, readStartedAt, tracked);
    const step = nextStep(tracked.move, seen);
    if (step.move.phase !== tracked.move.phase) log.debug({ namespace: name, phase: step.move.phase }, 'a new phase');

    const strays = seen.objects.filter((object) => isStray(object, seen.record) && seen.isCovered);
    Object.assign(tracked, { move: step.move, strays: strays.length, isLeaving: !seen.isCovered, endedBy: undefined });
    if (seen.record.draining) tracked.pausedAt ??= readStartedAt;
    this.mover.setQuiet(name, step.move.phase === 'Quiet');
    const outcome = await this.carryOut(namespace, step, tracked);
    tracked.strays = strays.filter((object) => !outcome.labelled.has(object)).length;
    this.afterWrites(step, seen, outcome, tracked);
    const error = outcome.failure ?? outcome.refusals[0] ?? outcome.conflict;
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- it was caught, and is passed on as it was
    if (error !== undefined) throw error;
    this.requeue(name, step, tracked);
  }

  private isCovered({ labels }: ObjectMeta): boolean {
    return matchesSelector(this.options.ring.namespaceSelector, labels);
  }

  private noteRead(namespace: ObjectMeta, tracked: Tracked): void {
    // An answer may be out of date already, so only the watch tells the mover that a namespace has left.
    if (this.isCovered(namespace)) this.mover.namespaces.noteRead(namespace);
    tracked.seenVersion = versionOf(namespace);
  }

  private async observe(
    namespace: ObjectMeta,
    readStartedAt: number,
    { move, wroteAt, endedBy }: Tracked,
  ): Promise<Observation> {
    const { client, clock } = this.context;
    const { ring, leases, watermark } = this.options;
    const quietMs = ring.sharding.quietSeconds * 1000;
    const isCovered = this.isCovered(namespace);
    const record = recordOf(ring.name, namespace);
    await watermark.afterRead(namespace);
    const placeableAt = watermark.staleShardPossibleUntil(namespace) + quietMs;
    const mustWait = isCovered && isTooEarlyToPlace(move, { record, readStartedAt, placeableAt });
    if (!mustWait) this.prepareMove(namespace.name, record);
    const objects = mustWait ? [] : await listObjects(client, ring, namespace.name, record);

    const { healthOf, clashes } = leases.membership;
    return {
      record,
      objects,
      isCovered,
      refusal: endedBy,
      target: this.mover.targetOf(namespace.name, record.shard),
      healthOf,
      hasNameClash: clashes.length > 0,
      isPaused: this.options.isPaused(),
      readStartedAt,
      now: clock.now(),
      wroteAt,
      placeableAt,
      quietMs,
      lateWriteMs: lateWriteMs(ring),
      drainTimeoutMs: ring.sharding.drainTimeoutSeconds * 1000,
    };
  }

  /** Starts the Lease writes that a move will need, so that they overlap with its lists. The move repeats any that fail. */
  private prepareMove(name: string, { shard, draining }: Assignment): void {
    const { leases, watermark } = this.options;
    const { healthOf } = leases.membership;
    const target = this.mover.targetOf(name, shard);
    if (target === undefined || healthOf(target) !== 'ready' || draining) return;
    // While lists fail nothing can move, and the shard's pod must be able to return.
    if (this.queue.isFailing(name)) return;
    watermark.remove().catch(() => undefined);
    if (shard !== undefined && healthOf(shard) === 'dead') leases.holds.acquire(shard).catch(() => undefined);
  }

  private async carryOut(namespace: ObjectMeta, step: NamespaceStep, tracked: Tracked): Promise<Outcome> {
    const { name } = namespace;
    const { writer, leases } = this.options;
    const { holds } = leases;
    holds.dropClaims(name);
    for (const shard of step.leasesToHold) holds.claim(name, shard);
    await Promise.all(step.leasesToHold.map((shard) => holds.acquire(shard)));

    const guard = () => holds.assertHeld(step.leasesToHold);
    // One value for all objects of the step, because under Cilium each value of a Pod's label is another identity.
    const drainId = String(+this.context.clock.date());
    const options = { priority: priorityOf(step), guard, drainId, onSlow: () => this.setAside(name) };
    const onRecorded = (stored: ObjectMeta) => this.onRecorded(namespace, stored, tracked);
    const writes = new StepWrites(this.context, writer, options, onRecorded);
    const toLabel = labelCountOf(step);
    if (toLabel > 0) tracked.labelsLeft = () => toLabel - writes.labelled;
    return writes.run(namespace, step.writes).finally(() => delete tracked.labelsLeft);
  }

  /** The namespace goes on at its own speed, and nothing that the others need waits for it. */
  private setAside(name: string): void {
    this.queue.freeWorker(name);
    this.mover.setAside(name);
    this.endFailover(name);
  }

  private endFailover(name: string): void {
    if (this.failovers.delete(name) && !this.isFailingOver) this.mover.tick();
  }

  private onRecorded(read: ObjectMeta, written: ObjectMeta, tracked: Tracked): void {
    const { clock, log } = this.context;
    const { name } = read;
    const from = recordOf(this.options.ring.name, read).shard;
    const { shard: to, draining } = recordOf(this.options.ring.name, written);
    if (!this.isCovered(written)) {
      log.info({ namespace: name, from }, draining ? 'releasing a namespace' : 'released a namespace');
    } else if (draining) {
      log.info({ namespace: name, from, to: this.mover.targetOf(name, from) }, 'handing a namespace over');
      tracked.pausedAt ??= clock.now();
    } else {
      log.info({ namespace: name, from, to }, from === to ? 'called a handover off' : 'placed a namespace');
    }
    this.noteRead(written, tracked);
  }

  private afterWrites({ writes }: NamespaceStep, seen: Observation, outcome: Outcome, tracked: Tracked): void {
    const { clock, metrics } = this.context;
    const { ring, events } = this.options;
    const { recorded, refusals, endedBy, heldBack } = outcome;
    const record = recorded ? recordOf(ring.name, recorded) : seen.record;
    if (!seen.isCovered) tracked.pausedAt = undefined;
    if (tracked.pausedAt !== undefined && !record.draining && !outcome.failure) {
      metrics.handover.observe({ controllerring: ring.name }, (clock.now() - tracked.pausedAt) / 1000);
      tracked.pausedAt = undefined;
    }
    if (writes.length > 0) tracked.wroteAt = clock.now();
    const isSkipped = !!endedBy && seen.objects.length === 0 && seen.record.shard === undefined;
    if (isSkipped) noteSkipped(events, ring, endedBy);
    Object.assign(tracked, { refusals, endedBy, heldBack, isSkipped });
  }

  private requeue(name: string, { move, requeueAfterMs }: NamespaceStep, tracked: Tracked): void {
    tracked.failure = tracked.refusedSince = undefined;
    if (move.phase !== 'Quiet') this.options.leases.holds.dropClaims(name);
    if (tracked.changedVersion > tracked.seenVersion) this.enqueue(name, PRIORITY.repair);
    tracked.changedVersion = 0n;
    if (move.phase === 'Steady') this.tracked.delete(name);
    if (requeueAfterMs === undefined) return;
    this.queue.addAfter(name, requeueAfterMs, isOnlyRechecking(move) ? PRIORITY.recheck : PRIORITY.repair);
  }

  /** Re-checks after a move rarely find strays, so they are delayed (by up to 30 s) while label writes are queued. */
  private canPostpone(name: string): boolean {
    const { wroteAt = -Infinity, strays } = this.tracked.get(name) ?? {};
    const isRecent = this.context.clock.now() - wroteAt < LONGEST_POSTPONEMENT_MS;
    return this.options.writer.isBusy && isRecent && strays === 0 && !this.queue.isFailing(name);
  }

  private onFailure(name: string, error: unknown, failures: number): void {
    // Somebody else wrote first, which happens all the time in a busy namespace.
    const lostRace = isConflict(error) || error instanceof HoldLostError;
    if (lostRace) this.queue.addAfter(name, Math.min(1000, 10 * failures), PRIORITY.repair);
    else warnOnError(this.context, 'cannot reconcile a namespace', { namespace: name })(error);
    this.options.onError(error);
    if (error instanceof RefusalError) this.setAside(name);
    else if (!isThrottled(error)) this.endFailover(name);

    const tracked = this.tracked.get(name);
    if (!tracked || isThrottled(error)) return;
    const { holds } = this.options.leases;
    if (error instanceof RefusalError) {
      const now = this.context.clock.now();
      tracked.failure = undefined;
      if (now - (tracked.refusedSince ??= now) >= HOLD_FOR_REFUSAL_MS) holds.dropClaims(name);
    } else if (failures >= (lostRace ? 5 : 1) * REPORT_AFTER_FAILURES) {
      tracked.failure = messageOf(error);
      // An outage is no reason to release a Lease: the shard cannot return during it, and we can finish right after.
      if (error instanceof ApiError) holds.dropClaims(name);
    }
  }
}

const labelCountOf = ({ writes }: NamespaceStep): number =>
  writes.reduce((sum, write) => sum + (write.kind === 'label' && !write.isDryRun ? write.objects.length : 0), 0);

function priorityOf(step: NamespaceStep): number {
  if (step.leasesToHold.length > 0) return PRIORITY.failover;
  return labelCountOf(step) > 0 ? PRIORITY.repair : PRIORITY.handover;
}
