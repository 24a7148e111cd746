/** The one decision about a sidecar ring: from its state and what is seen now, to its next state and the writes. */
import { type SharderNote, noteText } from '../../api/reports/sharder-note';
import { haveSameShards, isLive } from '../../membership/membership';
import { dropUnwanted, evictNextDonor, evictStopped, followEvictions, isRequested } from './evictions';
import { type Deferral, planHandovers } from './handovers';
import { type PlacingWait, chooseSuccessor, placeUnserved } from './placing';
import { isRollingUpdate } from '../../membership/pod-names';
import type { Draft, Eviction, Move, Observation, SeenNamespace, State } from './state';
import { type View, isOnLiveShard, suits, viewOf } from './view';

/** A shard that comes this soon after one has gone replaces a deleted pod, and is no scale-out. */
const REFILL_MS = 60_000;

/** What the ring is doing, or waiting for. The earliest that applies. */
export type Phase =
  /** Two Leases share a name, so that labels are ambiguous. */
  | 'LeaseNameClash'
  /** A pod from before `observe` was turned off still runs. It works in every namespace. */
  | 'StillObserving'
  /** Before the first placement: more shards may be starting, or the weights are being counted. */
  | PlacingWait
  /** A pod is being evicted or replaced. */
  | 'Evicting'
  /** Namespaces have no live shard. They are being given one, unless none is ready. */
  | 'Placing'
  /** A shard may be dead, or be about to return. No other is evicted meanwhile. */
  | 'ShardUnsure'
  /** Handovers are wanted, but not planned yet. */
  | Deferral['why']
  | 'Steady';

/** The two labels that a Namespace is to get. */
export interface LabelWrite {
  readonly shard: string | undefined;
  readonly movingTo: string | undefined;
  /** The dead shards whose Leases the sharder must hold for it. */
  readonly leasesToHold: readonly string[];
}

export interface Step {
  readonly state: State;
  readonly phase: Phase;
  readonly view: View;
  /** How many namespaces wait for a handover to be planned. */
  readonly deferred: number;
  /** By namespace. They are independent of each other. */
  readonly labels: ReadonlyMap<string, LabelWrite>;
  /** By shard, the notes that differ from those on the Leases. */
  readonly notes: ReadonlyMap<string, SharderNote>;
  /** By shard. */
  readonly evict: ReadonlyMap<string, Eviction>;
}

export function nextStep(before: State, seen: Observation): Step {
  const { moves, evictions, established } = before;
  const state = { ...before, moves: new Map(moves), evictions: new Map(evictions), established: new Map(established) };
  if (seen.hasNameClash) {
    const nothing = { deferred: 0, labels: new Map(), notes: new Map(), evict: new Map() };
    return { state: before, phase: 'LeaseNameClash', view: viewOf(seen, before), ...nothing };
  }

  followEvictions(state, viewOf(seen, state));
  evictStopped(state, viewOf(seen, state));
  const view = viewOf(seen, state);
  followShards(state, view, before);
  dropOutdatedMoves(state, view);
  const { phase, deferred = 0 } = decide(state, view);
  dropUnwanted(state, view);

  const labels = labelWrites(state, view);
  const notes = noteWrites(state, view);
  // What the next leader needs is written first.
  const isFlagged = [...labels].every(([name, { movingTo }]) => !movingTo || isSetAside(view.namespaces.get(name)));
  const isRecorded = (shard: string, { reason }: Eviction) =>
    reason === 'SidecarStopped' ? !notes.has(shard) : notes.size === 0 && isFlagged;
  const evict = [...state.evictions].filter(([shard, one]) => isRequested(one) && isRecorded(shard, one));
  return { state, phase, view, deferred, labels, notes, evict: new Map(evict) };
}

const isSetAside = (namespace: SeenNamespace | undefined): boolean => !!(namespace?.isStuck || namespace?.isSlow);

function decide(state: Draft, view: View): { phase: Phase; deferred?: number } {
  if (view.live.some((shard) => view.shards.get(shard)?.report?.observed)) return { phase: 'StillObserving' };
  const wait = placeUnserved(state, view);
  if (wait) return { phase: wait };

  const isEvicting = (isCounted: (eviction: Eviction) => boolean) => [...state.evictions.values()].some(isCounted);
  if (isEvicting(({ phase }) => phase !== 'Blocked')) return { phase: 'Evicting' };
  for (const namespace of view.namespaces.values()) {
    const { isCovered, shard, pool } = namespace;
    // A pool that has no shard keeps no other waiting.
    const isInVain = view.ready.length > 0 && !view.subsets.bestFor(pool);
    if (isCovered && !isSetAside(namespace) && !isOnLiveShard(view, shard) && !isInVain) return { phase: 'Placing' };
  }
  if (view.ready.length < view.live.length) return { phase: 'ShardUnsure' };

  const deferral = planHandovers(state, view);
  if (view.isPaused) return { phase: deferral?.why ?? 'Steady', deferred: deferral?.namespaces };
  // A plan that is about to be made again must start nothing. A drain is no part of it.
  const stands = !deferral || deferral.why === 'Pausing' || deferral.why === 'ReplacementsTooSlow';
  evictNextDonor(state, view, stands);
  return { phase: state.evictions.size > 0 ? 'Evicting' : (deferral?.why ?? 'Steady'), deferred: deferral?.namespaces };
}

