import { isDeepStrictEqual } from 'node:util';
import { isLive } from '../../membership/membership';
import { place } from '../../placement/balanced';
import { placeByHash } from '../../placement/by-hash';
import { type Loads, loadsOf } from '../../placement/loads';
import { Plan, type ReconcileRequest, type Strategy } from '../../placement/plan';
import { Subsets } from '../../placement/pools';
import { WorkQueue } from '../../runtime/queue';
import { type Runnable, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import { type CoveredNamespace, CoveredNamespaces } from '../planning/covered-namespaces';
import { MeasuredLoad } from '../planning/measured-load';
import { restAfterPlanning } from '../planning/rest';
import { warnOfWhatCannotBeHonoured } from '../planning/warnings';
import type { ShardingOptions } from '../ring-kind';

/** With more than this part of the namespaces unplaced it is an install, which is worth a wait for the weights. */
const MANY_UNPLACED = 0.1;

export interface Reconciles {
  readonly enqueue: (request: ReconcileRequest) => void;
  /** While this returns true, no handover starts. */
  readonly isFailingOver: () => boolean;
}

/** Asks the planner where each namespace should be, and decides when its move starts. README.md lists all that a move can wait for. */
export class Mover implements Runnable {
  readonly namespaces: CoveredNamespaces;
  readonly load: MeasuredLoad;
  private readonly plan: Plan;
  private readonly queue: WorkQueue;
  private readonly enqueue: Reconciles['enqueue'];
  private readonly isBalanced: boolean;
  /** A sweep has ended, even if it failed. */
  private wasSwept = false;
  /** Something that the plan rests on has changed, and a revision is queued. */
  private isOutdated = false;
  /** The state of the timers at the last revision. */
  private revisedFor = { isSettled: false, areShardsArriving: false, isPaused: false };
  private revisionMs = 0;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
    { enqueue, isFailingOver }: Reconciles,
  ) {
    this.enqueue = enqueue;
    const { clock } = context;
    const { ring, hash } = options;
    const { placement, settleSeconds, quietSeconds } = ring.sharding;
    this.isBalanced = placement === 'Balanced';
    const strategy: Strategy = this.isBalanced
      ? { place, sticky: true }
      : { place: (namespaces, shards) => placeByHash(namespaces, shards, hash), sticky: false };
    this.namespaces = new CoveredNamespaces(clock, ring, options.namespaces, (name, what) => this.onChange(name, what));
    this.plan = new Plan(this.namespaces.all, strategy, {
      settleMs: settleSeconds * 1000,
      quietMs: quietSeconds * 1000,
      isFailingOver,
      // A wait that the ring states is kept in full.
      isConfirmedSince: ring.spec.sharding?.settleSeconds === undefined ? (at) => this.isConfirmedSince(at) : undefined,
    });
    this.load = new MeasuredLoad(
      clock,
      { ...options, reporters: () => options.leases.reporters() },
      this.namespaces,
      () => this.reviseSoon(),
    );
    this.queue = new WorkQueue({
      clock,
      concurrency: 1,
      backoff: { initialMs: 0, maxMs: 0 },
      process: () => {
        this.reviseIfOutdated();
        return Promise.resolve(undefined);
      },
      // Planning makes no request, so no retry would help.
      onError: (_, error) => {
        throw error;
      },
    });
  }

  run(signal: AbortSignal): Promise<void> {
    this.reviseSoon();
    return runAll(signal, [this.queue, this.load]);
  }

  /** The namespaces whose move has started. */
  get underWay(): Iterable<string> {
    return this.plan.underWay;
  }

  /** Those too that wait for their turn. */
  get planned(): Iterable<string> {
    return this.plan.planned;
  }

  /** Set while a scale-out waits for a sweep that began after it. */
  get needsCountsSince(): number | undefined {
    const { scaledOutAt } = this.plan.settling;
    return this.isBalanced && !this.revisedFor.isSettled ? scaledOutAt : undefined;
  }

  targetOf(namespace: string, from: string | undefined): string | undefined {
    return this.plan.targetOf(namespace, from);
  }

  /** How many namespaces are moving, or waiting to move. */
  outstanding(): number {
    // An outdated plan must not make the ring look converged.
    if (this.plan.outstanding === 0) this.reviseIfOutdated();
    return this.plan.outstanding;
  }

  /** The namespaces that have no live shard, while there is none to give them to. */
  unplaceable(): CoveredNamespace[] {
    const { membership } = this.options.leases;
    if (membership.ready.length > 0 && membership.pools.length === 0) return [];
    const subsets = new Subsets(membership);
    return [...this.namespaces.all.values()].filter(
      ({ shard, pool }) => !(shard && isLive(membership.healthOf(shard))) && !subsets.bestFor(pool),
    );
  }

  hasNamespacesOn(shard: string): boolean {
    for (const namespace of this.namespaces.all.values()) if (namespace.shard === shard) return true;
    return false;
  }

  loads(): Loads {
    const { membership } = this.options.leases;
    return loadsOf([...this.namespaces.all.values()], membership.ready, membership);
  }

  /** If the sweep gave no counts, placement goes ahead without weights. */
  onSweepEnded(): void {
    this.wasSwept = true;
    this.reviseSoon();
  }

  /** Call it as time passes: the shards settle, the ring is paused, and stuck handovers lose their turn. */
  tick(): void {
    const now = this.context.clock.now();
    if (!isDeepStrictEqual(this.waits(now), this.revisedFor)) this.reviseSoon();
    else if (!this.isOutdated) this.plan.advance(now).forEach(this.enqueue);
  }

  /** A handover that is slow or refused gives its turn to the next. */
  setAside(namespace: string): void {
    if (this.plan.setAside(namespace)) this.tick();
  }

  /** A handover in its quiet period leaves the writes to the next. */
  setQuiet(namespace: string, isQuiet: boolean): void {
    if (this.plan.setQuiet(namespace, isQuiet)) this.tick();
  }

  /** A burst of changes makes one revision. */
  reviseSoon(): void {
    if (!this.isOutdated) this.queue.addAfter(this.options.ring.name, restAfterPlanning(this.revisionMs));
    this.isOutdated = true;
  }

  private waits(now: number): Mover['revisedFor'] {
    const { settling } = this.plan;
    const isPaused = this.options.isPaused();
    return { isSettled: settling.isSettled(now), areShardsArriving: settling.areShardsArriving(now), isPaused };
  }

  /** A shard that has died looks ready for a while, and its replacement like a scale-out. So each has to renew first. */
  private isConfirmedSince(moment: number): boolean {
    const { membership } = this.options.leases;
    const hasRenewed = (shard: string) => (membership.leaseOf(shard)?.changedAt ?? -Infinity) > moment;
    return membership.ready.every(hasRenewed) && (!this.isBalanced || this.namespaces.countedAt >= moment);
  }

  private onChange(name: string, what: 'record' | 'other'): void {
    // A plan that is about to be revised must start nothing.
    const isCurrent = !this.isOutdated && this.options.isPaused() === this.plan.isPaused;
    const requests = what === 'record' && isCurrent && this.plan.follow(name, this.context.clock.now());
    if (requests) requests.forEach(this.enqueue);
    else this.reviseSoon();
  }

  private reviseIfOutdated(): void {
    if (!this.isOutdated) return;
    this.isOutdated = false;
    const { clock, metrics } = this.context;
    const { ring, leases, events } = this.options;
    const { hasCounts, all } = this.namespaces;
    const now = clock.now();
    const isInstall = () => [...all.values()].filter(({ shard }) => !shard).length > MANY_UNPLACED * all.size;
    const readiness = {
      toPlace: !this.isBalanced || this.wasSwept || !isInstall(),
      toRebalance: !this.isBalanced || (hasCounts && !this.load.isWarmingUp),
    };
    this.plan.isPaused = this.options.isPaused();
    this.plan.revise(leases.membership, now, readiness).forEach(this.enqueue);
    this.revisedFor = this.waits(now);
    metrics.calculations.inc({ controllerring: ring.name });
    if (hasCounts && this.revisedFor.isSettled) {
      warnOfWhatCannotBeHonoured(events, ring, leases.membership, this.namespaces);
    }
    this.revisionMs = clock.now() - now;
  }
}
