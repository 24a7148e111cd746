import { addAbortListener, once } from 'node:events';
import { createServer as createHttp1Server } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { constants } from 'node:os';
import { type TLSSocket, createServer as createTlsServer } from 'node:tls';
import { API_SERVER_NAME, API_SERVER_PORT } from '../../api/config/sidecar';
import type { Issued } from '../../runtime/certificate';
import { type Runnable, periodically } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import type { Role } from './exchange';
import { Handler } from './handler';
import type { Upstream } from './upstream';

/** As the API server has it. Selectors can be long. */
const MAX_HEADER_BYTES = 1024 * 1024;
/** Node resets new streams while a session has more than this queued. Back-pressure is what bounds ours. */
const MAX_SESSION_MEGABYTES = 4096;
const RESET_CHECK_MS = 250;

export interface ProxyOptions {
  readonly role: Role;
  readonly upstream: Upstream;
  readonly certificate: Pick<Issued, 'cert' | 'key'>;
  readonly onListening: () => void;
}

/**
 * If a client dies while Node's HTTP/2 server is writing to it, Node can wait for that write for ever, and never report
 * the close. A ping would not tell such a client from a frozen one, and `remoteAddress` is cached, so ask the kernel.
 * Node has no public way to. A test fails if this private one goes.
 */
export function wasReset(socket: TLSSocket): boolean {
  const { _handle: handle } = socket as { _handle?: { getpeername?(address: object): number } | null };
  return handle?.getpeername?.({}) === -constants.errno.ENOTCONN;
}

/** What the controller takes for the API server: TLS on loopback, with HTTP/1.1 and HTTP/2. */
export function proxyServer(context: Context, { role, upstream, certificate, onListening }: ProxyOptions): Runnable {
  const handler = new Handler(context, role, upstream);
  const sidecar = 'sidecar' in role ? role.sidecar : undefined;
  // Only the client closes an idle connection, so that none is closed under a request.
  const http1 = createHttp1Server({ keepAliveTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES })
    .on('request', (request, response) => void handler.onRequest(request, response))
    .on('upgrade', (request, socket, head) => void handler.onUpgrade(request, socket, head));
  const http2 = createHttp2Server(
    { maxSessionMemory: MAX_SESSION_MEGABYTES, settings: { maxHeaderListSize: MAX_HEADER_BYTES } },
    (request, response) => void handler.onRequest(request, response),
  );

  const sockets = new Set<TLSSocket>();
  const closeAll = () => sockets.forEach((socket) => socket.destroy());
  const closeReset = () => sockets.forEach((socket) => wasReset(socket) && socket.destroy());
  const onConnection = (socket: TLSSocket) => {
    sockets.add(socket);
    sidecar?.health.onConnections(sockets.size);
    socket.on('close', () => {
      sockets.delete(socket);
      sidecar?.health.onConnections(sockets.size);
    });
    (socket.alpnProtocol === 'h2' ? http2 : http1).emit('connection', socket);
  };
  const tls = { ...certificate, ALPNProtocols: ['h2', 'http/1.1'], noDelay: true };
  const [server, byName] = [createTlsServer(tls, onConnection), createTlsServer(tls, onConnection)];
  // Without an alert it was no TLS client, and perhaps only a probe.
  byName.on('tlsClientError', ({ code }: NodeJS.ErrnoException) => code?.includes('ALERT') && sidecar?.onDistrust());

  return {
    async run(signal) {
      const { address, port, servesByName } = context.settings;
      // Open watches would go on feeding the controller.
      if (sidecar) addAbortListener(sidecar.retiredSignal, closeAll);
      await once(server.listen(port, address), 'listening');
      if (servesByName) {
        // A client that calls by name then cannot connect, and the others do not mind.
        const warn = warnOnError(context, `cannot serve ${API_SERVER_NAME}`);
        await once(byName.listen(API_SERVER_PORT, address), 'listening').catch(warn);
      }
      onListening();
      await periodically(context.clock, RESET_CHECK_MS, closeReset).run(signal);
      server.close();
      byName.close();
      closeAll();
    },
  };
}
