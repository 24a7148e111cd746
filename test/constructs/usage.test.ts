import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import ts from 'typescript';
import { scratchFolder } from '../support/scratch';
import { collapseBundles } from '../../src/testing';
import { ROOT } from '../support/build-runtime';

const USAGE = join(__dirname, 'fixtures/usage.ts');

/** Runs the usage example afresh, and returns the files that it wrote. */
async function synthesize() {
  const folder = scratchFolder();
  const env = jest.replaceProperty(process, 'env', { ...process.env, CDK8S_OUTDIR: folder });
  await jest.isolateModulesAsync(() => import(USAGE));
  env.restore();
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

let files: Record<string, string>;
let objects: any[];
beforeAll(async () => {
  files = await synthesize();
  objects = Object.values(files).flatMap((yaml) => loadAll(yaml));
});

test('the usage example type-checks', () => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const program = ts.createProgram([USAGE], ts.parseJsonConfigFileContent(config, ts.sys, ROOT).options);
  const source = program.getSourceFile(USAGE);
  const problems = [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)];
  expect(problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});

test('it synthesizes these manifests', () => {
  // Left out: all that changes with an edit of the runtime, and the CRD's schema, which dist/ shows.
  const elided = Object.entries(files).map(([name, yaml]) =>
    `# ${name}\n${collapseBundles(yaml)}`
      // Without its hash and size, so that an edit of the runtime leaves the snapshot as it is.
      .replace(/<bundle .*>/g, '<bundle>')
      .replace(/^( +)openAPIV3Schema:\n(?:\1 .*\n)+/m, '$1openAPIV3Schema: SCHEMA\n'),
  );
  expect(elided.join('')).toMatchSnapshot();
});

test('it synthesizes the same bytes at another time', async () => {
  jest.useFakeTimers({ now: new Date('2040-01-01') });
  const again = await synthesize().finally(() => jest.useRealTimers());
  expect(again).toEqual(files);
});

test('cluster-scoped objects have no namespace, though their charts do, and all others have one', () => {
  const kinds = (namespaced: boolean) =>
    new Set(objects.filter(({ metadata }) => 'namespace' in metadata === namespaced).map(({ kind }) => kind));
  const clusterScoped = [
    'CustomResourceDefinition',
    'Namespace',
    'ClusterRole',
    'ClusterRoleBinding',
    'ControllerRing',
  ];

  expect(kinds(false)).toEqual(new Set(clusterScoped));
  expect(clusterScoped.filter((kind) => kinds(true).has(kind))).toEqual([]);
});

test('every object comes after its Namespace, and the ring after its CRD', () => {
  const position = (kind: string, name: string) =>
    objects.findIndex((o) => o.kind === kind && o.metadata.name === name);
  for (const [index, { kind, metadata }] of objects.entries()) {
    const needs =
      kind === 'ControllerRing'
        ? position('CustomResourceDefinition', 'controllerrings.sharding.timebertt.dev')
        : metadata.namespace && position('Namespace', metadata.namespace);
    if (needs !== undefined && metadata.namespace !== 'default')
      expect([kind, needs >= 0 && needs < index]).toEqual([kind, true]);
  }
});

test('every object fits in the annotation that client-side apply keeps', () => {
  expect(Math.max(...objects.map((object) => JSON.stringify(object).length))).toBeLessThan(256 * 1024);
});
