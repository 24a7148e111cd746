import { isLive } from '../membership/membership';
import type { WeighedNamespace } from './balanced';
import { HandoverPace } from './handover-pace';
import { type Placer, planMoves } from './planner';
import type { Fleet } from './pools';
import { Settling } from './settling';

export interface PlannedNamespace extends WeighedNamespace {
  readonly draining: boolean;
  /** Its main objects, which is what a handover has to drain. */
  readonly objects: number;
}

export interface Strategy {
  readonly place: Placer;
  /** The placer's answers depend on where namespaces are, so it has to see planned moves as made. */
  readonly sticky: boolean;
}

export type PlanMembers = Fleet & { readonly clashes: readonly unknown[] };

/** A namespace to reconcile, because its move has started or was called off. */
export interface ReconcileRequest {
  readonly namespace: string;
  /** Nobody may be serving it. */
  readonly urgent: boolean;
}

interface PlannedMove {
  readonly from: string | undefined;
  readonly to: string;
  /** The namespace's pin, group and pool when this was decided. */
  readonly steering: string;
  /** Its shard was being drained then. */
  readonly isForDrain: boolean;
}

/** Which moves the known weights are good enough for. Failovers, drains and pins never wait for weights. */
export interface Readiness {
  readonly toPlace: boolean;
  readonly toRebalance: boolean;
}

export interface Timing {
  readonly settleMs: number;
  readonly quietMs: number;
  /** While this is true no handover starts, as it would take writes from namespaces that nobody is serving. */
  readonly isFailingOver?: () => boolean;
  /** Whether a scale-out at that moment can be acted on before `settleMs` have passed. */
  readonly isConfirmedSince?: (moment: number) => boolean;
}

const steeringOf = ({ pin, group, pool }: Partial<PlannedNamespace> = {}): string => JSON.stringify([pin, group, pool]);

/**
 * The moves that a leader means to make, and which of them have started. A namespace without a live shard starts at
 * once, unless the whole ring is starting. A handover waits until the shards have settled, and then for its turn.
 * Losing the plan loses nothing: the next leader makes a new one.
 */
export class Plan {
  /** No handover starts. Those whose namespace is in transit end. */
  isPaused = false;
  readonly settling: Settling;
  private readonly moves = new Map<string, PlannedMove>();
  private readonly started = new Set<string>();
  /** The handovers that have not started, the next one last. */
  private waiting: string[] = [];
  private readonly pace: HandoverPace;
  /** How many moves are wanted, but will be decided only once the shards have settled or the weights are known. */
  private deferred = 0;
  /** The ready shards; the one that was given a namespace last comes last. */
  private turns = new Set<string>();

  constructor(
    private readonly namespaces: ReadonlyMap<string, PlannedNamespace>,
    private readonly strategy: Strategy,
    private readonly timing: Timing,
  ) {
    this.pace = new HandoverPace(timing.quietMs);
    this.settling = new Settling(timing.settleMs, timing.isConfirmedSince);
  }

  /** How many namespaces are in transit or waiting for their turn. */
  get outstanding(): number {
    return this.moves.size + this.deferred;
  }

  /** The namespaces whose move has started, and has not yet been recorded. */
  get underWay(): ReadonlySet<string> {
    return this.started;
  }

  /** All that are to move, whether they have started or not. */
  get planned(): Iterable<string> {
    return this.moves.keys();
  }

  /** Where to take a namespace that was just found on this shard. */
  targetOf(namespace: string, from: string | undefined): string | undefined {
    const move = this.moves.get(namespace);
    return move && this.started.has(namespace) && move.from === from ? move.to : undefined;
  }

  isSettled(now: number): boolean {
    return this.settling.isSettled(now);
  }

  /** Call it whenever a namespace, a weight or the membership has changed, and when that has settled. */
  revise(
    members: PlanMembers,
    now: number,
    readiness: Readiness = { toPlace: true, toRebalance: true },
  ): ReconcileRequest[] {
    const before = [...this.started].map((namespace) => ({ namespace, to: this.moves.get(namespace)?.to }));
    this.noteShards(members, now);
    const { live, healthOf, pools, cordons } = members;
    const fleet = { ready: [...this.turns], live, healthOf, pools, cordons };
    this.dropOutdated(fleet, now);
    if (members.clashes.length > 0) for (const name of this.moves.keys()) this.drop(name);
    else if (this.isColdStart(members, now)) this.deferred = this.namespaces.size;
    else this.decide(fleet, now, readiness);

    const calledOff: ReconcileRequest[] = [];
    for (const { namespace, to } of before.filter((move) => this.moves.get(move.namespace)?.to !== move.to)) {
      const current = this.namespaces.get(namespace);
      if (current?.shard === to) this.pace.arrive(namespace, now);
      else this.pace.drop(namespace);
      if (current && current.shard !== to) calledOff.push({ namespace, urgent: true });
    }
    return [...calledOff, ...this.startUnpaced(members), ...this.advance(now)];
  }

  /**
   * For a namespace whose record has changed, and nothing else. If that is a step of its move, the rest of the plan
   * stands, and this spares a revision. Otherwise, and after the last move, it returns undefined.
   */
  follow(name: string, now: number): ReconcileRequest[] | undefined {
    const move = this.moves.get(name);
    const { shard, draining } = this.namespaces.get(name) ?? {};
    if (!move || !this.started.has(name)) return undefined;
    if (draining) return shard === move.from ? [] : undefined;
    if (shard !== move.to || this.moves.size === 1) return undefined;
    this.drop(name);
    return this.pace.arrive(name, now) ? this.advance(now) : [];
  }

