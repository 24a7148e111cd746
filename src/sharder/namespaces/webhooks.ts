import { drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import type { MapField } from '../../kube/label-patch';
import { type WebhookRing, type WebhooksOfRing, celIsNotUser, celString, rulesFor, webhook } from '../webhook/rules';

const MAPS = ['labels', 'annotations'] as const;

/** The API server calls admission for every create, and for those updates that admission might have to undo. */
export const namespaceWebhooks: WebhooksOfRing = (ring, endpoint) => {
  const keys = [shardLabel(ring.name), drainLabel(ring.name)];
  const changes = (field: MapField) =>
    keys.map((key) => `${celValue('object', key, field)} != ${celValue('oldObject', key, field)}`).join(' || ');
  // Both maps can hold a Namespace's record.
  const hasRecord = MAPS.flatMap((field) => keys.map((key) => celHas('object', key, field))).join(' || ');
  // The API server evaluates every condition in full, so with two of them each of our own writes would pay for both.
  const byOthers = (when: string) => [
    { name: 'others-touch-the-labels', expression: `${celIsNotUser(endpoint.username)} && ${when}` },
  ];
  // An older replica, which reads records from labels, finds no ring at this path. It then gives no shard, and so no
  // stale one.
  const byAnnotation = { ...ring, name: `${ring.name}/by-annotation` };
  return [
    // Creates have no condition, because any condition makes the API server convert the object for CEL.
    webhook('creates', byAnnotation, endpoint, { rules: rulesFor(ring.resources, 'Namespaced', ['CREATE']) }),
    webhook('updates', ring, endpoint, {
      rules: rulesFor(ring.resources, 'Namespaced', ['UPDATE']),
      matchConditions: byOthers(`(${changes('labels')}) && !(${celIsAcknowledgement(ring)})`),
    }),
    webhook('namespaces', ring, endpoint, {
      rules: rulesFor([{ group: '', resource: 'namespaces' }], 'Cluster', ['CREATE', 'UPDATE']),
      matchConditions: byOthers(`(request.operation == "CREATE" ? ${hasRecord} : ${MAPS.map(changes).join(' || ')})`),
    }),
  ];
};

/** The key's value as a list of one, or an empty list: an absent key differs from an empty value. */
function celValue(object: string, key: string, field: MapField): string {
  const map = `${object}.metadata.${field}`;
  return `(has(${map}) && ${celString(key)} in ${map} ? [${map}[${celString(key)}]] : [])`;
}

const celHas = (object: string, key: string, field: MapField = 'labels'): string =>
  `size(${celValue(object, key, field)}) > 0`;

/** An update that `admitUpdate` would let pass. These come in floods, and a paused namespace waits for them. */
function celIsAcknowledgement({ name, members }: WebhookRing): string {
  const users = members?.serviceAccountNames?.map((account) => serviceAccountUser(members.namespace, account));
  const isMember = users?.map((user) => `request.userInfo.username == ${celString(user)}`).join(' || ');
  return [
    ...(isMember === undefined ? [] : [`(${isMember || 'false'})`]),
    celHas('oldObject', drainLabel(name)),
    `!(${celHas('object', shardLabel(name))} || ${celHas('object', drainLabel(name))})`,
  ].join(' && ');
}
