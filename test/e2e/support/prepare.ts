import { execFileSync } from 'node:child_process';
import { findBinaries, findImageNode } from '../../cluster/binaries';
import { ROOT } from '../../support/build-runtime';

/** Gets the cluster's binaries and a current dist/, or leaves the reason why the end-to-end tests cannot run. */
export default function prepare(): void {
  try {
    findBinaries();
    findImageNode();
  } catch (error: any) {
    if (process.env.CI === 'true') throw error;
    process.env.NO_CLUSTER = error.message;
    console.warn(`\nSkipping the end-to-end tests. ${error.message}\n`);
    return;
  }
  execFileSync('npm', ['run', 'synth'], { cwd: ROOT, stdio: ['ignore', 'ignore', 'inherit'] });
}