  /** Starts the handovers whose turn has come, in order, and reads none beyond them. Call it as time passes. */
  advance(now: number): ReconcileRequest[] {
    const requests: ReconcileRequest[] = [];
    if (this.isPaused || !this.isSettled(now) || this.timing.isFailingOver?.()) return requests;
    for (let namespace; (namespace = this.waiting.at(-1)) !== undefined; this.waiting.pop()) {
      if (!this.pace.start(namespace, this.namespaces.get(namespace)?.objects ?? 0, now)) break;
      this.started.add(namespace);
      requests.push({ namespace, urgent: false });
    }
    return requests;
  }

  /** The handover goes on, but no longer counts in the pace. Returns whether it did. */
  setAside(namespace: string): boolean {
    return this.pace.drop(namespace);
  }

  /** A handover enters or leaves its quiet period. Returns whether others may start because of that. */
  setQuiet(namespace: string, isQuiet: boolean): boolean {
    return this.pace.setQuiet(namespace, isQuiet);
  }

  /** Starts the moves of namespaces that are paused already, and queues the others. */
  private startUnpaced({ healthOf }: PlanMembers): ReconcileRequest[] {
    const requests: ReconcileRequest[] = [];
    this.waiting = [];
    for (const [namespace, { from }] of this.moves) {
      if (this.started.has(namespace)) continue;
      const urgent = from === undefined || !isLive(healthOf(from));
      if (urgent || this.namespaces.get(namespace)?.draining) {
        this.started.add(namespace);
        requests.push({ namespace, urgent });
      } else {
        this.waiting.push(namespace);
      }
    }
    this.waiting.reverse();
    return requests;
  }

  private noteShards(members: PlanMembers, now: number): void {
    if (!this.settling.note(members, now)) return;
    const isReady = new Set(members.ready);
    const known = [...this.turns].filter((shard) => isReady.has(shard));
    this.turns = new Set([...members.ready.filter((shard) => !this.turns.has(shard)), ...known]);
    this.dropUnstarted();
  }

  /** Drops the moves that have not started, as they were planned for another set of shards. */
  private dropUnstarted(): void {
    for (const name of this.moves.keys()) if (!this.started.has(name)) this.drop(name);
  }

  /**
   * Nothing is being served, and more shards may be about to join. The wait ends once as many have joined as have gone.
   */
  private isColdStart({ ready, healthOf }: PlanMembers, now: number): boolean {
    if (!this.settling.areShardsArriving(now) || this.started.size > 0) return false;
    const recorded = new Set([...this.namespaces.values()].flatMap(({ shard }) => shard ?? []));
    if ([...recorded].some((shard) => isLive(healthOf(shard)))) return false;
    return recorded.size === 0 || ready.length < recorded.size;
  }

  private dropOutdated({ healthOf, cordons }: Fleet, now: number): void {
    let foundElsewhere = false;
    for (const [name, { from, to, steering, isForDrain }] of this.moves) {
      const namespace = this.namespaces.get(name);
      const isAsPlanned = namespace && namespace.shard === from && steeringOf(namespace) === steering;
      // Until its namespace is in transit, a handover can be given up at no cost.
      const isUnbegun = !namespace?.draining && from !== undefined && isLive(healthOf(from));
      const isUnwanted =
        isUnbegun && (this.isPaused || cordons?.has(to) || (isForDrain && cordons?.get(from) !== 'Draining'));
      if (isAsPlanned && healthOf(to) === 'ready' && !isUnwanted) continue;
      this.drop(name);
      // This namespace had lost its record, and turned out to be running on another shard. Other unplaced namespaces
      // may be too.
      foundElsewhere ||= from === undefined && namespace?.shard !== undefined && namespace.shard !== to;
    }
    if (!foundElsewhere) return;
    this.settling.restart(now);
    this.dropUnstarted();
  }

  private decide(fleet: Fleet, now: number, { toPlace, toRebalance }: Readiness): void {
    const { sticky, place } = this.strategy;
    const asPlanned = (namespace: PlannedNamespace) => {
      const move = sticky && this.moves.get(namespace.name);
      return move ? { ...namespace, shard: move.to } : namespace;
    };
    const candidates = [...this.namespaces.values()].filter(({ shard }) => toPlace || shard !== undefined);
    const targets = planMoves(candidates.map(asPlanned), fleet, place);
    if (!sticky) for (const name of this.moves.keys()) if (!targets.has(name)) this.drop(name);

    this.deferred = this.namespaces.size - candidates.length;
    const isSettled = this.isSettled(now);
    for (const [name, { to, reason }] of targets) {
      const isDue = reason === 'Unserved' || (isSettled && (toRebalance || reason !== 'Rebalance'));
      if (isDue || (!sticky && this.moves.has(name))) this.setTarget(name, to, fleet);
      else this.deferred++;
      if (reason === 'Unserved' && this.turns.delete(to)) this.turns.add(to);
    }
  }

  private setTarget(name: string, to: string, { cordons }: Fleet): void {
    if (this.moves.get(name)?.to === to) return;
    const namespace = this.namespaces.get(name);
    this.drop(name);
    const from = namespace?.shard;
    const isForDrain = cordons?.get(from ?? '') === 'Draining';
    if (from !== to) this.moves.set(name, { from, to, steering: steeringOf(namespace), isForDrain });
  }

  private drop(name: string): void {
    this.moves.delete(name);
    this.started.delete(name);
  }
}
