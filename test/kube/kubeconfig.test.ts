import { mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { inspect } from 'node:util';
import { loadKubeconfig } from '../../src/kube/kubeconfig';
import { kubeconfigFor } from './fake-server';
import { COSTLY_FILES } from '../support/costly-files';
import { scratchFile, scratchFolder } from '../support/scratch';

// These tests only read files, and must not find the developer's own.
jest.mock('node:os', () => ({ ...jest.requireActual('node:os'), homedir: jest.fn() }));
beforeEach(() => {
  jest.mocked(homedir).mockReturnValue(scratchFolder());
  jest.replaceProperty(process, 'env', {});
});
afterEach(() => jest.restoreAllMocks());

const file = (content: string | Buffer) => scratchFile('kubeconfig', content);
const cluster = (name: string, server = `https://${name}.invalid`) => file(kubeconfigFor(server, name));
const listed = (...files: string[]) => (process.env.KUBECONFIG = files.join(delimiter));
const serverOf = (options = {}) => loadKubeconfig(options).getCurrentCluster()?.server;

test('with nothing configured it says what to set, and does not fall back to localhost', () => {
  expect(serverOf).toThrow('no cluster is configured: set KUBECONFIG');
});

test('an explicit file beats KUBECONFIG, which beats the home folder', () => {
  mkdirSync(join(homedir(), '.kube'));
  scratchFile('.kube/config', kubeconfigFor('https://home.invalid'), homedir());
  expect(serverOf()).toBe('https://home.invalid');
  listed(cluster('listed'));
  expect(serverOf()).toBe('https://listed.invalid');
  expect(serverOf({ kubeconfig: cluster('explicit') })).toBe('https://explicit.invalid');
});

test('KUBECONFIG merges as in kubectl: missing and empty files are skipped, and the first to set a name wins', () => {
  listed(join(homedir(), 'missing'), file(''), cluster('a'), cluster('a', 'https://later.invalid'), cluster('b'));
  expect(serverOf()).toBe('https://a.invalid');
  expect(serverOf({ context: 'b' })).toBe('https://b.invalid');
});

test('a KUBECONFIG that names only a missing file is an error', () => {
  const missing = listed(join(homedir(), 'missing'));
  expect(serverOf).toThrow(`cannot read kubeconfig ${missing}: ENOENT`);
});

test.each([
  ['is empty', '', 'no context is selected; the kubeconfig has: none'],
  [
    'selects no context',
    kubeconfigFor('https://a.invalid').replace('current-context', 'note'),
    'no context is selected; the kubeconfig has: fake',
  ],
  [
    'selects an unknown context',
    'current-context: prod',
    'context "prod" leads to no cluster; the kubeconfig has: none',
  ],
  ['has no server', kubeconfigFor(''), 'clusters[0].cluster.server is missing'],
  ['has a server without a scheme', kubeconfigFor('a.invalid:6443'), '"a.invalid:6443": use a URL'],
  ['is in Latin-1', Buffer.from(kubeconfigFor('https://café.invalid'), 'latin1'), 'the file is not valid UTF-8'],
])('a kubeconfig that %s is refused', (_, content, message) => {
  expect(() => serverOf({ kubeconfig: file(content) })).toThrow(message);
});

test.each([...COSTLY_FILES, ['over 16 MiB', 'larger than the limit of 16 MiB', '#'.repeat(2 ** 24 + 1)]])(
  'a kubeconfig with %s is refused',
  (_, cause, content) => expect(() => serverOf({ kubeconfig: file(content) })).toThrow(cause),
);

describe('a tokenFile', () => {
  const config = (folder) => {
    const content = {
      'current-context': 'c',
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'me' } }],
      clusters: [{ name: 'c', cluster: { server: 'https://a.invalid' } }],
      users: ['other', 'me'].map((name) => ({ name, user: { tokenFile: `${name}.token` } })),
    };
    return loadKubeconfig({ kubeconfig: scratchFile('kubeconfig', JSON.stringify(content), folder) });
  };
  const authorization = async (loaded) => {
    const options: any = {};
    await loaded.applyToHTTPSOptions(options);
    return options.headers.Authorization;
  };

  test('is found beside the kubeconfig, and followed as it rotates', async () => {
    const folder = scratchFolder();
    const loaded = config(folder);
    for (const token of ['first', 'second']) {
      scratchFile('me.token', `${token}\r\n`, folder);
      expect(await authorization(loaded)).toBe(`Bearer ${token}`);
    }
  });

  test('that is missing is named', async () => {
    const folder = scratchFolder();
    await expect(authorization(config(folder))).rejects.toThrow(join(folder, 'me.token'));
  });
});

test('a syntax error gives its place, and prints no credentials even if nobody catches it', async () => {
  const kubeconfig = file('users:\n- user:\n    token: hunter2\n   name: [\n');
  const error = await Promise.resolve({ kubeconfig })
    .then(serverOf)
    .catch((e) => e);

  expect(error.message).toMatch(/^cannot read kubeconfig .*\(4:\d+\)$/);
  expect(inspect(error, { depth: null })).not.toContain('hunter2');
});

describe("a context's user", () => {
  const using = (user: string | undefined, users: object[] = []) => {
    const clusters = [
      { name: 'c', cluster: { server: 'https://a.invalid', 'certificate-authority-data': btoa('CA') } },
    ];
    const contexts = [{ name: 'c', context: { cluster: 'c', user } }];
    return loadKubeconfig({ kubeconfig: file(JSON.stringify({ 'current-context': 'c', contexts, clusters, users })) });
  };
  const optionsOf = async (loaded, options: any = {}) => (await loaded.applyToHTTPSOptions(options), options);

  test('has to exist', () => {
    expect(() => using('ann', [{ name: 'bob' }])).toThrow('context "c" names the user "ann"; the kubeconfig has: bob');
  });

  test("may be left out, and the cluster's CA still counts", async () => {
    expect(String((await optionsOf(using(undefined))).ca)).toBe('CA');
  });

  test('may act as another, with groups', async () => {
    const user = { as: 'bob', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'example.com/why': ['x'] } };
    expect((await optionsOf(using('ann', [{ name: 'ann', user }]))).headers).toEqual({
      'Impersonate-User': 'bob',
      'Impersonate-Uid': '7',
      'Impersonate-Group': ['a', 'b'],
      'Impersonate-Extra-example.com%2Fwhy': ['x'],
    });
  });
});
