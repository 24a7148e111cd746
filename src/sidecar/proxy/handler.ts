/** What becomes of each request of the controller's: it is passed on, filtered, fenced, or answered here. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Duplex } from 'node:stream';
import { resourceId } from '../../api/ring/schema';
import { messageOf } from '../../kube/errors';
import { RequestError, readRequestBody } from '../../runtime/request-body';
import type { Context } from '../context';
import { EXPLANATIONS, describeWrite, isFenced } from '../fence';
import { type ResourceRequest, isWrite, namespaceOf, parseRequest } from '../request';
import type { Standby } from '../standby';
import type { Relists } from '../view/relists';
import type { View } from '../view/view';
import { identityIn } from '../wire';
import { MAX_OBJECT_BYTES } from '../wire/codec';
import { holderIn, isForOneLease, leaseIsTaken, leaseNameIn, serveElection } from './election';
import type { Exchange, Role, WatchExchange } from './exchange';
import { requestHeaders } from './headers';
import { serveList } from './list';
import { Reply, type WatchReply } from './reply';
import { StatusError, refused, tryAgain } from './status';
import { refuseUpgrade, tunnel } from './tunnel';
import type { Upstream, UpstreamRequest } from './upstream';
import { serveWatch } from './watch';
import { isWebSocket, webSocketReply } from './websocket';

type Incoming = IncomingMessage | Http2ServerRequest;
type Handling = 'passed' | 'filtered' | 'written' | 'refused' | 'election' | 'upgraded';

const NO_BODY = Buffer.alloc(0);

export class Handler {
  constructor(
    private readonly context: Context,
    private readonly role: Role,
    private readonly upstream: Upstream,
  ) {}

  async onRequest(incoming: Incoming, response: ServerResponse | Http2ServerResponse): Promise<void> {
    const reply = new Reply(response);
    try {
      await this.serve(incoming, reply);
    } catch (error) {
      if (!reply.closed.aborted) this.logFailure(incoming, error);
      reply.fail(isUnreachable(error) && isWatch(incoming) ? tryAgain(error) : error);
    }
  }

  /** exec, attach and port-forward, by SPDY or WebSocket, and watches by WebSocket. */
  async onUpgrade(incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const { context, role, upstream } = this;
    socket.on('error', () => socket.destroy());
    let reply: WatchReply | undefined;
    try {
      const request = this.admit(incoming);
      this.record(request);
      if (request && 'view' in role) {
        const relists = filteredBy(role.view, request);
        if (relists && request.verb === 'watch' && isWebSocket(incoming)) {
          reply = await webSocketReply(incoming, socket, head);
          const exchange = { context, ...role, upstream, request, headers: requestHeaders(incoming.rawHeaders), reply };
          this.countRead(exchange);
          this.count('filtered');
          await serveWatch(exchange, relists);
          return;
        }
        if (relists || isFenced(request)) {
          throw new StatusError(400, 'it cannot filter or fence this upgraded connection: send a plain request');
        }
      }
      this.count('upgraded');
      await tunnel(upstream, incoming, socket, head);
    } catch (error) {
      if (!reply?.closed.aborted) this.logFailure(incoming, error);
      if (reply) reply.fail(error);
      else refuseUpgrade(socket, error);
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
    this.record(request, request && holderIn(request, headers, body));

    if (request && 'sidecar' in role) {
      const exchange: Exchange = { context, ...role, upstream, request, headers, reply };
      const isLease = isForOneLease(request) && (isFenced(request) || !isWrite(request));
      if (isLease && (await serveElection(exchange, body))) {
        this.count('election');
        return;
      }
      if (isFenced(request)) return isLease ? this.forward(exchange, outgoing) : this.serveWrite(exchange, outgoing);
      this.countRead(exchange);
      const relists = filteredBy(role.view, request);
      if (relists) {
        this.count('filtered');
        return request.verb === 'watch' ? serveWatch(exchange, relists) : serveList(exchange, relists);
      }
    }
    if (request && 'standby' in role && isFenced(request)) this.fenceStandby(role.standby, request, outgoing);
    this.count('passed');
    await reply.relay(await upstream.send(outgoing, reply.closed));
  }

  private admit({ method = '', url = '' }: Incoming): ResourceRequest | undefined {
    const { role } = this;
    if ('sidecar' in role && role.sidecar.retiredSignal.aborted) {
      throw refused('it serves nothing more, and this pod is to be replaced');
    }
    return parseRequest(method, url);
  }

  private record(request: ResourceRequest | undefined, holder?: string): void {
    if ('observer' in this.role) this.role.observer.record(request, holder);
    if ('sidecar' in this.role) this.role.sidecar.record(request, holder);
  }

  /** Throws unless the write may pass. */
  private fenceStandby(standby: Standby, request: ResourceRequest, { headers, body }: Required<UpstreamRequest>): void {
    if (isForOneLease(request)) {
      if (standby.mayTake(leaseNameIn(request, headers, body))) return;
      this.count('election');
      throw leaseIsTaken(request);
    }
    const refusal = standby.refusalOf(request);
    if (!refusal) return;
    this.count('refused');
    this.context.log.warn({}, refusal);
    throw refused(refusal);
  }

  /** A controller that is forbidden to read its main resources is not at work. */
  private countRead({ request, reply, sidecar, view }: WatchExchange): void {
    if (isCollectionRead(request) && view.isMain(resourceId(request)))
      reply.whileSucceeding(() => sidecar.health.onRead());
  }

  private async serveWrite(exchange: Exchange, outgoing: Required<UpstreamRequest>): Promise<void> {
    const { request, sidecar, view, headers } = exchange;
    const judgement = await view.judge(request, () => identityIn(outgoing.body, headers['content-type']?.[0]));
    const reason = sidecar.refusalOf(request, judgement);
    if (!reason) return this.forward(exchange, outgoing);
    this.count('refused');
    throw refused(`refused to ${describeWrite(request)} (${reason}): ${EXPLANATIONS[reason]}`);
  }

  private forward({ reply, sidecar }: Exchange, outgoing: UpstreamRequest): Promise<void> {
    this.count('written');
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

const filteredBy = (view: View, request: ResourceRequest): Relists | undefined =>
  isCollectionRead(request) ? view.relistsOf(resourceId(request), namespaceOf(request)) : undefined;

const isUnreachable = (error: unknown): boolean => (error as NodeJS.ErrnoException).syscall === 'connect';
const isWatch = ({ method = '', url = '' }: Incoming): boolean => parseRequest(method, url)?.verb === 'watch';
