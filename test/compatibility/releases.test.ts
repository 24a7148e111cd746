/** Compares this checkout with each release. It may add to what they offer, and may not remove or change any of it. */
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ROOT } from '../support/build-runtime';
import { manifestsIn } from '../support/manifests';
import { RELEASES, abbreviated, buildRelease, resolveCommit, synthesizeExample } from '../support/releases';
import { scratchFolder } from '../support/scratch';
import { configKeys, exportedNames, metrics, shardctlUsage, sharderFlags, wireNames } from './surface';

/** The examples are facts of every release, and show that the reader still finds each kind of fact. */
const SURFACES = [
  {
    name: 'exported names and their members',
    read: exportedNames,
    examples: [
      '. Sharder is a value',
      '. SharderProps#replicas?',
      '. Code.fromImage',
      '. ShardingKey.OBJECT',
      './shard Shard#addController',
      './shard Logger is a type',
      './testing collapseBundles is a value',
    ],
  },
  {
    name: "shardctl's commands and flags",
    read: shardctlUsage,
    examples: [
      'pin <namespace> [shard]',
      'cleanup --dry-run',
      'shardctl -o, --output <format> choices: "json", "yaml"',
    ],
  },
  { name: "the sharder's flags", read: sharderFlags, examples: ['--config', '--kubeconfig'] },
  {
    name: "the sharder's config keys",
    read: configKeys,
    examples: ['config.webhook.port default 9443', 'config.certificate requires [secretName]'],
  },
  {
    name: 'metrics and their labels',
    read: metrics,
    examples: ['gauge controller_sharding_shard_load{controllerring,shard}'],
  },
  {
    name: 'label and annotation keys',
    read: wireNames,
    examples: ['shard.alpha.sharding.timebertt.dev/<ring>', 'alpha.sharding.timebertt.dev/seal', 'SHARD_RING'],
  },
];

const BUNDLE_NAME = /-bundle-[0-9a-f]{10}-\d+$/;

/** Blanks what may differ: a bundle's bytes and hash, the number of its parts, and the command that loads it. */
function withoutBundles(value: any): any {
  if (typeof value === 'string') return value.replace(BUNDLE_NAME, '-bundle');
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map(withoutBundles);
    const isPart = (item: any) => BUNDLE_NAME.test((item?.configMap ?? item?.metadata)?.name ?? '');
    return items.filter((item, index) => !(isPart(value[index]) && isDeepStrictEqual(item, items[index - 1])));
  }
  const copy = Object.fromEntries(Object.entries(value).map(([key, field]) => [key, withoutBundles(field)]));
  if (BUNDLE_NAME.test(value.metadata?.name ?? '')) return { ...copy, binaryData: 'a part of the bundle' };
  if (value.name === 'BUNDLE_SHA256') return { ...copy, value: 'the hash' };
  if (value.volumeMounts?.some(({ name }: any) => name === 'bundle')) return { ...copy, command: 'the loader' };
  return copy;
}

describe.each(RELEASES.map((commit) => [abbreviated(commit), commit]))('compared with %s', (_, commit) => {
  let release: string;
  beforeAll(() => void (release = buildRelease(commit)));

  for (const { name, read, examples } of SURFACES) {
    test(`${name} are kept`, () => {
      const [released, current] = [read(release), read(ROOT)];
      expect(released).toEqual(expect.arrayContaining(examples));
      expect(released.filter((fact) => !current.includes(fact))).toEqual([]);
    });
  }

  test('dist/ differs only in its bundles, their loader and their hashes', () => {
    const dist = scratchFolder();
    synthesizeExample(ROOT, dist);
    const released = withoutBundles(manifestsIn(join(release, 'dist')));
    expect(Object.values(released).flat()).toContainEqual(expect.objectContaining({ kind: 'Deployment' }));
    expect(withoutBundles(manifestsIn(dist))).toEqual(released);
  });
});

describe('a commit that cannot be found', () => {
  const [missing] = RELEASES;
  const git = (cwd: string, ...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' });

  test('is told apart from a shallow clone, whose error names the fix', () => {
    const [origin, clone] = [scratchFolder(), scratchFolder()];
    git(origin, 'init');
    for (const message of ['first', 'second']) git(origin, 'commit', '--allow-empty', '--no-gpg-sign', '-m', message);
    git(clone, 'clone', '--depth=1', `file://${origin}`, '.');

    expect(() => resolveCommit(missing, origin)).toThrow("in this repository's history");
    expect(() => resolveCommit(missing, clone)).toThrow('in a shallow clone: run "git fetch --unshallow"');
  });
});
