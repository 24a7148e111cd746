import pMap from 'p-map';
import { shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import type { BlockedObject } from '../../api/ring/schema';
import { matchesSelector } from '../../api/selector';
import type { KubeObject, ObjectMeta } from '../../kube/resource';
import type { Loads } from '../../placement/loads';
import { listen, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import { PLACEMENT_METADATA, shardedObject, unacknowledged } from '../labels/objects';
import { StrayWatches } from '../labels/stray-watches';
import { type ListFailures, type SweepResult, Sweeper } from '../labels/sweeper';
import type { Sharding, ShardingOptions } from '../ring-kind';
import type { Progress } from '../rings/status';
import { ObjectReconciler } from './reconciler';
import type { ObjectStep } from './step';

/** What one sweep saw of one resource. */
interface Tally {
  readonly startedAt: number;
  /** How many times the shards had changed by then. */
  readonly changes: number;
  unassigned: number;
  /** The main objects of each shard. */
  readonly held: Map<string, number>;
  /** The drains that wait for an acknowledgement, by uid. */
  readonly drains: Map<string, { readonly since: number; readonly object: BlockedObject }>;
}

type Visit = (resource: ShardedResource, object: ObjectMeta, step: ObjectStep | undefined) => unknown;

/** Shards one ring by object: sweeps it whenever its shards change, and until nothing is left to move. */
export class ObjectSharding implements Sharding {
  private readonly reconciler: ObjectReconciler;
  private readonly watches: StrayWatches;
  private readonly sweeper: Sweeper;
  private readonly tallies = new Map<ShardedResource, Tally>();
  private changes = 0;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
  ) {
    const { ring, onError } = options;
    this.reconciler = new ObjectReconciler(context, options);
    this.watches = new StrayWatches(context, { ...options, onObject: (...args) => this.onWatched(...args) });
    this.sweeper = new Sweeper(context, { resources: ring.resources, sweep: (some) => this.sweep(some), onError });
  }

  run(signal: AbortSignal): Promise<void> {
    const { namespaces, leases } = this.options;
    this.onMembership();
    return runAll(signal, [
      listen(leases.events, 'change', () => this.onMembership()),
      listen(namespaces.events, 'change', (_, current, previous) => {
        if (previous && current && this.isOutside(previous) !== this.isOutside(current)) this.sweeper.sweepNow();
      }),
      this.reconciler,
      this.watches,
      this.sweeper,
    ]);
  }

  async searchFor(shard: string): Promise<void> {
    const { name, resources } = this.options.ring;
    const { failures } = await this.relabelAll(resources, `${shardLabel(name)}=${shard}`);
    for (const error of failures.values()) throw error;
  }

  progress(): Progress {
    const { ring, unwatched } = this.options;
    const tallies = [...this.tallies.values()];
    const overdue = ({ drains, startedAt }: Tally) =>
      [...drains.values()].filter(({ since }) => startedAt - since >= ring.sharding.drainTimeoutSeconds * 1000);
    return {
      moving: 0,
      unassignedObjects: tallies.reduce((sum, { unassigned }) => sum + unassigned, 0),
      swept: ring.resources.every((resource) => this.tallies.get(resource)?.changes === this.changes),
      stuck: tallies.flatMap(overdue).map(({ object }) => object),
      refused: this.reconciler.refusals(),
      failing: [...this.reconciler.failures(), ...this.sweeper.failures()],
      unwatched,
    };
  }

  loads(): Loads | undefined {
    const { ring, leases } = this.options;
    if (this.tallies.size < ring.resources.length) return undefined;
    const { ready } = leases.membership;
    const shards = new Map(ready.map((shard) => [shard, { load: 0, namespaces: 0 }]));
    for (const [shard, count] of [...this.tallies.values()].flatMap(({ held }) => [...held])) {
      shards.set(shard, { load: (shards.get(shard)?.load ?? 0) + count, namespaces: 0 });
    }
    const loads = [...shards.values()].map(({ load }) => load);
    const mean = loads.reduce((sum, load) => sum + load, 0) / ready.length;
    return { shards, imbalance: Math.max(0, ...loads) / Math.max(1, mean) || 1, oversized: [] };
  }

  private onMembership(): void {
    const { live } = this.options.leases.membership;
    this.changes++;
    this.reconciler.hashOver(live);
    this.watches.ignoreShards(live);
    this.sweeper.sweepNow();
    this.sweeper.sweepRepeatedly();
  }

  private onWatched(resource: ShardedResource, object: ObjectMeta, listed: boolean): void {
    if (!this.reconciler.stepOf(resource, object)?.write) return;
    if (this.isOutside(this.options.namespaces.get(object.namespace ?? ''))) return;
    // A list can be long, and the sweep keeps none of it in memory.
    if (listed) this.sweeper.sweepNow();
    else this.reconciler.enqueue(resource, object, object);
  }

  private isOutside(namespace: KubeObject | undefined): boolean {
    return !!namespace && !matchesSelector(this.options.ring.namespaceSelector, namespace.metadata.labels);
  }

  private async sweep(resources: readonly ShardedResource[]): Promise<SweepResult> {
    const start = { startedAt: this.context.clock.now(), changes: this.changes, unassigned: 0 };
    const tallies = new Map<ShardedResource, Tally>(
      resources.map((resource) => [resource, { ...start, held: new Map(), drains: new Map() }]),
    );
    const result = await this.relabelAll(resources, undefined, (resource, object, step) => {
      const tally = tallies.get(resource);
      if (tally) this.count(tally, resource, object, step);
    });
    for (const [resource, tally] of tallies) if (!result.failures.has(resource)) this.tallies.set(resource, tally);
    return result;
  }

  /** Owners are drained before their children leave, and labelled after those have arrived. */
  private async relabelAll(
    resources: readonly ShardedResource[],
    labelSelector: string | undefined,
    onListed?: Visit,
  ): Promise<SweepResult> {
    const failures: ListFailures = new Map();
    let hasWritten = false;
    const visitAll = (resource: ShardedResource, visit: Visit) =>
      this.visitCovered(resource, labelSelector, visit).catch((error: unknown) => failures.set(resource, error));
    const relabel: Visit = async (resource, object, step) => {
      if (step?.write && (await this.reconciler.relabelNow(resource, object))) hasWritten = true;
    };

    const labelledLast = new Set<ShardedResource>();
    for (const resource of resources.toSorted((a, b) => Number(b.main) - Number(a.main))) {
      await visitAll(resource, (_, object, step) => {
        onListed?.(resource, object, step);
        const isOwnersLabel = resource.main && step?.write?.draining === false;
        return isOwnersLabel ? labelledLast.add(resource) : relabel(resource, object, step);
      });
    }
    for (const resource of [...labelledLast].reverse()) await visitAll(resource, relabel);
    return { failures, isUnfinished: hasWritten };
  }

  private async visitCovered(
    resource: ShardedResource,
    labelSelector: string | undefined,
    visit: Visit,
  ): Promise<void> {
    const { client, config } = this.context;
    const { reconciler } = this;
    const { ring, events } = this.options;
    const visitIfCovered = async ({ metadata }: KubeObject) => {
      if (await reconciler.isCovered(resource, metadata)) {
        await visit(resource, metadata, reconciler.stepOf(resource, metadata));
      } else if (metadata.labels?.[shardLabel(ring.name)]) {
        const message = `Namespace ${metadata.namespace ?? metadata.name} is outside the selector, but its shards still work on it: run shardctl cleanup ${ring.name}.`;
        events.warn(ring, 'LabelsLeftBehind', message);
      }
    };
    for await (const { items } of client.pages(resource, { labelSelector, ...PLACEMENT_METADATA })) {
      await pMap(items, visitIfCovered, { concurrency: config.maxConcurrentWrites });
    }
  }

  private count(tally: Tally, resource: ShardedResource, metadata: ObjectMeta, step: ObjectStep | undefined): void {
    const object = shardedObject(this.options.ring.name, resource, metadata);
    const { shard, draining, uid } = object;
    if (step) tally.unassigned++;
    if (!resource.main || !shard) return;
    tally.held.set(shard, (tally.held.get(shard) ?? 0) + 1);
    if (!step || step.write || !draining) return;
    const known = this.tallies.get(resource)?.drains.get(uid);
    tally.drains.set(uid, known ?? { since: this.context.clock.now(), object: unacknowledged(object) });
  }
}
