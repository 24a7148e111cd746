import { drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import { type WebhookRing, type WebhooksOfRing, celIsNotUser, celString, rulesFor, webhook } from '../webhook/rules';

/** The API server calls admission for every create, and for those updates that admission might have to undo. */
export const namespaceWebhooks: WebhooksOfRing = (ring, endpoint) => {
  const keys = [shardLabel(ring.name), drainLabel(ring.name)];
  const changesLabels = keys.map((key) => `${celLabel('object', key)} != ${celLabel('oldObject', key)}`).join(' || ');
  const hasLabels = keys.map((key) => celHas('object', key)).join(' || ');
  // The API server evaluates every condition in full, so with two of them each of our own writes would pay for both.
  const byOthers = (when: string) => [
    { name: 'others-touch-the-labels', expression: `${celIsNotUser(endpoint.username)} && ${when}` },
  ];
  return [
    // Creates go without a condition: for any at all, the API server first converts the object for CEL.
    webhook('creates', ring, endpoint, { rules: rulesFor(ring.resources, 'Namespaced', ['CREATE']) }),
    webhook('updates', ring, endpoint, {
      rules: rulesFor(ring.resources, 'Namespaced', ['UPDATE']),
      matchConditions: byOthers(`(${changesLabels}) && !(${celIsAcknowledgement(ring)})`),
    }),
    webhook('namespaces', ring, endpoint, {
      rules: rulesFor([{ group: '', resource: 'namespaces' }], 'Cluster', ['CREATE', 'UPDATE']),
      matchConditions: byOthers(`(request.operation == "CREATE" ? ${hasLabels} : ${changesLabels})`),
    }),
  ];
};

/** The label's value as a list of one, or an empty list: an absent label differs from an empty one. */
function celLabel(object: string, key: string): string {
  const labels = `${object}.metadata.labels`;
  return `(has(${labels}) && ${celString(key)} in ${labels} ? [${labels}[${celString(key)}]] : [])`;
}

const celHas = (object: string, key: string): string => `size(${celLabel(object, key)}) > 0`;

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
