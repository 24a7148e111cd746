/** As much of an API server as a shard needs, in this process and on loopback. */
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { matchesSelector, parseSelector } from '../../src/api/selector';
import { scratchFile } from '../support/scratch';

export interface ApiRequest {
  readonly method: string;
  readonly resource: string;
  readonly name?: string;
  readonly watch: boolean;
  readonly body: any;
}

interface Change {
  readonly resource: string;
  readonly before: any;
  readonly after: any;
}

const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?/;

/** JSON merge patch. */
function merge(target: any, patch: any): any {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const merged = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

function matches(object: any, query: URLSearchParams): boolean {
  const isInNamespace = !query.has('namespace') || object?.metadata.namespace === query.get('namespace');
  const selector = parseSelector(query.get('labelSelector') ?? '');
  return object !== undefined && isInNamespace && matchesSelector(selector, object.metadata.labels);
}

/** Objects are kept by resource and name, so names have to be unique across namespaces. */
export class FakeApi {
  /** In the order of arrival. */
  readonly requests: ApiRequest[] = [];
  /** Returns a status code with which to refuse the request. */
  refuse: (request: ApiRequest) => number | undefined = () => undefined;

  /** Open watches report nothing more. */
  isWatchStalled = false;

  private readonly objects = new Map<string, any>();
  /** A change's resourceVersion is its position here, from 1. */
  private readonly changes: Change[] = [];
  private readonly events = new EventEmitter();
  private readonly server = createServer((request, response) => void this.serve(request, response));

  /** Resolves with the path of a kubeconfig. */
  async start(): Promise<string> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    const server = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    const kubeconfig = {
      'current-context': 'fake',
      contexts: [{ name: 'fake', context: { cluster: 'fake', user: 'fake' } }],
      clusters: [{ name: 'fake', cluster: { server, 'insecure-skip-tls-verify': true } }],
      users: [{ name: 'fake', user: {} }],
    };
    return scratchFile('kubeconfig', JSON.stringify(kubeconfig));
  }

  async stop(): Promise<void> {
    this.server.close().closeAllConnections();
    await once(this.server, 'close');
  }

  get(resource: string, name: string): any {
    return this.objects.get(`${resource}/${name}`);
  }

  /** Creates the object, or merges the patch into it. */
  patch(resource: string, name: string, patch: object): any {
    return this.store(resource, name, merge(this.get(resource, name), patch));
  }

  delete(resource: string, name: string): void {
    const before = this.get(resource, name);
    this.objects.delete(`${resource}/${name}`);
    this.publish({ resource, before, after: undefined });
  }

  private store(resource: string, name: string, object: any): any {
    const before = this.get(resource, name);
    const identity = { name, uid: before?.metadata.uid ?? randomUUID(), resourceVersion: `${this.changes.length + 1}` };
    const after = merge(object, { metadata: identity });
    this.objects.set(`${resource}/${name}`, after);
    this.publish({ resource, before, after });
    return after;
  }

  private publish(change: Change): void {
    this.events.emit('change', change, this.changes.push(change));
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname, searchParams: query } = new URL(incoming.url!, 'http://127.0.0.1');
    const content = await text(incoming).catch(() => undefined);
    // The client has given the request up.
    if (content === undefined) return;
    const body = content ? JSON.parse(content) : undefined;
    const [, namespace, resource, name = body?.metadata?.name] = PATH.exec(pathname)!;
    if (namespace) query.set('namespace', namespace);
    const request = { method: incoming.method!, resource, name, watch: query.has('watch'), body };
    this.requests.push(request);

    const refusal = this.refuse(request);
    if (!refusal && query.has('watch')) return this.watch(resource, query, response);
    const isApply = incoming.headers['content-type'] === 'application/apply-patch+yaml';
    const answer = refusal ?? (name ? this.answer(request, isApply) : this.list(resource, query));
    if (typeof answer === 'number') response.writeHead(answer).end(JSON.stringify({ kind: 'Status', code: answer }));
    else response.end(JSON.stringify(answer));
  }

  /** The object, or the status code of a failure. */
  private answer({ method, resource, name = '', body }: ApiRequest, isApply: boolean): object | number {
    const stored = this.get(resource, name);
    if (method === 'POST') return stored ? 409 : this.store(resource, name, body);
    if (!stored && !isApply) return 404;
    if (method === 'GET') return stored;
    if (Array.isArray(body)) return this.patchLabels(resource, name, body);
    const precondition = body.metadata?.resourceVersion;
    if (precondition && precondition !== stored?.metadata.resourceVersion) return 409;
    if (method === 'PUT') return this.store(resource, name, body);
    if (method === 'DELETE') {
      this.delete(resource, name);
      return {};
    }
    // As on a real server, a write that changes nothing keeps the version.
    return JSON.stringify(merge(stored, body)) === JSON.stringify(stored) ? stored : this.patch(resource, name, body);
  }

  /** A JSON patch that tests the metadata, and removes labels. */
  private patchLabels(resource: string, name: string, operations: any[]): object | number {
    const { metadata } = this.get(resource, name);
    const labels = {};
    for (const { op, path, value } of operations) {
      const [field, key] = path
        .split('/')
        .slice(2)
        .map((part: string) => part.replace('~1', '/'));
      if (op === 'test' && value !== (key ? metadata[field][key] : metadata[field])) return 422;
      if (op === 'remove') labels[key] = null;
    }
    return this.patch(resource, name, { metadata: { labels } });
  }

  private list(resource: string, query: URLSearchParams): object {
    const items = [...this.objects]
      .filter(([key, object]) => key.startsWith(`${resource}/`) && matches(object, query))
      .map(([, object]) => object);
    return { items, metadata: { resourceVersion: `${this.changes.length}` } };
  }

  private watch(resource: string, query: URLSearchParams, response: ServerResponse): void {
    const send = (change: Change, version: number) => {
      const [matched, matchesNow] = [change.before, change.after].map((it) => matches(it, query));
      if (this.isWatchStalled || change.resource !== resource || !(matched || matchesNow)) return;
      const type = !matchesNow ? 'DELETED' : matched ? 'MODIFIED' : 'ADDED';
      const object = matchesNow ? change.after : merge(change.before, { metadata: { resourceVersion: `${version}` } });
      response.write(`${JSON.stringify({ type, object })}\n`);
    };
    response.flushHeaders();
    const from = Number(query.get('resourceVersion'));
    this.changes.slice(from).forEach((change, index) => send(change, from + index + 1));
    this.events.on('change', send);
    response.on('close', () => this.events.off('change', send));
  }
}
