/**
 * How a namespace gets to its shard. Each pass reads the Namespace, lists its objects, and asks `nextStep`.
 * Nothing but the labels is durable: a sharder that starts over with no memory only waits longer.
 */
import { type Assignment, isStray } from '../../api/labels';
import { byGeneration } from '../../api/topology';
import { type Standing, isLive } from '../../membership/membership';

export interface ListedObject extends Assignment {
  readonly uid: string;
  readonly resource: { readonly main: boolean; readonly generation: number };
}

export interface NamespaceView<T extends ListedObject> {
  /** The Namespace's own labels, read before the objects. */
  readonly record: Assignment;
  readonly objects: readonly T[];
  /** Where placement wants it, if not where it is. */
  readonly target: string | undefined;
  readonly standingOf: (shard: string) => Standing;
  /** While shard names clash, nothing is taken from anybody. */
  readonly frozen: boolean;
  readonly readStartedAt: number;
  readonly now: number;
  /** When the last write of an earlier pass ended. */
  readonly wroteAt: number | undefined;
  readonly quietMs: number;
  readonly drainTimeoutMs: number;
}

export type Write<T> =
  | { readonly kind: 'record'; readonly record: Assignment }
  | { readonly kind: 'drain'; readonly objects: readonly T[] }
  | { readonly kind: 'label'; readonly objects: readonly T[]; readonly shard: string };

/** The half of a quiet period that is running. */
interface Quiet {
  readonly half: 1 | 2;
  readonly since: number;
  readonly target: string;
  /** The shards that were not drained, because they were dead. */
  readonly dead: readonly string[];
}

export interface MoveMemory<T> {
  /** The drain being waited for: when it last got closer to its end, and how close. */
  readonly drain?: { readonly progressAt: number; readonly generation: number; readonly held: number };
  readonly quiet?: Quiet;
  /** A handover that timed out and went back. */
  readonly setback?: { readonly object: T; readonly count: number; readonly retryAt: number };
  /** Objects that a move goes on without, because there is no shard to go back to. */
  readonly abandoned?: readonly string[];
}

export interface Step<T> {
  /** Dead shards whose Leases the sharder must hold before the first write, and throughout. */
  readonly fences: readonly string[];
  /** In order: one starts only when all of the one before has succeeded. */
  readonly writes: readonly Write<T>[];
  /** Undefined when there is nothing left to wait for. */
  readonly lookAgainMs: number | undefined;
  readonly memory: MoveMemory<T>;
  /** An object whose shard has not acknowledged its drain in time. */
  readonly stuck?: T;
}

export const CONFIRM_AFTER_MS = 2000;
const IDLE_POLL_MS = 1000;
const MAX_SETBACK_DOUBLINGS = 4;

/**
 * A parent that is seen released has made all its children, and only a later list is sure to have them. Where none is,
 * and children are born with the recorded shard, the lists can go side by side: each may wait 100 ms for etcd.
 */
export function needsListsInOrder(record: Assignment, listed: readonly ListedObject[] = []): boolean {
  const isReleased = ({ resource, shard }: ListedObject) => resource.main && shard === undefined;
  return record.draining || record.shard === undefined || listed.some(isReleased);
}

export function nextStep<T extends ListedObject>(view: NamespaceView<T>, memory: MoveMemory<T> = {}): Step<T> {
  const { record } = view;
  const target = effectiveTarget(view, memory);
  if (target === undefined) return idle(view);
  if (target === record.shard) return settle(view, memory, target);

  const held = heldByOthers(view, target).filter(({ uid }) => !memory.abandoned?.includes(uid));
  const needsHandover = record.draining || held.length > 0 || isOnLiveShard(view, record);
  if (!needsHandover) return settle(view, {}, target);
  if (!record.draining) {
    const flag = { kind: 'record', record: { shard: record.shard, draining: true } } as const;
    return {
      fences: [],
      writes: [flag, ...drainWrites(inGenerations(held)[0] ?? [])],
      lookAgainMs: 0,
      memory: { setback: memory.setback },
      stuck: memory.setback?.object,
    };
  }
  return held.length > 0 ? drain(view, memory, held) : keepQuiet(view, memory, target);
}

