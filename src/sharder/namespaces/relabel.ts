/** The step that ends every move, and that repairs strays. */
import { isStray } from '../../api/labels';
import { isLive } from '../../membership/membership';
import type { ShardedObject } from '../labels/objects';
import { type Drain, STEADY, type Setback } from './move';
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

const RECHECK_AFTER_WRITE_MS = 2000;

/** Records the shard and brings every object to it, waiting for nobody. */
export function relabel(seen: Observation, shard: string, lastSetback?: Setback, drainBefore?: Drain): NamespaceStep {
  const { record, now, hasNameClash } = seen;
  const placed = { shard, draining: false };
  const strays = seen.objects.filter((object) => isStray(object, placed));
  const toDrain = hasNameClash ? [] : mainOnOtherShards(seen, shard);
  const { toLabel, leasesToHold } = labelledNow(seen, shard, strays);
  if (!isLive(seen.healthOf(shard)) && leasesToHold.length === 0) return block(seen);

  const labels = (objects: readonly ShardedObject[], areRequired: boolean) =>
    ownersFirst(objects)
      .reverse()
      .map((group) => ({ kind: 'label', objects: group, shard, isRequired: areRequired }) as const);
  // Until the record is written a handover can be called off. Main objects have shown in their drain that they can be written.
  const canBeCalledOff = record.shard !== shard && isOnLiveShard(seen, record);
  const isBeforeRecord = ({ resource }: ShardedObject) => canBeCalledOff && !resource.main;
  // A Namespace that refuses to lose its flag must not keep its objects from going back to work.
  const isRequired = record.shard !== shard;
  const writes: Write[] = [
    ...labels(toLabel.filter(isBeforeRecord), true),
    ...(isStray(record, placed) ? [{ kind: 'record', record: placed, isRequired } as const] : []),
    ...drainWrites(toDrain),
    ...labels(
      toLabel.filter((object) => !isBeforeRecord(object)),
      false,
    ),
  ];
  const progress = toDrain.length > 0 ? trackDrain(seen, toDrain, drainBefore) : undefined;
  const setback = seen.target !== undefined && seen.target !== shard ? lastSetback : undefined;
  const verifyAt = (seen.wroteAt ?? -Infinity) + seen.lateWriteMs;
  const isVerified = seen.readStartedAt >= verifyAt;

  let move = isVerified ? STEADY : ({ phase: 'Verifying' } as const);
  if (setback) move = { phase: 'BackingOff', setback, drain: progress };
  else if (writes.length > 0 || progress) move = { phase: 'Relabelling', drain: progress };
  else if (strays.length > 0) move = block(seen).move;

  const waits = [
    ...(writes.length > 0 ? [RECHECK_AFTER_WRITE_MS] : isVerified ? [] : [verifyAt - now]),
    ...(progress ? [pollMs(now - progress.progressAt, 15_000)] : []),
    ...(setback && setback.retryAt > now ? [setback.retryAt - now] : []),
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
