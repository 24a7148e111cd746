/** The Python, Go and Java packages, each installed in a project outside the checkout. */
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/build-runtime';
import { scratchFile, scratchFolder } from '../support/scratch';
import { synthesize } from './languages/app';
import { QUICK_GO, hashesIn, run } from './project';

jest.setTimeout(900_000);

const PEERS = ['constructs', 'cdk8s', 'cdk8s-plus-28'];
/** Where `npm run bindings` writes them. */
const bindings = join(ROOT, 'lib/bindings');
const sources = scratchFolder();
const program = scratchFile(
  'main.ts',
  `import query from './a.sql';\nconsole.log(query, __dirname + '/greeting');`,
  sources,
);
let fromTypeScript: Record<string, string>;

/** In CI a missing program fails the test. */
const testWith = (tool: string, title: string, body: () => Promise<void>) =>
  process.env.CI === 'true' || !spawnSync(tool, ['--help']).error
    ? test(title, body)
    : test.skip(`${title} (${tool} is not on PATH)`, body);

beforeAll(async () => {
  scratchFile('a.sql', 'select 1', sources);
  scratchFile('greeting', 'hello', sources);
  const outdir = scratchFolder();
  synthesize(outdir, program);
  fromTypeScript = hashesIn(outdir);
  expect(Object.keys(fromTypeScript)).toHaveLength(3);
  await run(ROOT, ['npm', 'run', 'bindings', '--', '--with-cdk8s']);
});

async function synthesizedBy(project: string, command: string[], env = {}) {
  // jsii would keep the packages that it unpacks in the home folder.
  await run(project, [...command, program], { ...env, CDK8S_OUTDIR: 'dist', JSII_RUNTIME_PACKAGE_CACHE: 'disabled' });
  return hashesIn(join(project, 'dist'));
}

testWith('python3', 'from a wheel, Python writes the bytes that TypeScript does', async () => {
  const project = scratchFolder();
  await run(project, ['python3', '-m', 'venv', 'venv']);
  const pip = (...args: string[]) => run(project, ['venv/bin/python', '-m', 'pip', ...args, '--quiet']);
  await pip('wheel', '--no-deps', '--wheel-dir=wheels', join(bindings, 'python'));
  await pip('install', '--no-compile', join('wheels', readdirSync(join(project, 'wheels'))[0]));
  cpSync(join(__dirname, 'languages/app.py'), join(project, 'app.py'));
  expect(await synthesizedBy(project, ['venv/bin/python', 'app.py'])).toEqual(fromTypeScript);
});

testWith('go', 'Go writes the bytes that TypeScript does', async () => {
  const [project, example] = [scratchFolder(), join(ROOT, 'examples/go-controller/deploy')];
  const goMod = readFileSync(join(example, 'go.mod'), 'utf8');
  scratchFile('go.mod', goMod.replaceAll('../../../lib/bindings', bindings), project);
  cpSync(join(example, 'go.sum'), join(project, 'go.sum'));
  cpSync(join(__dirname, 'languages/app.go'), join(project, 'app.go'));
  expect(await synthesizedBy(project, ['go', 'run', '.'], QUICK_GO)).toEqual(fromTypeScript);
});

testWith('mvn', 'the Java package builds', async () => {
  const modules = [...PEERS.map((name) => `${name}/java`), 'java'].map((path) => `<module>${path}</module>`);
  const coordinates =
    '<groupId>test</groupId><artifactId>all</artifactId><version>1</version><packaging>pom</packaging>';
  const pom = `<project><modelVersion>4.0.0</modelVersion>${coordinates}<modules>${modules.join('')}</modules></project>`;
  scratchFile('pom.xml', pom, bindings);
  const flags = ['--batch-mode', '--quiet', '-Dmaven.javadoc.skip', '-Dmaven.source.skip'];
  // The optimizing compiler costs one build more than it gains.
  await run(bindings, ['mvn', ...flags, 'package'], { MAVEN_OPTS: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' });
  const jar = readFileSync(join(bindings, 'java/target/cdk8s-controller-sharding-0.1.0.jar'));
  expect(jar.includes('com/example/cdk8s/sharding/ShardedController.class')).toBe(true);
});
