import { setMaxListeners } from 'node:events';
import { UNASSIGNED, assignmentOf, assignmentPatch } from '../api/labels';
import { type ResourceLabels, type SHARD_METRICS, resourceLabels } from '../api/metrics';
import type { KubeClient } from '../kube/client';
import type { HeldLease } from '../kube/election';
import { isConflict, messageOf, unlessNotFound } from '../kube/errors';
import type { Informer } from '../kube/informer';
import { type KubeObject, type Resource, keyOf } from '../kube/resource';
import { systemClock } from '../runtime/clock';
import type { Logger } from '../runtime/log';
import type { Metrics } from '../runtime/metrics';
import { WorkQueue } from '../runtime/queue';
import type { RateMeter } from '../runtime/rate-meter';
import { type Runnable, listen, runAll } from '../runtime/runnable';
import type { Caches } from './cache/caches';
import { TerminalError, errorFields } from './errors';
import type { EventRecorder } from './reconcile/events';
import type { ControllerOptions } from './reconcile/options';
import { type Ending, OwnWrites, type Trigger, versionId } from './triggers/own-writes';
import { type Predicate, extentOf } from './triggers/predicates';
import { reconcileOnce } from './reconcile/reconcile';
import { Subject } from './reconcile/subject';
import { TimeoutError, withTimeLimit } from './reconcile/time-limit';
import { type Change, mappedBy, ownersOf, passes, statesOf, triggerOf } from './triggers/triggers';
import type { Watch } from './triggers/watches';

/** What a shard gives its controllers for as long as it holds its Lease. */
export interface Session {
  readonly ring: string;
  readonly lease: HeldLease;
  /** Refuses to write once the Lease is lost. */
  readonly client: KubeClient;
  readonly caches: Caches;
  readonly events: EventRecorder;
  readonly log: Logger;
  readonly metrics: Metrics<typeof SHARD_METRICS>;
  /** Seconds of reconciling, by namespace. */
  readonly load: RateMeter;
  /** Aborts when all work must stop. */
  readonly signal: AbortSignal;
}

type Outcome = 'success' | 'error' | 'terminal' | 'timeout' | 'aborted';

const ENDINGS: Record<Outcome, Ending> = {
  success: 'success',
  error: 'retry',
  timeout: 'retry',
  terminal: 'terminal',
  aborted: 'terminal',
};

function outcomeOf(error: unknown, signal: AbortSignal): Outcome {
  if (error instanceof TimeoutError) return 'timeout';
  if (signal.aborted) return 'aborted';
  return error instanceof TerminalError ? 'terminal' : 'error';
}

const DEFAULT_CONCURRENCY = 5;
const DEFAULT_SLOW_MS = 30_000;
const ACKS_AT_ONCE = 16;

/** Reconciles one main resource, and gives its objects up when they are drained. */
export class Controller implements Runnable {
  private readonly cache: Informer<KubeObject>;
  private readonly reconciles: WorkQueue;
  /** A queue apart from the reconciles, so that a backlog of reconciles does not hold up a handover. */
  private readonly acks: WorkQueue;
  private readonly running = new Map<string, AbortController>();
  private readonly ownWrites = new OwnWrites();
  private readonly labels: ResourceLabels;

  constructor(
    private readonly session: Session,
    private readonly resource: Resource,
    private readonly options: ControllerOptions<KubeObject>,
  ) {
    const { metrics } = session;
    const labels = (this.labels = resourceLabels(session.ring, resource));
    // Prometheus sees no increase in a series that begins at 1.
    metrics.slowReconciles.inc(labels, 0);
    this.cache = session.caches.of({ resource });
    this.reconciles = new WorkQueue({
      clock: systemClock,
      concurrency: options.concurrency ?? DEFAULT_CONCURRENCY,
      backoff: { initialMs: 50, maxMs: 300_000 },
      process: (key) => this.reconcile(key),
      onStart: (waitedMs) => metrics.queueWait.observe(labels, waitedMs / 1000),
      onError: (key, error, failures) =>
        this.logFor(key).error({ ...errorFields(error), failures }, 'reconcile failed'),
    });
    this.acks = new WorkQueue({
      clock: systemClock,
      concurrency: ACKS_AT_ONCE,
      backoff: { initialMs: 50, maxMs: 5000 },
      process: (key) => this.acknowledge(key),
      onError: (key, error) => {
        if (isConflict(error) || session.signal.aborted) return;
        this.logFor(key).warn({ error: messageOf(error) }, 'cannot acknowledge a drain');
      },
    });
  }

  /** Run it once every cache is filled. When the signal aborts it starts nothing more, and lets reconciles end. */
  run(signal: AbortSignal): Promise<void> {
    const { owns = [], watches = [] } = this.options;
    const { caches } = this.session;
    for (const object of this.cache.values()) this.onObject(keyOf(object.metadata), [object, undefined]);
    return runAll(signal, [
      listen(this.cache.events, 'change', (key, ...change) => this.onObject(key, change)),
      ...owns.map((resource) =>
        listen(caches.of({ resource }).events, 'change', (_, ...change) => {
          for (const key of ownersOf(change, this.resource)) this.enqueue(key, triggerOf(resource, change));
        }),
      ),
      ...watches.map((watch) =>
        listen(caches.of(watch).events, 'change', (_, ...change) => this.onWatched(watch, change)),
      ),
      this.reconciles,
      this.acks,
    ]);
  }

  /** Returns whether this shard has the object. */
  enqueue(key: string, trigger: Trigger = {}): boolean {
    if (!this.cache.get(key)) return false;
    if (this.ownWrites.admits(key, trigger)) this.reconciles.add(key);
    return true;
  }

