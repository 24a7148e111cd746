/** The input and the output of a decision about a namespace, and the helpers that all such decisions share. */
import type { Assignment } from '../../api/labels';
import { byDepth } from '../../api/ring/topology';
import { type ShardHealth, isLive } from '../../membership/membership';
import type { ShardedObject } from '../labels/objects';
import type { Drain, Move, Refusal } from './move';

export interface Observation {
  /** The ring's annotations on the Namespace, read before the objects. */
  readonly record: Assignment;
  readonly objects: readonly ShardedObject[];
  /** Whether it matches the ring's selector. */
  readonly isCovered: boolean;
  /** The required write that ended the last step, if one was refused. */
  readonly refusal: Refusal | undefined;
  /** Where the plan wants it, if not where it is. */
  readonly target: string | undefined;
  readonly healthOf: (shard: string) => ShardHealth;
  /** While Leases share a name, nothing is taken from anybody. */
  readonly hasNameClash: boolean;
  /**
   * While the ring is paused, the plan names no target for a handover. A release has no target, so it has to check this
   * itself.
   */
  readonly isPaused: boolean;
  readonly readStartedAt: number;
  readonly now: number;
  /** When the last write of an earlier step ended. */
  readonly wroteAt: number | undefined;
  /** The earliest that a Namespace without a shard may be given one. */
  readonly placeableAt: number;
  readonly quietMs: number;
  readonly lateWriteMs: number;
  readonly drainTimeoutMs: number;
}

export type Write = RecordWrite | ObjectWrite;

interface Requirement {
  /** Nothing after it starts until all of it has been stored, and if any of it is refused, the step ends. */
  readonly isRequired?: boolean;
}

export interface RecordWrite extends Requirement {
  readonly kind: 'record';
  readonly record: Assignment;
}

export type ObjectWrite = Requirement & { readonly objects: readonly ShardedObject[]; readonly isDryRun?: boolean } & (
    { readonly kind: 'drain' } | { readonly kind: 'label'; readonly shard: string | undefined }
  );

export interface NamespaceStep {
  readonly move: Move;
  /** Dead shards whose Leases the sharder must hold before the first write, and throughout. */
  readonly leasesToHold: readonly string[];
  /** In order. An object that is slow or refuses holds back only its owners, unless its write is required. */
  readonly writes: readonly Write[];
  /** Undefined if time alone will change nothing. */
  readonly requeueAfterMs: number | undefined;
}

const BLOCKED_POLL_MS = 1000;

/**
 * It polls in two cases that no watch of objects reports: the shard of a flagged namespace comes back, or a failover's
 * write of the record timed out and is stored after all.
 */
export function block({ record, healthOf, hasNameClash }: Observation): NamespaceStep {
  const mustPoll = record.draining || (record.shard !== undefined && healthOf(record.shard) === 'taken');
  const reason = hasNameClash ? 'LeaseNameClash' : 'NoReadyShard';
  return wait({ phase: 'Blocked', reason }, mustPoll ? BLOCKED_POLL_MS : undefined);
}

export function wait(move: Move, ms: number | undefined): NamespaceStep {
  return { move, leasesToHold: [], writes: [], requeueAfterMs: ms === undefined ? undefined : Math.max(0, ms) };
}

export const isOnLiveShard = (seen: Observation, { shard }: Assignment): boolean =>
  shard !== undefined && isLive(seen.healthOf(shard));

/** The main objects that a shard other than `shard` may be reconciling. */
export function mainOnOtherShards(seen: Observation, shard: string | undefined): ShardedObject[] {
  return seen.objects.filter((object) => object.resource.main && object.shard !== shard && isOnLiveShard(seen, object));
}

export function deadShardsOf(seen: Observation, assignments: readonly Assignment[]): string[] {
  const names = new Set(assignments.map(({ shard }) => shard));
  return [...names].filter((name) => name !== undefined).filter((name) => !isLive(seen.healthOf(name)));
}

export const ownersFirst = (objects: readonly ShardedObject[]): ShardedObject[][] =>
  byDepth(objects, (object) => object.resource.depth);

export function drainWrites(objects: readonly ShardedObject[], isRequired = false): Write[] {
  const groups = ownersFirst(objects.filter(({ draining }) => !draining));
  return groups.map((group) => ({ kind: 'drain', objects: group, isRequired }));
}

export function trackDrain(
  { now, drainTimeoutMs }: Observation,
  toDrain: readonly ShardedObject[],
  before?: Drain,
): Drain {
  const depth = toDrain[0]?.resource.depth ?? 0;
  const isCloser = !before || depth > before.depth || (depth === before.depth && toDrain.length < before.remaining);
  if (isCloser) return { depth, remaining: toDrain.length, progressAt: now };
  const isOverdue = now - before.progressAt >= drainTimeoutMs;
  return { ...before, overdue: isOverdue ? (toDrain.find(({ draining }) => draining) ?? toDrain[0]) : undefined };
}

/** The stray watch usually reports acknowledgements sooner; this serves where the sharder may not watch. */
export const pollMs = (waitedMs: number, longestMs: number): number => Math.min(longestMs, Math.max(200, waitedMs / 4));
