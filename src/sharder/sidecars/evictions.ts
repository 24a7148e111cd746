/** Takes each eviction through its phases, and starts the next. */
import type { EvictionReason } from '../../api/reports/sharder-note';
import { isLive } from '../../membership/membership';
import { PAUSES, nextPause } from './pause';
import type { Draft, Eviction, EvictionPhase, State } from './state';
import { type View, establish, isOnLiveShard } from './view';

const REMEMBER_WAIT_MS = 86_400_000;

export const isRequested = ({ phase }: Eviction): boolean => phase === 'Requesting' || phase === 'Blocked';

/** Whether the namespaces of this shard, once it is dead, are kept for its replacement. */
export function awaitsReplacement({ evictions }: State, view: View, shard: string): boolean {
  const eviction = evictions.get(shard);
  if (!eviction || eviction.phase === 'Blocked' || eviction.phase === 'Overdue') return false;
  return view.now - eviction.since < view.waitMs;
}

/** Whether its sidecar lets the controller work in every namespace that is placed on it. */
export function isServing(view: View, shard: string): boolean {
  const report = view.shards.get(shard)?.report;
  return report?.gaining === 0 && report.namespaces >= view.placedOn(shard).length;
}

export function followEvictions(state: Draft, view: View): void {
  if (view.now - (state.waitedInVain?.at ?? view.now) >= REMEMBER_WAIT_MS) state.waitedInVain = undefined;
  for (const [shard, before] of state.evictions) {
    const phase = nextPhase(view, shard, before);
    const eviction = phase && { ...before, phase, since: phase === before.phase ? before.since : view.now };
    if (phase === 'Overdue' && before.phase !== phase && before.reason !== 'SidecarStopped') {
      state.waitedInVain = { ms: view.waitMs, at: view.now };
    }
    const next = eviction && withReplacement(state, view, shard, eviction);
    const isPrompt = next?.phase === 'Replacing' && view.now - next.since < view.replacementMs;
    // A new leader cannot know when the wait began.
    if (isPrompt && next.replacement !== undefined && !next.isRecovered) state.waitedInVain = undefined;
    if (next?.replacement === shard) keepNamespaces(state, shard);
    if (next && !isOver(view, shard, next)) state.evictions.set(shard, next);
    else state.evictions.delete(shard);
    if (next?.replacement !== undefined) reserve(state, shard, next.replacement);
  }
}

/** Undefined if there is nothing more to wait for. */
function nextPhase(view: View, shard: string, eviction: Eviction): EvictionPhase | undefined {
  const { phase, podUid, reason, since, replacement } = eviction;
  const answer = view.answers.get(podUid)?.kind;
  const isSamePod = view.shards.get(shard)?.report?.podUid === podUid;
  const isRunning = isSamePod && isLive(view.healthOf(shard));
  const isLate = view.now - since >= view.waitMs;
  switch (phase) {
    case 'Requesting':
    case 'Blocked':
      if (answer === 'Gone' && !isRunning && view.placedOn(shard).length === 0) return undefined;
      if (answer === 'Accepted' || answer === 'Gone') return isRunning ? 'Terminating' : 'Replacing';
      // The pod of a stopped sidecar outlasts its hold on the Lease.
      if (isRunning || (isSamePod && reason === 'SidecarStopped')) return answer ? 'Blocked' : 'Requesting';
      return answer === 'Refused' ? undefined : 'Replacing';
    case 'Terminating':
      return isRunning ? phase : 'Replacing';
    case 'Replacing':
      return isLate && replacement === undefined ? 'Overdue' : phase;
    case 'Overdue':
      return phase;
  }
}

function withReplacement(state: Draft, view: View, shard: string, eviction: Eviction): Eviction {
  const { phase, peers, reason } = eviction;
  // A shard that arrives before the pod is evicted is not its replacement.
  if (phase === 'Blocked') return { ...eviction, peers: peersOf(view, shard) };
  if (phase === 'Requesting') return eviction;

  const taken = [...state.evictions].flatMap(([other, { replacement }]) => (other === shard ? [] : [replacement]));
  const candidates = [
    // A StatefulSet's next pod has the same name.
    ...(phase === 'Terminating' ? [] : [shard]),
    ...(eviction.replacement === undefined ? [] : [eviction.replacement]),
    ...view.standInsFor(shard).filter((name) => name !== shard && !peers.includes(name) && !state.evictions.has(name)),
    // Somebody else may have deleted a stopped pod, whose replacement is then there already.
    ...(reason === 'SidecarStopped' ? view.idleFor(shard) : []),
  ];
  const replacement = candidates.find((name) => view.ready.includes(name) && !taken.includes(name));
  // It takes the evicted pod's place, however little that leaves it, unless those namespaces went to the others.
  const mayBeEmpty = reason === 'SidecarStopped' || reason === 'Drain';
  const inherits =
    phase !== 'Overdue' &&
    (!mayBeEmpty || view.placedOn(shard).some(({ name }) => reason !== 'Drain' || !state.moves.has(name)));
  if (replacement && inherits) establish(state, view, replacement);
  return { ...eviction, replacement };
}

