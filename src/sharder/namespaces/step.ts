/** The one decision about a namespace: from its phase and what was just read, to its next phase and the writes. */
import { UNASSIGNED, isAssigned } from '../../api/labels';
import { isLive } from '../../membership/membership';
import type { ShardedObject } from '../labels/objects';
import { type Drain, type Handover, type Move, type Quiet, STEADY, type Setback, setbackOf } from './move';
import {
  type NamespaceStep,
  type Observation,
  type Write,
  block,
  deadShardsOf,
  drainWrites,
  isOnLiveShard,
  mainOnOtherShards,
  ownersFirst,
  pollMs,
  trackDrain,
  wait,
} from './observation';
import { relabel } from './relabel';

const MAX_BACKOFF_DOUBLINGS = 4;
/** An attempt that is refused before the flag pauses nothing, so the next need not wait long. */
const RETRY_UNBEGUN_MS = 15_000;

export function nextStep(move: Move, seen: Observation): NamespaceStep {
  if (!seen.isCovered) return release(move, seen);
  const { record, refusal } = seen;
  const target = chooseTarget(seen, setbackOf(move));
  const unplaced = { phase: 'Unplaced', placeableAt: placeableAtOf(move, seen) } as const;
  if (isTooEarlyToPlace(move, seen)) return wait(unplaced, unplaced.placeableAt - seen.now);
  if (target === undefined) return record.draining ? block(seen) : wait(unplaced, undefined);
  if (target === record.shard) return relabel(seen, target, setbackOf(move), strayDrainOf(move, seen));

  const handover = { setback: setbackOf(move), skipped: 'skipped' in move ? move.skipped : [] };
  if (refusal && record.shard !== undefined && isOnLiveShard(seen, record)) {
    return callOff(seen, record.shard, handover, { refusal });
  }
  const toDrain = mainOnOtherShards(seen, target).filter(({ uid }) => !handover.skipped.includes(uid));
  if (!record.draining) {
    // With no live shard in the namespace, as in a failover, there is nobody to wait for.
    return toDrain.length > 0 || isOnLiveShard(seen, record)
      ? startHandover(seen, toDrain, handover)
      : relabel(seen, target);
  }
  if (toDrain.length > 0) return drain(seen, toDrain, handover, move.phase === 'Draining' ? move.drain : undefined);
  const quiet = keepQuiet(seen, target, handover, move);
  return quiet.isOver ? relabel(seen, target) : quiet.step;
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
function chooseTarget(seen: Observation, setback: Setback | undefined): string | undefined {
  const { record, target } = seen;
  if (seen.hasNameClash || target === undefined || seen.healthOf(target) !== 'ready') return record.shard;
  if (isOnLiveShard(seen, record)) {
    // A failover that is half done comes first, or its dead shard could return to a part of the namespace.
    const isHalfMoved = deadShardsOf(seen, seen.objects).length > 0;
    return isHalfMoved || (setback && seen.now < setback.retryAt) ? record.shard : target;
  }
  if (record.shard === undefined && !record.draining) {
    // The record was lost, but the namespace is running in one place: record that, and leave any move for later.
    const [holder, another] = new Set(mainOnOtherShards(seen, undefined).map(({ shard }) => shard));
    if (holder !== undefined && another === undefined && seen.healthOf(holder) === 'ready') return holder;
  }
  return target;
}

function startHandover(seen: Observation, toDrain: readonly ShardedObject[], { setback }: Handover): NamespaceStep {
  const { record, objects, target } = seen;
  const refusedBefore = objects.filter(({ uid }) => uid === setback?.refusal?.uid);
  const canBeCalledOff = seen.isCovered && isOnLiveShard(seen, record);
  const dryRun = { objects: refusedBefore, isDryRun: true, isRequired: true };
  const dryRuns = refusedBefore.map(({ resource }): Write =>
    resource.main ? { kind: 'drain', ...dryRun } : { kind: 'label', shard: target, ...dryRun },
  );
  const flag = { kind: 'record', record: { shard: record.shard, draining: true }, isRequired: true } as const;
  return {
    move: { phase: 'Draining', setback, skipped: [], drain: undefined },
    leasesToHold: [],
    writes: [...(canBeCalledOff ? dryRuns : []), flag, ...drainWrites(ownersFirst(toDrain)[0] ?? [], canBeCalledOff)],
    requeueAfterMs: 0,
  };
}

/** Takes one depth at a time, from the top: an owner that is still reconciled must keep seeing its children. */
function drain(
  seen: Observation,
  toDrain: readonly ShardedObject[],
  handover: Handover,
  before: Drain | undefined,
): NamespaceStep {
  const { record, now, isCovered } = seen;
  const [top = []] = ownersFirst(toDrain);
  const progress = trackDrain(seen, top, before);
  const home = isCovered && isOnLiveShard(seen, record) ? record.shard : undefined;
  // A release has no shard to go back to, and no other to go on to, so it waits.
  if (!progress.overdue || !isCovered) {
    return {
      move: { phase: 'Draining', ...handover, drain: progress },
      leasesToHold: [],
      writes: drainWrites(top, home !== undefined),
      requeueAfterMs: pollMs(now - progress.progressAt, progress.overdue ? 15_000 : 1000),
    };
  }
  if (home !== undefined) return callOff(seen, home, handover, { unacknowledged: progress.overdue });
  const skipped = [...handover.skipped, ...top.map(({ uid }) => uid)];
  return nextStep({ phase: 'Draining', setback: undefined, skipped, drain: undefined }, seen);
}

function callOff(seen: Observation, home: string, { setback }: Handover, cause: Partial<Setback>): NamespaceStep {
  const { record, now, drainTimeoutMs } = seen;
  const count = (setback?.count ?? 0) + Number(record.draining);
  const backoffMs = drainTimeoutMs * 2 ** Math.min(count - 1, MAX_BACKOFF_DOUBLINGS);
  return relabel(seen, home, { ...cause, count, retryAt: now + (record.draining ? backoffMs : RETRY_UNBEGUN_MS) });
}

function keepQuiet(seen: Observation, target: string | undefined, handover: Handover, before: Move) {
  const { now } = seen;
  const halfMs = seen.quietMs / 2;
  const deadShards = deadShardsOf(seen, [seen.record, ...seen.objects]);
  // A dead shard that has returned may have been at work since.
  const goesOn =
    before.phase === 'Quiet' &&
    before.target === target &&
    !before.deadShards.some((shard) => isLive(seen.healthOf(shard)));
  let move: Quiet = goesOn ? before : { phase: 'Quiet', ...handover, half: 1, halfStartedAt: now, target, deadShards };
  const isHalfOver = seen.readStartedAt >= move.halfStartedAt + halfMs;
  const isOver = isHalfOver && move.half === 2;
  if (isHalfOver && !isOver) move = { ...move, half: 2, halfStartedAt: now };
  return { isOver, step: { ...wait(move, move.halfStartedAt + halfMs - now), leasesToHold: deadShards } };
}

/**
 * A handover to no shard. Removing the labels without a drain would show a shard its children as deleted while it
 * reconciles them.
 */
function release(move: Move, seen: Observation): NamespaceStep {
  const { record } = seen;
  const labelled = seen.objects.filter(isAssigned);
  if (labelled.length === 0 && !isAssigned(record)) return wait(STEADY, undefined);
  if (seen.hasNameClash) return block(seen);
  if (seen.isPaused && !record.draining) return wait({ phase: 'Blocked', reason: 'Paused' }, undefined);

  const handover = { setback: undefined, skipped: [] };
  const toDrain = mainOnOtherShards(seen, undefined);
  if (!record.draining) return startHandover(seen, toDrain, handover);
  if (toDrain.length > 0) return drain(seen, toDrain, handover, move.phase === 'Draining' ? move.drain : undefined);
  const { isOver, step } = keepQuiet(seen, undefined, handover, move);
  if (!isOver) return step;
  const removals = ownersFirst(labelled).map((objects): Write => ({
    kind: 'label',
    objects,
    shard: undefined,
    isRequired: true,
  }));
  return { ...step, writes: [...removals, { kind: 'record', record: UNASSIGNED, isRequired: true }] };
}

/** The drain of strays that an earlier step began. A handover's own drain does not carry over when it is called off. */
const strayDrainOf = (move: Move, { record }: Observation): Drain | undefined =>
  !record.draining && (move.phase === 'Relabelling' || move.phase === 'BackingOff') ? move.drain : undefined;
