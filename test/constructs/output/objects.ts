import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';

export const APP = 'test/constructs/output/app.ts';

const idOf = ({ kind, metadata }: any) => `${kind} ${metadata.namespace} ${metadata.name}`;
export const objectsIn = (...texts: string[]): any[] =>
  texts
    .flatMap((text) => loadAll(text))
    .filter(Boolean)
    .sort((a, b) => idOf(a).localeCompare(idOf(b)));
export const objectsUnder = (folder: string) =>
  objectsIn(
    ...readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.yaml'))
      .map((file) => readFileSync(join(folder, file), 'utf8')),
  );
