/** Says what keeps a sidecar ring from being converged. */
import type { Fault } from '../../api/ring/conditions';
import { listSome, quote } from '../../api/validation';
import { donorsOf, isServing, stoppedPods } from './evictions';
import type { EvictionPhase } from './state';
import type { Phase, Step } from './step';
import { isOnLiveShard } from './view';

const PHASES: Partial<Record<Phase, string>> = {
  StillObserving: 'Nothing is placed until the pods that only observe have been replaced',
  WaitingForShards: 'Waiting for more shards to start before the first placement',
  Counting: "Counting the ring's objects",
  Measuring: "Measuring the shards' load",
  Settling: 'Waiting for settleSeconds to pass',
  RollingUpdate: 'Waiting for a rolling update to end',
  ReplacementsTooSlow:
    'Evicted pods were not replaced in time, so none is evicted for a day: raise rejoinSeconds to wait longer',
  Pausing: 'Pausing between evictions',
};

const EVICTION_PHASES: Record<EvictionPhase, string> = {
  Requesting: 'Evicting pod',
  Blocked: 'Cannot evict pod',
  Terminating: 'Waiting for the end of evicted pod',
  Replacing: 'Waiting for the replacement of pod',
  Overdue: 'Still waiting for the replacement of pod',
};

/** An evicted pod that holds its Lease for this long is reported. The usual grace period is 30 s. */
const LONGEST_TERMINATION_MS = 300_000;

/** How many namespaces have no live shard, or are to leave theirs. */
export function namespacesToMove({ state, view, labels, deferred }: Step): number {
  const moving = [...view.namespaces.values()].filter(({ name, shard, label, isCovered, isStuck }) => {
    // One that is stuck is reported with its cause, or skipped.
    if (isStuck) return false;
    if (labels.has(name)) return true;
    // Somebody else may have removed the label of one that left the ring, and then nothing is left to write.
    return isOnLiveShard(view, shard) ? state.moves.has(name) : isCovered || label !== undefined;
  });
  return moving.length + deferred;
}

/** @param isSlowToWatch - whether a shard has been waiting for a watch for longer than any gain does */
export function convergenceFault(
  step: Step,
  isSlowToWatch: (shard: string) => boolean,
): Fault<'Converged'> | undefined {
  const reports = step.view.ready.map((shard) => ({ shard, ...step.view.shards.get(shard)?.report }));
  const faults: [Fault<'Converged'>['reason'], string[]][] = [
    ['EvictionBlocked', blockedEvictions(step)],
    [
      'WaitingForLeader',
      reports.flatMap(({ shard, waitingForLeader: holder }) =>
        holder === undefined ? [] : `Shard ${shard} waits for ${quote(holder)} to give up the controller's own Lease`,
      ),
    ],
    [
      'WaitingForWatch',
      reports.flatMap(({ shard, waitingForWatch: resource }) =>
        resource === undefined || !isSlowToWatch(shard)
          ? []
          : `Shard ${shard} cannot take on namespaces until its controller watches ${quote(resource)} again`,
      ),
    ],
  ];
  const [reason, sentences] = faults.find(([, found]) => found.length > 0) ?? [];
  if (reason && sentences) return { reason, message: `${listSome(sentences, '; ')}.` };
  const work = workInProgress(step);
  return work.length > 0 ? { reason: 'Moving', message: `${work.join('. ')}.` } : undefined;
}

function blockedEvictions({ state, view }: Step): string[] {
  const blocked = [...state.evictions].flatMap(([shard, { phase, podUid, since }]) => {
    const answer = view.answers.get(podUid);
    if (phase === 'Blocked' && answer?.kind === 'Refused') return `Cannot evict pod ${shard}: ${answer.why}`;
    if (phase !== 'Terminating' || view.now - since < LONGEST_TERMINATION_MS) return [];
    return `Pod ${shard} was evicted or is gone, but its Lease is still being renewed`;
  });
  const unreported = [...donorsOf(state, view).keys()].filter((shard) => !view.shards.get(shard)?.report);
  return [...blocked, ...unreported.map((shard) => `Cannot evict pod ${shard}: its Lease has no sidecar's report`)];
}

function workInProgress(step: Step): string[] {
  const { state, view, phase } = step;
  const toMove = namespacesToMove(step);
  const evicting = [...state.evictions]
    // A replacement with nothing to inherit may never come, as after a scale-in.
    .filter(([, { phase, replacement }]) => toMove > 0 || phase !== 'Overdue' || replacement !== undefined)
    .map(([shard, eviction]) => `${EVICTION_PHASES[eviction.phase]} ${shard}`);
  const stopped = stoppedPods(state, view).map(({ shard }) => shard);
  const behind = view.ready.filter((shard) => view.placedOn(shard).length > 0 && !isServing(view, shard));
  return [
    toMove > 0 && `Namespaces to move: ${toMove}`,
    PHASES[phase],
    evicting.length > 0 && listSome(evicting, '. '),
    stopped.length > 0 && `Pausing before evicting the pods of stopped sidecars: ${listSome(stopped)}`,
    behind.length > 0 && `Shards that do not serve all their namespaces yet: ${listSome(behind)}`,
  ].filter((sentence) => typeof sentence === 'string');
}
