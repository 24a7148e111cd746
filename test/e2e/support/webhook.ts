import { once } from 'node:events';
import { request } from 'node:https';
import { secrets } from '../../../src/kube/resource';
import { readBody } from '../../../src/kube/transport';
import type { LocalPod } from '../../cluster/pod';
import { eventually } from '../../support/eventually';
import { RING } from '../../support/paas';
import { SHARDER_NAMESPACE } from '../../support/stack';
import { cluster } from './suite';

/** Calls a sharder's pod as the API server would. */
export async function callWebhook(
  body: string | Buffer,
  { method = 'POST', path = '', chunked = false, pod = cluster.pods(SHARDER_NAMESPACE)[0] } = {},
) {
  const secret = await cluster.client.get(secrets, { namespace: SHARDER_NAMESPACE, name: 'sharder-webhook-tls' });
  const outgoing = request({
    host: pod.address,
    port: 9443,
    servername: `sharder.${SHARDER_NAMESPACE}.svc`,
    ca: atob(secret.data!['ca.crt']),
    method,
    path: path || `/webhooks/sharder/controllerring/${RING}`,
  });
  if (chunked) outgoing.write(body);
  outgoing.end(chunked ? undefined : body);
  const [response] = await once(outgoing, 'response');
  const answer = { code: response.statusCode, body: await readBody(response) };
  outgoing.destroy();
  return answer;
}

/** The shard that one replica would give a new ConfigMap. */
export async function shardGivenBy(pod: LocalPod, namespace: string): Promise<string | undefined> {
  const resource = { group: '', resource: 'configmaps' };
  const request = { uid: 'x', operation: 'CREATE', resource, namespace, object: { metadata: { labels: {} } } };
  const { patch } = JSON.parse((await callWebhook(JSON.stringify({ request }), { pod })).body).response;
  return patch && JSON.parse(atob(patch))[0].value;
}

/** In a proxied cluster: waits until the replica answers for all these namespaces without reading any of them. */
export const answersFromCache = (pod: LocalPod, namespaces: string[]) =>
  eventually(async () => {
    const from = cluster.proxy.requests.length;
    for (const name of namespaces) expect(await shardGivenBy(pod, name)).toBeDefined();
    const requests = cluster.proxy.requests.slice(from).filter((request) => request.pod === pod.name);
    expect(requests.filter(({ path }) => path.startsWith('/api/v1/namespaces/'))).toEqual([]);
  });
