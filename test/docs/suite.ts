/** Type-checks and runs programs from the docs against this checkout. examples.test.ts has the convention. */
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { App, Chart } from 'cdk8s';
import { _child_process as helmRunner } from 'cdk8s/lib/_child_process';
import { ROOT } from '../support/build-runtime';
import { scratchFile, scratchFolder } from '../support/scratch';
import type { Example } from './examples';

/** docs/api.md is generated, and has only signatures. */
export const isUserPage = (path: string) => /^(README|docs\/(?!api\.md).*)\.md$/.test(path);

const isController = (text: string) =>
  text.includes("from 'cdk8s-controller-sharding/shard'") && !text.includes("from 'cdk8s'");

/** Resolves with what it printed if it failed, and else with nothing. */
const failureOf = (cwd: string, script: string, ...args: string[]): Promise<string | undefined> =>
  promisify(execFile)(process.execPath, [join(ROOT, 'node_modules', script), ...args], { cwd }).then(
    () => undefined,
    ({ stdout, stderr }) => stdout + stderr,
  );

export function describeExamples(pages: Record<string, readonly Example[]>): void {
  const files = Object.entries(pages).flatMap(([page, own]) =>
    own.map((example) => ({ ...example, page, path: `${page}/${example.file}` })),
  );
  const examples = files.filter(({ isTypeScript }) => isTypeScript);
  const tests = examples.filter(({ file }) => file.endsWith('.test.ts'));
  const programs = examples.filter((example) => !tests.includes(example) && !isController(example.text));

  const folder = scratchFolder();
  const TSCONFIG = {
    // For the paths of the package's entry points, which the bundler reads too.
    extends: join(ROOT, 'tsconfig.json'),
    compilerOptions: {
      module: 'preserve',
      moduleDetection: 'force',
      types: ['node', 'jest'],
      noEmit: true,
      rootDir: '/',
    },
    files: examples.map(({ path }) => path),
    include: [],
  };

  for (const { path, text } of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    // A page's own would hide the one above.
    if (!path.endsWith('/tsconfig.json')) writeFileSync(join(folder, path), text);
  }
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  scratchFile('tsconfig.json', JSON.stringify(TSCONFIG), folder);

  let typeCheck: Promise<string | undefined>;
  // It takes as long as all the rest, so it runs beside it.
  beforeAll(() => void (typeCheck = failureOf(folder, 'typescript/bin/tsc')));

  afterEach(() => {
    process.chdir(ROOT);
    jest.restoreAllMocks();
  });

  test.each(programs)('$path synthesizes', async ({ page, path }) => {
    process.chdir(join(folder, page));
    const stdout = readFileSync(join(__dirname, 'helm-output.yaml'));
    jest.spyOn(helmRunner, 'spawnSync').mockReturnValue({ status: 0, stdout } as any);
    // Every ApiObject asks for its chart.
    const chartOf = jest.spyOn(Chart, 'of');
    await import(join(folder, path));
    const apps = new Set(chartOf.mock.results.map(({ value }) => App.of(value)));
    for (const app of apps) expect(app.synthYaml()).toContain('kind: ');
  });

  describe.each(tests)('$path', ({ page, path }) => {
    beforeEach(() => process.chdir(join(folder, page)));
    // A first run only writes its snapshots, which here would go into this checkout.
    expect.extend({ toMatchSnapshot: (value) => ({ pass: value !== undefined, message: () => 'it is undefined' }) });
    process.chdir(join(folder, page));
    jest.isolateModules(() => jest.requireActual(join(folder, path)));
    process.chdir(ROOT);
  });

  test('the examples type-check', async () => expect(await typeCheck).toBeUndefined());
}
