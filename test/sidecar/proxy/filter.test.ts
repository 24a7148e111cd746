/** What the proxy asks of the API server, and what it does when labels decide the view. */
import type { ServerResponse } from 'node:http';
import { systemClock } from '../../../src/runtime/clock';
import { eventually } from '../../support/eventually';
import { PODS } from '../context';
import { Ring } from '../ring';
import { JSON_TYPE, added, listStart, pod, proxyFor } from './proxy-for';

const [PODS_PATH, SETS_PATH] = ['/api/v1/pods', '/apis/apps/v1/replicasets'];
const TENANT = { tenant: 'true' };
const BOOKMARK = '{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}}\n';

const listOf = (namespaces: string[]) => `${listStart}${namespaces.map((name) => JSON.stringify(pod(name))).join()}]}`;
const namespacesIn = ({ json }: { json: any }) => json.items.map(({ metadata }: any) => metadata.namespace);
const summary = ({ events }: { events: any[] }) =>
  events.map(({ type, object }) => `${type} ${object.code ?? object.metadata.namespace}`);

describe("other shards' namespaces", () => {
  /** The server refuses a request with more terms than `mostTerms`. */
  async function proxyThatTakes(mostTerms: number, code = 414) {
    const selectors: string[] = [];
    const { client } = await proxyFor('HTTP/2', ({ url }, response) => {
      const selector = new URL(url!, 'http://fake').searchParams.get('fieldSelector') ?? '';
      selectors.push(selector);
      const isRefused = selector.includes('nonsense') || selector.split('!=').length - 1 > mostTerms;
      if (isRefused) response.writeHead(code, JSON_TYPE).end('{}');
      else if (url!.includes('watch')) response.writeHead(200, JSON_TYPE).end();
      else response.writeHead(200, JSON_TYPE).end(listOf(['other-quiet', 'own', 'other-busy', 'other-busy']));
    });
    await client.send(PODS_PATH);
    expect(selectors.splice(0)).toEqual(['']);
    return { client, selectors };
  }
  const [BUSY, QUIET] = ['busy', 'quiet'].map((name) => `metadata.namespace!=other-${name}`);

  test("are left out on the server once they have been seen, after the client's own terms", async () => {
    const { client, selectors } = await proxyThatTakes(Infinity);
    await client.watch(`${PODS_PATH}?watch=1&resourceVersion=9&fieldSelector=status.phase%3DRunning`);
    await client.send('/api/v1/secrets');
    expect(selectors).toEqual([`status.phase=Running,${BUSY},${QUIET}`, '']);
  });

  test("are not named on the pages of a resource's first list, but on those of the next", async () => {
    const { client, selectors } = await proxyThatTakes(Infinity);
    for (const path of [`${PODS_PATH}?continue=2`, SETS_PATH, PODS_PATH, `${PODS_PATH}?continue=2`])
      await client.send(path);
    expect(selectors).toEqual(['', '', `${BUSY},${QUIET}`, `${BUSY},${QUIET}`]);
  });

  test.each([400, 414, 431])('are still hidden if the server answers %d, and it gets fewer terms', async (code) => {
    const { client, selectors } = await proxyThatTakes(1, code);
    for (let lists = 0; lists < 2; lists++) expect(namespacesIn(await client.send(PODS_PATH))).toEqual(['own']);
    expect(selectors).toEqual([`${BUSY},${QUIET}`, '', BUSY]);
  });

  test("stay left out after a refusal that is the client's own fault", async () => {
    const { client, selectors } = await proxyThatTakes(Infinity, 400);
    expect((await client.send(`${PODS_PATH}?fieldSelector=nonsense`)).code).toBe(400);
    await client.send(PODS_PATH);
    expect(selectors.at(-1)).toBe(`${BUSY},${QUIET}`);
  });
});

describe('a watch that has to hide many objects', () => {
  const STREAMING = 'sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';

  async function watching(query: string, laterCode = 200) {
    const upstream: { query: object; response: ServerResponse }[] = [];
    const { client } = await proxyFor('HTTP/2', ({ url }, response) => {
      response.writeHead(upstream.length === 0 ? 200 : laterCode, JSON_TYPE).flushHeaders();
      upstream.push({ query: Object.fromEntries(new URL(url!, 'http://fake').searchParams), response });
    });
    const watch = await client.watch(`${PODS_PATH}?watch=true&${query}`);
    upstream[0].response.write(added('other').repeat(100) + added('own-1'));
    await eventually(() => expect(summary(watch)).toEqual(['ADDED own-1']));
    return { upstream, watch };
  }

  test('is resumed on the server with more terms once a streaming list has ended, and stays open', async () => {
    const { upstream, watch } = await watching(`${STREAMING}&timeoutSeconds=300`);
    upstream[0].response.write(added('own-2') + BOOKMARK);
    await eventually(() => expect(upstream[0].response.closed).toBe(true));
    upstream[1].response.write(added('own-3'));
    await eventually(() =>
      expect(summary(watch)).toEqual(['ADDED own-1', 'ADDED own-2', 'BOOKMARK undefined', 'ADDED own-3']),
    );
    expect(upstream.slice(1).map(({ query }) => query)).toEqual([
      {
        ...{ watch: 'true', allowWatchBookmarks: 'true', resourceVersion: '9' },
        ...{ fieldSelector: 'metadata.namespace!=other', timeoutSeconds: expect.stringMatching(/^(2..|300)$/) },
      },
    ]);
  });

  test.each([
    ['the server refuses that', 'resourceVersion=3', 2],
    ['it began with all objects, and has had no bookmark', 'resourceVersion=0', 1],
  ])('goes on as it is if %s', async (_, query, requests) => {
    const { upstream, watch } = await watching(query, 429);
    upstream[0].response.write(added('own-2'));
    await eventually(() => expect(summary(watch)).toEqual(['ADDED own-1', 'ADDED own-2']));
    expect(upstream).toHaveLength(requests);
  });
});

