/** Watches by WebSocket, with the faults that a real API server and a real client do not give. */
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { WebSocket } from 'ws';
import { eventually } from '../../support/eventually';
import { CA, JSON_TYPE, added, cleanups, proxyFor } from './proxy-for';

/** Each of two watches has been shown one event, and the API server's answers are still open. */
async function twoWatches() {
  const answers: ServerResponse[] = [];
  const { port } = await proxyFor('HTTP/1.1', (_, response) => {
    answers.push(response);
    response.writeHead(200, JSON_TYPE).write(added('other') + added('shop', 'café'));
  });
  const watch = async () => {
    const socket = new WebSocket(`wss://127.0.0.1:${port}/api/v1/pods?watch=true`, { ca: CA });
    cleanups.push(() => socket.terminate());
    const messages: any[] = [];
    socket.on('message', (data, isBinary) => messages.push(isBinary || JSON.parse(`${data}`)));
    const closed = once(socket, 'close').then(([code]) => code);
    const [response] = await once(socket, 'upgrade');
    await eventually(() => expect(messages).toMatchObject([{ object: { padding: 'café' } }]));
    return { socket, raw: response.socket, messages, closed, answer: answers.at(-1)! };
  };
  return [await watch(), await watch()];
}

type Watch = Awaited<ReturnType<typeof twoWatches>>[number];

async function goesOn({ answer, messages }: Watch): Promise<void> {
  answer.write(added('other') + added('shop'));
  await eventually(() => expect(messages.map(({ object }) => object.metadata.namespace)).toEqual(['shop', 'shop']));
}

test.each<[string, (watch: Watch) => unknown, number]>([
  ['a frame with an unknown opcode', ({ raw }) => raw.write(Buffer.from([0x83, 0x80, 0, 0, 0, 0])), 1002],
  ['a message past the limit', ({ socket }) => socket.send(Buffer.alloc(4097)), 1009],
  ['a frame that is cut short', ({ raw }) => raw.end(Buffer.from([0x81, 0x85, 0])), 1006],
])("%s from the client ends that watch, and the API server's", async (_, send, code) => {
  const [broken, other] = await twoWatches();
  const dropped = once(broken.answer, 'close');
  send(broken);
  expect([await broken.closed, broken.messages.length]).toEqual([code, 1]);
  await dropped;
  await goesOn(other);
});

test.each([
  ['malformed', `{"type":"ADDED",]${added('other')}`],
  ['cut short', added('other').slice(0, -5)],
])('an event that is %s ends that watch with an error, and is not shown', async (_, bytes) => {
  const [broken, other] = await twoWatches();
  broken.answer.end(bytes);
  await broken.closed;
  expect(broken.messages.slice(1)).toMatchObject([{ type: 'ERROR', object: { code: 502 } }]);
  await goesOn(other);
});
