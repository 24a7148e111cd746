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
  readonly annotations: Record<string, string>;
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
  const { name, namespace = name, labels = {}, annotations = {} } = object.metadata;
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
  if (!webhook) return { labels, annotations, wasChecked: false };
  const { matchConditions = [] } = webhook;
  if (!matchConditions.every(({ expression }) => evaluateCel(expression, { request, object, oldObject }))) {
    return { labels, annotations, wasChecked: true };
  }
  const response = await callReplica(
    world,
    admissionReview.parse({ request: { ...request, object, oldObject } }).request,
  );
  return { ...patched({ labels, annotations }, response?.patch), wasChecked: !!response };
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

function patched(maps: Omit<Admitted, 'wasChecked'>, base64 = btoa('[]')): typeof maps {
  const result = structuredClone(maps);
  for (const { op, path, value } of JSON.parse(atob(base64))) {
    const [field, escaped] = path.split('/').slice(2);
    const key = escaped?.replaceAll('~1', '/');
    if (key && op === 'add') result[field][key] = value;
    else if (key) delete result[field][key];
  }
  return result;
}
