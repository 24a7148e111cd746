import { LOAD_ANNOTATION } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { type RingMembers, isByRoot } from '../../api/ring/schema';
import { claimName, reservationName, shardOfLease } from '../../api/shares/leases';
import type { ShardMap } from '../../api/shares/map';
import { isConflict, messageOf } from '../../kube/errors';
import { DURATIONS_UNTIL_FREE, LeaseAges } from '../../kube/lease-ages';
import { DEFAULT_LEASE_MS } from '../../membership/lease-state';
import type { Loads } from '../../placement/loads';
import { blockedDrainsOf, poolStatesOf } from '../../placement/pool-states';
import type { Fleet } from '../../placement/pools';
import { fleetOf } from '../../placement/shares/targets';
import { runAll } from '../../runtime/runnable';
import { anySignal } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';
import { type SweepResult, Sweeper } from '../labels/sweeper';
import type { Sharding, ShardingOptions } from '../ring-kind';
import type { Progress } from '../rings/status';
import type { Contents } from './contents';
import { evictionsOf } from './evictions';
import { Evictor } from './evictor';
import { fitFault } from './fit';
import { type Members, membersOf } from './members';
import { NamespaceContents } from './namespaces';
import { Originals } from './originals';
import { convergenceFault, membersFault, shardStatusOf, shardsFault } from './progress';
import { Records } from './records';
import { RootContents } from './roots';
import { type Shard, type ShardFacts, shardsOf } from './shards';
import { Sources } from './sources';
import { type Facts, nextStep } from './step';
import { StepCache } from './step-cache';
import { Pauses, Timers } from './waits';
import { RingWriter, type StoredMap, haveDonorsGone, isClaim } from './writer';

const TICK_MS = 250;
/** Longer than a step and the pause after it. */
const LONGEST_GAP_MS = 5000;
/** A count lists every main object, and a new namespace's weight moves nothing for a minute. */
const COUNT_NEW_AFTER_MS = 20_000;

