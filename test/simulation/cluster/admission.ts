/** The API server's side of admission: it goes by the stored webhook configuration, and calls a replica. */
import { webhookConfigurationName } from '../../../src/api/labels';
import { matchesSelector } from '../../../src/api/selector';
import { admissionReview } from '../../../src/sharder/webhook/review';
import { evaluateCel } from '../../support/cel';
import { KINDS, RING } from '../names';
import type { World } from '../world';

const TIMEOUT_MS = 5000;

export interface Admitted {
  readonly labels: Record<string, string>;
  /** False if the webhook is not configured for this namespace, or failed open. */
  readonly wasChecked: boolean;
}

export async function admit(
  world: World,
  resource: string,
  username: string,
  object: any,
  oldObject?: any,
): Promise<Admitted> {
  const { store } = world;
  const { name, namespace = name, labels = {} } = object.metadata;
  const operation = oldObject ? 'UPDATE' : 'CREATE';
  const group = KINDS[resource]?.group ?? '';
  const request = { uid: '1', operation, resource: { group, resource }, namespace, userInfo: { username } };

  const { webhooks = [] } = store.get('mutatingwebhookconfigurations', { name: webhookConfigurationName(RING) }) ?? {};
  const namespaceLabels =
    resource === 'namespaces' ? labels : store.get('namespaces', { name: namespace })?.metadata.labels;
  const webhook = webhooks.find(
    ({ rules, namespaceSelector }) =>
      rules.some(({ resources, operations }) => resources.includes(resource) && operations.includes(operation)) &&
      matchesSelector(namespaceSelector, namespaceLabels),
  );
  if (!webhook) return { labels, wasChecked: false };
  const { matchConditions = [] } = webhook;
  if (!matchConditions.every(({ expression }) => evaluateCel(expression, { request, object, oldObject }))) {
    return { labels, wasChecked: true };
  }
  const response = await callReplica(
    world,
    admissionReview.parse({ request: { ...request, object, oldObject } }).request,
  );
  return { labels: response?.patch ? patched(labels, response.patch) : labels, wasChecked: !!response };
}

/** Resolves with nothing if the call fails. */
function callReplica({ clock, network, random, replicas, isWebhookReachable }: World, request: any): Promise<any> {
  const replica = random.pick(replicas.filter(({ isInService }) => isInService));
  return new Promise((resolve) => {
    const isRefused = !isWebhookReachable || !replica?.process.isAlive;
    const cancel = clock.after(isRefused ? network.latencyMs() : TIMEOUT_MS, () => resolve(undefined));
    if (isRefused) return;
    replica.process.deliverAfter(network.latencyMs(), async () => {
      const answer: any = await replica.review?.(RING, request);
      cancel();
      resolve(answer?.response);
    });
  });
}

function patched(labels: Record<string, string>, base64: string): Record<string, string> {
  const result = { ...labels };
  for (const { op, path, value } of JSON.parse(atob(base64))) {
    const key = path.split('/')[3]?.replaceAll('~1', '/');
    if (key && op === 'add') result[key] = value;
    else if (key) delete result[key];
  }
  return result;
}
