import { Registry, collectDefaultMetrics } from 'prom-client';
import * as z from 'zod';
import { HEALTH_PORT, RING_LABEL, SHARD_ENV, SHARD_OPTIONS_ENV } from '../api/labels';
import { LOAD_PERIOD_MS, loadAnnotation } from '../api/reports/load';
import { SHARD_METRICS, resourceLabels } from '../api/metrics';
import { dnsLabel, ringName, shardName } from '../api/names';
import { resourceId } from '../api/ring/schema';
import { quote, validate } from '../api/validation';
import type { KubeClient } from '../kube/client';
import { connect } from '../kube/kubeconfig';
import { type HeldLease, acquireLease } from '../kube/election';
import { messageOf } from '../kube/errors';
import { healthServer } from '../runtime/health';
import { type Logger, jsonLogger } from '../runtime/log';
import { createMetrics } from '../runtime/metrics';
import { RateMeter } from '../runtime/rate-meter';
import { type KubeObject, type ObjectRef, type Resource, keyOf } from '../kube/resource';
import { type Group, listen, runGroup } from '../runtime/runnable';
import { anySignal, terminationSignal, whenAborted } from '../runtime/signals';
import { systemClock } from '../runtime/clock';
import type { Needs } from './cache/plan';
import { refTo } from './cache/reader';
import { Caches } from './cache/caches';
import type { StatusPatch } from './reconcile/context';
import { Controller, type Session } from './controller';
import { EventRecorder } from './reconcile/events';
import { asStored } from './kinds/define';
import { meteredApi } from './metered-api';
import { type ControllerOptions, checkedOptions } from './reconcile/options';
import { ringCheck } from './ring-check';
import { ABORT_GRACE_MS } from './reconcile/time-limit';

export interface ShardOptions {
  readonly ring: string;
  /** Unique in the ring, and never used by two processes at once: the pod's name. */
  readonly name: string;
  readonly leaseNamespace: string;
  /**
   * The shard stops working when it has not renewed its Lease for two thirds of this.
   * @default 15
   */
  readonly leaseDurationSeconds?: number;
  /**
   * How long running reconciles may go on after a stop, before they are aborted.
   * @default - 20; from `fromEnv`, 10 less than the workload's `terminationGracePeriod`
   */
  readonly shutdownGraceSeconds?: number;
  /**
   * Where `/healthz`, `/readyz` and `/metrics` are served; `false` serves nothing.
   * @default 8081
   */
  readonly healthPort?: number | false;
  /**
   * The path of a kubeconfig.
   * @default - as kubectl finds it, or else the pod's service account
   */
  readonly kubeconfig?: string;
  /** @default - JSON lines on standard output, from the level in `SHARD_LOG_LEVEL` or else from `info` */
  readonly log?: Logger;
}

const settings = z.object({
  ring: ringName,
  name: shardName,
  leaseNamespace: dnsLabel,
  leaseDurationSeconds: z.int().min(1).default(15),
  shutdownGraceSeconds: z.number().min(0).default(20),
  healthPort: z.union([z.int().min(1).max(65_535), z.literal(false)]).default(HEALTH_PORT),
  kubeconfig: z.string().optional(),
});

/** The end of a pod's grace period, which is kept for aborting reconciles and for releasing the Lease. */
const RELEASE_SECONDS = 10;

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'];

/** A wrong level is no reason not to work. */
function defaultLogger(): Logger {
  const given = process.env[SHARD_OPTIONS_ENV.logLevel] ?? '';
  const level = LOG_LEVELS.find((known) => known === given.toLowerCase());
  const log = jsonLogger(level);
  if (given && !level) log.warn({}, `${SHARD_OPTIONS_ENV.logLevel} is ${quote(given)}: use ${LOG_LEVELS.join(', ')}`);
  return log;
}

const gracePeriod = z.coerce.number().min(0).optional();

/** One replica of a sharded controller. */
export class Shard {
  /** Takes the ring, the name and the Lease's namespace from the environment that `ShardedController` sets. */
  static fromEnv(overrides: Partial<ShardOptions> = {}): Shard {
    const read = (key: keyof typeof SHARD_ENV) => {
      const value = overrides[key] ?? process.env[SHARD_ENV[key]];
      if (!value)
        throw new Error(`${SHARD_ENV[key]} is not set: deploy this with ShardedController, or set it yourself`);
      return value;
    };
    const grace = validate(gracePeriod, process.env[SHARD_OPTIONS_ENV.gracePeriod], SHARD_OPTIONS_ENV.gracePeriod);
    return new Shard({
      ...overrides,
      ring: read('ring'),
      name: read('name'),
      leaseNamespace: read('leaseNamespace'),
      shutdownGraceSeconds: overrides.shutdownGraceSeconds ?? (grace && Math.max(0, grace - RELEASE_SECONDS)),
    });
  }

  readonly ring: string;
  readonly name: string;
  /** What `/metrics` serves. Give it to metrics of your own, as prom-client's `registers`. */
  readonly registry: Registry = new Registry();
  private readonly settings: z.output<typeof settings>;
  private readonly log: Logger;
  private readonly declared = new Map<string, Needs & { readonly options: ControllerOptions<KubeObject> }>();
  /** While the shard holds its Lease. */
  private controllers = new Map<string, Controller>();
  private readonly metrics = createMetrics(SHARD_METRICS, this.registry);
  private readonly load = new RateMeter(systemClock, LOAD_PERIOD_MS);
  private started = false;
  private synced = false;

  constructor(options: ShardOptions) {
    this.settings = validate(settings, options);
    this.ring = options.ring;
    this.name = options.name;
    this.log = (options.log ?? defaultLogger()).child({
      shard: this.name,
    });
  }

