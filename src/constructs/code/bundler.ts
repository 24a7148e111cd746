/** Turns a TypeScript or JavaScript program into one compressed script. */
import { statSync } from 'node:fs';
import { builtinModules, createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import { brotliCompressSync } from 'node:zlib';
import type * as Esbuild from 'esbuild';
import { quote } from '../../api/validation';

/** `debug` loads this only if it is installed, which must not change the bundle. A pod has no terminal anyway. */
const STUBS = { 'supports-color': 'data:text/javascript,module.exports={stdout:false,stderr:false}' };

const OPTIONS = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  minify: true,
  // Node prints the whole source line of an uncaught error.
  lineLimit: 200,
  legalComments: 'eof',
  logLevel: 'silent',
  write: false,
} as const satisfies Esbuild.BuildOptions;

export function compressedBundle(entryFile: string): Buffer {
  const entry = resolve(entryFile);
  if (!statSync(entry, { throwIfNoEntry: false })?.isFile()) {
    throw new Error(`there is no file ${quote(entryFile)} to bundle: give the path of the controller's main file`);
  }
  try {
    return brotliCompressSync(bundle(entry));
  } catch (error) {
    const problems = errorsOf(error).map(({ location, text }) =>
      location ? `${location.file}:${location.line}: ${text}` : text,
    );
    throw new Error(`cannot bundle ${quote(entryFile)}: ${problems.join('; ') || String(error)}`, { cause: error });
  }
}

const errorsOf = (error: unknown): Esbuild.Message[] => (error as Partial<Esbuild.BuildFailure>).errors ?? [];

function bundle(entry: string): string {
  // Loaded lazily, because most apps bundle nothing.
  const { buildSync } = createRequire(__filename)('esbuild') as typeof Esbuild;
  const build = (options: Esbuild.BuildOptions) =>
    buildSync({ ...options, ...OPTIONS, alias: { ...STUBS, ...options.alias }, absWorkingDir: dirname(entry) })
      .outputFiles[0]?.text ?? '';
  try {
    return build({ entryPoints: [entry], format: 'cjs' });
  } catch (error) {
    if (!errorsOf(error).some(({ text }) => text.startsWith('Top-level await'))) throw error;
    return build(withTopLevelAwait(entry));
  }
}

/**
 * Only a module may await at its top level, but only a script can be run from memory. So this builds a module that
 * has no imports or exports left, and wraps it in an async function.
 */
function withTopLevelAwait(entry: string): Esbuild.BuildOptions {
  const builtins = builtinModules.map((name) => name.replace(/^node:/, ''));
  const shim = (name: string) => `data:text/javascript,module.exports=process.getBuiltinModule("node:${name}")`;
  return {
    stdin: { contents: `import ${JSON.stringify(entry)};`, resolveDir: dirname(entry) },
    format: 'esm',
    // A package's "sideEffects": false must not drop the program itself.
    ignoreAnnotations: true,
    alias: Object.fromEntries([
      ...builtinModules.map((name) => [name, shim(name.replace(/^node:/, ''))] as const),
      ...builtins.map((name) => [`node:${name}`, shim(name)] as const),
    ]),
    define: { 'import.meta': '{}' },
    banner: { js: '(async()=>{"use strict";' },
    footer: { js: '})();' },
  };
}
