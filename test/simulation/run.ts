import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { type Plugin, build } from 'esbuild';
import { ROOT } from '../support/build-runtime';
import { scratchFile } from '../support/scratch';
import type { Job, Report } from './worker';

/** A change to the source: the file under src/, a text that it has exactly once, and what replaces that. */
export type Edit = readonly [file: string, text: string, replacement: string];

const NOT_REACHED = {
  'kube/kubeconfig.ts': 'loadKubeconfig',
  'kube/transport.ts': 'Transport',
  'runtime/certificate.ts': 'issueCertificate',
};

/** A plan goes through every bucket, and would take most of a run's time. */
const FEW_BUCKETS: Edit = ['api/shares/map.ts', 'BUCKETS = 16_384', 'BUCKETS = 64'];

/** Bundles the simulation with the source, so edited. Returns a function that runs jobs on it, in one process. */
export async function simulator(edits: readonly Edit[] = []): Promise<(...jobs: Job[]) => Promise<Report[]>> {
  const sources = new Map<string, string>();
  for (const [file, text, replacement] of [FEW_BUCKETS, ...edits]) {
    const path = join(ROOT, 'src', file);
    const parts = (sources.get(path) ?? readFileSync(path, 'utf8')).split(text);
    if (parts.length !== 2) throw new Error(`${file} has ${parts.length - 1} times, and not once: ${text}`);
    sources.set(path, parts.join(replacement));
  }
  // The simulation never gets to these, and their libraries would be most of the bundle.
  for (const [file, name] of Object.entries(NOT_REACHED))
    sources.set(join(ROOT, 'src', file), `export const ${name} = null;`);
  const filter = new RegExp([...sources.keys()].map((path) => `${basename(path)}$`).join('|'));
  const edited: Plugin = {
    name: 'edited',
    setup: ({ onLoad }) =>
      onLoad({ filter }, ({ path }) => (sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined)),
  };
  const outfile = scratchFile('simulation.js', '');
  const entryPoints = [join(__dirname, 'worker.ts')];
  await build({ entryPoints, outfile, bundle: true, platform: 'node', plugins: [edited], logLevel: 'error' });

  return async (...jobs) => {
    // The optimizer's threads would take a third of the CPU time, from the tests beside this one.
    const args = ['--no-turbo-inlining', outfile, JSON.stringify(jobs)];
    return JSON.parse((await promisify(execFile)(process.execPath, args, { maxBuffer: 2 ** 28 })).stdout);
  };
}
