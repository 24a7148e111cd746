import { assignmentOf, shardLabel } from '../../api/labels';
import { matchesSelector } from '../../api/selector';
import { isExcludedNamespace } from '../../api/topology';
import type { ObjectMove } from './step';
import type { Loads } from '../../placement/loads';
import type { Membership } from '../../membership/membership';
import type { Progress } from '../rings/status';
import { unlessNotFound } from '../../kube/errors';
import { inParallel } from '../../runtime/limiter';
import { type KubeObject, type ObjectMeta, namespaces } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, subcontext } from '../context';
import type { ShardedResource } from '../rings/catalog';
import type { Term } from '../leader';
import { describeObject } from '../namespaces/list-objects';
import { ObjectMover } from './reconciler';
import type { Sharding, ShardingOptions } from '../ring-kind';
import { StrayWatches, pagesOf } from '../labels/strays';
import { Sweeper } from '../labels/sweeper';

/** What one sweep saw. */
interface Tally {
  readonly startedAt: number;
  unassigned: number;
  wrote: boolean;
  readonly held: Map<string, number>;
  /** The drains that wait for an acknowledgement, by uid. */
  readonly drains: Map<string, { readonly since: number; readonly description: string }>;
}

type Visit = (object: ObjectMeta, move: ObjectMove | undefined) => Promise<void>;

const emptyTally = (): Tally => ({
  startedAt: monotonicNow(),
  unassigned: 0,
  wrote: false,
  held: new Map(),
  drains: new Map(),
});

/** Shards one ring by object: sweeps it whenever its shards change, and until nothing is left to move. */
export class ObjectSharding implements Sharding {
  private readonly context: ReturnType<typeof subcontext>;
  private readonly mover: ObjectMover;
  private readonly watches: StrayWatches;
  private readonly sweeper: Sweeper;
  private tally = emptyTally();
  private standings = '';
  /** The standings under which the last sweep that ended began. */
  private sweptUnder?: string;

  constructor(
    parent: Context,
    private readonly term: Term,
    private readonly options: ShardingOptions,
  ) {
    const context = (this.context = subcontext(parent));
    const { ring, unwatched, onError } = options;
    this.mover = new ObjectMover(context, term, options, (resource, object) => this.covers(resource, object));
    this.watches = new StrayWatches(context, ring, unwatched, onError, (object, resource, listed) => {
      if (!this.mover.moveOf(resource, object.metadata)?.write || this.isKnownOutside(object)) return;
      // A list can be long, and the sweep keeps none of it in memory.
      if (listed) this.sweeper.now();
      else this.mover.mendLater(resource, object.metadata);
    });
    term.namespaces.onChange((_, current, previous) => {
      if (previous && !this.selects(previous) && this.selects(current)) this.sweeper.now();
    }, context.signal);
    this.sweeper = new Sweeper(context, () => this.sweep(), onError);
    this.observe(options.membership());
  }

  observe({ live, signature }: Membership): void {
    if (signature === this.standings) return;
    this.standings = signature;
    this.mover.hashOver(live);
    this.watches.exempt(live);
    this.sweeper.now();
    this.sweeper.often();
  }

  async searchFor(shard: string): Promise<void> {
    await this.mendAll(emptyTally(), `${shardLabel(this.options.ring.name)}=${shard}`);
  }

  progress(): Progress {
    const { ring, unwatched } = this.options;
    const overdue = this.tally.startedAt - ring.sharding.drainTimeoutSeconds * 1000;
    return {
      moving: 0,
      unassignedObjects: this.tally.unassigned,
      swept: this.sweptUnder === this.standings,
      stuck: [...this.tally.drains.values()].flatMap(({ since, description }) => (since <= overdue ? description : [])),
      failing: [...this.mover.failures(), ...this.sweeper.failures],
      unwatched,
    };
  }

