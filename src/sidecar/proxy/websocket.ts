/**
 * A filtered watch for a client that asks for a WebSocket. The API server is watched by plain HTTP as for any other
 * client, and each event that is shown becomes one message.
 */
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { PROTOBUF } from '../wire/protobuf/messages';
import type { WatchReply } from './reply';
import { refuseUpgrade, relayRefusal } from './tunnel';

/** A client that watches has nothing to send but pings and its close. */
const MAX_MESSAGE_BYTES = 4096;
/** A message has a length of its own, so the API server leaves out that of a protobuf frame. */
const LENGTH_BYTES = 4;
const CLOSE = { normal: 1000, failure: 1011 };

export const isWebSocket = ({ headers }: IncomingMessage): boolean => headers.upgrade?.toLowerCase() === 'websocket';

export async function webSocketReply(incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<WatchReply> {
  // Most controllers never need it, and it costs memory.
  const { WebSocketServer } = await import('ws');
  const server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_MESSAGE_BYTES });
  const gone = new AbortController();
  socket.on('close', () => gone.abort());
  if (socket.destroyed) gone.abort();
  let client: WebSocket | undefined;
  let isBinary = false;
  let onSuccess: (() => () => void) | undefined;

  const send = (event: Buffer) =>
    new Promise<void>((resolve) => {
      if (client) client.send(isBinary ? event.subarray(LENGTH_BYTES) : event, { binary: isBinary }, () => resolve());
      else resolve();
    });

  return {
    closed: gone.signal,
    whileSucceeding: (begin) => void (onSuccess = begin),
    startNow(_: number, headers: OutgoingHttpHeaders) {
      if (client || gone.signal.aborted) return;
      isBinary = String(headers['content-type']).startsWith(PROTOBUF);
      server.handleUpgrade(incoming, socket, head, (upgraded) => {
        // After a frame that it cannot read, the library closes the connection.
        client = upgraded.on('error', () => gone.abort());
        if (onSuccess) socket.once('close', onSuccess());
      });
    },
    async writeEvents(events) {
      await Promise.all(events.map(send));
    },
    end(event) {
      if (event) void send(event);
      client?.close(CLOSE.normal);
    },
    relay(response) {
      relayRefusal(socket, response);
      return Promise.resolve();
    },
    fail: (error) => (client ? client.close(CLOSE.failure) : refuseUpgrade(socket, error)),
  };
}
