import { isDeepStrictEqual } from 'node:util';
import {
  type Assignment,
  type Labels,
  type NamespaceMetadata,
  UNASSIGNED,
  assignmentOf,
  drainLabel,
  isAssigned,
  recordOf,
  recordPatch,
  shardLabel,
} from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import type { ResolvedRing } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import type { LabelChanges } from '../../kube/label-patch';
import { groupOf } from '../../kube/resource';
import { workloadOf } from '../../membership/pod-names';
import type { Runnable } from '../../runtime/runnable';
import { whenAborted } from '../../runtime/signals';
import type { Context } from '../context';
import type { AdmissionCaches } from '../ring-kind';
import type { ServedRing } from '../rings/served-ring';
import { Placements } from '../webhook/placements';
import { type Admission, type AdmissionRequest, type Decision, labelsOf, mapsOf } from '../webhook/review';

/** Gives a new object its Namespace's shard, and keeps others from changing the ring's labels and records. */
export class NamespaceAdmission implements Admission, Runnable {
  private readonly placements: Placements;

  constructor(context: Context, { shards, namespaces }: AdmissionCaches) {
    this.placements = new Placements(context, shards, namespaces);
  }

  run(signal: AbortSignal): Promise<void> {
    return whenAborted(signal);
  }

  async admit(ring: ServedRing, request: AdmissionRequest): Promise<Decision> {
    const { operation, resource, namespace, userInfo } = request;
    const labels = labelsOf(request.object);
    const undoesUpdate = operation === 'UPDATE';
    if (!undoesUpdate && operation !== 'CREATE') return { changes: {} };
    if (resourceId(resource) === 'namespaces') {
      const changes = admitNamespace(ring.name, mapsOf(request.object), mapsOf(request.oldObject));
      return { changes, field: 'annotations', undoesUpdate };
    }
    if (undoesUpdate) {
      const update = { username: userInfo?.username ?? '', labels, oldLabels: labelsOf(request.oldObject) };
      return { changes: admitUpdate(ring, update), undoesUpdate };
    }
    const placement = namespace ? await this.placements.of(ring, namespace) : undefined;
    return {
      changes: admitCreate(ring.name, { labels, ownedByRingKind: isOwnedByRingKind(ring, request) }, placement),
    };
  }
}

function isOwnedByRingKind({ resources }: ServedRing, { object }: AdmissionRequest): boolean {
  const owner = object?.metadata?.ownerReferences?.find(({ controller }) => controller);
  return !!owner && resources.some(({ group, kind }) => kind === owner.kind && group === groupOf(owner.apiVersion));
}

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

type Ring = Pick<ResolvedRing, 'name' | 'members' | 'removedPools'>;

export interface Update {
  readonly username: string;
  readonly labels: Labels | undefined;
  readonly oldLabels: Labels | undefined;
}

/** An update never assigns: an acknowledged drain passes, and any other change to the two labels is undone. */
export function admitUpdate(ring: Ring, update: Update): LabelChanges {
  const isAcknowledgement =
    assignmentOf(ring.name, update.oldLabels).draining &&
    !isAssigned(assignmentOf(ring.name, update.labels)) &&
    mayAcknowledge(ring, update);
  return isAcknowledgement ? {} : changesTo(ring.name, update.labels, update.oldLabels);
}

/** A Namespace keeps the record that it had, and a new one has none. Only its annotations are ever changed. */
export function admitNamespace(ring: string, now: NamespaceMetadata, before: NamespaceMetadata): LabelChanges {
  const wanted = recordOf(ring, before);
  if (isDeepStrictEqual(recordOf(ring, now), wanted)) return {};
  return changesTo(ring, now.annotations, recordPatch(ring, now, wanted));
}

function mayAcknowledge({ name, members, removedPools }: Ring, { username, oldLabels }: Update): boolean {
  if (!members?.serviceAccountNames) return true;
  const account = (accountName: string) => serviceAccountUser(members.namespace, accountName);
  // A pool's account leaves the ring together with the pool, before its pods have handed anything over.
  const workload = workloadOf(assignmentOf(name, oldLabels).shard ?? '');
  if (removedPools.some((pool) => pool === workload)) return username.startsWith(account(''));
  return members.serviceAccountNames.map(account).includes(username);
}

function changesTo(ring: string, actual: Labels = {}, wanted: LabelChanges = {}): LabelChanges {
  const differing = [shardLabel(ring), drainLabel(ring)].filter(
    (key) => (actual[key] ?? null) !== (wanted[key] ?? null),
  );
  return Object.fromEntries(differing.map((key) => [key, wanted[key] ?? null]));
}
