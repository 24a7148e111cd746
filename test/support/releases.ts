/** Earlier commits of this project, taken from git history and built with this checkout's node_modules. */
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build-runtime';

/** The commits that users may be running: one for each format of what they store. */
export const RELEASES = {
  labelRings: '405d2b79f3346fc692dc12fa4daf3ea1cc2b3119',
  sidecarRings: '4c293521810eca3a198056182893774b7b8511cd',
};

const CACHE = join(ROOT, 'lib/releases');

export const abbreviated = (commit: string): string => commit.slice(0, 7);

/** The full hash of a commit, tag or branch. */
export function resolveCommit(revision: string, repository = ROOT): string {
  const ask = (...args: string[]) => spawnSync('git', args, { cwd: repository, encoding: 'utf8' });
  const found = ask('rev-parse', '--verify', '--quiet', '--end-of-options', `${revision}^{commit}`);
  if (found.status === 0) return found.stdout.trim();

  const shallow = ask('rev-parse', '--is-shallow-repository');
  const problem = `cannot find the commit ${JSON.stringify(revision)}`;
  if (shallow.status !== 0) throw new Error(`${problem}: this needs git, and a clone of the repository`);
  if (shallow.stdout.trim() === 'true') throw new Error(`${problem} in a shallow clone: run "git fetch --unshallow"`);
  throw new Error(`${problem} in this repository's history`);
}

const git = (...args: string[]) => execFileSync('git', args, { cwd: ROOT, encoding: 'utf8', maxBuffer: 2 ** 28 });

export const pathsAt = (commit: string): string[] =>
  git('ls-tree', '-r', '-z', '--name-only', resolveCommit(commit)).split('\0').filter(Boolean);

export const fileAt = (commit: string, path: string): string => git('show', `${resolveCommit(commit)}:${path}`);

/** Runs ts-node in a tree, and returns what it printed. */
export function runIn(tree: string, args: string[]): string {
  const tsNode = join(ROOT, 'node_modules/.bin/ts-node');
  return execFileSync(process.execPath, [tsNode, ...args], { cwd: tree, encoding: 'utf8' });
}

/** A tree finds this checkout's packages in a folder above it. Those that the checkout has dropped go into its own. */
function installDropped(tree: string): void {
  const locked: Record<string, { version: string; optional?: boolean }> = JSON.parse(
    readFileSync(join(tree, 'package-lock.json'), 'utf8'),
  ).packages;
  // At the locked versions and without peers, as npm can search for newer ones without end.
  const packages = Object.entries(locked)
    .filter(([path, { optional }]) => path.lastIndexOf('node_modules/') === 0 && !optional)
    .filter(([path]) => !existsSync(join(ROOT, path)))
    .map(([path, { version }]) => `${path.slice('node_modules/'.length)}@${version}`);
  if (packages.length === 0) return;
  const prefix = join(tree, 'dropped');
  const flags = [`--prefix=${prefix}`, '--legacy-peer-deps', '--ignore-scripts', '--no-audit', '--silent'];
  execFileSync('npm', ['install', ...flags, ...packages], { timeout: 300_000 });
  renameSync(join(prefix, 'node_modules'), join(tree, 'node_modules'));
}

/** Returns a folder with the commit's files, its sharder in lib/runtime and its manifests in dist/. It is cached. */
export function buildRelease(revision: string): string {
  const commit = resolveCommit(revision);
  const lockfile = readFileSync(join(ROOT, 'package-lock.json'));
  const dependencies = createHash('sha256').update(lockfile).digest('hex').slice(0, 8);
  const tree = join(CACHE, `${abbreviated(commit)}-${dependencies}`);
  if (existsSync(tree)) return tree;

  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${tree}.`);
  try {
    const archive = execFileSync('git', ['archive', commit], { cwd: ROOT, maxBuffer: 2 ** 28 });
    execFileSync('tar', ['-x', '-C', draft], { input: archive });
    installDropped(draft);
    execFileSync(process.execPath, ['scripts/build-runtime.mjs'], { cwd: draft });
    runIn(draft, ['src/main.ts']);
    renameSync(draft, tree);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    // Another process may have built it in the meantime.
    if (!existsSync(tree)) throw error;
  }
  return tree;
}
