import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { type Plugin, context } from 'esbuild';
import { ROOT } from '../support/build-runtime';
import { scratchFile } from '../support/scratch';
import type { Job, Report } from './worker';

/** A change to the source: the file under src/, a text that it has exactly once, and what replaces that. */
export type Edit = readonly [file: string, text: string, replacement: string];

const NOT_REACHED = {
  'kube/kubeconfig.ts': 'loadKubeconfig',
  'kube/transport.ts': 'Transport',
};

/** A plan goes through every bucket, and would take most of a run's time. */
const FEW_BUCKETS: Edit = ['api/shares/map.ts', 'BUCKETS = 16_384', 'BUCKETS = 64'];
const FEW_OWNERS: Edit = ['api/roots.ts', 'MOST_OWNERS = 32', 'MOST_OWNERS = 4'];

let sources = new Map<string, string>();
const edited: Plugin = {
  name: 'edited',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path }) =>
      sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined,
    ),
};
/** It parses only what has changed since its last build. */
const bundler = context({
  entryPoints: [join(__dirname, 'worker.ts')],
  ...({ bundle: true, write: false, platform: 'node', plugins: [edited], logLevel: 'error' } as const),
});
afterAll(async () => (await bundler).dispose());

/** Bundles the simulation with the source, so edited. Returns a function that runs jobs on it, in one process. */
export async function simulator(edits: readonly Edit[] = []): Promise<(...jobs: Job[]) => Promise<Report[]>> {
  sources = new Map();
  for (const [file, text, replacement] of [FEW_BUCKETS, FEW_OWNERS, ...edits]) {
    const path = join(ROOT, 'src', file);
    const parts = (sources.get(path) ?? readFileSync(path, 'utf8')).split(text);
    if (parts.length !== 2) throw new Error(`${file} has ${parts.length - 1} times, and not once: ${text}`);
    sources.set(path, parts.join(replacement));
  }
  // The simulation never gets to these, and their libraries would be most of the bundle.
  for (const [file, name] of Object.entries(NOT_REACHED))
    sources.set(join(ROOT, 'src', file), `export const ${name} = null;`);
  const { outputFiles } = await (await bundler).rebuild();
  const outfile = scratchFile('simulation.js', outputFiles[0].text);

  return async (...jobs) => {
    // The optimizer's threads would take a third of the CPU time, from the tests beside this one.
    const args = ['--no-turbo-inlining', outfile, JSON.stringify(jobs)];
    return JSON.parse((await promisify(execFile)(process.execPath, args, { maxBuffer: 2 ** 28 })).stdout);
  };
}
