import { once } from 'node:events';
import { request } from 'node:https';
import { secrets } from '../../../src/kube/resource';
import { readBody } from '../../../src/kube/transport';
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
