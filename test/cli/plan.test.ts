import { truncateSync } from 'node:fs';
import { dump } from 'js-yaml';
import { mapData } from '../../src/api/shares/map';
import { COSTLY_FILES } from '../support/costly-files';
import { scratchFile, scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { mapOf, sharesOf } from './sidecar-ring';

const shardctl = buildShardctl(scratchFolder());

const SIZES = { blog: 12, chat: 7, maps: 5, shop: 4, wiki: 3, 'kube-system': 50 };
const app = (namespace, name) => ({
  apiVersion: 'paas.example.com/v1alpha1',
  kind: 'App',
  metadata: { namespace, name },
});
const APPS = Object.entries(SIZES).flatMap(([namespace, size]) =>
  Array.from({ length: size }, (_, i) => app(namespace, `a${i}`)),
);
const RING = {
  apiVersion: 'sharding.timebertt.dev/v1alpha1',
  kind: 'ControllerRing',
  metadata: { name: 'paas' },
  spec: { resources: [{ group: 'paas.example.com', resource: 'apps' }], sharding: {} },
};
const namespace = (name, metadata = {}) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, ...metadata } });
const list = (items) => ({ apiVersion: 'v1', kind: 'List', items });
const json = (value) => `${JSON.stringify(value, undefined, 4)}\n`;

const plan = (input, ...flags) => shardctl(['plan', 'paas', '--shards=3', '-f', '-', ...flags], input);
const forecast = async (input, ...flags) => JSON.parse((await plan(input, '-o=json', ...flags)).stdout);

test('it compares the placements without a cluster', async () => {
  const { code, stdout, stderr } = await plan(json(list([RING, ...APPS])), '--from=2');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatchSnapshot();
});

test('files as people save them give the same result as a clean one', async () => {
  const yaml = dump(list([RING, ...APPS]));
  const typedList = {
    apiVersion: APPS[0].apiVersion,
    kind: 'AppList',
    items: APPS.map(({ metadata }) => ({ metadata })),
  };
  const clean = await forecast(yaml);
  expect(clean).toMatchObject({ namespaces: 5, weight: 31 });
  for (const variant of [
    `\ufeff# saved on Windows\n${yaml}`.replaceAll('\n', '\r\n'),
    Buffer.from(`\ufeff${yaml}`, 'utf16le'),
    ['', ...[...APPS.toReversed(), RING, ...APPS].map((object) => dump(object)), ''].join('---\n'),
    json(RING) + json(typedList),
    [RING, ...APPS].map((object) => JSON.stringify(object)).join('\n'),
  ]) {
    expect(await forecast(variant)).toEqual(clean);
  }
  const files = ['-f', scratchFile('ring.yaml', dump(RING))];
  expect(await forecast(json(list(APPS)), ...files)).toEqual(clean);
});

test('before an install there is no ring, so every object counts', async () => {
  const { stdout, stderr } = await plan(json(list(APPS)), '-o', 'json');
  expect(stderr).toContain('every namespaced object in it counts');
  expect(JSON.parse(stdout)).toMatchObject({ weight: 31, balanced: { idleShards: 0, imbalance: 1, moves: [] } });
});

test('it starts from the recorded placement, and heeds weights', async () => {
  const on = (shard) => ({ labels: { 'shard.alpha.sharding.timebertt.dev/paas': shard } });
  const heavy = { ...on('a'), annotations: { 'weight.alpha.sharding.timebertt.dev/paas': '9' } };
  const input = list([
    RING,
    namespace('big', heavy),
    namespace('shop', on('a')),
    namespace('wiki', on('b')),
    ...APPS.slice(24, 31),
  ]);
  const { from, balanced } = await forecast(json(input));
  expect(from).toBe(2);
  expect(balanced.moves).toEqual([{ namespace: 'shop', from: 'a', to: 'paas-0', weight: 4 }]);
});

