/** What the webhooks of every kind of ring have in common. */
import type { V1MutatingWebhook, V1RuleWithOperations } from '@kubernetes/client-node';
import type { GroupResource } from '../../api/ring/schema';
import type { ServedRing } from '../rings/served-ring';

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

export type WebhookRing = Pick<ServedRing, 'name' | 'resources' | 'namespaceSelector' | 'members'>;

export type WebhooksOfRing = (ring: WebhookRing, endpoint: WebhookEndpoint) => V1MutatingWebhook[];

/** JSON's string escapes are valid in CEL. */
export const celString = (text: string): string => JSON.stringify(text);

export const celIsNotUser = (username: string): string => `request.userInfo.username != ${celString(username)}`;

/** A webhook that fails open. Every default is spelt out, so that it equals what the server stores. */
export function webhook(
  name: string,
  ring: Pick<WebhookRing, 'name' | 'namespaceSelector'>,
  endpoint: WebhookEndpoint,
  matching: Pick<V1MutatingWebhook, 'rules' | 'objectSelector' | 'matchConditions'>,
): V1MutatingWebhook {
  const { namespace, serviceName, port, caBundle } = endpoint;
  return {
    name: `${name}.sharding.timebertt.dev`,
    clientConfig: {
      caBundle: Buffer.from(caBundle).toString('base64'),
      service: { namespace, name: serviceName, port, path: WEBHOOK_PATH + ring.name },
    },
    namespaceSelector: ring.namespaceSelector,
    objectSelector: {},
    ...matching,
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    sideEffects: 'None',
    matchPolicy: 'Equivalent',
    reinvocationPolicy: 'Never',
    admissionReviewVersions: ['v1'],
  };
}

export function rulesFor(
  resources: readonly GroupResource[],
  scope: string,
  operations: string[],
): V1RuleWithOperations[] {
  return resources.map(({ group, resource }) => ({
    operations,
    apiGroups: [group],
    apiVersions: ['*'],
    resources: [resource],
    scope,
  }));
}
