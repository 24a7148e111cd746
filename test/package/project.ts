/** A copy of this repository, and a project that installs it. Nothing here writes to the checkout. */
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../support/build-runtime';

export const NAME = 'cdk8s-controller-sharding';
const NPM = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_fund: 'false' };
/** Without optimization, and with less garbage collection, Go compiles sooner. Builds with the same flags share a cache. */
export const QUICK_GO = { CGO_ENABLED: '0', GOGC: '400', GOFLAGS: '"-gcflags=all=-N -l -dwarf=false" -buildvcs=false' };

/** Resolves with standard output, and rejects with all output. */
export function run(cwd: string, [program, ...args]: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { cwd, env: { ...process.env, ...NPM, ...env }, timeout: 600_000 };
    execFile(program, args, options, (error, stdout) =>
      error ? reject(new Error(`${error.message}${stdout}`)) : resolve(stdout),
    );
  });
}

/** The files that git would commit. */
export async function copyWorkingTree(to: string): Promise<void> {
  const listed = await run(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of listed.split('\0')) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(to, file));
  }
}

/** For a git URL npm installs every dev dependency. The build needs none of these, and they are most of the wait. */
export function dropTestTools(folder: string): void {
  const file = join(folder, 'package.json');
  const manifest = JSON.parse(readFileSync(file, 'utf8'));
  for (const name of Object.keys(manifest.devDependencies)) {
    if (/jest|swc|eslint|prettier|fast-check|ts-node|cdk8s-cli|cdk8s-plus-33/.test(name))
      delete manifest.devDependencies[name];
  }
  writeFileSync(file, JSON.stringify(manifest));
}

export async function commitAll(folder: string): Promise<void> {
  // A hook that runs the tests has variables that lead git to the checkout.
  const inherited = Object.keys(process.env).filter((name) => name.startsWith('GIT_'));
  const env = { ...Object.fromEntries(inherited.map((name) => [name, undefined])), GIT_CONFIG_GLOBAL: '/dev/null' };
  const git = (...args: string[]) => run(folder, ['git', ...args], env);
  await git('init');
  await git('add', '.');
  await git('-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '--message=All');
}

export function createConsumer(folder: string): void {
  mkdirSync(folder);
  // With our lock file it gets versions that are in npm's cache. npm drops the entries that nothing needs.
  cpSync(join(ROOT, 'package-lock.json'), join(folder, 'package-lock.json'));
  const manifest = { private: true, dependencies: { '@types/node': '*' }, allowScripts: { esbuild: false } };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  for (const name of ['app', 'controller']) {
    for (const extension of ['cts', 'mts']) {
      cpSync(join(__dirname, `consumer/${name}.ts`), join(folder, `${name}.${extension}`));
    }
  }
  const app = readFileSync(join(folder, 'app.cts'), 'utf8');
  writeFileSync(join(folder, 'app.cjs'), ts.transpile(app, { module: ts.ModuleKind.CommonJS }));
  writeFileSync(join(folder, 'app.mjs'), ts.transpile(app, { module: ts.ModuleKind.ESNext }));
}

export const hashOf = (file: string): string => createHash('sha256').update(readFileSync(file)).digest('hex');

/** The hash of each file in a folder, by its path there. */
export function hashesIn(folder: string): Record<string, string> {
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter(
    (path) => !path.startsWith('node_modules') && statSync(join(folder, path)).isFile(),
  );
  return Object.fromEntries(files.sort().map((path) => [path, hashOf(join(folder, path))]));
}