/**
 * There is nowhere to go. No object shows that the shard of a flagged namespace has returned, nor that a failover's
 * write of the record timed out and landed after all, so those two are looked at again.
 */
function idle<T>({ record, standingOf }: NamespaceView<ListedObject>): Step<T> {
  const inDoubt = record.draining || (record.shard !== undefined && standingOf(record.shard) === 'taken');
  return { fences: [], writes: [], lookAgainMs: inDoubt ? IDLE_POLL_MS : undefined, memory: {} };
}

const isOnLiveShard = (view: NamespaceView<ListedObject>, { shard }: Assignment): boolean =>
  shard !== undefined && isLive(view.standingOf(shard));

/** The main objects that a shard other than `shard` may be reconciling. */
function heldByOthers<T extends ListedObject>(view: NamespaceView<T>, shard: string | undefined): T[] {
  return view.objects.filter((object) => object.resource.main && object.shard !== shard && isOnLiveShard(view, object));
}

function deadHolders(view: NamespaceView<ListedObject>, holders: readonly Assignment[]): string[] {
  const names = new Set(holders.map(({ shard }) => shard));
  return [...names].filter((name) => name !== undefined).filter((name) => !isLive(view.standingOf(name)));
}

function effectiveTarget<T extends ListedObject>(
  view: NamespaceView<T>,
  { setback }: MoveMemory<T>,
): string | undefined {
  const { record, target } = view;
  if (view.frozen || target === undefined || view.standingOf(target) !== 'ready') return record.shard;
  if (isOnLiveShard(view, record)) {
    // A failover that is half done comes first, or its dead shard could return to a share of the namespace.
    const halfMoved = deadHolders(view, view.objects).length > 0;
    return halfMoved || (setback && view.now < setback.retryAt) ? record.shard : target;
  }
  if (record.shard === undefined && !record.draining) {
    // The record was lost, but the namespace is running in one place: say so, and leave any move for later.
    const [holder, another] = new Set(heldByOthers(view, undefined).map(({ shard }) => shard));
    if (holder !== undefined && another === undefined && view.standingOf(holder) === 'ready') return holder;
  }
  return target;
}

function trackProgress<T extends ListedObject>(held: readonly T[], { drain }: MoveMemory<T>, now: number) {
  const generation = held[0]?.resource.generation ?? 0;
  const closer =
    !drain || generation > drain.generation || (generation === drain.generation && held.length < drain.held);
  return closer ? { progressAt: now, generation, held: held.length } : drain;
}

/** Acknowledgements usually wake the pass sooner; this serves where the sharder may not watch. */
const pollMs = (waitedMs: number, limitMs: number): number => Math.min(limitMs, Math.max(200, waitedMs / 4));

function drainWrites<T extends ListedObject>(objects: readonly T[]): Write<T>[] {
  const undrained = objects.filter((object) => !object.draining);
  return inGenerations(undrained).map((generation) => ({ kind: 'drain', objects: generation }));
}

const inGenerations = <T extends ListedObject>(objects: readonly T[]): T[][] =>
  byGeneration(objects, (object) => object.resource.generation);

/** Takes the top generation first: a parent that is still reconciled must keep seeing its children. */
function drain<T extends ListedObject>(view: NamespaceView<T>, memory: MoveMemory<T>, held: readonly T[]): Step<T> {
  const { record, now, drainTimeoutMs } = view;
  const [top = []] = inGenerations(held);
  const progress = trackProgress(top, memory, now);
  const waited = now - progress.progressAt;
  const [blocker] = top;
  if (waited < drainTimeoutMs || !blocker) {
    return {
      fences: [],
      writes: drainWrites(top),
      lookAgainMs: pollMs(waited, 1000),
      memory: { ...memory, drain: progress, quiet: undefined },
      stuck: memory.setback?.object,
    };
  }

  if (record.shard === undefined || !isOnLiveShard(view, record)) {
    return nextStep(view, { abandoned: [...(memory.abandoned ?? []), ...top.map(({ uid }) => uid)] });
  }
  const count = (memory.setback?.count ?? 0) + 1;
  const retryAt = now + drainTimeoutMs * 2 ** Math.min(count - 1, MAX_SETBACK_DOUBLINGS);
  return settle(view, { setback: { object: blocker, count, retryAt } }, record.shard);
}

