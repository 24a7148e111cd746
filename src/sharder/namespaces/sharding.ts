import { type Assignment, assignmentOf, shardLabel } from '../../api/labels';
import { matchesSelector } from '../../api/selector';
import type { Loads } from '../../placement/loads';
import { type Membership, isLive } from '../../membership/membership';
import { isStray } from '../../api/labels';
import type { Progress } from '../rings/status';
import type { KubeObject } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, subcontext } from '../context';
import type { ShardedResource } from '../rings/catalog';
import type { Term } from '../leader';
import { Mover, PRIORITY } from './reconciler';
import { Planner } from './planner';
import type { Sharding, ShardingOptions } from '../ring-kind';
import { StrayWatches, pagesOf } from '../labels/strays';
import { Sweeper } from '../labels/sweeper';

/** After this long a failover may be stuck, and nothing else waits for it. */
const LONGEST_FAILOVER_MS = 60_000;

/** Shards one ring by namespace: tells the mover which namespaces to look at, and where they should go. */
export class NamespaceSharding implements Sharding {
  private readonly context: ReturnType<typeof subcontext>;
  private readonly planner: Planner;
  private readonly mover: Mover;
  private readonly watches: StrayWatches;
  private readonly sweeper: Sweeper;
  private standings = '';
  private failoverSince?: number;
  /** The early sweeps that wait for the end of a failover. */
  private readonly weighings = new Set<'soon' | 'often'>();

  constructor(
    parent: Context,
    private readonly term: Term,
    private readonly options: ShardingOptions,
  ) {
    const context = (this.context = subcontext(parent));
    const { ring, membership, unwatched, onError } = options;
    this.planner = new Planner(context, term, ring, membership, ({ namespace, urgent }) => {
      this.mover.look(namespace, urgent ? PRIORITY.failover : PRIORITY.handover);
    });
    this.mover = new Mover(context, term, { ...options, planner: this.planner });
    this.watches = new StrayWatches(context, ring, unwatched, onError, (object) => this.inspect(object));
    this.sweeper = new Sweeper(context, () => this.sweep(), onError);

    term.namespaces.onChange((name, current, previous) => {
      this.onNamespace(name, current, previous);
      if (this.recordOf(current) && !this.recordOf(previous)) this.weigh('often');
    }, context.signal);
    for (const namespace of term.namespaces.values()) this.onNamespace(namespace.metadata.name, namespace, undefined);
    this.observe(membership());
  }

  observe(membership: Membership): void {
    this.planner.observe();
    this.watches.exempt([...membership.live, ...this.beingFailedOver(membership)]);
    this.startWeighings();
    const standings = JSON.stringify([membership.ready, membership.live, membership.clashes.length]);
    if (standings === this.standings) return;
    const isFirst = this.standings === '';
    this.standings = standings;
    if (isFirst) return;
    this.mover.revisit();
    if (this.options.unwatched.length > 0) this.sweeper.now();
    else this.weigh('soon');
  }

  async searchFor(shard: string): Promise<void> {
    const { name, resources } = this.options.ring;
    await this.inspectAll(
      resources.filter(({ main }) => main),
      `${shardLabel(name)}=${shard}`,
    );
  }

  progress(): Progress {
    const { mover, planner, sweeper, options } = this;
    const { stuck, failing, unassignedObjects } = mover.progress();
    return {
      stuck,
      failing: [...failing, ...sweeper.failures],
      unassignedObjects: unassignedObjects + planner.marooned(),
      moving: planner.outstanding(),
      swept: planner.hasWeights,
      unwatched: options.unwatched,
    };
  }

  loads(): Loads | undefined {
    return this.planner.hasWeights ? this.planner.loads() : undefined;
  }

  async stop(): Promise<void> {
    this.context.cancel();
    await Promise.all([this.mover.stop(), this.sweeper.done]);
  }

  /**
   * The dead shards that the plan is still taking namespaces from. Until it has, a watch of their objects or a sweep
   * would tell nothing new, and only slow it down.
   */
  private beingFailedOver({ ready, live }: Membership): string[] {
    const dead = this.watches.exempted.filter((shard) => !live.includes(shard) && this.planner.hasNamespacesOn(shard));
    const now = monotonicNow();
    const isUnderWay = dead.length > 0 && ready.length > 0 && now - (this.failoverSince ?? now) < LONGEST_FAILOVER_MS;
    this.failoverSince = isUnderWay ? (this.failoverSince ?? now) : undefined;
    return isUnderWay ? dead : [];
  }

  private weigh(when: 'soon' | 'often'): void {
    if (this.options.ring.sharding.placement === 'Balanced') this.weighings.add(when);
    this.startWeighings();
  }

  private startWeighings(): void {
    if (this.failoverSince !== undefined) return;
    for (const when of this.weighings) this.sweeper[when]();
    this.weighings.clear();
  }

  /** Undefined for a namespace that the ring does not cover. */
  private recordOf(namespace: KubeObject | undefined): Assignment | undefined {
    const { name, namespaceSelector } = this.options.ring;
    const labels = namespace?.metadata.labels;
    return namespace && matchesSelector(namespaceSelector, labels) ? assignmentOf(name, labels) : undefined;
  }

  private onNamespace(name: string, current: KubeObject | undefined, previous: KubeObject | undefined): void {
    const record = this.recordOf(current);
    const before = this.recordOf(previous);
    if (!current || !record) {
      this.planner.forget(name);
      if (before) this.mover.forget(name);
      return;
    }
    this.planner.track(current.metadata);
    // Found in transit, returned to the selector, or changed by another hand while the webhook was down.
    const changed = record.shard !== before?.shard || record.draining !== before?.draining;
    if (changed && (record.draining || previous)) this.mover.noticeRecord(current.metadata);
  }

  /** Has the object's namespace looked at if the object is a stray. */
  private inspect({ metadata: { namespace = '', labels } }: KubeObject): void {
    const { ring, leases, membership } = this.options;
    const cached = this.term.namespaces.get(namespace);
    const record = this.recordOf(cached);
    // A namespace that the cache has not heard of is looked at all the same: its watch may be the one that lags.
    if (cached && !record) return;
    const object = assignmentOf(ring.name, labels);
    if (record && !isStray(object, record)) return;

    const orphanedBy = object.shard !== undefined && !isLive(membership().standingOf(object.shard)) && object.shard;
    if (orphanedBy) leases.claim(namespace, orphanedBy);
    this.mover.look(namespace, orphanedBy ? PRIORITY.failover : PRIORITY.repair);
  }

  /** Resolves with the number of main objects in each namespace. */
  private async inspectAll(kinds: readonly ShardedResource[], labelSelector?: string): Promise<Map<string, number>> {
    const counts = new Map<string, number>();
    for await (const { resource, objects } of pagesOf(this.context.client, kinds, labelSelector)) {
      for (const object of objects) {
        const { namespace = '' } = object.metadata;
        if (resource.main) counts.set(namespace, (counts.get(namespace) ?? 0) + 1);
        this.inspect(object);
      }
    }
    return counts;
  }

  private async sweep(): Promise<void> {
    const startedAt = monotonicNow();
    let counts;
    try {
      counts = await this.inspectAll(this.options.ring.resources);
    } finally {
      this.planner.weigh(counts, startedAt);
    }
  }
}