describe('with a namespaceSelector', () => {
  /** Each list has an object in `late`, which is not labelled. A watch has what the test writes to it. */
  async function selecting() {
    const ring = new Ring(systemClock, { selector: { matchLabels: TENANT } });
    ring.createNamespace('own', TENANT);
    ring.createNamespace('late');
    const upstream: ServerResponse[] = [];
    const proxy = await proxyFor(
      'HTTP/2',
      ({ url }, response) => {
        if (!url!.includes('watch')) return void response.writeHead(200, JSON_TYPE).end(listOf(['late', 'own']));
        upstream.push(response.writeHead(200, JSON_TYPE));
        if (!url!.includes('slow')) response.flushHeaders();
      },
      ring,
    );
    const watch = (path: string, query = 'resourceVersion=9') => proxy.client.watch(`${path}?watch=1&${query}`);
    return { ...proxy, ring, upstream, watch };
  }

  test('an undecided namespace pauses its watch for a read, and the events keep their order', async () => {
    const { api, ring, upstream, watch } = await selecting();
    const [paused, other] = [await watch(SETS_PATH), await watch(PODS_PATH)];
    upstream[0].write(added('own'));
    await eventually(() => expect(paused.events).toHaveLength(1));

    let answer!: () => void;
    api.isStale = true;
    api.held = new Promise<void>((resolve) => (answer = resolve));
    ring.createNamespace('new', TENANT);
    upstream[0].write(added('new') + added('own'));
    upstream[1].write(added('own'));
    await eventually(() => expect(other.events).toHaveLength(1));
    expect(paused.events).toHaveLength(1);
    answer();
    await eventually(() => expect(summary(paused)).toEqual(['ADDED own', 'ADDED new', 'ADDED own']));
    expect([paused.isOpen, other.isOpen]).toEqual([true, true]);
  });

  test('a watch ends before the event of a namespace that cannot be read, so that its client resumes there', async () => {
    const { api, upstream, watch } = await selecting();
    const sets = await watch(SETS_PATH);
    api.isDown = true;
    upstream[0].write(added('unknown') + added('own'));
    await eventually(() => expect(sets.isOpen).toBe(false));
    expect(sets.events).toEqual([]);
  });

  test('a namespace that is labelled later makes only the informers of what was hidden list again', async () => {
    const { client, ring, upstream, watch } = await selecting();
    expect(namespacesIn(await client.send(PODS_PATH))).toEqual(['own']);
    const [sets, pods] = [await watch(SETS_PATH), await watch(PODS_PATH)];
    ring.label('late', TENANT);
    upstream[0].write(added('late'));
    await eventually(() => expect([summary(sets), summary(pods)]).toEqual([['ADDED late'], ['ERROR 410']]));

    const resumed = await watch(PODS_PATH);
    await eventually(() => expect(summary(resumed)).toEqual(['ERROR 410']));
    expect(namespacesIn(await client.send(PODS_PATH))).toEqual(['late', 'own']);
    const relisted = await watch(PODS_PATH);
    upstream.at(-1)!.write(added('late'));
    await eventually(() => expect(summary(relisted)).toEqual(['ADDED late']));
    expect(sets.isOpen).toBe(true);
  });

  test('a watch that is on its way when a namespace joins is told at once to list again', async () => {
    const { upstream, view, watch } = await selecting();
    const opening = watch(PODS_PATH, 'resourceVersion=9&slow');
    await eventually(() => expect(upstream).toHaveLength(1));
    view.relistsOf(PODS)!.require();
    upstream[0].flushHeaders();
    const pods = await opening;
    await eventually(() => expect(summary(pods)).toEqual(['ERROR 410']));
  });

  test("a streaming list lets a client resume from its bookmark, and none from an object's version", async () => {
    const { client, upstream, view, watch } = await selecting();
    await client.send(PODS_PATH);
    const relists = view.relistsOf(PODS)!;
    relists.require();
    const pods = await watch(PODS_PATH, 'resourceVersion=9&sendInitialEvents=true&allowWatchBookmarks=true');
    upstream[0].write(added('own') + BOOKMARK);
    await eventually(() => expect(pods.events).toHaveLength(2));
    expect(['5', '9'].map((version) => relists.mayResumeFrom(version))).toEqual([false, true]);
  });

  test('a write into a namespace passes as soon as that has its labels, whatever the cache has', async () => {
    const { api, client, ring } = await selecting();
    const write = async () => (await client.send('/api/v1/namespaces/late/pods', { method: 'POST', body: {} })).code;
    expect(await write()).toBe(423);
    api.isStale = true;
    ring.label('late', TENANT);
    expect(await write()).toBe(200);
  });
});

test('only a read of a main resource that succeeds shows that the controller is watching', async () => {
  const { client, sidecar } = await proxyFor('HTTP/2', ({ url }, response) => {
    response.writeHead(url!.includes('forbidden') ? 403 : 200, JSON_TYPE).end(listOf([]));
  });
  const onEnd = jest.fn();
  const onRead = jest.spyOn(sidecar.health, 'onRead').mockReturnValue(onEnd);
  for (const path of [PODS_PATH, `${SETS_PATH}?forbidden`]) await client.send(path);
  expect(onRead).not.toHaveBeenCalled();
  await client.send(SETS_PATH);
  await eventually(() => expect(onEnd).toHaveBeenCalledTimes(1));
});