/**
 * Writes admitted before the flag, and reconciles of deleted objects, show in no list. Only time flushes them out.
 * It looks halfway too, or an object that came late could be worked on unseen, and be deleted just before the end.
 */
function keepQuiet<T extends ListedObject>(view: NamespaceView<T>, memory: MoveMemory<T>, target: string): Step<T> {
  const halfMs = view.quietMs / 2;
  const dead = deadHolders(view, [view.record, ...view.objects]);
  // A dead shard that has returned may have been at work since.
  const before = memory.quiet?.dead.some((shard) => isLive(view.standingOf(shard))) ? undefined : memory.quiet;
  let quiet: Quiet = before?.target === target ? before : { half: 1, since: view.now, target, dead };
  if (view.readStartedAt >= quiet.since + halfMs) {
    if (quiet.half === 2) return settle(view, {}, target);
    quiet = { ...quiet, half: 2, since: view.now };
  }
  return {
    fences: dead,
    writes: [],
    lookAgainMs: Math.max(0, quiet.since + halfMs - view.now),
    memory: { ...memory, drain: undefined, quiet },
  };
}

/** Records the shard and brings every object to it, waiting for nobody. */
function settle<T extends ListedObject>(view: NamespaceView<T>, memory: MoveMemory<T>, shard: string): Step<T> {
  const { record, now } = view;
  const placed = { shard, draining: false };
  const strays = view.objects.filter((object) => isStray(object, placed));
  const held = heldByOthers(view, shard);
  const stays = new Set(view.frozen ? strays.filter((object) => (object.shard ?? shard) !== shard) : held);

  const standing = view.standingOf(shard);
  let leavers = deadHolders(view, [record, ...strays.filter((object) => !stays.has(object))]).filter(
    (n) => n !== shard,
  );
  if (standing !== 'ready') {
    // Without a ready target no Lease is taken, so that its pod can return. A move that holds one is finished.
    const locksOut = leavers.filter((name) => view.standingOf(name) !== 'taken');
    // Nobody reconciles a controlled object, so it needs no Lease, and must not fall behind its owner.
    for (const object of strays) if (object.resource.main && locksOut.includes(object.shard ?? '')) stays.add(object);
    leavers = leavers.filter((name) => !locksOut.includes(name));
    if (!isLive(standing) && leavers.length === 0) return idle(view);
  }

  const writes: Write<T>[] = [
    ...(isStray(record, placed) ? [{ kind: 'record', record: placed } as const] : []),
    ...(view.frozen ? [] : drainWrites(held)),
    ...inGenerations(strays.filter((object) => !stays.has(object)))
      .reverse()
      .map((objects) => ({ kind: 'label', objects, shard }) as const),
  ];

  const wantsToLeave = view.target !== undefined && view.target !== shard;
  const setback = wantsToLeave ? memory.setback : undefined;
  const progress =
    held.length > 0 && !view.frozen ? trackProgress(held, record.draining ? {} : memory, now) : undefined;
  const waited = progress ? now - progress.progressAt : 0;
  const confirmAt = (view.wroteAt ?? -Infinity) + Math.max(CONFIRM_AFTER_MS, view.quietMs);
  const waits = [
    ...(writes.length > 0 ? [CONFIRM_AFTER_MS] : view.readStartedAt < confirmAt ? [confirmAt - now] : []),
    ...(progress ? [pollMs(waited, 15_000)] : []),
    ...(setback && setback.retryAt > now ? [setback.retryAt - now] : []),
  ];
  return {
    fences: leavers,
    writes,
    lookAgainMs: waits.length > 0 ? Math.max(0, Math.min(...waits)) : undefined,
    memory: { setback, drain: progress },
    stuck: waited >= view.drainTimeoutMs ? held[0] : setback?.object,
  };
}
