import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './support/build-runtime';

const importOf = (target: string) => `import { x } from '${target}';`;
const imports = (rule: string | undefined, ...pairs: string[][]) =>
  pairs.map(([file, target]) => [file, importOf(target), rule]);

const CASES = [
  ...imports(
    'layout/one-way',
    ['src/api/x.ts', '../kube/client'],
    ['src/api/x.ts', './../kube/client'],
    ['src/runtime/x.ts', '../kube/errors'],
    ['src/membership/x.ts', '../placement/plan'],
    ['src/placement/x.ts', '../runtime/clock'],
    ['src/runtime/x.ts', '../api/labels'],
    ['src/kube/x.ts', '..'],
    ['src/kube/x.ts', '../index.js'],
    ['src/kube/x.ts', 'cdk8s-controller-sharding/shard'],
    ['src/sharder/leases/x.ts', '../../shard'],
    ['src/sharder/leases/x.ts', '../../constructs/code/code'],
    ['src/sharder/leases/x.ts', '../../../imports/sharding.timebertt.dev'],
    ['src/sharder/leases/x.ts', '../namespaces/step'],
    ['src/sharder/namespaces/x.ts', '../objects/step'],
    ['src/sharder/webhook/x.ts', '../manager'],
    ['src/sharder/unlisted/x.ts', '../context'],
    ['src/api/ring/x.ts', '../config/sharder'],
    ['src/shard/cache/x.ts', '../reconcile/context'],
    ['src/shard/x.ts', '../placement/plan'],
    ['src/shard/x.ts', '../../src/sharder/config'],
    ['src/constructs/ring/x.ts', '../../sharder/main'],
    ['src/constructs/ring/x.ts', '../../kube/client'],
    ['src/constructs/sharder/x.ts', '../ring/controller-ring'],
    ['src/cli/x.ts', '../sharder/config'],
  ),
  ...imports(
    'no-restricted-imports',
    ['src/placement/x.ts', 'node:fs'],
    ['src/membership/x.ts', 'timers/promises'],
    ['src/example/x.ts', './../shard/shard'],
    ['src/main.ts', './constructs/code/code'],
  ),
  ...imports('layout/no-cycle', ['src/sharder/leases/tracker.ts', './shard-leases']),
  ['src/kube/resource.ts', "export type { Informer } from './informer';", 'layout/no-cycle'],
  ['src/sharder/leases/x.ts', 'setTimeout(f, 1);', 'no-restricted-globals'],
  ['src/sharder/leases/x.ts', 'Date.now();', 'no-restricted-syntax'],
  ['src/sharder/leases/x.ts', "import { systemClock } from '../../runtime/clock';", 'no-restricted-syntax'],
  ...imports(
    undefined,
    ['src/api/ring/x.ts', '../labels'],
    ['src/placement/x.ts', '../membership/membership'],
    ['src/placement/x.ts', 'xxhash-wasm'],
    ['src/kube/x.ts', 'node:https'],
    ['src/sharder/namespaces/x.ts', '../leases/holds'],
    ['src/sharder/leases/x.ts', '../context'],
    ['src/shard/cache/x.ts', '../../kube/client'],
    ['src/constructs/ring/x.ts', '../sharder/sharder'],
    ['src/constructs/ring/x.ts', '../../../imports/sharding.timebertt.dev'],
    ['src/example/x.ts', 'cdk8s-controller-sharding/shard'],
    ['src/main.ts', './index'],
    ['src/main.ts', './example/app'],
  ),
];

/** In a process of its own, as Jest cannot load the config. Most of the files do not exist, so types are not checked. */
const LINT = `
  import { ESLint } from 'eslint';
  const eslint = new ESLint({
    overrideConfig: { languageOptions: { parserOptions: { projectService: false } } },
    ruleFilter: ({ ruleId }) => /^(layout|no-restricted)/.test(ruleId),
  });
  const fired = {};
  for (const [filePath, code] of JSON.parse(process.argv[1])) {
    const [{ messages }] = await eslint.lintText(code, { filePath });
    fired[[filePath, code]] = messages.map(({ ruleId }) => ruleId);
  }
  console.log(JSON.stringify(fired));
`;

let fired: Record<string, string[]>;
beforeAll(() => {
  const args = ['--input-type=module', '-e', LINT, JSON.stringify(CASES)];
  fired = JSON.parse(execFileSync(process.execPath, args, { cwd: ROOT, encoding: 'utf8' }));
});

test.each(CASES.filter(([, , rule]) => rule))('in %s, %s breaks %s', (file, code, rule) => {
  expect(fired[`${file},${code}`]).toContain(rule);
});

test.each(CASES.filter(([, , rule]) => !rule))('in %s, %s is allowed', (file, code) => {
  expect(fired[`${file},${code}`]).toEqual([]);
});

test.each(['', 'sharder', 'constructs'])('each folder of src/%s has one of its name under test/', (parent) => {
  const foldersIn = (root: string) =>
    readdirSync(join(ROOT, root, parent), { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? entry.name : [],
    );
  // The example is tested on a cluster, as it is installed.
  expect(foldersIn('test')).toEqual(expect.arrayContaining(foldersIn('src').filter((name) => name !== 'example')));
});
