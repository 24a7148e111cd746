/** Earlier commits of this project, taken from git history and built with this checkout's node_modules. */
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build-runtime';

/** The commits that users may be running. This checkout has to be compatible with each, and to upgrade from each. */
export const RELEASES = ['405d2b79f3346fc692dc12fa4daf3ea1cc2b3119'];

const CACHE = join(ROOT, 'lib/releases');

export const abbreviated = (commit: string): string => commit.slice(0, 7);

/** The full hash of a commit, tag or branch. */
export function resolveCommit(revision: string, repository = ROOT): string {
  const git = (...args: string[]) => spawnSync('git', args, { cwd: repository, encoding: 'utf8' });
  const found = git('rev-parse', '--verify', '--quiet', '--end-of-options', `${revision}^{commit}`);
  if (found.status === 0) return found.stdout.trim();

  const shallow = git('rev-parse', '--is-shallow-repository');
  const problem = `cannot find the commit ${JSON.stringify(revision)}`;
  if (shallow.status !== 0) throw new Error(`${problem}: this needs git, and a clone of the repository`);
  if (shallow.stdout.trim() === 'true') throw new Error(`${problem} in a shallow clone: run "git fetch --unshallow"`);
  throw new Error(`${problem} in this repository's history`);
}

/** Writes the manifests of a tree's example app, which are those of its dist/. Its sharder has to be built. */
export function synthesizeExample(tree: string, outdir: string): void {
  const tsNode = join(ROOT, 'node_modules/.bin/ts-node');
  execFileSync(process.execPath, [tsNode, 'src/main.ts'], { cwd: tree, env: { ...process.env, CDK8S_OUTDIR: outdir } });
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
    symlinkSync('../../../node_modules', join(draft, 'node_modules'));
    execFileSync(process.execPath, ['scripts/build-runtime.mjs'], { cwd: draft });
    synthesizeExample(draft, join(draft, 'dist'));
    renameSync(draft, tree);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    // Another process may have built it in the meantime.
    if (!existsSync(tree)) throw error;
  }
  return tree;
}
