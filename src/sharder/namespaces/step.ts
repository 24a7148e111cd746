/** The one decision about a namespace: from its phase and what was just read, to its next phase and the writes. */
import { type Assignment, isStray } from '../../api/labels';
import { byDepth } from '../../api/topology';
import { type ShardHealth, isLive } from '../../membership/membership';
import type { ShardedObject } from '../labels/objects';
import { type Drain, type DrainTimeout, type Handover, type Move, type Quiet, STEADY, timeoutOf } from './move';

export interface Observation {
  /** The ring's labels on the Namespace, read before the objects. */
  readonly record: Assignment;
  readonly objects: readonly ShardedObject[];
  /** Where the plan wants it, if not where it is. */
  readonly target: string | undefined;
  readonly healthOf: (shard: string) => ShardHealth;
  /** While Leases share a name, nothing is taken from anybody. */
  readonly hasNameClash: boolean;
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

export type Write =
  | { readonly kind: 'record'; readonly record: Assignment }
  | { readonly kind: 'drain'; readonly objects: readonly ShardedObject[] }
  | { readonly kind: 'label'; readonly objects: readonly ShardedObject[]; readonly shard: string };

export interface Step {
  readonly move: Move;
  /** Dead shards whose Leases the sharder must hold before the first write, and throughout. */
  readonly leasesToHold: readonly string[];
  /** In order: one starts only when all of the one before has ended. */
  readonly writes: readonly Write[];
  /** Undefined if time alone will change nothing. */
  readonly requeueAfterMs: number | undefined;
}

const RECHECK_AFTER_WRITE_MS = 2000;
const BLOCKED_POLL_MS = 1000;
const MAX_BACKOFF_DOUBLINGS = 4;

export function nextStep(move: Move, seen: Observation): Step {
  const { record } = seen;
  const target = chooseTarget(seen, timeoutOf(move));
  const unplaced = { phase: 'Unplaced', placeableAt: placeableAtOf(move, seen) } as const;
  if (isTooEarlyToPlace(move, seen)) return wait(unplaced, unplaced.placeableAt - seen.now);
  if (target === undefined) return record.draining ? block(seen) : wait(unplaced, undefined);
  if (target === record.shard) return relabel(seen, target, timeoutOf(move), strayDrainOf(move, seen));

  const handover = { timeout: timeoutOf(move), skipped: 'skipped' in move ? move.skipped : [] };
  const toDrain = mainOnOtherShards(seen, target).filter(({ uid }) => !handover.skipped.includes(uid));
  if (!record.draining) {
    // With no live shard in the namespace, as in a failover, there is nobody to wait for.
    return toDrain.length > 0 || isOnLiveShard(seen, record)
      ? startHandover(seen, toDrain, handover)
      : relabel(seen, target);
  }
  if (toDrain.length > 0) return drain(seen, toDrain, handover, move.phase === 'Draining' ? move.drain : undefined);
  return keepQuiet(seen, target, handover, move.phase === 'Quiet' ? move : undefined);
}

/** If so, the next step does not depend on the objects, and they need not be listed. */
export function isTooEarlyToPlace(
  move: Move,
  seen: Pick<Observation, 'record' | 'readStartedAt' | 'placeableAt'>,
): boolean {
  const { shard, draining } = seen.record;
  return shard === undefined && !draining && seen.readStartedAt < placeableAtOf(move, seen);
}

const placeableAtOf = (move: Move, seen: Pick<Observation, 'placeableAt'>): number =>
  move.phase === 'Unplaced' ? move.placeableAt : seen.placeableAt;

/** The plan's target if the namespace can go there now, and otherwise its own shard. */
function chooseTarget(seen: Observation, timeout: DrainTimeout | undefined): string | undefined {
  const { record, target } = seen;
  if (seen.hasNameClash || target === undefined || seen.healthOf(target) !== 'ready') return record.shard;
  if (isOnLiveShard(seen, record)) {
    // A failover that is half done comes first, or its dead shard could return to a part of the namespace.
    const isHalfMoved = deadShardsOf(seen, seen.objects).length > 0;
    return isHalfMoved || (timeout && seen.now < timeout.retryAt) ? record.shard : target;
  }
  if (record.shard === undefined && !record.draining) {
    // The record was lost, but the namespace is running in one place: record that, and leave any move for later.
    const [holder, another] = new Set(mainOnOtherShards(seen, undefined).map(({ shard }) => shard));
    if (holder !== undefined && another === undefined && seen.healthOf(holder) === 'ready') return holder;
  }
  return target;
}

function startHandover({ record }: Observation, toDrain: readonly ShardedObject[], { timeout }: Handover): Step {
  const flag = { kind: 'record', record: { shard: record.shard, draining: true } } as const;
  return {
    move: { phase: 'Draining', timeout, skipped: [], drain: undefined },
    leasesToHold: [],
    writes: [flag, ...drainWrites(ownersFirst(toDrain)[0] ?? [])],
    requeueAfterMs: 0,
  };
}

/** Takes one depth at a time, from the top: an owner that is still reconciled must keep seeing its children. */
function drain(
  seen: Observation,
  toDrain: readonly ShardedObject[],
  handover: Handover,
  before: Drain | undefined,
): Step {
  const { record, now, drainTimeoutMs } = seen;
  const [top = []] = ownersFirst(toDrain);
  const progress = trackDrain(seen, top, before);
  if (!progress.overdue) {
    const move = { phase: 'Draining', ...handover, drain: progress } as const;
    return {
      move,
      leasesToHold: [],
      writes: drainWrites(top),
      requeueAfterMs: pollMs(now - progress.progressAt, 1000),
    };
  }
  if (record.shard === undefined || !isOnLiveShard(seen, record)) {
    const skipped = [...handover.skipped, ...top.map(({ uid }) => uid)];
    return nextStep({ phase: 'Draining', timeout: undefined, skipped, drain: undefined }, seen);
  }
  const count = (handover.timeout?.count ?? 0) + 1;
  const retryAt = now + drainTimeoutMs * 2 ** Math.min(count - 1, MAX_BACKOFF_DOUBLINGS);
  return relabel(seen, record.shard, { object: progress.overdue, count, retryAt });
}

function keepQuiet(seen: Observation, target: string, handover: Handover, before: Quiet | undefined): Step {
  const { now } = seen;
  const halfMs = seen.quietMs / 2;
  const deadShards = deadShardsOf(seen, [seen.record, ...seen.objects]);
  // A dead shard that has returned may have been at work since.
  const goesOn = before?.target === target && !before.deadShards.some((shard) => isLive(seen.healthOf(shard)));
  let move: Quiet = goesOn ? before : { phase: 'Quiet', ...handover, half: 1, halfStartedAt: now, target, deadShards };
  if (seen.readStartedAt >= move.halfStartedAt + halfMs) {
    if (move.half === 2) return relabel(seen, target);
    move = { ...move, half: 2, halfStartedAt: now };
  }
  return { ...wait(move, move.halfStartedAt + halfMs - now), leasesToHold: deadShards };
}

/** Records the shard and brings every object to it, waiting for nobody. */
function relabel(seen: Observation, shard: string, lastTimeout?: DrainTimeout, drainBefore?: Drain): Step {
  const { record, now, hasNameClash } = seen;
  const placed = { shard, draining: false };
  const strays = seen.objects.filter((object) => isStray(object, placed));
  const toDrain = hasNameClash ? [] : mainOnOtherShards(seen, shard);
  const { toLabel, leasesToHold } = labelledNow(seen, shard, strays);
  if (!isLive(seen.healthOf(shard)) && leasesToHold.length === 0) return block(seen);

  const writes: Write[] = [
    ...(isStray(record, placed) ? [{ kind: 'record', record: placed } as const] : []),
    ...drainWrites(toDrain),
    ...ownersFirst(toLabel)
      .reverse()
      .map((objects) => ({ kind: 'label', objects, shard }) as const),
  ];
  const progress = toDrain.length > 0 ? trackDrain(seen, toDrain, drainBefore) : undefined;
  const timeout = seen.target !== undefined && seen.target !== shard ? lastTimeout : undefined;
  const verifyAt = (seen.wroteAt ?? -Infinity) + seen.lateWriteMs;
  const isVerified = seen.readStartedAt >= verifyAt;

  let move = isVerified ? STEADY : ({ phase: 'Verifying' } as const);
  if (timeout) move = { phase: 'BackingOff', timeout, drain: progress };
  else if (writes.length > 0 || progress) move = { phase: 'Relabelling', drain: progress };
  else if (strays.length > 0) move = block(seen).move;

  const waits = [
    ...(writes.length > 0 ? [RECHECK_AFTER_WRITE_MS] : isVerified ? [] : [verifyAt - now]),
    ...(progress ? [pollMs(now - progress.progressAt, 15_000)] : []),
    ...(timeout && timeout.retryAt > now ? [timeout.retryAt - now] : []),
  ];
  return { ...wait(move, waits.length > 0 ? Math.min(...waits) : undefined), leasesToHold, writes };
}

/** The strays that can be given to `shard` without a drain, and the dead shards whose Leases that takes. */
function labelledNow(seen: Observation, shard: string, strays: readonly ShardedObject[]) {
  const needDrain = new Set(mainOnOtherShards(seen, shard));
  const free = strays.filter((object) =>
    seen.hasNameClash ? (object.shard ?? shard) === shard : !needDrain.has(object),
  );
  const dead = deadShardsOf(seen, [seen.record, ...free]).filter((name) => name !== shard);
  if (seen.healthOf(shard) === 'ready') return { toLabel: free, leasesToHold: dead };

  // If the target is not ready no Lease is taken, so that the dead pod can return. A move that has one still completes.
  const leasesToHold = dead.filter((name) => seen.healthOf(name) === 'taken');
  const needsLease = ({ shard: from = '' }: ShardedObject) => dead.includes(from) && !leasesToHold.includes(from);
  // Nobody reconciles a controlled object, so it needs no Lease, and must not fall behind its owner.
  return { toLabel: free.filter((object) => !(object.resource.main && needsLease(object))), leasesToHold };
}

/**
 * It polls in two cases that no watch of objects reports: the shard of a flagged namespace comes back, or a failover's
 * write of the record timed out and is stored after all.
 */
function block({ record, healthOf, hasNameClash }: Observation): Step {
  const mustPoll = record.draining || (record.shard !== undefined && healthOf(record.shard) === 'taken');
  const reason = hasNameClash ? 'LeaseNameClash' : 'NoReadyShard';
  return wait({ phase: 'Blocked', reason }, mustPoll ? BLOCKED_POLL_MS : undefined);
}

function wait(move: Move, ms: number | undefined): Step {
  return { move, leasesToHold: [], writes: [], requeueAfterMs: ms === undefined ? undefined : Math.max(0, ms) };
}

const isOnLiveShard = (seen: Observation, { shard }: Assignment): boolean =>
  shard !== undefined && isLive(seen.healthOf(shard));

/** The main objects that a shard other than `shard` may be reconciling. */
function mainOnOtherShards(seen: Observation, shard: string | undefined): ShardedObject[] {
  return seen.objects.filter((object) => object.resource.main && object.shard !== shard && isOnLiveShard(seen, object));
}

function deadShardsOf(seen: Observation, assignments: readonly Assignment[]): string[] {
  const names = new Set(assignments.map(({ shard }) => shard));
  return [...names].filter((name) => name !== undefined).filter((name) => !isLive(seen.healthOf(name)));
}

const ownersFirst = (objects: readonly ShardedObject[]): ShardedObject[][] =>
  byDepth(objects, (object) => object.resource.depth);

function drainWrites(objects: readonly ShardedObject[]): Write[] {
  return ownersFirst(objects.filter(({ draining }) => !draining)).map((group) => ({ kind: 'drain', objects: group }));
}

/** The drain of strays that an earlier step began. A handover's own drain does not carry over when it is called off. */
const strayDrainOf = (move: Move, { record }: Observation): Drain | undefined =>
  !record.draining && (move.phase === 'Relabelling' || move.phase === 'BackingOff') ? move.drain : undefined;

function trackDrain({ now, drainTimeoutMs }: Observation, toDrain: readonly ShardedObject[], before?: Drain): Drain {
  const depth = toDrain[0]?.resource.depth ?? 0;
  const isCloser = !before || depth > before.depth || (depth === before.depth && toDrain.length < before.remaining);
  if (isCloser) return { depth, remaining: toDrain.length, progressAt: now };
  return { ...before, overdue: now - before.progressAt >= drainTimeoutMs ? toDrain[0] : undefined };
}

/** The stray watch usually reports acknowledgements sooner; this serves where the sharder may not watch. */
const pollMs = (waitedMs: number, longestMs: number): number => Math.min(longestMs, Math.max(200, waitedMs / 4));
