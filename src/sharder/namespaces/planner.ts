import { assignmentOf, pinAnnotation, weightAnnotation } from '../../api/labels';
import { quote } from '../../api/validation';
import { type Loads, loadsOf } from '../../placement/loads';
import { type Membership, isLive } from '../../membership/membership';
import { place } from '../../placement/balanced';
import { placeByHash } from '../../placement/by-hash';
import { Plan, type Strategy, type TrackedNamespace, type Wake } from '../../placement/plan';
import { type Steering, steeringOf } from '../../placement/steering';
import type { ObjectMeta } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import { monotonicNow } from '../../runtime/clock';
import type { Context } from '../context';
import type { Ring } from '../rings/catalog';
import type { Term } from '../leader';

interface Known extends TrackedNamespace, Steering {
  readonly version: number;
  readonly seenAt: number;
  /** Until then it is taken to be filling up, so finding it empty is no measurement. */
  readonly youngUntil: number;
  readonly counted: number | undefined;
}

/** An older version that comes later than this is no laggard: etcd was restored. */
const LONGEST_LAG_MS = 120_000;
const YOUTH_MS = 60_000;
/** With more than this part of the namespaces unplaced it is an install, which is worth a wait for the weights. */
const MANY_UNPLACED = 0.1;

/** Knows each namespace's place and weight, keeps the plan current, and wakes the mover for each move in its turn. */
export class Planner {
  private readonly namespaces = new Map<string, Known>();
  private readonly plan: Plan;
  private readonly balanced: boolean;
  /** A sweep has ended, and one has succeeded. */
  private swept = false;
  private weighed = false;
  /** All that the plan depends on besides the namespaces, as it was when last observed. */
  private circumstances = '';
  private planTimer?: NodeJS.Timeout;
  private planCostMs = 0;

  constructor(
    private readonly context: Context,
    private readonly term: Term,
    private readonly ring: Ring,
    private readonly membership: () => Membership,
    private readonly wake: (wake: Wake) => void,
  ) {
    this.balanced = ring.sharding.placement === 'Balanced';
    const strategy: Strategy = this.balanced
      ? { place, sticky: true }
      : { place: (namespaces, shards) => placeByHash(namespaces, shards, term.hash), sticky: false };
    const { settleSeconds, quietSeconds } = ring.sharding;
    this.plan = new Plan(this.namespaces, strategy, { settleMs: settleSeconds * 1000, quietMs: quietSeconds * 1000 });
    onAbort(context.signal, () => clearTimeout(this.planTimer));
  }

  /** Whether a sweep has succeeded. */
  get hasWeights(): boolean {
    return this.weighed;
  }

  outstanding(): number {
    if (this.planTimer && this.plan.outstanding === 0) this.revise();
    return this.plan.outstanding;
  }

  targetOf(namespace: string, from: string | undefined): string | undefined {
    return this.plan.targetOf(namespace, from);
  }

  /** The main objects of namespaces whose shard is dead, while there is none to give them to. */
  marooned(): number {
    const { ready, standingOf } = this.membership();
    if (ready.length > 0) return 0;
    const orphans = [...this.namespaces.values()].filter(({ shard }) => shard && !isLive(standingOf(shard)));
    return orphans.reduce((sum, { objects }) => sum + objects, 0);
  }

  hasNamespacesOn(shard: string): boolean {
    for (const namespace of this.namespaces.values()) if (namespace.shard === shard) return true;
    return false;
  }

  loads(): Loads {
    return loadsOf([...this.namespaces.values()], this.membership().ready);
  }

  /** Notes a Namespace that the ring covers. The watch and the passes both tell, and either may be behind. */
  track(namespace: ObjectMeta): void {
    const { name, labels } = namespace;
    const known = this.namespaces.get(name);
    const version = Number(namespace.resourceVersion);
    const seenAt = monotonicNow();
    if (known && version < known.version && seenAt - known.seenAt < LONGEST_LAG_MS) return;
    const { youngUntil = this.weighed ? monotonicNow() + YOUTH_MS : 0, counted } = known ?? {};
    const steering = this.balanced ? steeringOf(this.ring.name, this.ring.sharding.groupByLabel, namespace) : {};
    this.update({ name, version, seenAt, youngUntil, counted, ...assignmentOf(this.ring.name, labels), ...steering });
  }