function followShards(state: Draft, view: View, before: State): void {
  const { now, ready, live } = view;
  const died = before.live.filter((shard) => !live.includes(shard) && !state.evictions.has(shard));
  const shards = { ready: ready.toSorted(), live };
  if (!haveSameShards(before, shards)) state.shardsChangedAt = now;
  if (ready.length > 0 && before.ready.length === 0) state.coldSince = now;
  Object.assign(state, shards);

  const unfollowed = died.filter((shard) => view.idleFor(shard).length === 0);
  state.departures = [...state.departures, ...unfollowed.map(() => now)];
  state.departures = state.departures.filter((at) => now - at < view.settleMs + REFILL_MS);
  // One that has namespaces gets its successor when those are placed.
  for (const shard of died) {
    if (view.placedOn(shard).length === 0 && state.established.has(shard)) chooseSuccessor(state, view, shard);
  }
  for (const [shard, podUid] of state.established) {
    const current = view.shards.get(shard)?.report?.podUid;
    // A StatefulSet's next pod is established too, if it has kept the namespaces.
    if (current !== undefined && view.placedOn(shard).length > 0) state.established.set(shard, current);
    else if (current !== podUid || view.cordons?.has(shard)) state.established.delete(shard);
  }
  // The namespaces of a pod that goes by itself may be all that the newcomers need.
  if (died.length > 0 || isRollingUpdate(live)) callOffRebalancing(state, view);
}

function callOffRebalancing({ moves, evictions, established }: Draft, view: View): void {
  for (const [name, { from = '', to = '', reason }] of moves) {
    const isUnderWay = evictions.has(from) && evictions.get(from)?.phase !== 'Blocked';
    if (reason !== 'Rebalance' || isUnderWay) continue;
    moves.delete(name);
    if (view.placedOn(to).length === 0) established.delete(to);
  }
}

function dropOutdatedMoves(state: Draft, view: View): void {
  for (const [name, move] of state.moves) {
    const current = stillValid(state, view, name, move);
    if (current) state.moves.set(name, current);
    else state.moves.delete(name);
  }
}

function stillValid({ evictions }: Draft, view: View, name: string, move: Move): Move | undefined {
  const namespace = view.namespaces.get(name);
  const { from, to, reason } = move;
  if (!namespace || namespace.shard !== from || namespace.isCovered === (to === undefined)) return undefined;
  const isHandover = isOnLiveShard(view, from);
  if (isHandover) {
    // Without a reason it was a failover, and the shard is back.
    if (!reason || namespace.isStuck) return undefined;
    if (reason === 'Steering' && namespace.pin === undefined && namespace.group === undefined) return undefined;
    if (reason === 'Drain' && view.cordons?.get(from ?? '') !== 'Draining') return undefined;
    if (to !== undefined && (view.cordons?.has(to) || !suits(view, to, namespace))) return undefined;
  }
  if (to === undefined || view.healthOf(to) === 'ready') return move;
  if (!isHandover) return undefined;
  const { replacement } = evictions.get(to) ?? {};
  // A pin names a pod, and so ends with it.
  if (replacement !== undefined) return namespace.pin === to ? undefined : { ...move, to: replacement };
  return evictions.has(to) || isLive(view.healthOf(to)) ? move : undefined;
}

function labelWrites({ moves }: State, view: View): Map<string, LabelWrite> {
  const writes = new Map<string, LabelWrite>();
  for (const namespace of view.namespaces.values()) {
    const move = moves.get(namespace.name);
    const isLiveNow = isOnLiveShard(view, namespace.shard);
    if (!move && !isLiveNow && namespace.shard !== undefined) continue;
    const shard = move && !isLiveNow ? move.to : namespace.shard;
    const movingTo = isLiveNow ? move?.to : undefined;
    if (shard === namespace.label && movingTo === namespace.movingTo) continue;
    const losers = new Set([namespace.shard, namespace.label].flatMap((name) => (name === shard ? [] : (name ?? []))));
    writes.set(namespace.name, { shard, movingTo, leasesToHold: [...losers] });
  }
  return writes;
}

function noteWrites({ evictions, established, waitedInVain }: State, view: View): Map<string, SharderNote> {
  const writes = new Map<string, SharderNote>();
  for (const [shard, { note }] of view.shards) {
    const current = evictions.get(shard);
    const eviction = current && { ...current, accepted: !isRequested(current) };
    const wanted = { established: established.get(shard), waitedInVainMs: waitedInVain?.ms, eviction };
    if (noteText(wanted) !== noteText(note)) writes.set(shard, wanted);
  }
  return writes;
}