/** Shards one sidecar ring: gathers what is known, asks `nextStep` and `evictionsOf`, and writes what they say. */
export class SidecarSharding implements Sharding {
  private readonly sources: Sources;
  private readonly writer: RingWriter;
  private readonly records: Records;
  private readonly steps: StepCache;
  private readonly evictor: Evictor;
  private readonly originals: Originals;
  private readonly contents: Contents;
  private readonly sweeper: Sweeper;
  private readonly ages = new LeaseAges(LONGEST_GAP_MS);
  private readonly timers = { shards: new Timers(), plans: new Timers() };
  private readonly pauses = new Pauses();
  private map: ShardMap | undefined;
  private sweptAt = -Infinity;
  private seen?: { readonly shards: readonly Shard[]; readonly members: Members };
  private failure: string | undefined;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
    private readonly members: RingMembers,
  ) {
    const { ring, onError } = options;
    this.steps = new StepCache(context.clock);
    const main = ring.resources.filter((resource) => resource.main);
    this.sources = new Sources(context, ring.name, members, onError);
    this.writer = new RingWriter(context, ring, members.namespace);
    this.records = new Records(context, options, this.sources, members.namespace);
    this.evictor = new Evictor(context, options);
    this.originals = new Originals(context, ring.name, ring.spec.sidecar ?? {});
    this.contents = isByRoot(ring.spec)
      ? new RootContents(context, options)
      : new NamespaceContents(context, options, {
          sources: this.sources,
          reporters: () => this.reporters(),
          onNews: this.steps.outdate,
          onNewNamespace: () => this.sweeper.sweepRepeatedly(COUNT_NEW_AFTER_MS),
        });
    this.sweeper = new Sweeper(context, { resources: main, sweep: (some) => this.sweep(some), onError });
  }

  run(signal: AbortSignal): Promise<void> {
    const { contents, sources, evictor, sweeper } = this;
    return runAll(signal, [contents, sources, evictor, sweeper, { run: () => this.keepStepping(signal) }]);
  }

  /** No object has a label. */
  searchFor(): Promise<void> {
    return Promise.resolve();
  }

  progress(): Progress | undefined {
    const { seen, contents, failure } = this;
    const { step } = this.steps;
    if (!seen || !step) return undefined;
    const { shards, members } = seen;
    const all = contents.placed();
    const fleet = this.fleet();
    const sizeOf = ({ name }: Shard) => contents.sizeOf(all.filter(({ shard }) => shard === name));
    const unserved = all.filter(({ shard = '', draining }) => draining || !fleet.ready.includes(shard));
    return {
      moving: step.moving ?? 0,
      unassignedObjects: unserved.reduce((sum, { objects }) => sum + objects, 0),
      swept: contents.hasCounts,
      stuck: [],
      refused: [],
      failing: [...(failure === undefined ? [] : [failure]), ...this.sweeper.failures()],
      unwatched: [],
      blockedDrains: blockedDrainsOf(all, fleet),
      pools: poolStatesOf(all, fleet),
      waiting: convergenceFault({
        spec: this.options.ring.spec,
        shards,
        members,
        step,
        refusals: [...this.evictor.refusals.values()],
      }),
      sidecars: {
        members: shards.map((shard) => shardStatusOf(shard, sizeOf(shard))),
        round: step.round,
        membersFault: membersFault(members),
        shardsFault: shardsFault(shards),
        fitFault: fitFault(this.options.ring.spec, shards),
      },
    };
  }

  loads(): Loads | undefined {
    return this.contents.hasCounts ? this.contents.loads(this.fleet()) : undefined;
  }

  private async keepStepping(signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    await this.sources.whenSynced(signal);
    while (!signal.aborted) {
      const pause = new AbortController();
      const changed = this.sources.changes.next(anySignal(signal, pause.signal));
      let hasWritten = false;
      try {
        hasWritten = await this.step();
        this.failure = undefined;
      } catch (error) {
        // Some cache is behind, and its watch may have stalled.
        if (isConflict(error)) this.sources.leases.relist();
        else this.failure = `Cannot keep the shard map: ${messageOf(error)}`;
        warnOnError(this.context, 'a step failed')(error);
        this.options.onError(error);
        this.steps.expire();
        await clock.sleep(TICK_MS, signal);
      }
      if (!hasWritten) await Promise.race([changed, clock.sleep(TICK_MS, signal)]);
      pause.abort();
    }
  }

  /** Resolves with whether it wrote the map. */
  private async step(): Promise<boolean> {
    const { sources, writer } = this;
    const stored = await writer.map([...sources.map.values()][0]);
    if (stored.map !== this.map) this.contents.onMap((this.map = stored.map));
    const facts = this.observe(stored);
    const { members } = facts;
    const shards = shardsOf(facts);
    const mayInstall = await this.originals.mayInstall(members.originals.length > 0);
    const { step, planned } = this.plan(stored, members, shards, mayInstall);
    this.seen = { shards, members };
    // A round that is called off must still report the refused eviction.
    const waitsToEvict = step.waitsToEvict ?? (step.map ? [...this.blocked()] : []);
    this.evictor.want(evictionsOf(facts, shards, waitsToEvict));
    await this.freeLeases(facts);
    if (step.needsCount) this.sweeper.sweepSoon();
    if (!planned) return false;

    const map = step.map ?? (await this.scale(stored.map, members));
    if (!map) await this.records.keep(planned);
    if (!map || (step.ifDonors && step.ifDonors !== (await writer.readDonors(stored)))) return false;
    if (step.ifDonors === 'Gone')
      for (const [name, at] of Object.entries(stored.map.round?.records ?? {})) await this.records.write(name, at);
    await writer.write(stored, map);
    for (const [key, ms] of step.pauses ?? []) this.pauses.start(key, this.context.clock.now(), ms);
    return true;
  }

  private observe({ map, mapUid }: StoredMap): ShardFacts {
    const { sources, ages, timers } = this;
    const { ring } = this.options;
    const now = this.context.clock.now();
    const lease = (name: string) => sources.lease(name);
    const shards = Object.keys(map.shards);
    const names = [
      ...shards.map(claimName),
      ...shards.map(reservationName),
      ...this.claims().map(({ metadata }) => metadata.name),
    ];
    if (sources.leases.connected) ages.observe(now, names, lease);
    else ages.interrupt();
    timers.shards.advance(now);
    const pods = [...sources.pods.values()];
    const members = membersOf({
      ring: ring.name,
      spec: this.members,
      map,
      pods,
      stored: (name) => sources.workload(name),
    });
    const ageOf = (name: string) => ages.durationsSince(name, DEFAULT_LEASE_MS / 1000);
    return { ring, map, mapUid, members, pods, lease, ageOf, timers: timers.shards };
  }

  /** `planned` has the facts if the step was worked out just now. */
  private plan(stored: StoredMap, members: Members, shards: readonly Shard[], mayInstall: boolean | undefined) {
    const { clock, metrics } = this.context;
    const { ring, hash, isPaused } = this.options;
    const now = clock.now();
    const known = { members, mayInstall, isPaused: isPaused(), haveDonorsGone: haveDonorsGone(this.claims(), stored) };
    const blocked = this.blocked();
    // Only what a step acts on, as a pod's restart goes through many states.
    const states = shards.map((one) => [
      one.state === 'Crashing',
      one.role,
      one.cordon,
      one.canRestart,
      one.claim?.report?.outdated,
    ]);
    const inputs = JSON.stringify([stored.object.metadata.resourceVersion, known, states, [...blocked]]);
    const current = this.steps.current(inputs);
    if (current) return { step: current };

    this.timers.plans.advance(now);
    const facts: Facts = {
      ...known,
      now,
      ring,
      hash,
      shards,
      blocked,
      map: stored.map,
      ...this.contents.forStep(),
      countAgeMs: now - this.sweptAt,
      timers: this.timers.plans,
      pauses: this.pauses,
    };
    const step = nextStep(facts);
    metrics.calculations.inc({ controllerring: ring.name });
    const isAtRest = !step.map && !step.round && shards.every(({ state }) => state === 'AtWork');
    if (isAtRest && this.contents.hasCounts) this.contents.warn(this.fleet(shards));
    this.steps.keep(inputs, step, now);
    return { step, planned: facts };
  }

  private async freeLeases({ map, ageOf }: ShardFacts): Promise<void> {
    const hasRunOut = (name: string) => ageOf(name) >= DURATIONS_UNTIL_FREE;
    for (const lease of this.claims().filter(
      ({ metadata, spec }) => spec?.holderIdentity && hasRunOut(metadata.name),
    )) {
      await this.writer.release(lease);
      this.context.log.info({ shard: shardOfLease(lease.metadata.name) }, 'released a Lease that had run out');
    }
    const deleted = Object.keys(map.shards).filter((shard) => !this.sources.lease(claimName(shard)));
    for (const shard of deleted.filter((one) => hasRunOut(claimName(one)))) await this.writer.createClaim(shard);
  }

  /** Resolves with the map to write, once a workload is seen to have its count. */
  private async scale(map: ShardMap, members: Members): Promise<ShardMap | undefined> {
    const { statedCount, replicas } = members.all.find((member) => member.statedCount?.isDue) ?? {};
    if (!statedCount || replicas === undefined) return undefined;
    const { workload, uid } = statedCount;
    if (this.sources.workload(workload.name)?.spec.replicas === replicas) {
      return { ...map, revision: map.revision + 1, scaled: { ...map.scaled, [uid]: replicas } };
    }
    await this.writer.scale(workload);
    this.steps.outdate();
    return undefined;
  }

  private claims() {
    return [...this.sources.leases.values()].filter(isClaim);
  }

  private blocked(): Set<string> {
    return new Set([...this.evictor.refusals.values()].flatMap(({ shard }) => shard ?? []));
  }

  private fleet(shards = this.seen?.shards ?? []): Fleet {
    return fleetOf(shards, this.options.ring.pools, ({ state }) => state === 'AtWork');
  }

  private reporters() {
    return (this.seen?.shards ?? []).map(({ name, state }) => {
      const { metadata, spec } = this.sources.lease(claimName(name)) ?? {};
      const durationMs = (spec?.leaseDurationSeconds ?? 0) * 1000;
      return { name, durationMs, isReady: state === 'AtWork', text: metadata?.annotations?.[LOAD_ANNOTATION] };
    });
  }

  private async sweep(resources: readonly ShardedResource[]): Promise<SweepResult> {
    const startedAt = this.context.clock.now();
    const failures = await this.contents.count(resources, startedAt);
    // Also after a failure: shards without weights are better than no shards.
    this.sweptAt = startedAt;
    this.steps.outdate();
    return { failures };
  }
}
