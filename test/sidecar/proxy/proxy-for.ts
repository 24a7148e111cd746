/** The proxy of a real sidecar, in front of a server on loopback that answers as the test says. */
import { once } from 'node:events';
import { type RequestListener, createServer } from 'node:http';
import { type AddressInfo, createServer as createTcpServer } from 'node:net';
import { Connections } from '../../../src/kube/connections';
import { systemClock } from '../../../src/runtime/clock';
import { proxyServer } from '../../../src/sidecar/proxy/server';
import { Upstream } from '../../../src/sidecar/proxy/upstream';
import { ProxyClient } from '../../e2e/support/proxy-client';
import { selfSigned } from '../../support/certificate';
import { eventually } from '../../support/eventually';
import { scratchFile } from '../../support/scratch';
import { Ring } from '../ring';

export const JSON_TYPE = { 'content-type': 'application/json' };
const { crt, key } = selfSigned('127.0.0.1');
export const CA = atob(crt);
const caFile = scratchFile('ca.crt', CA);

export const pod = (namespace: string, padding = '') => ({
  metadata: { name: 'web', namespace, resourceVersion: '5' },
  padding,
});
export const added = (namespace: string, padding?: string) =>
  `${JSON.stringify({ type: 'ADDED', object: pod(namespace, padding) })}\n`;
export const listStart = '{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"9"},"items":[';

export const cleanups: (() => unknown)[] = [];
afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));

async function freePort(): Promise<number> {
  const server = createTcpServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Its share has every namespace whose name does not start with "other". */
export async function proxyFor(protocol: 'HTTP/1.1' | 'HTTP/2', answer: RequestListener, ring = new Ring(systemClock)) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const cluster = {
    name: 'fake',
    server: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    skipTLSVerify: true,
  };
  const connections = new Connections(
    { getCurrentCluster: () => cluster, applyToHTTPSOptions: async () => undefined },
    'test',
  );
  const port = await freePort();
  const started = ring.startSidecar({ config: { port } });
  const { api, context, sidecar } = started;
  const view = await eventually(() => started.view ?? Promise.reject(new Error('the pod has no view')));
  const stop = new AbortController();
  await new Promise<void>((onListening) => {
    const options = { upstream: new Upstream(connections), certificate: { cert: CA, key: atob(key) }, onListening };
    void proxyServer(context, { role: { sidecar, view }, ...options }).run(stop.signal);
  });
  const client = new ProxyClient({ url: `https://127.0.0.1:${port}`, caFile }, 'token', protocol);
  cleanups.push(() => {
    client.close();
    stop.abort();
    started.terminate();
    connections.close();
    server.close().closeAllConnections();
    return eventually(() => expect(started.hasEnded).toBe(true));
  });
  return { api, client, server, sidecar, view, logged: context.logged, port };
}
