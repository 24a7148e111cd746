/** The package as users get it. Installing is slow, so one project takes it from git and then from the tarball. */
import { cpSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { brotliDecompressSync } from 'node:zlib';
import { loadAll } from 'js-yaml';
import { buildSync } from 'esbuild';
import ts from 'typescript';
import { installed } from '../cluster/binaries';
import { ROOT } from '../support/build-runtime';
import { scratchFile, scratchFolder } from '../support/scratch';
import { NAME, commitAll, copyWorkingTree, createConsumer, dropTestTools, hashOf, hashesIn, run } from './project';

const RUNTIMES = ['lib/runtime/sharder.json', 'lib/runtime/sidecar.json'];
const scratch = scratchFolder();
const repository = join(scratch, 'repository');
const checkout = join(scratch, 'a checkout');
let consumer = join(scratch, 'consumer');
const packageFolder = () => join(consumer, 'node_modules', NAME);

let tarball: string;
let typeErrors: string;
let fromGit: { files: Record<string, string>; help: string; output: Output };

async function pack(): Promise<string> {
  symlinkSync(join(ROOT, 'node_modules'), join(checkout, 'node_modules'));
  mkdirSync(join(checkout, 'lib/src'), { recursive: true });
  scratchFile('lib/src/deleted.js', '', checkout);
  const [{ filename }] = JSON.parse(await run(checkout, ['npm', 'pack', '--json']));
  return join(checkout, filename);
}

const help = (command: string) => run(consumer, [`node_modules/.bin/${command}`, '--help']);

type Output = Awaited<ReturnType<typeof synth>>;
async function synth(app: string, { node = process.execPath, cwd = consumer, env = {} } = {}) {
  const folder = scratchFolder();
  const command = [node, join(consumer, app), relative(cwd, join(consumer, 'controller.cts'))];
  const collapsed = await run(cwd, command, { LC_ALL: 'C', TZ: 'UTC', ...env, CDK8S_OUTDIR: folder });
  return { folder, collapsed, hashes: hashesIn(folder) };
}

beforeAll(async () => {
  await copyWorkingTree(repository);
  dropTestTools(repository);
  cpSync(repository, checkout, { recursive: true });
  await commitAll(repository);
  createConsumer(consumer);
  [tarball] = await Promise.all([pack(), run(consumer, ['npm', 'install', `git+${pathToFileURL(repository)}`])]);

  const sources = readdirSync(consumer).filter((file) => /\.[cm]ts$/.test(file));
  const files = hashesIn(packageFolder());
  [typeErrors, fromGit] = await Promise.all([
    run(consumer, [process.execPath, join(__dirname, 'type-check.cjs'), ...sources]),
    help('shardctl').then(async (text) => ({ files, help: text, output: await synth('app.cjs') })),
  ]);

  rmSync(packageFolder(), { recursive: true });
  await run(consumer, ['npm', 'install', '--strict-allow-scripts', `${NAME}@file:${tarball}`]);
  renameSync(consumer, (consumer = join(scratch, 'möved consumer')));
}, 600_000);

// The two were built at different paths, and only the tarball's build had the test tools installed.
test('the tarball and a git URL install the same bytes', () => {
  expect(hashesIn(packageFolder())).toEqual(fromGit.files);
});

test('it holds only what users need', () => {
  const files = Object.keys(hashesIn(packageFolder()));
  const needed = [
    /^(LICENSE|README\.md|CHANGELOG\.md|package\.json|lib\/runtime\/(sharder|sidecar)\.json)$/,
    /^lib\/(src\/index|imports\/sharding\.timebertt\.dev)\.(js|d\.ts)$/,
    /^lib\/src\/(api|constructs|kube|runtime|shard|testing)\/[\w/-]+\.(js|d\.ts)$/,
    /^lib\/src\/(cli|membership|placement)\/[\w/-]+\.js$/,
  ];
  expect(files.filter((file) => !needed.some((pattern) => pattern.test(file)))).toEqual([]);
  expect(files).toEqual(expect.arrayContaining(['LICENSE', ...RUNTIMES]));
  expect(readFileSync(tarball).length).toBeLessThan(900 * 1024);
});

test('all entry points type-check from CommonJS and from ESM', () => expect(typeErrors).toBe(''));

test.each(['', '/shard', '/testing'])('a compiler that ignores "exports" finds the types of .%s', (entry) => {
  const options = { moduleResolution: ts.ModuleResolutionKind.Node10 };
  const { resolvedModule } = ts.resolveModuleName(NAME + entry, join(consumer, 'app.ts'), options, ts.sys);
  expect(resolvedModule?.resolvedFileName).toContain(`/node_modules/${NAME}/lib/src${entry}/index.d.ts`);
});

test('shardctl and kubectl-shard run', async () => {
  const [shardctl, plugin] = await Promise.all([help('shardctl'), help('kubectl-shard')]);
  expect(shardctl).toMatch(/^Usage: shardctl /);
  expect(shardctl).toBe(fromGit.help);
  expect(plugin).toMatch(/^Usage: kubectl.shard /);
  expect((await run(consumer, ['node_modules/.bin/shardctl', '--version'])).trim()).toMatch(/^\d+\.\d+\.\d+$/);
});

test('it synthesizes the sharder and a controller, each with its bundle', () => {
  const { collapsed } = fromGit.output;
  expect(collapsed).toContain('kind: ControllerRing');
  expect(collapsed.match(/^ {2}name: .*-bundle-.*/gm)?.sort()).toEqual([
    '  name: own-bundle-<hash>',
    '  name: sharder-bundle-<hash>',
  ]);
});

test("the controller's bundle runs with no node_modules, up to where it needs a cluster", async () => {
  const { folder, hashes } = fromGit.output;
  const parts = Object.keys(hashes)
    .flatMap((file) => loadAll(readFileSync(join(folder, file), 'utf8')) as any[])
    .filter(({ metadata }) => metadata.name.startsWith('own-bundle-'))
    .map(({ binaryData }) => Buffer.from(Object.values(binaryData).join(), 'base64'));
  const main = scratchFile('main.js', brotliDecompressSync(Buffer.concat(parts)));
  const env = { SHARD_RING: 'own', SHARD_NAME: 'own-0', SHARD_LEASE_NAMESPACE: 'own-system', KUBECONFIG: 'absent' };
  await expect(run(scratch, [process.execPath, main], env)).rejects.toThrow('Error: cannot read kubeconfig absent');
});

// Each case differs from the first synth in many ways at once, as a synth takes seconds.
describe('from the tarball, at another path and in another working directory, the output is the same', () => {
  const [older, newer] = [20, 22, 24].filter((major) => major !== parseInt(process.versions.node));
  const nodeOf = (major: number) => join(installed(`node-${major}`, [`nodejs=${major}`]), 'node');

  test.concurrent.each([
    ['app.cjs', older, 'cs_CZ.UTF-8', 'Pacific/Kiritimati'],
    ['app.mjs', newer, 'tr_TR.UTF-8', 'America/St_Johns'],
  ])('for %s on Node %d, in %s and %s', async (app, major, LC_ALL, TZ) => {
    const { collapsed, hashes } = await synth(app, { node: nodeOf(major), cwd: scratchFolder(), env: { LC_ALL, TZ } });
    expect(collapsed).toBe(fromGit.output.collapsed);
    expect(hashes).toEqual(fromGit.output.hashes);
  });

  test.concurrent('on Bun', async () => {
    const { hashes } = await synth('app.cjs', { node: join(installed('bun', ['bun']), 'bun') });
    expect(hashes).toEqual(fromGit.output.hashes);
  });

  test.concurrent('from an app that is itself bundled', async () => {
    const outfile = join(scratchFolder(), 'app.js');
    buildSync({
      entryPoints: [join(consumer, 'app.cjs')],
      outfile,
      bundle: true,
      minify: true,
      lineLimit: 200,
      platform: 'node',
    });
    expect((await synth(relative(consumer, outfile), { cwd: scratchFolder() })).hashes).toEqual(fromGit.output.hashes);

    const elsewhere = scratchFile('main.ts', '');
    await expect(run(scratchFolder(), [process.execPath, outfile, elsewhere])).rejects.toThrow(
      'this cdk8s app is itself bundled, and esbuild cannot be: install cdk8s-controller-sharding beside the program',
    );
  });

  test.concurrent(`for the runtimes that Node ${newer} builds`, async () => {
    const copy = scratchFolder();
    for (const path of ['package.json', 'tsconfig.json', 'scripts', 'src', 'node_modules']) {
      cpSync(join(checkout, path), join(copy, path), { recursive: true });
    }
    await run(scratch, [nodeOf(newer), join(copy, 'scripts/build-runtime.mjs')], { LC_ALL: 'cs_CZ.UTF-8' });
    for (const runtime of RUNTIMES) expect(hashOf(join(copy, runtime))).toBe(fromGit.files[runtime]);
  });
});
