import { type Assignment, type Labels, UNASSIGNED, assignmentOf, drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import type { RingMembers } from '../../api/ring';

export interface AdmissionRing {
  readonly name: string;
  readonly members: RingMembers | undefined;
}

/** The labels to set on the object, and as null those to remove. */
export type LabelChanges = Readonly<Record<string, string | null>>;

/**
 * A new object gets its namespace's shard, whatever labels it came with.
 * In transit only the children of ring objects do, as the reconcile that is still running expects to see them.
 */
export function admitCreate(
  ring: string,
  object: { readonly labels: Labels | undefined; readonly ownedByRingKind: boolean },
  placement: Assignment = UNASSIGNED,
): LabelChanges {
  const shard = placement.draining && !object.ownedByRingKind ? undefined : placement.shard;
  return changesTo(ring, object.labels, shard === undefined ? {} : { [shardLabel(ring)]: shard });
}

export interface Update {
  readonly username: string;
  readonly isNamespace: boolean;
  readonly labels: Labels | undefined;
  readonly oldLabels: Labels | undefined;
}

/** An update never assigns: an acknowledged drain passes, and any other change to the two labels is undone. */
export function admitUpdate(ring: AdmissionRing, update: Update): LabelChanges {
  const wanted = assignmentOf(ring.name, update.labels);
  const isAck =
    !update.isNamespace &&
    assignmentOf(ring.name, update.oldLabels).draining &&
    wanted.shard === undefined &&
    !wanted.draining &&
    mayAcknowledge(ring.members, update.username);
  return isAck ? {} : changesTo(ring.name, update.labels, update.oldLabels);
}

function mayAcknowledge(members: RingMembers | undefined, username: string): boolean {
  return members?.serviceAccountNames?.some((name) => serviceAccountUser(members.namespace, name) === username) ?? true;
}

function changesTo(ring: string, actual: Labels = {}, wanted: Labels = {}): LabelChanges {
  const differing = [shardLabel(ring), drainLabel(ring)].filter((key) => actual[key] !== wanted[key]);
  return Object.fromEntries(differing.map((key) => [key, wanted[key] ?? null]));
}

export const LONGEST_SHELF_LIFE_MS = 1000;

/** How old a placement may be when an answer rests on it. The rest of the quiet period is for the write to land. */
export const placementShelfLifeMs = (quietSeconds: number): number =>
  Math.min(LONGEST_SHELF_LIFE_MS, quietSeconds * 500);

/** A placement that may change without a quiet period must be read again for every request. */
export function isSteady({ shard, draining }: Assignment, isReady: (shard: string) => boolean): boolean {
  return shard !== undefined && !draining && isReady(shard);
}
