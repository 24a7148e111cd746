import { SHARDER_NOTE_ANNOTATION, SIDECAR_REPORT_ANNOTATION } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { noteText } from '../../api/reports/sharder-note';
import { type Loads, loadsOf } from '../../placement/loads';
import { blockedDrainsOf, poolStatesOf } from '../../placement/pool-states';
import { WorkQueue } from '../../runtime/queue';
import { listen, periodically, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import type { RefusalError } from '../labels/refusal';
import { type SweepResult, Sweeper } from '../labels/sweeper';
import { CoveredNamespaces } from '../planning/covered-namespaces';
import { MeasuredLoad } from '../planning/measured-load';
import { ObjectCounts } from '../planning/object-counts';
import { noteSkipped, warnOfWhatCannotBeHonoured } from '../planning/warnings';
import type { Sharding, ShardingOptions } from '../ring-kind';
import type { Progress } from '../rings/status';
import { Evictor } from './evictor';
import { Labeller } from './labeller';
import { seenNamespaces, seenShards } from './observe';
import { convergenceFault, namespacesToMove } from './progress';
import { NamespaceRecords } from './records';
import { type Observation, recoverState } from './state';
import { type Phase, type Step, nextStep } from './step';
import { isOnLiveShard } from './view';

const TICK_MS = 250;
/** Between steps while nothing changes, in the phases that can last for hours. */
const RESYNC_MS: Partial<Record<Phase, number>> = {
  Steady: 10_000,
  Pausing: 2000,
  ReplacementsTooSlow: 10_000,
  RollingUpdate: 2000,
  Placing: 2000,
  StillObserving: 2000,
  LeaseNameClash: 2000,
};
/** Deciding takes at most a tenth of the time, as admission shares its thread. */
const REST_PER_WORK = 9;
/** How long an evicted pod's namespaces wait for its replacement, unless `rejoinSeconds` is longer. */
const REPLACEMENT_MS = 60_000;
/** Every gain waits for a watch, so that is a fault only after this long. */
const SLOW_WATCH_MS = 10_000;

/** Shards one sidecar ring: gathers what is known, asks `nextStep`, and hands the writes on. */
export class SidecarSharding implements Sharding {
  private readonly covered: CoveredNamespaces;
  private readonly records: NamespaceRecords;
  private readonly counts: ObjectCounts;
  private readonly load: MeasuredLoad;
  private readonly sweeper: Sweeper;
  private readonly labeller: Labeller;
  private readonly evictor: Evictor;
  private readonly queue: WorkQueue;
  private readonly waitingForWatchSince = new Map<string, number>();
  private sweeps: Pick<Observation, 'wasSwept' | 'countedAt'> = { wasSwept: false, countedAt: undefined };
  private last?: { readonly step: Step; readonly annotations: string; readonly tookMs: number };
  /** Something that the last step saw has changed, and another is queued. */
  private isOutdated = false;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
  ) {
    const { clock, client } = context;
    const { ring, namespaces, leases, onError } = options;
    const stepSoon = () => this.stepSoon();
    const main = ring.resources.filter((resource) => resource.main);
    this.covered = new CoveredNamespaces(clock, ring, namespaces, stepSoon);
    this.records = new NamespaceRecords(clock, ring.name, namespaces, (shard) =>
      leases.membership.live.includes(shard),
    );
    this.counts = new ObjectCounts(client, main, this.covered);
    this.load = new MeasuredLoad(clock, options, this.covered, stepSoon);
    this.sweeper = new Sweeper(context, { resources: main, sweep: (some) => this.sweep(some), onError });
    this.labeller = new Labeller(context, options, this.records, stepSoon);
    this.evictor = new Evictor(context, options, stepSoon);
    this.queue = new WorkQueue({
      clock,
      concurrency: 1,
      backoff: { initialMs: 0, maxMs: 0 },
      process: () => {
        this.currentStep();
        return Promise.resolve(undefined);
      },
      // A step waits for no request, so no retry would help.
      onError: (_, error) => {
        throw error;
      },
    });
  }

  run(signal: AbortSignal): Promise<void> {
    const { namespaces, leases } = this.options;
    for (const { metadata } of namespaces.values()) this.sync(metadata.name);
    return runAll(signal, [
      listen(namespaces.events, 'change', (name) => {
        const wasCovered = this.covered.all.has(name);
        this.sync(name);
        if (!wasCovered && this.covered.all.has(name)) this.sweeper.sweepRepeatedly();
      }),
      listen(leases.events, 'change', () => this.stepSoon()),
      periodically(this.context.clock, TICK_MS, () => this.tick()),
      this.queue,
      this.labeller,
      this.evictor,
      this.sweeper,
      this.load,
    ]);
  }

  /** A dead shard has nothing but Namespaces, and those are all known. */
  searchFor(): Promise<void> {
    return Promise.resolve();
  }

  progress(): Progress {
    const step = this.currentStep();
    const { view } = step;
    const unserved = [...this.covered.all.values()].filter(
      ({ name }) => !isOnLiveShard(view, view.namespaces.get(name)?.shard),
    );
    const isSlowToWatch = (shard: string) =>
      view.now - (this.waitingForWatchSince.get(shard) ?? view.now) >= SLOW_WATCH_MS;
    return {
      moving: namespacesToMove(step),
      unassignedObjects: unserved.reduce((sum, { objects }) => sum + objects, 0),
      swept: this.covered.hasCounts,
      stuck: [],
      refused: this.refusalsThatMatter(),
      failing: [...this.labeller.failing(), ...this.sweeper.failures()],
      unwatched: [],
      blockedDrains: blockedDrainsOf(this.covered.all.values(), this.options.leases.membership),
      pools: poolStatesOf(this.covered.all.values(), this.options.leases.membership),
      waiting: convergenceFault(step, isSlowToWatch),
    };
  }

  loads(): Loads | undefined {
    const { hasCounts, all } = this.covered;
    const { membership } = this.options.leases;
    return hasCounts ? loadsOf([...all.values()], membership.ready, membership) : undefined;
  }

  private refusalsThatMatter(): RefusalError[] {
    const { ring, events } = this.options;
    return [...this.labeller.refusals()].flatMap(([name, refusal]) => {
      const { shard, objects } = this.covered.all.get(name) ?? {};
      if (shard !== undefined || objects !== 0) return refusal;
      noteSkipped(events, ring, refusal);
      return [];
    });
  }

  private sync(name: string): void {
    const before = this.records.all.get(name);
    this.covered.sync(name);
    this.records.sync(name);
    if (before?.metadata.resourceVersion !== this.records.all.get(name)?.metadata.resourceVersion) this.stepSoon();
  }

  /** No event tells of a new report, of a pause, or of time that has passed. */
  private tick(): void {
    const { step, annotations } = this.last ?? {};
    const isAtRest =
      step?.notes.size === 0 && step.view.isPaused === this.options.isPaused() && annotations === this.annotations();
    if (isAtRest && this.context.clock.now() - step.view.now < (RESYNC_MS[step.phase] ?? 0)) return;
    for (const [name, { aheadSince }] of this.records.all) if (aheadSince !== undefined) this.records.sync(name);
    this.stepSoon();
  }

  private annotations(): string {
    const { leases } = this.options;
    const all = leases.membership.leases.map((lease) => leases.annotationsOf(lease));
    return all.map((some) => [some?.[SIDECAR_REPORT_ANNOTATION], some?.[SHARDER_NOTE_ANNOTATION]]).join();
  }

  /** A burst of changes makes one step. */
  private stepSoon(): void {
    if (!this.isOutdated) this.queue.addAfter(this.options.ring.name, REST_PER_WORK * (this.last?.tookMs ?? 0));
    this.isOutdated = true;
  }

  private currentStep(): Step {
    if (this.last && !this.isOutdated) return this.last.step;
    this.isOutdated = false;
    const { clock, log, metrics } = this.context;
    const { ring, leases, events } = this.options;
    const seen = this.observe();
    const step = nextStep(this.last?.step.state ?? recoverState(seen), seen);
    metrics.calculations.inc({ controllerring: ring.name });
    if (step.phase !== this.last?.step.phase) log.debug({ phase: step.phase }, 'a new phase');

    this.labeller.want(step.labels);
    for (const [shard, note] of step.notes) leases.annotate(shard, SHARDER_NOTE_ANNOTATION, noteText(note));
    this.evictor.want(step.evict, seen.shards, step.state.evictions.values());
    if (step.phase === 'Counting') this.sweeper.sweepSoon();
    if (step.phase === 'Steady' && this.covered.hasCounts) {
      warnOfWhatCannotBeHonoured(events, ring, leases.membership, this.covered);
    }
    this.timeWaitsForWatches(seen);
    this.last = { step, annotations: this.annotations(), tookMs: clock.now() - seen.now };
    return step;
  }

  private observe(): Observation {
    const { ring, leases, hash } = this.options;
    const { ready, live, healthOf, pools, cordons, clashes } = leases.membership;
    const { placement, weightBy, settleSeconds, rejoinSeconds } = ring.sharding;
    return {
      ...this.sweeps,
      now: this.context.clock.now(),
      namespaces: seenNamespaces(this.records, this.covered, this.labeller),
      shards: seenShards(leases),
      ready,
      live,
      healthOf,
      pools,
      cordons,
      hasNameClash: clashes.length > 0,
      isPaused: this.options.isPaused(),
      load: weightBy === 'Load' ? (this.load.isWarmingUp ? 'Measuring' : 'Smoothed') : undefined,
      answers: new Map(this.evictor.answers),
      settleMs: settleSeconds * 1000,
      replacementMs: Math.max(REPLACEMENT_MS, rejoinSeconds * 1000),
      hash: placement === 'Hash' ? hash : undefined,
    };
  }

  private timeWaitsForWatches({ shards, now }: Observation): void {
    const since = this.waitingForWatchSince;
    for (const shard of new Set([...since.keys(), ...shards.keys()])) {
      if (shards.get(shard)?.report?.waitingForWatch === undefined) since.delete(shard);
      else if (!since.has(shard)) since.set(shard, now);
    }
  }

  private async sweep(resources: readonly ShardedResource[]): Promise<SweepResult> {
    const startedAt = this.context.clock.now();
    const failures = await this.counts.sweep(resources, startedAt);
    this.sweeps = { wasSwept: true, countedAt: failures.size === 0 ? startedAt : this.sweeps.countedAt };
    this.stepSoon();
    return { failures };
  }
}
