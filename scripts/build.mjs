// Builds the package into lib/.
//
// It runs before a pack and, as "preprepare", after a bare `npm install`, which is what npm runs in the clone of a git
// dependency. "prepare" would do both, but npm counts that as an install script of the packed package, and refuses the
// tarball under --strict-allow-scripts.
import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { BUNDLE_OPTIONS } from './bundle-options.mjs';

const root = join(import.meta.dirname, '..');
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: root });

/** The Kubernetes client is an ES module, which neither Jest nor Yarn's Plug'n'Play can require. */
async function inlineKubernetesClient() {
  const file = join(root, 'lib/src/kube/kubeconfig.js');
  const onlyTheClient = ({ onResolve }) =>
    onResolve({ filter: /./ }, ({ importer, path }) => {
      const isOurs = importer === file ? !path.startsWith('@kubernetes/') : path === 'js-yaml';
      return isOurs ? { external: true } : undefined;
    });
  await build({
    ...BUNDLE_OPTIONS,
    entryPoints: [file],
    outfile: file,
    allowOverwrite: true,
    keepNames: true,
    plugins: [{ name: 'only-the-client', setup: onlyTheClient }],
  });
}

// tsc leaves the output of deleted sources, which would be packed.
for (const folder of ['lib/src', 'lib/imports']) rmSync(join(root, folder), { recursive: true, force: true });
try {
  await Promise.all([node('scripts/build-runtime.mjs'), node(tsc, '--project', 'tsconfig.build.json')]);
  await inlineKubernetesClient();
} catch (error) {
  console.error(error.stdout || error.message);
  process.exitCode = 1;
}
