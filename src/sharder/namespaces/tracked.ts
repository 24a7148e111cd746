/** What the leader remembers of a namespace that is not at rest, and what the ring's status says of those. */
import { unacknowledged } from '../labels/objects';
import type { Progress } from '../rings/status';
import { type Move, type Refusal, STEADY, setbackOf, stuckObjectOf } from './move';

export interface Tracked {
  move: Move;
  strays: number;
  /** While a step is writing labels: how many it has yet to write. */
  labelsLeft?: () => number;
  /** It has left the ring's selector, and still has labels. */
  isLeaving: boolean;
  /** The newest version of the Namespace that a reconcile has read or written. */
  seenVersion: bigint;
  /** The newest one in which the watch has shown a changed record. */
  changedVersion: bigint;
  wroteAt?: number;
  /** When its handover began. */
  pausedAt?: number;
  /** Of the last step. */
  refusals: readonly Refusal[];
  endedBy?: Refusal;
  /** Since when every step has met a refusal. */
  refusedSince?: number;
  /** The uids of the objects that refuse, and of their owners. */
  heldBack?: ReadonlySet<string>;
  /** The Namespace refuses its label and has nothing to serve. */
  isSkipped?: boolean;
  /** Any other error, once it has repeated itself. */
  failure?: string;
}

export function newTracked(): Tracked {
  return { move: STEADY, strays: 0, isLeaving: false, seenVersion: 0n, changedVersion: 0n, refusals: [] };
}

/** For a namespace that has not been read yet, the last sweep's count stands in. */
export function objectsToAssign(
  tracked: ReadonlyMap<string, Tracked>,
  planned: Iterable<string>,
  namespaces: ReadonlyMap<string, { readonly total: number }>,
): number {
  const toMove = new Set(planned);
  const leftIn = (name: string) => {
    const { labelsLeft, strays = 0, isSkipped } = tracked.get(name) ?? {};
    if (labelsLeft) return labelsLeft();
    return toMove.has(name) && !isSkipped ? Math.max(strays, namespaces.get(name)?.total ?? 0) : strays;
  };
  return [...new Set([...tracked.keys(), ...toMove])].reduce((sum, name) => sum + leftIn(name), 0);
}

/** @param planned - how many namespaces the plan wants to move */
export function progressOf(
  tracked: ReadonlyMap<string, Tracked>,
  planned: number,
): Pick<Progress, 'moving' | 'unassignedObjects' | 'stuck' | 'refused' | 'failing'> {
  const counted = [...tracked].filter(([, { isSkipped }]) => !isSkipped);
  const all = counted.map(([, one]) => one);
  const skipped = tracked.size - counted.length;
  return {
    moving: Math.max(0, planned - skipped) + all.filter(({ isLeaving }) => isLeaving).length,
    unassignedObjects: all.reduce((sum, { strays, labelsLeft }) => sum + (labelsLeft?.() ?? strays), 0),
    stuck: all.flatMap(({ move }) => stuckObjectOf(move) ?? []).map(unacknowledged),
    refused: all.flatMap(({ move, refusals }) => refusals[0] ?? setbackOf(move)?.refusal ?? []),
    failing: counted.flatMap(([name, { failure }]) => (failure ? `In namespace ${name}: ${failure}` : [])),
  };
}