  setGauges(): void {
    const { active, queueDepth } = this.session.metrics;
    active.set(this.labels, this.running.size);
    queueDepth.set(this.labels, this.reconciles.depth);
  }

  private onObject(key: string, change: Change): void {
    const [current, previous] = change;
    const isSameObject = previous?.metadata.uid === current?.metadata.uid;
    this.ownWrites.cached(key, current);
    if (previous && !isSameObject) {
      for (const holder of [this.reconciles, this.acks, this.ownWrites]) holder.forget(key);
      this.running.get(key)?.abort(new Error('the object has left this shard'));
    }
    if (!current) return;
    if (this.isDraining(current)) {
      this.acks.add(key);
    } else if (!previous || !isSameObject || this.isDraining(previous)) {
      // During a drain that was called off, any change may have been skipped.
      this.enqueue(key);
    } else if (this.passes(change, this.options.predicate)) {
      this.enqueue(key, { id: versionId(current), extent: () => extentOf(current, previous) });
    }
  }

  private onWatched(watch: Watch, change: Change): void {
    if (!watch.map || !this.passes(change, watch.predicate)) return;
    for (const state of statesOf(change)) {
      const keys = this.unlessItThrows('map', state, () =>
        mappedBy(watch, state, this.resource, this.session.caches.reader),
      );
      for (const key of keys ?? []) this.enqueue(key, triggerOf(watch.resource, change));
    }
  }

  private passes(change: Change, predicate: Predicate | undefined): boolean {
    return this.unlessItThrows('predicate', change[0], () => passes(change, predicate)) ?? true;
  }

  /** One tenant's odd object must not stop the shard. */
  private unlessItThrows<T>(what: string, object: KubeObject | undefined, call: () => T): T | undefined {
    try {
      return call();
    } catch (error) {
      this.session.log.error({ ...errorFields(error), object: object && keyOf(object.metadata) }, `a ${what} failed`);
      return undefined;
    }
  }

  private isDraining({ metadata }: KubeObject): boolean {
    return assignmentOf(this.session.ring, metadata.labels).draining;
  }

  private async reconcile(key: string): Promise<number | undefined> {
    const { session, labels } = this;
    const object = this.cache.get(key);
    if (!object || this.isDraining(object) || !session.lease.isHeld()) return undefined;

    // Not `AbortSignal.any`: on Node 20 each one leaks a little for as long as the session's signal lives.
    const run = new AbortController();
    const stop = () => run.abort(session.signal.reason);
    session.signal.addEventListener('abort', stop);
    setMaxListeners(0, run.signal);
    this.running.set(key, run);
    this.ownWrites.begin(key);
    const stopMeters = this.startMeters(key, object);
    let outcome: Outcome = 'success';
    try {
      return (await withTimeLimit(this.options.timeoutMs, run, this.start(key, object, run.signal)))?.requeueAfterMs;
    } catch (error) {
      outcome = outcomeOf(error, run.signal);
      if (ENDINGS[outcome] === 'retry') throw error;
      if (outcome === 'terminal')
        this.logFor(key).error(errorFields(error), 'reconcile failed, and will not be retried');
      return undefined;
    } finally {
      stopMeters();
      session.metrics.reconciles.inc({ ...labels, result: outcome });
      // A call that the reconcile forgot to await must not outlive it.
      run.abort(new Error('the reconcile has ended'));
      session.signal.removeEventListener('abort', stop);
      this.running.delete(key);
      if (this.ownWrites.end(key, ENDINGS[outcome])) this.reconciles.add(key);
      const latest = this.cache.get(key);
      if (latest && this.isDraining(latest)) this.acks.add(key);
    }
  }

  private start(key: string, object: KubeObject, signal: AbortSignal) {
    const { caches, events, ring } = this.session;
    const client = this.session.client.scoped({ signal });
    const subject = new Subject(client, this.resource, object, this.ownWrites.latest(key, object), {
      wrote: (written, isStatus) => this.ownWrites.wrote(key, written, isStatus, this.cache.get(key)),
      deleted: (resource, ref) => this.ownWrites.deleted(key, resource, ref),
    });
    const log = this.logFor(key);
    return reconcileOnce(this.options, {
      subject,
      client,
      caches: caches.reader,
      events,
      fieldManager: ring,
      signal,
      log,
    });
  }

  /** Returns what stops them. */
  private startMeters(key: string, { metadata }: KubeObject): () => void {
    const { metrics, load } = this.session;
    const { slowAfterMs = DEFAULT_SLOW_MS } = this.options;
    const stops = [
      metrics.reconcile.startTimer(this.labels),
      load.time(metadata.namespace ?? ''),
      systemClock.after(slowAfterMs, () => {
        metrics.slowReconciles.inc(this.labels);
        this.logFor(key).warn({ slowAfterMs }, 'a reconcile is slow, and its namespace cannot move until it ends');
      }),
    ];
    return () => stops.forEach((each) => each());
  }

  private async acknowledge(key: string): Promise<undefined> {
    const { client, ring } = this.session;
    const object = this.cache.get(key);
    if (!object || !this.isDraining(object) || this.running.has(key)) return;
    await unlessNotFound(client.patchLabels(this.resource, object.metadata, assignmentPatch(ring, UNASSIGNED)));
    this.session.metrics.acknowledgements.inc(this.labels);
  }

  private logFor(key: string): Logger {
    return this.session.log.child({ kind: this.resource.kind, object: key });
  }
}
