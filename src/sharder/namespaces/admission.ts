import { type Assignment, type Labels, UNASSIGNED, assignmentOf, drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import type { ResolvedRing } from '../../api/ring/resolved';
import { type RingMembers, resourceId } from '../../api/ring/schema';
import type { LabelChanges } from '../../kube/label-patch';
import { groupOf } from '../../kube/resource';
import type { Runnable } from '../../runtime/runnable';
import { whenAborted } from '../../runtime/signals';
import type { Context } from '../context';
import type { AdmissionCaches } from '../ring-kind';
import type { ServedRing } from '../rings/served-ring';
import { Placements } from '../webhook/placements';
import { type Admission, type AdmissionRequest, type Decision, labelsOf } from '../webhook/review';

/** Gives a new object its Namespace's shard, and keeps others from changing the ring's labels. */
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
    const isNamespace = resourceId(resource) === 'namespaces';
    if (operation === 'UPDATE') {
      const update = {
        username: userInfo?.username ?? '',
        isNamespace,
        labels,
        oldLabels: labelsOf(request.oldObject),
      };
      return { changes: admitUpdate(ring, update), undoesUpdate: true };
    }
    if (operation !== 'CREATE') return { changes: {} };
    const placement = namespace && !isNamespace ? await this.placements.of(ring, namespace) : undefined;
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

export interface Update {
  readonly username: string;
  readonly isNamespace: boolean;
  readonly labels: Labels | undefined;
  readonly oldLabels: Labels | undefined;
}

/** An update never assigns: an acknowledged drain passes, and any other change to the two labels is undone. */
export function admitUpdate(ring: Pick<ResolvedRing, 'name' | 'members'>, update: Update): LabelChanges {
  const wanted = assignmentOf(ring.name, update.labels);
  const isAcknowledgement =
    !update.isNamespace &&
    assignmentOf(ring.name, update.oldLabels).draining &&
    wanted.shard === undefined &&
    !wanted.draining &&
    mayAcknowledge(ring.members, update.username);
  return isAcknowledgement ? {} : changesTo(ring.name, update.labels, update.oldLabels);
}

function mayAcknowledge(members: RingMembers | undefined, username: string): boolean {
  return members?.serviceAccountNames?.some((name) => serviceAccountUser(members.namespace, name) === username) ?? true;
}

function changesTo(ring: string, actual: Labels = {}, wanted: Labels = {}): LabelChanges {
  const differing = [shardLabel(ring), drainLabel(ring)].filter((key) => actual[key] !== wanted[key]);
  return Object.fromEntries(differing.map((key) => [key, wanted[key] ?? null]));
}