  loads(): Loads | undefined {
    if (this.sweptUnder === undefined) return undefined;
    const { ready } = this.options.membership();
    const held = [...ready.map((shard) => [shard, 0] as const), ...this.tally.held];
    const loads = held.map(([, load]) => load);
    const mean = loads.reduce((sum, load) => sum + load, 0) / ready.length;
    const shards = new Map(held.map(([shard, load]) => [shard, { load, namespaces: 0 }]));
    return { shards, imbalance: Math.max(...loads) / Math.max(1, mean) || 1, oversized: [] };
  }

  async stop(): Promise<void> {
    this.context.cancel();
    await Promise.all([this.mover.stop(), this.sweeper.done]);
  }

  private selects(namespace: KubeObject | undefined): boolean {
    return !!namespace && matchesSelector(this.options.ring.namespaceSelector, namespace.metadata.labels);
  }

  private isKnownOutside({ metadata }: KubeObject): boolean {
    const namespace = this.term.namespaces.get(metadata.namespace ?? '');
    return namespace !== undefined && !this.selects(namespace);
  }

  private async covers(resource: ShardedResource, { namespace: name, labels }: ObjectMeta): Promise<boolean> {
    if (name === undefined) return !isExcludedNamespace(this.options.ring.namespaceSelector, resource, labels);
    return this.selects(
      this.term.namespaces.get(name) ?? (await unlessNotFound(this.context.client.get(namespaces, { name }))),
    );
  }

  private async sweep(): Promise<void> {
    const { standings } = this;
    const tally = emptyTally();
    await this.mendAll(tally);
    this.tally = tally;
    this.sweptUnder = standings;
    if (tally.wrote) this.sweeper.again();
  }

  /**
   * Owners are drained before their children leave, and labelled after those have arrived. A resource that cannot be
   * listed does not hold up the others: its error comes last.
   */
  private async mendAll(tally: Tally, labelSelector?: string): Promise<void> {
    const { mover, options } = this;
    const errors: unknown[] = [];
    const visitAll = (resource: ShardedResource, visit: Visit) =>
      this.visitCovered(resource, labelSelector, visit).catch((error: unknown) => errors.push(error));
    const mend = async (resource: ShardedResource, object: ObjectMeta) => {
      if (await mover.mend(resource, object)) tally.wrote = true;
    };

    const toLabel = new Set<ShardedResource>();
    const { resources } = options.ring;
    for (const resource of [...resources.filter(({ main }) => main), ...resources.filter(({ main }) => !main)]) {
      await visitAll(resource, async (object, move) => {
        this.count(tally, resource, object, move);
        if (move?.write && resource.main && !move.write.draining) toLabel.add(resource);
        else if (move?.write) await mend(resource, object);
      });
    }
    for (const resource of [...toLabel].reverse()) {
      await visitAll(resource, async (object, move) => move?.write && mend(resource, object));
    }
    if (errors.length > 0) throw errors[0];
  }

  private async visitCovered(resource: ShardedResource, selector: string | undefined, visit: Visit): Promise<void> {
    const { client, config } = this.context;
    for await (const { objects } of pagesOf(client, [resource], selector)) {
      await inParallel(objects, config.maxConcurrentWrites, async ({ metadata }) => {
        if (await this.covers(resource, metadata)) await visit(metadata, this.mover.moveOf(resource, metadata));
      });
    }
  }

  private count(tally: Tally, resource: ShardedResource, object: ObjectMeta, move: ObjectMove | undefined): void {
    const { shard, draining } = assignmentOf(this.options.ring.name, object.labels);
    if (move) tally.unassigned++;
    if (!resource.main || !shard) return;
    tally.held.set(shard, (tally.held.get(shard) ?? 0) + 1);
    if (!move || move.write || !draining) return;
    const description = `Shard ${shard} has not acknowledged the drain of ${describeObject({ resource, ...object })}`;
    tally.drains.set(object.uid, this.tally.drains.get(object.uid) ?? { since: monotonicNow(), description });
  }
}
