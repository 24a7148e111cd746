/** Reads the files that travel with a bundle. */
import { readFileSync, readdirSync, statSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { quote } from '../../api/validation';

/** Far more than fits in a bundle once it is compressed. They also end a loop of symbolic links. */
const MAX_MEBIBYTES = 16;
const MAX_ENTRIES = 5000;
const SECRET_NAMES = /^\.(env(\.(?!example$).+)?|git|npmrc|netrc|ssh|aws|kube)$/;

export interface ShippedFile {
  readonly path: string;
  readonly content: Buffer;
  readonly isExecutable: boolean;
}

/** Sorted by path, whatever the order of `given`. */
export function readFiles(folder: string, given: readonly string[]): ShippedFile[] {
  const named = new Set(given.map((path) => resolve(folder, path)));
  const paths = new Set(named);
  const modes = new Map<string, number>();
  let bytes = 0;
  for (const path of paths) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats)
      throw new Error(`files has ${quote(path)}, which does not exist: give a path from the main file's folder`);
    if (stats.isDirectory()) for (const name of readdirSync(path)) paths.add(join(path, name));
    else if (stats.isFile()) modes.set(path, stats.mode);
    else throw new Error(`files has ${quote(path)}, which is neither a file nor a folder: leave it out`);
    bytes += stats.isFile() ? stats.size : 0;
    if (bytes > MAX_MEBIBYTES * 2 ** 20 || paths.size > MAX_ENTRIES) {
      throw new Error(
        `files has over ${MAX_MEBIBYTES} MiB or ${MAX_ENTRIES} entries, at ${quote(path)}: name fewer, or use Code.fromImage`,
      );
    }
  }
  const files = [...modes.keys()]
    .sort()
    .map((path) => ({ path, content: readFileSync(path), isExecutable: ((modes.get(path) ?? 0) & 0o100) !== 0 }));
  const secret = files.find((file) => !named.has(file.path) && looksSecret(relative(folder, file.path), file.content));
  if (!secret) return files;
  throw new Error(
    `a folder in files has ${quote(secret.path)}, which may hold a secret, and would go into a ConfigMap: move it, or ` +
      'name it in files if it is public',
  );
}

/** What a package ships is public already. */
function looksSecret(path: string, content: Buffer): boolean {
  const parts = path.split(sep);
  if (parts.includes('node_modules')) return false;
  return parts.some((part) => SECRET_NAMES.test(part)) || content.includes(' PRIVATE KEY-----');
}
