/** A test that plays the controller: it sends its own requests to a pod's sidecar. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { Agent, request } from 'node:https';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../../src/api/config/sidecar';
import type { LocalPod } from '../../cluster/pod';

export interface Call {
  readonly method?: string;
  readonly headers?: Record<string, string | string[]>;
  readonly body?: object;
}

export const endpointOf = (pod: LocalPod) => ({
  url: `https://${pod.address}:${SIDECAR_DEFAULTS.port}`,
  caFile: join(dirname(pod.logFile), 'volumes', `${SIDECAR_CONTAINER}-account`, 'ca.crt'),
});

export class ProxyClient {
  readonly url: string;
  readonly caFile: string;
  private readonly agent: Agent;
  private readonly session;

  constructor(
    { url, caFile }: ReturnType<typeof endpointOf>,
    readonly token: string,
    protocol: 'HTTP/1.1' | 'HTTP/2',
  ) {
    [this.url, this.caFile] = [url, caFile];
    const ca = readFileSync(this.caFile);
    this.agent = new Agent({ ca, keepAlive: true });
    this.session = protocol === 'HTTP/2' ? connect(this.url, { ca }).on('error', () => undefined) : undefined;
  }

  async open(path: string, { method = 'GET', body, ...call }: Call = {}) {
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'application/json', ...call.headers };
    const sent = body && JSON.stringify(body);
    if (this.session) {
      const stream = this.session.request({ ':method': method, ':path': path, ...headers }, { endStream: !sent });
      const [received] = await once(sent ? stream.end(sent) : stream, 'response');
      return { code: received[':status'] as number, headers: received, body: stream as Readable };
    }
    const length = sent && { 'content-length': Buffer.byteLength(sent) };
    const outgoing = request(this.url, { path, method, headers: { ...headers, ...length }, agent: this.agent });
    const [response] = await once(outgoing.end(sent), 'response');
    return { code: response.statusCode as number, headers: response.headers, body: response as Readable };
  }

  async send(path: string, call?: Call) {
    const { body, ...head } = await this.open(path, call);
    const bytes = await buffer(body);
    return { ...head, bytes, json: /json/.test(head.headers['content-type']) ? JSON.parse(`${bytes}`) : undefined };
  }

  /** Collects the events of a watch in JSON. */
  async watch(path: string, call?: Call) {
    const { body } = await this.open(path, call);
    const watch = { events: [] as any[], isOpen: true, close: () => void body.destroy() };
    createInterface(body)
      .on('line', (line) => watch.events.push(JSON.parse(line)))
      .on('error', () => undefined);
    body.on('close', () => (watch.isOpen = false));
    return watch;
  }

  /** Resolves with the socket, once the API server has agreed, or else with the status code. */
  upgrade(path: string) {
    const key = { 'sec-websocket-key': btoa('0123456789abcdef'), 'sec-websocket-version': '13', origin: this.url };
    const headers = { authorization: `Bearer ${this.token}`, connection: 'Upgrade', upgrade: 'websocket', ...key };
    return new Promise<Readable | number>((resolve, reject) => {
      request(this.url, { path, headers, agent: this.agent })
        .on('upgrade', (_, socket, head) => (socket.unshift(head), resolve(socket)))
        .on('response', (response) => resolve(response.resume().statusCode!))
        .on('error', reject)
        .end();
    });
  }

  close(): void {
    this.session?.destroy();
    this.agent.destroy();
  }
}
