// Bundles the sharder into lib/runtime: sharder.js for the image, and sharder.js.br for the manifests.
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { buildSync } from 'esbuild';

const root = join(import.meta.dirname, '..');
const plain = join(root, 'lib/runtime/sharder.js');
const compressed = `${plain}.br`;

const [{ contents }] = buildSync({
  entryPoints: [join(root, 'src/sharder/main.ts')],
  bundle: true,
  platform: 'node',
  target: 'node20',
  minify: true,
  // An uncaught error prints the line that it is on.
  lineLimit: 200,
  legalComments: 'eof',
  // Dependencies use these only if they happen to be installed, which must not decide the bundle's bytes.
  external: ['encoding', 'supports-color'],
  // Only client-node's own transport needs it, which we never call. Loading it costs memory and a warning.
  alias: { 'node-fetch': 'data:text/javascript,module.exports={}' },
  absWorkingDir: root,
  write: false,
}).outputFiles;

/** Another build or a synth may be reading the file. */
function replace(file, bytes) {
  writeFileSync(`${file}.${process.pid}`, bytes);
  renameSync(`${file}.${process.pid}`, file);
}

mkdirSync(join(root, 'lib/runtime'), { recursive: true });
replace(plain, contents);
// Compressing is the slow part.
const isCurrent = existsSync(compressed) && brotliDecompressSync(readFileSync(compressed)).equals(contents);
if (!isCurrent) replace(compressed, brotliCompressSync(contents));
