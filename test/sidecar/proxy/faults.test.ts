/** The proxy in front of a server that does what a real API server will not do on demand. */
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { request } from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { Reply } from '../../../src/sidecar/proxy/reply';
import { MAX_OBJECT_BYTES } from '../../../src/sidecar/wire/codec';
import { eventually } from '../../support/eventually';
import { CA, JSON_TYPE, added, cleanups, listStart, pod, proxyFor } from './proxy-for';

describe.each(['HTTP/1.1', 'HTTP/2'] as const)('over %s', (protocol) => {
  test.each([
    ['is cut in an event', added('other').slice(0, -20)],
    ['has an event that is no JSON', '{"type":"ADDED","object":{"metadata":{"namespace":"own" private\n'],
    ['has an object without a namespace', '{"type":"ADDED","object":{"metadata":{"resourceVersion":"6"}}}\n'],
    ['has an object past the limit', added('own', 'private'.repeat(MAX_OBJECT_BYTES / 6))],
  ])('a watch that %s ends with an error, and nothing of it passes', async (_, rest) => {
    const { client, logged } = await proxyFor(protocol, (_, response) => {
      response.writeHead(200, JSON_TYPE).end(added('other') + added('own') + rest);
    });
    const watch = await client.watch('/api/v1/pods?watch=1&resourceVersion=1');
    await eventually(() => expect(watch.isOpen).toBe(false));
    const error = {
      code: 502,
      message: expect.stringContaining('shard sidecar: no usable answer from the API server'),
    };
    expect(watch.events).toMatchObject([{ object: pod('own') }, { type: 'ERROR', object: error }]);
    expect(logged.join()).toContain('a request failed');
    expect(logged.join() + JSON.stringify(watch.events)).not.toContain('private');
  });

  test('a connection that breaks between two events ends the watch without an error', async () => {
    const { client } = await proxyFor(protocol, (_, response) => {
      response.writeHead(200, JSON_TYPE).write(added('own'), () => response.destroy());
    });
    const watch = await client.watch('/api/v1/pods?watch=1&resourceVersion=1');
    await eventually(() => expect(watch.isOpen).toBe(false));
    expect(watch.events.map(({ type }) => type)).toEqual(['ADDED']);
  });

  test('a list that is cut short is never taken for a whole one, and other requests go on', async () => {
    const { client } = await proxyFor(protocol, ({ url }, response) => {
      const items = [pod('own'), pod('other')].map((item) => JSON.stringify(item)).join();
      response.writeHead(200, JSON_TYPE).end(listStart + items + (url!.includes('whole') ? ']}' : ''));
    });
    await expect(client.send('/api/v1/pods')).rejects.toThrow(/aborted|hang up|NGHTTP2_INTERNAL_ERROR/);
    expect((await client.send('/api/v1/pods?whole')).json.items).toEqual([pod('own')]);
  });

  test.each([
    ['an encoding that was not asked for', { 'content-type': 'application/cbor' }],
    ['gzip that is none', { ...JSON_TYPE, 'content-encoding': 'gzip' }],
  ])('%s is a 502', async (_, headers) => {
    const { client } = await proxyFor(
      protocol,
      (_, response) => void response.writeHead(200, headers).end(`${listStart}]}`),
    );
    expect((await client.send('/api/v1/pods')).json).toMatchObject({ kind: 'Status', code: 502 });
  });

  test.each([
    ['a filtered watch', '/api/v1/pods?watch=1&resourceVersion=1', '', added('own', 'x'.repeat(2 ** 16))],
    ['a filtered list', '/api/v1/pods', listStart, `${JSON.stringify(pod('own', 'x'.repeat(2 ** 16)))},`],
    ['a log', '/api/v1/namespaces/own/pods/web/log?follow=1', '', 'x'.repeat(2 ** 16)],
  ])('%s goes no faster than its client reads, and ends with it', async (_, path, start, piece) => {
    const upstream = { sent: 0, isOpen: true };
    const { client } = await proxyFor(protocol, (_, response) => {
      const fill = () => {
        do upstream.sent += piece.length;
        while (response.write(piece));
      };
      response.on('drain', fill).on('close', () => (upstream.isOpen = false));
      response.writeHead(200, JSON_TYPE).write(start, fill);
    });
    const { body } = await client.open(path);
    let [seen, stillFor] = [0, 0];
    await eventually(() => {
      [seen, stillFor] = [upstream.sent, upstream.sent === seen ? stillFor + 1 : 0];
      expect(stillFor).toBeGreaterThan(5);
    }, 20_000);
    body.on('error', () => undefined).resume();
    await eventually(() => expect(upstream.sent).toBeGreaterThan(seen));
    body.destroy();
    await eventually(() => expect(upstream.isOpen).toBe(false));
  });

  test('a body past the limit is not forwarded', async () => {
    const seen: unknown[] = [];
    const { client } = await proxyFor(
      protocol,
      ({ headers }, response) => void response.end(`${seen.push(headers.authorization)}`),
    );
    const body = { padding: 'x'.repeat(MAX_OBJECT_BYTES) };
    expect((await client.send('/api/v1/namespaces/own/pods', { method: 'POST', body })).code).toBe(413);
    await client.send('/version');
    expect(seen).toEqual(['Bearer token']);
  });
});