describe('for a sidecar ring', () => {
  const members = { namespace: 'system', workloads: [{ kind: 'Deployment', name: 'web' }] };
  const shards = ['web-0', 'web-1'];
  const ring = {
    ...RING,
    spec: { resources: RING.spec.resources, members, sidecar: {} },
    status: {
      shards: 2,
      availableShards: 2,
      members: shards.map((name) => ({ name, state: 'AtWork', buckets: 8192, namespaces: 3 })),
    },
  };
  const withMap = (data) => {
    const metadata = { namespace: 'system', name: 'paas-shard-map' };
    return json(list([ring, { apiVersion: 'v1', kind: 'ConfigMap', metadata, data }, ...APPS]));
  };

  test('it starts from the map, counts kube-system too, and counts the restarts', async () => {
    const input = withMap(mapData(mapOf(shards, { shares: sharesOf({ '': ['web-1'] }, { '/kube-system': 'web-0' }) })));
    expect(await forecast(input)).toMatchObject({
      weight: 81,
      balanced: { evictions: ['web-0', 'web-1', 'web-2'], restarts: 3 },
    });
    expect((await plan(input, '--shards=1')).stdout).toMatch(/^pod restarts +1 +1$/m);
  });

  test('without the map it starts from a fresh placement on the shards of the status', async () => {
    const { stdout, stderr } = await plan(json(list([ring, ...APPS])));
    expect(stderr).toContain('no ConfigMap system/paas-shard-map');
    expect(stdout).toContain('from 2 to 3 shards');
  });

  test('a map that cannot be read is named', async () => {
    expect(await plan(withMap({ 'map.json': '{"version":2}' }))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('cannot read ConfigMap paas-shard-map'),
    });
  });
});

test('text from a file cannot steer the terminal', async () => {
  const labels = { 'shard.alpha.sharding.timebertt.dev/paas': '\u001b[2Jx' };
  const { stdout } = await plan(json(list([RING, namespace('blog', { labels }), ...APPS])));
  expect(stdout).toContain('\\u001b[2Jx');
  expect(stdout).not.toContain('\u001b');
});

test.each([
  ['an empty file', '', /holds no objects/],
  [
    "kubectl's table",
    'NAME   AGE\nweb    1d\n',
    /object 1 has no proper content: give the output of kubectl get -o yaml/,
  ],
  ['outputs joined without ---', dump(list(APPS)).repeat(2), /line \d+ .*put "---" between documents/],
  ['a cut-off file', json(list([{ ...APPS[0], data: 'hunter2' }])).slice(0, -12), /line \d+ is not valid/],
  ['another ring', json({ ...RING, metadata: { name: 'other' } }), /no ring paas: use one of other/],
  ['a bad ring', json({ ...RING, spec: { resources: [{ group: '', resource: 'Secret' }] } }), /lower-case plural/],
  ['a huge ring', json({ ...RING, spec: { resources: Array(20_000).fill(1) } }), /limit of 20,000 values/],
  ...COSTLY_FILES.map(([what, cause, content]) => [what, content, new RegExp(cause)] as const),
])('%s gets one line that names the fix', async (_, input, message) => {
  const { code, stdout, stderr } = await plan(input);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toMatch(message);
  expect(stderr).not.toContain('hunter2');
});

test('a dump that is too long to parse at once gives the same result', async () => {
  const padded = APPS.map((each) => ({ ...each, spec: { padding: 'x'.repeat(250_000) } }));
  expect(await forecast(json(list([...padded, RING])))).toEqual(await forecast(json(list([RING, ...APPS]))));
});

test('a file past the limit on its size is refused unread', async () => {
  const sparse = scratchFile('dump.json', '');
  truncateSync(sparse, 2 ** 32 + 1);
  const { stderr } = await shardctl(['plan', 'paas', '--shards=3', '-f', sparse]);
  expect(stderr).toContain('the file is larger than the limit of 4 GiB');
});