  forget(name: string): void {
    if (this.namespaces.delete(name)) this.planSoon();
  }

  /** Takes the counts of main objects from a sweep. Without any, the sweep failed, and placement must do without. */
  weigh(counts: ReadonlyMap<string, number> | undefined, startedAt: number): void {
    for (const known of counts ? this.namespaces.values() : []) {
      const counted = counts?.get(known.name) ?? (known.youngUntil <= startedAt ? 0 : undefined);
      if (counted !== known.counted) this.update({ ...known, counted });
    }
    this.swept = true;
    this.weighed ||= counts !== undefined;
    this.planSoon();
  }

  /** Call it on every change of membership, and as time passes. */
  observe(): void {
    const membership = this.membership();
    const now = monotonicNow();
    const circumstances = `${membership.signature} ${String(this.plan.isSettled(now))}`;
    if (circumstances !== this.circumstances) this.planSoon();
    else if (!this.planTimer) this.plan.advance(membership, now).forEach(this.wake);
    this.circumstances = circumstances;
  }

  private update(facts: Omit<Known, 'weight' | 'objects'>): void {
    const before = this.namespaces.get(facts.name);
    const after = { ...facts, weight: facts.statedWeight ?? facts.counted, objects: facts.counted ?? 0 };
    this.namespaces.set(facts.name, after);
    const differsIn = (...fields: (keyof Known)[]) => fields.some((field) => before?.[field] !== after[field]);
    if (!before || differsIn('weight', 'pin', 'group', 'badWeight')) this.planSoon();
    else if (differsIn('shard', 'draining')) this.follow(facts.name);
  }

  private follow(name: string): void {
    // A plan that is about to be revised must start nothing.
    const wakes = this.planTimer ? undefined : this.plan.follow(name, this.membership(), monotonicNow());
    if (wakes) wakes.forEach(this.wake);
    else this.planSoon();
  }

  /** A burst of changes makes one plan, and planning takes at most a tenth of the time. */
  private planSoon(): void {
    if (this.planTimer || this.context.signal.aborted) return;
    this.planTimer = setTimeout(() => this.revise(), 9 * this.planCostMs);
  }

  private revise(): void {
    clearTimeout(this.planTimer);
    this.planTimer = undefined;
    const now = monotonicNow();
    const all = [...this.namespaces.values()];
    const isInstall = () => all.filter(({ shard }) => !shard).length > MANY_UNPLACED * all.length;
    const readiness = {
      toPlace: !this.balanced || this.swept || !isInstall(),
      toRebalance: !this.balanced || this.weighed,
    };
    this.plan.revise(this.membership(), now, readiness).forEach(this.wake);
    this.context.metrics.calculations.inc({ controllerring: this.ring.name });
    if (this.balanced && this.weighed && this.plan.isSettled(now)) this.report(all);
    this.planCostMs = monotonicNow() - now;
  }

  private report(all: readonly Known[]): void {
    const { ring, term } = this;
    const { ready, standingOf } = this.membership();
    if (ready.length === 0) return;
    for (const { name, pin, badWeight } of all) {
      if (pin !== undefined && !ready.includes(pin) && !(this.membership().leaseOf(pin) && isLive(standingOf(pin)))) {
        const advice = `correct or remove ${pinAnnotation(ring.name)}`;
        term.events.warn(
          ring,
          'PinIgnored',
          `Namespace ${name} is pinned to ${quote(pin)}, which is no shard: ${advice}.`,
        );
      }
      if (badWeight !== undefined) {
        const advice = `set ${weightAnnotation(ring.name)} to a number from 0 to 1e12`;
        term.events.warn(ring, 'WeightIgnored', `Namespace ${name} has the weight ${quote(badWeight)}: ${advice}.`);
      }
    }
    for (const name of this.loads().oversized) {
      const message = `Namespace ${name} is more than a fair share of the work, and more shards will not relieve it.`;
      term.events.warn(ring, 'NamespaceOversized', message);
    }
  }
}
