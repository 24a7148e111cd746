import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { requestHeaders, responseHeaders } from './headers';
import { statusOf } from './status';
import type { Upstream } from './upstream';

/** Passes an upgrade on, and then the bytes both ways. */
export async function tunnel(
  upstream: Upstream,
  incoming: IncomingMessage,
  client: Duplex,
  head: Buffer,
): Promise<void> {
  const { method = '', url = '', rawHeaders } = incoming;
  const headers = { ...requestHeaders(rawHeaders), connection: ['Upgrade'], upgrade: [incoming.headers.upgrade ?? ''] };
  const closed = new AbortController();
  client.on('close', () => closed.abort());
  const outgoing = await upstream.open({ method, url, headers }, closed.signal);

  await new Promise<void>((resolve, reject) => {
    outgoing
      .on('error', reject)
      .on('upgrade', (response, server, serverHead) => {
        client.write(headOf(101, response.headersDistinct));
        client.write(serverHead);
        server.write(head);
        // Either side may have more to send after the other has finished.
        client.allowHalfOpen = server.allowHalfOpen = true;
        client.on('close', () => server.destroy());
        server
          .on('error', () => client.destroy())
          .pipe(client)
          .pipe(server);
        resolve();
      })
      .on('response', (response) => {
        relayRefusal(client, response);
        resolve();
      })
      .end();
  });
}

/** The connection is closed afterwards, or the client could use it for a request that nothing checks. */
export function relayRefusal(client: Duplex, response: IncomingMessage): void {
  client.write(headOf(response.statusCode ?? 502, { ...responseHeaders(response), connection: 'close' }));
  response.on('error', () => client.destroy()).pipe(client.resume());
}

export function refuseUpgrade(client: Duplex, error: unknown): void {
  const status = statusOf(error);
  const head = headOf(status.code, { 'content-type': 'application/json', connection: 'close' });
  client.resume().end(head + JSON.stringify(status));
}

function headOf(code: number, headers: NodeJS.Dict<number | string | string[]>): string {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return [`HTTP/1.1 ${code} ${STATUS_CODES[code]}`, ...lines, '', ''].join('\r\n');
}
