/**
 * The phases of a namespace on the way to its shard. step.ts decides the next one.
 *
 *     a handover    Steady → Draining → Quiet → Relabelling → Verifying → Steady
 *                               └─ no acknowledgement, or a write is refused → BackingOff → Draining
 *     a failover    Steady → Relabelling → Verifying → Steady
 *     a new one     Unplaced → Relabelling → Verifying → Steady
 *     a release     Steady → Draining → Quiet → Steady, with no labels left, when it has left the ring's selector
 *
 * Only the records and the labels are durable. A new leader assumes that every namespace is Steady, learns otherwise from those, and
 * at worst waits longer.
 *
 * A namespace's _record_ is the ring's two annotations on the Namespace: the shard annotation says where its objects
 * belong, and the drain annotation _flags_ it as in transit.
 */
import type { BlockedObject } from '../../api/ring/schema';
import type { ShardedObject } from '../labels/objects';

export type Move = Steady | Unplaced | Draining | Quiet | Relabelling | Verifying | BackingOff | Blocked;

/** Every object is on the recorded shard. A move may be wanted, and waiting to start: see README.md. */
interface Steady {
  readonly phase: 'Steady';
}

/** The Namespace has no shard yet. It waits for the mover to name one, and for `placeableAt`. */
interface Unplaced {
  readonly phase: 'Unplaced';
  /** If the Namespace was deleted and re-created, creates that are in flight until then may carry the old shard. */
  readonly placeableAt: number;
}

/** The Namespace is flagged as in transit, and its live shard is asked to give up its main objects, owners first. */
export interface Draining extends Handover {
  readonly phase: 'Draining';
  /** Undefined until a list that began after the flag was written. */
  readonly drain: Drain | undefined;
}

/**
 * No live shard has a main object. Writes that were admitted before the flag, and reconciles of deleted objects, show in
 * no list, so `quietSeconds` have to pass for them to end. An object that turns up meanwhile leads back to Draining.
 */
export interface Quiet extends Handover {
  readonly phase: 'Quiet';
  /** It lists halfway too, or a late object could be worked on unseen, and be deleted just before the end. */
  readonly half: 1 | 2;
  readonly halfStartedAt: number;
  /** Undefined in a release. */
  readonly target: string | undefined;
  /** The shards that were not drained, because they were dead. The sharder holds their Leases. */
  readonly deadShards: readonly string[];
}

/** The Namespace records its shard, and the objects are being given it, children first. */
interface Relabelling {
  readonly phase: 'Relabelling';
  /** Main objects on another live shard are drained from it first, without pausing the rest of the namespace. */
  readonly drain: Drain | undefined;
}

/** Every object was labelled. One more list follows, for a create that was admitted before the move and landed after. */
interface Verifying {
  readonly phase: 'Verifying';
}

/** A handover was called off. The namespace is back at work on its old shard, and is tried again later. */
interface BackingOff {
  readonly phase: 'BackingOff';
  readonly setback: Setback;
  /** As in Relabelling. */
  readonly drain: Drain | undefined;
}

/** Something is in the wrong place, and cannot be moved. */
export interface Blocked {
  readonly phase: 'Blocked';
  readonly reason:
    /** None can take a dead shard's objects. */
    | 'NoReadyShard'
    /** Two Leases share a name, so that labels are ambiguous. */
    | 'LeaseNameClash'
    /** It has left the selector, and is released once the ring is resumed. */
    | 'Paused';
}

/** What a handover carries from phase to phase. */
export interface Handover {
  /** How the attempt before this one ended. */
  readonly setback: Setback | undefined;
  /** By uid: unacknowledged objects that it goes on without, because there is no live shard to go back to. */
  readonly skipped: readonly string[];
}

/** A drain that is being waited for. */
export interface Drain {
  readonly depth: number;
  /** How many objects are left at that depth. */
  readonly remaining: number;
  /** When it last got closer to its end. */
  readonly progressAt: number;
  /** One that has not been acknowledged within the timeout. */
  readonly overdue?: ShardedObject;
}

/** Why a handover was called off. It has one of the two causes. */
export interface Setback {
  readonly unacknowledged?: ShardedObject;
  readonly refusal?: Refusal;
  /** How many attempts in a row have paused the namespace in vain. */
  readonly count: number;
  readonly retryAt: number;
}

/** An object, or the Namespace, whose labels cannot be written. */
export interface Refusal extends BlockedObject {
  readonly uid: string;
}

export const STEADY: Move = { phase: 'Steady' };

export const drainOf = (move: Move): Drain | undefined => ('drain' in move ? move.drain : undefined);
export const setbackOf = (move: Move): Setback | undefined => ('setback' in move ? move.setback : undefined);

export const isHeldByPause = (move: Move): boolean => move.phase === 'Blocked' && move.reason === 'Paused';

/** The object whose shard has not acknowledged its drain in time. One that never got the drain label is not its fault. */
export function stuckObjectOf(move: Move): ShardedObject | undefined {
  const object = move.phase === 'Quiet' ? undefined : (drainOf(move)?.overdue ?? setbackOf(move)?.unacknowledged);
  return object?.draining ? object : undefined;
}

/** Whether all that is left to do is to check that nothing was missed. */
export const isOnlyRechecking = (move: Move): boolean =>
  move.phase === 'Verifying' || (move.phase === 'Relabelling' && !move.drain);
