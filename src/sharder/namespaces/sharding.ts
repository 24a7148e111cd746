import { type Assignment, assignmentOf, isAssigned, isStray, recordOf, shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { matchesSelector } from '../../api/selector';
import type { KubeObject, ObjectMeta } from '../../kube/resource';
import { type Membership, haveSameShards, isLive } from '../../membership/membership';
import type { Loads } from '../../placement/loads';
import { blockedDrainsOf, poolStatesOf } from '../../placement/pool-states';
import { SCALE_OUT_MS } from '../../placement/settling';
import { listen, periodically, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import { PLACEMENT_METADATA } from '../labels/objects';
import { StrayWatches } from '../labels/stray-watches';
import { type SweepResult, Sweeper } from '../labels/sweeper';
import { PRIORITY } from '../labels/writer';
import { ObjectCounts } from '../planning/object-counts';
import type { Sharding, ShardingOptions } from '../ring-kind';
import type { Progress } from '../rings/status';
import { isHeldByPause } from './move';
import { Mover } from './mover';
import { NamespaceReconciler } from './reconciler';
import { type Tracked, objectsToAssign, progressOf } from './tracked';

const TICK_MS = 500;
const FULL_RESYNC_MS = 10_000;
const SCALE_OUT_SWEEP_PAUSE_MS = 15_000;
/** After this long a failover may be stuck, and nothing else waits for it. */
const LONGEST_FAILOVER_MS = 60_000;

/**
 * Shards one ring by namespace. Events enqueue a namespace at once: a move that starts, a changed Namespace, a stray.
 * None of them has to arrive, because whatever is not at rest is also enqueued again and again, until it is.
 */
export class NamespaceSharding implements Sharding {
  private readonly mover: Mover;
  private readonly reconciler: NamespaceReconciler;
  private readonly watches: StrayWatches;
  private readonly sweeper: Sweeper;
  private readonly counts: ObjectCounts;
  private failoverSince?: number;
  private sweepStartedAt = -Infinity;
  private scaleOutSweptAt = -Infinity;
  /** Sweeps for fresh weights, which wait for the end of a failover. */
  private readonly earlySweeps = new Set<'sweepSoon' | 'sweepRepeatedly'>();

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
  ) {
    this.mover = new Mover(context, options, {
      enqueue: ({ namespace, urgent }) =>
        this.reconciler.enqueue(namespace, urgent ? PRIORITY.failover : PRIORITY.handover),
      isFailingOver: () => this.reconciler.isFailingOver,
    });
    this.reconciler = new NamespaceReconciler(context, options, this.mover);
    this.watches = new StrayWatches(context, { ...options, onObject: (_, object) => this.enqueueIfStray(object) });
    const { ring, onError } = options;
    this.counts = new ObjectCounts(context.client, ring.resources, this.mover.namespaces);
    this.sweeper = new Sweeper(context, { resources: ring.resources, sweep: (some) => this.sweep(some), onError });
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    const { namespaces, leases } = this.options;
    for (const namespace of namespaces.values()) {
      this.mover.namespaces.sync(namespace.metadata.name);
      if (this.needsRelease(namespace)) this.reconciler.enqueue(namespace.metadata.name, PRIORITY.handover);
    }
    return runAll(signal, [
      listen(namespaces.events, 'change', (name, current, previous) => this.onNamespace(name, current, previous)),
      listen(leases.events, 'change', (current, previous) => this.onMembership(current, previous)),
      periodically(clock, TICK_MS, () => this.tick()),
      periodically(clock, FULL_RESYNC_MS, () => this.resyncAll()),
      this.mover,
      this.reconciler,
      this.watches,
      this.sweeper,
    ]);
  }

  async searchFor(shard: string): Promise<void> {
    const { name, resources } = this.options.ring;
    const main = resources.filter((resource) => resource.main);
    await Promise.all(main.map((resource) => this.findStrays(resource, `${shardLabel(name)}=${shard}`)));
  }

  progress(): Progress {
    const { reconciler, mover, sweeper, options } = this;
    const progress = progressOf(reconciler.tracked, mover.outstanding());
    const { membership } = options.leases;
    const { all } = mover.namespaces;
    // The objects of a namespace that never had a shard are counted as strays.
    const withoutShard = mover.unplaceable().reduce((sum, { shard, objects }) => sum + (shard ? objects : 0), 0);
    return {
      ...progress,
      failing: [...progress.failing, ...sweeper.failures()],
      unassignedObjects: progress.unassignedObjects + withoutShard,
      objectsToAssign: objectsToAssign(reconciler.tracked, mover.planned, all) + withoutShard,
      pools: poolStatesOf(all.values(), membership),
      blockedDrains: blockedDrainsOf(all.values(), membership),
      isMeasuring: mover.load.isWarmingUp,
      swept: mover.namespaces.hasCounts,
      unwatched: options.unwatched,
    };
  }

  loads(): Loads | undefined {
    return this.mover.namespaces.hasCounts ? this.mover.loads() : undefined;
  }

  private tick(): void {
    this.mover.tick();
    this.sweepForScaleOut();
    this.followFailovers();
    this.reconciler.resync(this.mover.underWay);
  }

  private resyncAll(): void {
    const { mover, reconciler } = this;
    for (const [name, { aheadOfCache, draining }] of mover.namespaces.all) {
      if (aheadOfCache) mover.namespaces.sync(name);
      if (draining) reconciler.resync([name]);
    }
    // Without a ready shard nothing can come to rest, and enqueueing every waiting namespace would be in vain.
    const { ready, clashes } = this.options.leases.membership;
    if (ready.length === 0 || clashes.length > 0) return;
    const unplaceable = new Set(mover.unplaceable().map(({ name }) => name));
    const isWaiting = (name: string, { move }: Tracked) =>
      unplaceable.has(name) || (isHeldByPause(move) && this.options.isPaused());
    reconciler.resync([...reconciler.tracked].flatMap(([name, tracked]) => (isWaiting(name, tracked) ? [] : name)));
  }

  private onMembership(current: Membership, previous: Membership): void {
    this.mover.reviseSoon();
    this.followFailovers();
    if (haveSameShards(current, previous) && current.clashes.length === previous.clashes.length) return;
    this.reconciler.enqueueWaiting();
    if (this.options.unwatched.length > 0) this.sweeper.sweepNow();
    else this.sweepForWeights('sweepSoon');
  }

  private onNamespace(name: string, current: KubeObject | undefined, previous: KubeObject | undefined): void {
    const [record, before] = [this.recordIfCovered(current), this.recordIfCovered(previous)];
    this.mover.namespaces.sync(name);
    if (!current) {
      this.reconciler.forget(name);
      return;
    }
    if (!record) {
      // Its objects may have labels although it has lost its own.
      if (before) this.reconciler.enqueue(name, PRIORITY.handover);
      else if (this.needsRelease(current)) this.reconciler.resync([name]);
      return;
    }
    // Back before it was released.
    if (!before && this.reconciler.tracked.has(name)) this.reconciler.enqueue(name, PRIORITY.repair);
    if (!before) this.sweepForWeights('sweepRepeatedly');
    // Back in the selector, changed by somebody else while the webhook was down, or by a write that landed late.
    const hasChanged = record.shard !== before?.shard || record.draining !== before?.draining;
    if (hasChanged && (record.draining || previous)) this.reconciler.onRecordChanged(current.metadata);
  }

  /**
   * While the plan is taking namespaces from a dead shard, a watch of its objects or a sweep would tell nothing new, and
   * only slow the failover down. So both wait for its end.
   */
  private followFailovers(): void {
    const { ready, live } = this.options.leases.membership;
    const { mover, watches } = this;
    const stillLive = new Set(live);
    const dead = [...watches.ignoredShards].filter((shard) => !stillLive.has(shard) && mover.hasNamespacesOn(shard));
    const now = this.context.clock.now();
    const since = this.failoverSince ?? now;
    const isUnderWay = dead.length > 0 && ready.length > 0 && now - since < LONGEST_FAILOVER_MS;
    this.failoverSince = isUnderWay ? since : undefined;
    watches.ignoreShards(isUnderWay ? [...live, ...dead] : live);
    this.startEarlySweeps();
  }

  /**
   * Sweeps at once for the first new shard. While more shards keep coming, only a sweep after the last one is of use.
   */
  private sweepForScaleOut(): void {
    const { needsCountsSince: since = -Infinity } = this.mover;
    const now = this.context.clock.now();
    const isWorthIt = since > this.scaleOutSweptAt + SCALE_OUT_SWEEP_PAUSE_MS || now - since >= SCALE_OUT_MS;
    if (since <= this.sweepStartedAt || !isWorthIt) return;
    this.scaleOutSweptAt = now;
    this.sweeper.sweepNow();
  }

  private sweepForWeights(how: 'sweepSoon' | 'sweepRepeatedly'): void {
    if (this.options.ring.sharding.placement === 'Balanced') this.earlySweeps.add(how);
    this.startEarlySweeps();
  }

  private startEarlySweeps(): void {
    if (this.failoverSince !== undefined) return;
    for (const how of this.earlySweeps) this.sweeper[how]();
    this.earlySweeps.clear();
  }

  private recordIfCovered(namespace: KubeObject | undefined): Assignment | undefined {
    const { name, namespaceSelector } = this.options.ring;
    const metadata = namespace?.metadata;
    return metadata && matchesSelector(namespaceSelector, metadata.labels) ? recordOf(name, metadata) : undefined;
  }

  private needsRelease(namespace: KubeObject): boolean {
    return isAssigned(recordOf(this.options.ring.name, namespace.metadata)) && !this.recordIfCovered(namespace);
  }

  private enqueueIfStray(metadata: ObjectMeta): void {
    const { ring, leases, namespaces } = this.options;
    const { namespace = '', labels } = metadata;
    const cached = namespaces.get(namespace);
    const record = this.recordIfCovered(cached);
    const object = assignmentOf(ring.name, labels);
    // A namespace that the cache has not heard of is enqueued all the same: its watch may be the one that lags.
    if (cached && !record) {
      if (isAssigned(object)) this.reconciler.resync([namespace]);
      return;
    }
    if ((record && !isStray(object, record)) || this.reconciler.isHeldBack(metadata)) return;

    const deadShard = object.shard !== undefined && !isLive(leases.membership.healthOf(object.shard)) && object.shard;
    if (deadShard) leases.holds.claim(namespace, deadShard);
    this.reconciler.enqueue(namespace, deadShard ? PRIORITY.failover : PRIORITY.repair);
  }

  private async findStrays(resource: ShardedResource, labelSelector: string): Promise<void> {
    for await (const { items } of this.context.client.pages(resource, { labelSelector, ...PLACEMENT_METADATA })) {
      for (const { metadata } of items) this.enqueueIfStray(metadata);
    }
  }

  private async sweep(resources: readonly ShardedResource[]): Promise<SweepResult> {
    this.sweepStartedAt = this.context.clock.now();
    const failures = await this.counts.sweep(resources, this.sweepStartedAt, (object) => this.enqueueIfStray(object));
    this.mover.onSweepEnded();
    return { failures };
  }
}
