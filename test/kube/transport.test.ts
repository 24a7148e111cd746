import { secrets } from '../../src/kube/resource';
import { systemClock } from '../../src/runtime/clock';
import { eventually } from '../support/eventually';
import { type Call, fakeServer, object } from './fake-server';

// Pauses are recorded, not waited for.
const sleep = jest.spyOn(systemClock, 'sleep');
const pauses = () => sleep.mock.calls.map(([ms]) => ms);
beforeEach(() => {
  sleep.mockReset().mockResolvedValue();
  jest.spyOn(Math, 'random').mockReturnValue(1);
});

const ref = { namespace: 'team', name: 'a' };
const GET = 'GET /api/v1/namespaces/team/secrets/a';
const hangs: [string, (call: Call) => unknown][] = [
  ['no answer', () => {}],
  ['half an answer', ({ response }) => response.write('{"metadata":')],
];

describe.each(hangs)('a request that gets %s', (_, hang) => {
  test('times out, and closes its connection', async () => {
    const { client, sockets } = await fakeServer(hang);
    await expect(client.scoped({ timeoutMs: 100 }).get(secrets, ref)).rejects.toThrow(
      `${GET}: no answer within 100 ms`,
    );
    await eventually(() => expect(sockets).toEqual({ opened: 1, open: 0 }));
  });

  test('can be cancelled', async () => {
    const stop = new AbortController();
    const { client, calls } = await fakeServer(hang);
    const request = client.scoped({ signal: stop.signal }).get(secrets, ref);
    await eventually(() => expect(calls).toHaveLength(1));
    stop.abort();
    await expect(request).rejects.toThrow(`${GET}: cancelled`);
  });
});

describe('a server that turns requests away', () => {
  const busy = (times: number, code: number, retryAfter?: string) =>
    fakeServer(({ reply }, count) =>
      count > times ? reply(object('a')) : reply('busy', code, retryAfter ? { 'Retry-After': retryAfter } : {}),
    );

  test.each([
    [429, undefined, [100, 200]],
    [429, '3', [3100, 3200]],
    [503, '1', [1100, 1200]],
    [429, '86400', [30_100, 30_200]],
    [429, 'soon', [100, 200]],
  ])('with %i and Retry-After %s gets even a write again, after %j ms', async (code, retryAfter, expected) => {
    const { client, calls } = await busy(2, code, retryAfter);
    expect(await client.create(secrets, object('a'))).toEqual(object('a'));
    expect(pauses()).toEqual(expected);
    expect(calls[2].body).toEqual(calls[0].body);
  });

  test('is given up on after five attempts', async () => {
    const { client, calls } = await busy(Infinity, 429);
    await expect(client.get(secrets, ref)).rejects.toMatchObject({ code: 429 });
    expect(calls).toHaveLength(5);
  });

  test('gets no retry from a writer that lost its right to write in the pause', async () => {
    const { client, calls } = await busy(1, 429);
    const beforeWrite = () => {
      if (calls.length > 0) throw new Error('not the leader');
    };
    await expect(client.scoped({ beforeWrite }).patch(secrets, ref, {})).rejects.toThrow('not the leader');
    expect(calls).toHaveLength(1);
  });

  test('gets no retry of a request that was cancelled in the pause', async () => {
    const stop = new AbortController();
    sleep.mockImplementation(async () => stop.abort(new Error('stopping')));
    const { client, calls } = await busy(1, 429);
    await expect(client.scoped({ signal: stop.signal }).get(secrets, ref)).rejects.toThrow('stopping');
    expect(calls).toHaveLength(1);
  });

  test.each([409, 500, 503])('is not what a bare %i means: the write may have happened', async (code) => {
    const { client, calls } = await busy(1, code);
    await expect(client.create(secrets, object('a'))).rejects.toMatchObject({ code });
    expect(calls).toHaveLength(1);
  });
});

describe('when a kept-alive connection closes under a request', () => {
  async function closingServer() {
    const server = await fakeServer(({ reply, response }, count) => (count === 2 ? response.destroy() : reply({})));
    await server.client.get(secrets, ref);
    return server;
  }

  test('a read is repeated', async () => {
    const { client, calls } = await closingServer();
    expect(await client.get(secrets, ref)).toEqual({});
    expect(calls).toHaveLength(3);
  });

  test('a write is not', async () => {
    const { client, calls } = await closingServer();
    await expect(client.create(secrets, object('a'))).rejects.toThrow('POST /api/v1/namespaces/team/secrets');
    expect(calls).toHaveLength(2);
  });
});