test('while the API server is down, a watch is told to try again, and a list gets a 502', async () => {
  const { client, server } = await proxyFor('HTTP/2', () => undefined);
  await once(server.close(), 'close');
  const paths = ['pods?watch=1&resourceVersion=1', 'nodes?watch=1', 'pods'];
  expect(await Promise.all(paths.map(async (path) => (await client.send(`/api/v1/${path}`)).code))).toEqual([
    429, 429, 502,
  ]);
});

test('a write whose client has gone is still waited for', async () => {
  let answer: (() => void) | undefined;
  const { client, sidecar } = await proxyFor('HTTP/1.1', (_, response) => void (answer = () => response.end('{}')));
  client.send('/api/v1/namespaces/own/pods', { method: 'POST', body: {} }).catch(() => undefined);
  await eventually(() => expect(answer).toBeDefined());
  client.close();
  await eventually(() => expect(sidecar.health.isConnected).toBe(false));
  let isAnswered = false;
  const finished = sidecar.writes.finish().then((haveEnded) => haveEnded && isAnswered);
  await new Promise(setImmediate);
  isAnswered = true;
  answer!();
  expect(await finished).toBe(true);
});

test.each(['exec', 'portforward'])('%s carries bytes both ways over SPDY, in any namespace', async (subresource) => {
  const { client, server } = await proxyFor('HTTP/1.1', (_, response) => void response.writeHead(400).end());
  server.on('upgrade', ({ headersDistinct }, socket) => {
    const chosen = headersDistinct['x-stream-protocol-version']!.at(-1);
    socket.write(
      `HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${chosen}\r\n\r\nhello `,
    );
    socket.pipe(socket);
  });
  const headers = { connection: 'Upgrade', upgrade: 'SPDY/3.1', 'x-stream-protocol-version': ['v5', 'v4'] };
  const url = `${client.url}/api/v1/namespaces/other/pods/web/${subresource}`;
  const [response, socket, head] = await once(request(url, { method: 'POST', headers, ca: CA }).end(), 'upgrade');
  expect(response.headers['x-stream-protocol-version']).toBe('v4');
  expect(`${head}${await text(socket.end('again'))}`).toBe('hello again');
});

test('an HTTP/2 connection that is reset while its answers are being written counts as closed', async () => {
  const { client, sidecar, port } = await proxyFor('HTTP/2', (_, response) => {
    response.writeHead(200, JSON_TYPE).write(added('own'));
  });
  client.close();
  const socket = connect(port, '127.0.0.1').on('error', () => undefined);
  const tls = () => connectTls({ socket, host: '127.0.0.1', ca: CA, ALPNProtocols: ['h2'] });
  const session = connectHttp2('https://127.0.0.1', { createConnection: tls }).on('error', () => undefined);
  await once(session, 'localSettings');
  expect(sidecar.health.isConnected).toBe(true);

  // Node hangs on a second write after one has failed, as with two events that the proxy writes in a row.
  const { write } = Reply.prototype;
  const reset = jest.spyOn(Reply.prototype, 'write').mockImplementationOnce(function (this: Reply, bytes) {
    socket.resetAndDestroy();
    void write.call(this, bytes);
    return write.call(this, bytes);
  });
  cleanups.push(() => reset.mockRestore());
  session.request({ ':path': '/api/v1/pods?watch=1&resourceVersion=1' }).on('error', () => undefined);
  await eventually(() => expect(reset).toHaveBeenCalled());
  await eventually(() => expect(sidecar.health.isConnected).toBe(false), 5000);
});
