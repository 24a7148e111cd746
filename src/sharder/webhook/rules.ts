import type { V1MatchCondition, V1MutatingWebhook, V1RuleWithOperations } from '@kubernetes/client-node';
import { drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import type { GroupResource, RingMembers, Sharding } from '../../api/ring';
import type { LabelSelector } from '../../api/selector';

export const WEBHOOK_PATH = '/webhooks/sharder/controllerring/';

export interface WebhookEndpoint {
  readonly namespace: string;
  readonly serviceName: string;
  readonly port: number;
  /** PEM. */
  readonly caBundle: string;
  /** The sharder's own user: the labels that it writes never call the webhook. */
  readonly username: string;
}

export interface WebhookRing {
  readonly name: string;
  readonly resources: readonly GroupResource[];
  readonly namespaceSelector: LabelSelector;
  readonly sharding: Pick<Sharding, 'key'>;
  readonly members: RingMembers | undefined;
}

/** JSON's string escapes are valid in CEL. */
const celString = (text: string): string => JSON.stringify(text);

/** The label's value as a list of one, or an empty list: an absent label differs from an empty one. */
function celLabel(object: string, key: string): string {
  const labels = `${object}.metadata.labels`;
  return `(has(${labels}) && ${celString(key)} in ${labels} ? [${labels}[${celString(key)}]] : [])`;
}

const celHas = (object: string, key: string): string => `size(${celLabel(object, key)}) > 0`;

/** An update that `admitUpdate` would let pass. Acknowledgements come in floods, and a paused namespace waits for them. */
function celIsAck({ name, members }: WebhookRing): string {
  const users = members?.serviceAccountNames?.map((account) => serviceAccountUser(members.namespace, account));
  const isMember = users?.map((user) => `request.userInfo.username == ${celString(user)}`).join(' || ');
  return [
    ...(isMember === undefined ? [] : [`(${isMember || 'false'})`]),
    celHas('oldObject', drainLabel(name)),
    `!(${celHas('object', shardLabel(name))} || ${celHas('object', drainLabel(name))})`,
  ].join(' && ');
}

/** The webhooks of a ring. Every default is spelt out, so that they equal what the server stores. */
export function ringWebhooks(ring: WebhookRing, endpoint: WebhookEndpoint): V1MutatingWebhook[] {
  const keys = [shardLabel(ring.name), drainLabel(ring.name)];
  const changesLabels = keys.map((key) => `${celLabel('object', key)} != ${celLabel('oldObject', key)}`).join(' || ');
  const hasLabels = keys.map((key) => celHas('object', key)).join(' || ');
  const isOther = `request.userInfo.username != ${celString(endpoint.username)}`;
  // The API server evaluates every condition in full, so with two of them each of our own writes would pay for both.
  const byOthers = (when: string) => ({ name: 'others-touch-the-labels', expression: `${isOther} && ${when}` });

  const webhook = (name: string, rules: V1RuleWithOperations[], condition?: V1MatchCondition): V1MutatingWebhook => ({
    name: `${name}.sharding.timebertt.dev`,
    clientConfig: {
      caBundle: Buffer.from(endpoint.caBundle).toString('base64'),
      service: {
        namespace: endpoint.namespace,
        name: endpoint.serviceName,
        port: endpoint.port,
        path: WEBHOOK_PATH + ring.name,
      },
    },
    rules,
    namespaceSelector: ring.namespaceSelector,
    objectSelector: {},
    ...(condition && { matchConditions: [condition] }),
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    sideEffects: 'None',
    matchPolicy: 'Equivalent',
    reinvocationPolicy: 'Never',
    admissionReviewVersions: ['v1'],
  });

  if (ring.sharding.key === 'Object') {
    const rules = rulesFor(ring.resources, '*', ['CREATE', 'UPDATE']);
    const objectSelector = { matchExpressions: [{ key: shardLabel(ring.name), operator: 'DoesNotExist' }] };
    const notTheSharder = { name: 'not-the-sharder', expression: isOther };
    return [Object.assign(webhook('sharder', rules, notTheSharder), { objectSelector })];
  }
  return [
    // Creates go without a condition: for any at all, the API server first converts the object for CEL.
    webhook('creates', rulesFor(ring.resources, 'Namespaced', ['CREATE'])),
    webhook(
      'updates',
      rulesFor(ring.resources, 'Namespaced', ['UPDATE']),
      byOthers(`(${changesLabels}) && !(${celIsAck(ring)})`),
    ),
    webhook(
      'namespaces',
      rulesFor([{ group: '', resource: 'namespaces' }], 'Cluster', ['CREATE', 'UPDATE']),
      byOthers(`(request.operation == "CREATE" ? ${hasLabels} : ${changesLabels})`),
    ),
  ];
}

function rulesFor(resources: readonly GroupResource[], scope: string, operations: string[]): V1RuleWithOperations[] {
  return resources.map(({ group, resource }) => ({
    operations,
    apiGroups: [group],
    apiVersions: ['*'],
    resources: [resource],
    scope,
  }));
}
