import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

/**
 * promtool from PATH, or else out of the distribution's package: conda-forge's Prometheus comes without it.
 * Nothing is installed, so this needs no privilege and starts no server. Throws if it cannot be had.
 */
export function findPromtool(): string {
  if (spawnSync('promtool', ['--version']).status === 0) return 'promtool';
  const cached = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'cdk8s-controller-sharding/promtool');
  if (existsSync(cached)) return cached;

  mkdirSync(dirname(cached), { recursive: true });
  const cwd = mkdtempSync(`${cached}.`);
  const run = (program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd, stdio: 'pipe', timeout: 300_000 });
  const apt = (...args: string[]) =>
    run('apt-get', '-o', `Dir::State::lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}`, ...args);
  try {
    mkdirSync(join(cwd, 'lists/partial'), { recursive: true });
    apt('update');
    try {
      apt('download', 'promtool');
    } catch {
      // Older releases have one package for both.
      apt('download', 'prometheus');
    }
    run(
      'dpkg-deb',
      '--extract',
      readdirSync(cwd).find((name) => name.endsWith('.deb'))!,
      'files',
    );
    renameSync(join(cwd, 'files/usr/bin/promtool'), cached);
    return cached;
  } catch (error: any) {
    throw new Error(`promtool is not on PATH, and apt-get could not fetch it (${error.message})`, { cause: error });
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