  /** Adds the reconciler of one of the ring's main resources. Each of them needs one, or its drains go unanswered. */
  addController<T extends object>(
    resource: Resource<T>,
    options: ControllerOptions<T & KubeObject, StatusPatch<T>>,
  ): void {
    const id = resourceId(resource);
    if (this.started) throw new Error(`add the controller of ${id} before run()`);
    if (this.declared.has(id)) throw new Error(`${id} has a controller already: only one can acknowledge its drains`);
    const { owns, watches } = options;
    this.declared.set(id, { resource: asStored(resource), owns, watches, options: checkedOptions(resource, options) });
  }

  /**
   * Reconciles an object because of something outside the cluster. Returns whether this shard has it: tell every
   * shard, or the one in the object's label. An object that is on its way to a shard is reconciled when it arrives.
   */
  enqueue(resource: Resource<object>, ref: ObjectRef): boolean {
    const id = resourceId(resource);
    if (!this.declared.has(id)) throw new Error(`${id} has no controller, so there is nothing to enqueue it for`);
    return this.controllers.get(id)?.enqueue(keyOf(refTo(resource, ref, undefined))) ?? false;
  }

  /**
   * Takes the Lease once it can list and watch every resource, and is ready once its caches have synced.
   * Works until the signal aborts, then lets reconciles finish and releases the Lease.
   * Rejects with a `LeaseLostError` if the Lease is lost: let the process end, and Kubernetes starts a fresh one.
   * @param stop - by default, SIGTERM or SIGINT
   */
  async run(stop: AbortSignal = terminationSignal()): Promise<void> {
    if (this.started) throw new Error('a shard runs only once');
    if (this.declared.size === 0) throw new Error('add a controller before run()');
    this.started = true;

    const { ring, name, leaseNamespace, leaseDurationSeconds, healthPort, kubeconfig } = this.settings;
    const [client] = connect(ring, { kubeconfig }).through((api) => meteredApi(api, ring, this.metrics));
    const controllers = [...this.declared.values()];
    const election = {
      clock: systemClock,
      namespace: leaseNamespace,
      name,
      identity: name,
      labels: { [RING_LABEL]: ring },
      durationSeconds: leaseDurationSeconds,
      onError: (error: unknown) => this.log.warn({ error: messageOf(error) }, 'a request for the Lease failed'),
    };
    const caches = new Caches(client, { ring, shard: name, controllers, log: this.log });
    let lease: HeldLease | undefined;
    const isReady = () => this.synced && lease?.isHeld() === true && !stop.aborted;
    const reasons = () => {
      if (stop.aborted) return ['stopping'];
      return caches.problems.length > 0 ? caches.problems : [`does not hold Lease ${leaseNamespace}/${name}`];
    };
    await runGroup([], async (group) => {
      if (healthPort !== false) {
        collectDefaultMetrics({ register: this.registry });
        group.start(healthServer(healthPort, isReady, this.metrics.scrape, reasons));
      }
      group.start(ringCheck(client, ring, controllers, this.log));
      const stopping = anySignal(stop, group.signal);
      // A Lease draws namespaces, which a shard that cannot fill its caches would leave unserved.
      await caches.probe(stopping);
      lease = await acquireLease(client, election, stopping);
      if (!lease) return;
      lease.annotate(() => loadAnnotation(this.load.lastPeriod()));
      group.start(lease);
      await this.serve(client, caches, lease, group, stopping);
    }).finally(() => {
      this.controllers.clear();
      client.close();
    });
  }

  private async serve(
    unguarded: KubeClient,
    caches: Caches,
    lease: HeldLease,
    group: Group,
    stop: AbortSignal,
  ): Promise<void> {
    const { ring, log, metrics, load } = this;
    log.info({ ring }, 'joined the ring');
    const work = new AbortController();
    const signal = anySignal(lease.signal, work.signal, group.signal);
    const client = unguarded.scoped({ signal, beforeWrite: lease.assertHeld });
    const events = new EventRecorder(ring, this.name);
    const session: Session = { ring, lease, client, caches, events, log, metrics, load, signal };
    this.controllers = new Map(
      [...this.declared].map(([id, { resource, options }]) => [id, new Controller(session, resource, options)]),
    );
    const controllers = [...this.controllers.values()];
    group.start(
      listen(metrics.events, 'scrape', () => {
        metrics.workRate.set({ controllerring: ring }, load.lastPeriod().total);
        for (const controller of controllers) controller.setGauges();
        for (const { resource, informer } of caches.all)
          metrics.cached.inc(resourceLabels(ring, resource), informer.size);
      }),
    );

    const ending = anySignal(lease.signal, stop, caches.refused);
    const idle = new AbortController();
    const working = runGroup([ending], async (workers) => {
      // Listed only now: what this name held before it had the Lease may have moved on since.
      await caches.fill(workers);
      this.synced = true;
      workers.start(...controllers);
      await whenAborted(workers.signal);
    }).finally(() => idle.abort());
    await Promise.race([working, whenAborted(ending)]);

    await systemClock.sleep(this.settings.shutdownGraceSeconds * 1000, anySignal(idle.signal, session.signal));
    work.abort(new Error('the shard is stopping'));
    await systemClock.sleep(ABORT_GRACE_MS, idle.signal);

    lease.assertHeld();
    if (!idle.signal.aborted) {
      throw new Error('a reconcile ignored its signal and is still running, so the Lease is left to expire');
    }
    await lease.release();
    log.info({}, 'left the ring');
    caches.refused.throwIfAborted();
  }
}
