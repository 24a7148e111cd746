/** Turns a TypeScript or JavaScript program into one compressed script. */
import { realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { brotliCompressSync } from 'node:zlib';
import { quote } from '../../api/validation';
import { compile } from './compile';
import { readFiles } from './files';
import { type Hazard, findHazards } from './hazards';
import { withModulePaths } from './module-paths';
import type { Bundling } from './options';
import { prologueOf } from './prologue';

export const MAX_BUNDLE_BYTES = 1024 * 1024;

const IF_HARMLESS = 'If such a line does no harm in the pod, add it, its file or its package to ignoreWarnings.';
const NO_SOURCE_MAP =
  'the source map does not fit in the bundle, so stack traces have no lines: make the program smaller';

export interface PackedProgram {
  readonly packed: Buffer;
  /** It needs a folder to unpack them into. */
  readonly hasFiles: boolean;
  readonly warnings: readonly string[];
}

export function packProgram(entryFile: string, bundling: Bundling, hasOwnImage: boolean): PackedProgram {
  if (!statSync(resolve(entryFile), { throwIfNoEntry: false })?.isFile()) {
    throw new Error(`there is no file ${quote(entryFile)} to bundle: give the path of the controller's main file`);
  }
  // As Node and esbuild see it.
  const entry = realpathSync(entryFile);
  const { externals, ignoreWarnings } = bundling;
  const files = readFiles(dirname(entry), bundling.files);
  const { map, ...compiled } = compile(entry, entryFile, bundling);
  const { script, paths, uses } = withModulePaths(compiled.script.replace(/^#!/, '//'), map, entry);

  // The directive has to stay first.
  const directive = /^(\/\/.*\n)?"use strict";/.test(script) ? '"use strict";' : '';
  const prologue = directive + prologueOf({ entry, paths, files, hasExternals: externals.length > 0 });
  const mapped = brotliCompressSync(`${prologue}\n${script}${map.inlineComment(1)}\n`);
  const packed = mapped.length > MAX_BUNDLE_BYTES ? brotliCompressSync(`${prologue}\n${script}`) : mapped;

  const shipped = files.map(({ path }) => path);
  const isShipped = (name: string) =>
    shipped.some((path) => path.replaceAll('\\', '/').includes(`/node_modules/${name}/`));
  const absent = hasOwnImage ? [] : externals.filter((name) => !isShipped(name));
  const hazards = findHazards({ entry, sources: map.sources, uses, files: shipped, absent })
    .filter((hazard) => !namesOf(hazard).some((name) => ignoreWarnings.includes(name)))
    .map(({ source, line, problem }) => `${source.name}:${line} ${problem}`);
  if (hazards.length > 0) throw new Error([...hazards, IF_HARMLESS].join('\n'));
  const warnings = packed !== mapped && packed.length <= MAX_BUNDLE_BYTES ? [NO_SOURCE_MAP] : [];
  return { packed, hasFiles: files.length > 0, warnings };
}

const namesOf = ({ source: { name, dependency }, line }: Hazard): string[] => [
  `${name}:${line}`,
  name,
  dependency ?? name,
];
