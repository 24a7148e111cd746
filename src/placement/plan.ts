import { HandoverPace } from './handover-pace';
import { type Membership, isLive } from '../membership/membership';
import type { Shards, Targets, WeighedNamespace } from './balanced';

export interface TrackedNamespace extends WeighedNamespace {
  readonly draining: boolean;
  /** Its main objects, which is what a handover has to drain. */
  readonly objects: number;
}

export interface Strategy {
  readonly place: (namespaces: readonly TrackedNamespace[], shards: Shards & Pick<Membership, 'live'>) => Targets;
  /** Its answers depend on where namespaces are, so it has to see planned moves as made. */
  readonly sticky: boolean;
}

export type PlanMembers = Pick<Membership, 'ready' | 'live' | 'standingOf'> & { readonly clashes: readonly unknown[] };

/** A namespace to look at, because its move has started or was called off. */
export interface Wake {
  readonly namespace: string;
  readonly urgent: boolean;
}

interface Move {
  readonly from: string | undefined;
  readonly to: string;
  /** The namespace's pin and group when this was decided. */
  readonly steering: string;
  started: boolean;
}

/** What there are enough weights for. A dead shard's namespaces never wait for them. */
export interface Readiness {
  readonly toPlace: boolean;
  readonly toRebalance: boolean;
}

const steeringOf = ({ pin, group }: Partial<TrackedNamespace> = {}): string => JSON.stringify([pin, group]);

/** The moves that a leader means to make, and whose turn it is. Losing it loses nothing: the next leader plans anew. */
export class Plan {
  private readonly moves = new Map<string, Move>();
  private readonly pace: HandoverPace;
  /** Moves that wait for membership to settle, and are not decided until then. */
  private deferred = 0;
  /** The ready shards; the one that was given a namespace last comes last. */
  private turns = new Set<string>();
  private membership = '';
  private stillSince = 0;

  constructor(
    private readonly namespaces: ReadonlyMap<string, TrackedNamespace>,
    private readonly strategy: Strategy,
    private readonly timing: { readonly settleMs: number; readonly quietMs: number },
  ) {
    this.pace = new HandoverPace(timing.quietMs);
  }

  /** How many namespaces are in transit or waiting for their turn. */
  get outstanding(): number {
    return this.moves.size + this.deferred;
  }

  /** Where to take a namespace that was just found on this shard. */
  targetOf(namespace: string, from: string | undefined): string | undefined {
    const move = this.moves.get(namespace);
    return move?.started && move.from === from ? move.to : undefined;
  }

  isSettled(now: number): boolean {
    return now - this.stillSince >= this.timing.settleMs;
  }

  /** Call it whenever a namespace, a weight or the membership has changed, and when that has settled. */
  revise(members: PlanMembers, now: number, readiness: Readiness = { toPlace: true, toRebalance: true }): Wake[] {
    const before = new Map([...this.moves].filter(([, { started }]) => started));
    this.noteMembers(members, now);
    this.dropOutdated(members, now);
    if (members.clashes.length > 0) this.moves.clear();
    else this.decide(members, now, readiness);

    const wakes: Wake[] = [];
    for (const [namespace, { to }] of before) {
      if (this.moves.get(namespace)?.to === to) continue;
      const shard = this.namespaces.get(namespace)?.shard;
      if (shard === to) this.pace.arrive(namespace, now);
      else this.pace.drop(namespace);
      if (this.namespaces.has(namespace) && shard !== to) wakes.push({ namespace, urgent: true });
    }
    return [...wakes, ...this.advance(members, now)];
  }

  /**
   * For a namespace whose record has changed, and nothing else. If that is a step of its move, the rest of the plan
   * stands, and this spares a revision. Otherwise, and after the last move, it returns undefined.
   */
  follow(name: string, members: PlanMembers, now: number): Wake[] | undefined {
    const move = this.moves.get(name);
    const { shard, draining } = this.namespaces.get(name) ?? {};
    if (!move?.started) return undefined;
    if (draining) return shard === move.from ? [] : undefined;
    if (shard !== move.to || this.moves.size === 1) return undefined;
    this.moves.delete(name);
    return this.pace.arrive(name, now) ? this.advance(members, now) : [];
  }

  /** Starts the moves whose turn has come. Call it as time passes. */
  advance({ standingOf }: PlanMembers, now: number): Wake[] {
    const wakes: Wake[] = [];
    for (const [namespace, move] of this.moves) {
      if (move.started) continue;
      const { draining = false, objects = 0 } = this.namespaces.get(namespace) ?? {};
      const urgent = move.from === undefined || !isLive(standingOf(move.from));
      move.started = urgent || draining || (this.isSettled(now) && this.pace.start(namespace, objects, now));
      if (move.started) wakes.push({ namespace, urgent });
    }
    return wakes;
  }

  private noteMembers({ ready, live }: PlanMembers, now: number): void {
    const membership = JSON.stringify([ready, live]);
    if (membership === this.membership) return;
    this.membership = membership;
    const known = [...this.turns].filter((shard) => ready.includes(shard));
    this.turns = new Set([...ready.filter((shard) => !this.turns.has(shard)), ...known]);
    this.unsettle(now);
  }

  /** What was decided on other premises, and has not begun, is forgotten. */
  private unsettle(now: number): void {
    this.stillSince = now;
    for (const [namespace, { started }] of this.moves) if (!started) this.moves.delete(namespace);
  }

  private dropOutdated({ standingOf }: PlanMembers, now: number): void {
    let overruled = false;
    for (const [name, { from, to, steering }] of this.moves) {
      const namespace = this.namespaces.get(name);
      const isAsPlanned = namespace && namespace.shard === from && steeringOf(namespace) === steering;
      if (isAsPlanned && standingOf(to) === 'ready') continue;
      this.moves.delete(name);
      // Its record was lost, and it turned out to be running elsewhere. So may the others.
      overruled ||= from === undefined && namespace?.shard !== undefined && namespace.shard !== to;
    }
    if (overruled) this.unsettle(now);
  }

  private decide(members: PlanMembers, now: number, { toPlace, toRebalance }: Readiness): void {
    const { place, sticky } = this.strategy;
    const asPlanned = (namespace: TrackedNamespace) => {
      const move = sticky && this.moves.get(namespace.name);
      return move ? { ...namespace, shard: move.to } : namespace;
    };
    const candidates = [...this.namespaces.values()].filter(({ shard }) => toPlace || shard !== undefined);
    const { standingOf, live } = members;
    const { homes, moves } = place(candidates.map(asPlanned), { ready: [...this.turns], live, standingOf });
    if (!sticky) {
      for (const name of this.moves.keys()) if (!homes.has(name) && !moves.has(name)) this.moves.delete(name);
    }

    this.deferred = this.namespaces.size - candidates.length;
    for (const [name, to] of homes) {
      this.aim(name, to);
      this.turns.delete(to);
      this.turns.add(to);
    }
    for (const [name, to] of moves) {
      if ((toRebalance && this.isSettled(now)) || (!sticky && this.moves.has(name))) this.aim(name, to);
      else this.deferred++;
    }
  }

  private aim(name: string, to: string): void {
    const namespace = this.namespaces.get(name);
    const from = namespace?.shard;
    if (from === to) this.moves.delete(name);
    else if (this.moves.get(name)?.to !== to)
      this.moves.set(name, { from, to, steering: steeringOf(namespace), started: false });
  }
}
