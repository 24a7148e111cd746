/** What becomes of each request of the controller's: it is passed on, filtered, fenced, or answered here. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Duplex } from 'node:stream';
import { resourceId } from '../../api/ring/schema';
import { messageOf } from '../../kube/errors';
import { RequestError, readRequestBody } from '../../runtime/request-body';
import type { Context } from '../context';
import { EXPLANATIONS, describeWrite, isFenced } from '../fence';
import { type ResourceRequest, namespaceOf, parseRequest } from '../request';
import type { Relists } from '../view/relists';
import type { View } from '../view/view';
import { MAX_OBJECT_BYTES } from '../wire/codec';
import { electionLeaseOf, serveElection } from './election';
import type { Exchange, Role } from './exchange';
import { requestHeaders } from './headers';
import { serveList } from './list';
import { Reply } from './reply';
import { StatusError, tryAgain, unavailable } from './status';
import { refuseUpgrade, tunnel } from './tunnel';
import type { Upstream, UpstreamRequest } from './upstream';
import { serveWatch } from './watch';

type Incoming = IncomingMessage | Http2ServerRequest;
type Handling = 'passed' | 'filtered' | 'written' | 'refused' | 'election' | 'upgraded';

const NO_BODY = Buffer.alloc(0);

export class Handler {
  private readonly main: ReadonlySet<string>;

  constructor(
    private readonly context: Context,
    private readonly role: Role,
    private readonly upstream: Upstream,
  ) {
    this.main = new Set(context.settings.resources.map(resourceId));
  }

  async onRequest(incoming: Incoming, response: ServerResponse | Http2ServerResponse): Promise<void> {
    const reply = new Reply(response);
    try {
      await this.serve(incoming, reply);
    } catch (error) {
      if (!reply.closed.aborted) this.logFailure(incoming, error);
      reply.fail(isUnreachable(error) && isWatch(incoming) ? tryAgain(error) : error);
    }
  }

  /** exec, attach and port-forward, by SPDY or WebSocket. */
  async onUpgrade(incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on('error', () => socket.destroy());
    try {
      const request = this.admit(incoming);
      if (request && 'view' in this.role && (filteredBy(this.role.view, request) || isFenced(request))) {
        // On a 503, clients that prefer WebSockets watch by plain HTTP.
        throw unavailable('it cannot filter or fence an upgraded connection: send this as a plain request');
      }
      this.count('upgraded');
      await tunnel(this.upstream, incoming, socket, head);
    } catch (error) {
      this.logFailure(incoming, error);
      refuseUpgrade(socket, error);
    }
  }

  private async serve(incoming: Incoming, reply: Reply): Promise<void> {
    const { context, role, upstream } = this;
    const { method = '', url = '' } = incoming;
    const request = this.admit(incoming);
    const headers = requestHeaders(incoming.rawHeaders);
    // Read whole, so that the fence is the last thing before a write is sent.
    const body = method === 'GET' ? NO_BODY : await readRequestBody(incoming, MAX_OBJECT_BYTES);
    const outgoing = { method, url, headers, body };

    if (request && 'sidecar' in role) {
      const exchange: Exchange = { context, ...role, upstream, request, headers, reply };
      const electionLease = electionLeaseOf(exchange, body);
      if (electionLease) {
        this.count('election');
        return serveElection(exchange, electionLease, body);
      }
      if (isFenced(request)) return this.serveWrite(exchange, outgoing);
      if (isCollectionRead(request) && this.main.has(resourceId(request))) {
        // A controller that is forbidden to read its main resources is not at work.
        reply.whileSucceeding(() => role.sidecar.health.onRead());
      }
      const relists = filteredBy(role.view, request);
      if (relists) {
        this.count('filtered');
        return request.verb === 'watch' ? serveWatch(exchange, relists) : serveList(exchange, relists);
      }
    }
    this.count('passed');
    await reply.relay(await upstream.send(outgoing, reply.closed));
  }

  private admit({ method = '', url = '' }: Incoming): ResourceRequest | undefined {
    const { role } = this;
    if ('sidecar' in role && role.sidecar.retiredSignal.aborted) {
      throw unavailable('it serves nothing more, and this pod is to be replaced');
    }
    const request = parseRequest(method, url);
    if ('observer' in role) role.observer.record(request);
    return request;
  }

  private async serveWrite({ request, reply, sidecar, view }: Exchange, outgoing: UpstreamRequest): Promise<void> {
    const { namespace } = request;
    if (namespace !== undefined && view.isUndecided(undefined, namespace)) await view.decide([namespace], 'Read');
    const reason = sidecar.refusalOf(request);
    this.count(reason ? 'refused' : 'written');
    if (reason) throw unavailable(`refused to ${describeWrite(request)} (${reason}): ${EXPLANATIONS[reason]}`);
    return sidecar.writes.forward(async (cancelled) => reply.relay(await this.upstream.send(outgoing, cancelled)));
  }

  private count(handling: Handling): void {
    this.context.metrics.requests.inc({ controllerring: this.context.settings.ring, handling });
  }

  private logFailure({ method, url = '' }: Incoming, error: unknown): void {
    // The sidecar's own answers are counted, or logged where they are decided. A query may hold a command line.
    const level = error instanceof StatusError || error instanceof RequestError ? 'debug' : 'warn';
    this.context.log[level]({ method, path: url.split('?')[0], error: messageOf(error) }, 'a request failed');
  }
}

const isCollectionRead = ({ verb }: ResourceRequest): boolean => verb === 'list' || verb === 'watch';

/** A get, or a list within one namespace, is not filtered: a larger view is safe, and a false empty one is not. */
const filteredBy = (view: View, request: ResourceRequest): Relists | undefined =>
  isCollectionRead(request) && namespaceOf(request) === undefined ? view.relistsOf(resourceId(request)) : undefined;

const isUnreachable = (error: unknown): boolean => (error as NodeJS.ErrnoException).syscall === 'connect';
const isWatch = ({ method = '', url = '' }: Incoming): boolean => parseRequest(method, url)?.verb === 'watch';
