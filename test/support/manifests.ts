import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';

/** The objects of each file in a folder of manifests, in the order in which kubectl applies them. */
export function manifestsIn(folder: string): Record<string, any[]> {
  const files = readdirSync(folder).sort();
  return Object.fromEntries(files.map((file) => [file, loadAll(readFileSync(join(folder, file), 'utf8'))]));
}