/** One pod replaces no second one, also once the first eviction is over. */
function reserve({ evictions }: Draft, shard: string, replacement: string): void {
  for (const [other, eviction] of evictions) {
    if (other === shard || eviction.peers.includes(replacement)) continue;
    evictions.set(other, { ...eviction, peers: [...eviction.peers, replacement] });
  }
}

/** The next pod got the Lease before the sharder did. To try the handovers again would cost another eviction. */
function keepNamespaces({ moves }: Draft, shard: string): void {
  for (const [name, { from }] of moves) if (from === shard) moves.delete(name);
}

function isOver(view: View, shard: string, { phase, since, replacement }: Eviction): boolean {
  if (phase !== 'Replacing' && phase !== 'Overdue') return false;
  if (view.now - since >= (phase === 'Overdue' ? 1 : 2) * view.waitMs) return true;
  if (replacement === undefined) return false;
  const hasMoved = view
    .placedOn(shard)
    .every(({ isStuck, movingTo }) => isStuck || (replacement === shard && !movingTo));
  return hasMoved && isServing(view, replacement);
}

const peersOf = (view: View, shard: string): string[] => view.live.filter((name) => name !== shard);

function start(state: Draft, view: View, shard: string, podUid: string, reason: EvictionReason): void {
  state.evictions.set(shard, { podUid, reason, peers: peersOf(view, shard), phase: 'Requesting', since: view.now });
}

/** The pods that serve nothing more and have yet to be evicted. */
export function stoppedPods({ evictions }: State, view: View): { shard: string; podUid: string }[] {
  return [...view.shards].flatMap(([shard, { report }]) => {
    if (report?.replace === undefined || evictions.get(shard)?.podUid === report.podUid) return [];
    return (view.answers.get(report.podUid)?.kind ?? 'Refused') === 'Refused' ? { shard, podUid: report.podUid } : [];
  });
}

/** They go together and wait for no other eviction, which their own unready pods may be blocking. */
export function evictStopped(state: Draft, view: View): void {
  const stopped = stoppedPods(state, view);
  if (stopped.length === 0 || view.now < state.pauses.stopped.until) return;
  state.pauses = { ...state.pauses, stopped: nextPause(state.pauses.stopped, PAUSES.stopped, view.now) };
  for (const { shard, podUid } of stopped) start(state, view, shard, podUid, 'SidecarStopped');
}

/** The live shards that are to give namespaces up, each with the reason for one of those. */
export function donorsOf({ moves }: State, view: View): Map<string, EvictionReason> {
  const donors = new Map<string, EvictionReason>();
  for (const { from, reason } of moves.values())
    if (reason && from && isOnLiveShard(view, from)) donors.set(from, reason);
  return donors;
}

/** An eviction that was refused can still be called off. */
export function dropUnwanted(state: Draft, view: View): void {
  const donors = donorsOf(state, view);
  for (const [shard, { phase }] of state.evictions) {
    const isStopped = view.shards.get(shard)?.report?.replace !== undefined;
    if (phase === 'Blocked' && !isStopped && (view.isPaused || !donors.has(shard))) state.evictions.delete(shard);
  }
}

/** One that is being drained goes first, and even if the others may not go yet. */
export function evictNextDonor(state: Draft, view: View, mayBeAny: boolean): void {
  const all = [...donorsOf(state, view)].sort(([a], [b]) => (a < b ? -1 : 1));
  const drained = all.filter(([shard]) => view.cordons?.get(shard) === 'Draining');
  const donors = mayBeAny ? [...drained, ...all] : drained;
  if (state.evictions.size > 0) return;
  for (const [shard, reason] of donors) {
    const podUid = view.shards.get(shard)?.report?.podUid;
    if (podUid === undefined) continue;
    start(state, view, shard, podUid, reason);
    // From here on the plan stands, whatever the weights do. Making it again could cost this donor a second pod.
    const isRebalancing = [...state.moves.values()].some((move) => move.reason === 'Rebalance');
    if (isRebalancing) {
      for (const name of view.ready) if (!view.cordons?.has(name)) establish(state, view, name);
      state.departures = [];
    }
    // Its replacement starts empty, like that of a pod that was deleted.
    if (reason === 'Drain') state.departures = [...state.departures, view.now];
    return;
  }
}
