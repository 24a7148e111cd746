// Builds the constructs with jsii, and writes a Python, a Go and a Java project into lib/bindings.
//
// jsii wants every dependency inside the package, so it gets a copy of the constructs with a manifest of its own.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';

const root = join(import.meta.dirname, '..');
const { values } = parseArgs({ options: { outdir: { type: 'string' }, 'with-cdk8s': { type: 'boolean' } } });
const outdir = resolve(values.outdir ?? join(root, 'lib/bindings'));
// Inside the checkout, so that it finds cdk8s there.
const copy = join(root, 'lib/jsii');

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const versionOf = (name) => readJson(root, 'node_modules', name, 'package.json').version;
const tool = (name) => join(import.meta.dirname, 'node_modules/.bin', name);
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, stdio: 'inherit' });

/** Those that the constructs import. */
const BUNDLED = ['@jridgewell/sourcemap-codec', 'fastest-levenshtein', 'js-yaml', 'yaml', 'zod'];

function manifest() {
  const { name, version, description, license, main, types, imports, peerDependencies } = readJson(
    root,
    'package.json',
  );
  const dependencies = {
    ...Object.fromEntries(BUNDLED.map((each) => [each, versionOf(each)])),
    // The native esbuild is for one platform. This one writes the same bytes on any.
    esbuild: `npm:esbuild-wasm@${versionOf('esbuild')}`,
  };
  return {
    ...{ name, version, description, license, main, types, imports, peerDependencies, dependencies },
    ...readJson(import.meta.dirname, 'jsii.json'),
    bundledDependencies: Object.keys(dependencies),
    files: ['.jsii', 'lib'],
  };
}

const TSCONFIG = {
  extends: '../../tsconfig.json',
  compilerOptions: { rootDir: '.', outDir: 'lib', paths: {} },
  files: ['src/index.ts'],
  include: [],
};

rmSync(copy, { recursive: true, force: true });
mkdirSync(copy, { recursive: true });
for (const path of ['src', 'imports', 'LICENSE']) cpSync(join(root, path), join(copy, path), { recursive: true });
for (const path of Object.values(manifest().imports)) cpSync(join(root, path), join(copy, path));
cpSync(join(import.meta.dirname, 'README.md'), join(copy, 'README.md'));
writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest()));
writeFileSync(join(copy, 'tsconfig.json'), JSON.stringify(TSCONFIG));

run(copy, 'npm', 'install', '--ignore-scripts', '--legacy-peer-deps', '--prefer-offline', '--no-audit', '--no-fund');
run(
  copy,
  tool('jsii'),
  '--tsconfig=tsconfig.json',
  '--validate-tsconfig=minimal',
  '--silence-warnings=reserved-word',
  '--silence-warnings=missing-dev-dependency',
  '--fail-on-warnings',
);

function generate(project, to, languages) {
  for (const language of languages) rmSync(join(to, language), { recursive: true, force: true });
  run(copy, tool('jsii-pacmak'), project, '--code-only', '--no-npmignore', `--outdir=${to}`, '--targets', ...languages);
}

generate(copy, outdir, ['python', 'go', 'java']);
for (const name of values['with-cdk8s'] ? Object.keys(manifest().peerDependencies) : []) {
  generate(join(root, 'node_modules', name), join(outdir, name), ['go', 'java']);
}
