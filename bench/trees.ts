/** The source trees of the contenders that are this project. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { ROOT } from '../test/support/build-runtime';
import { buildRelease } from '../test/support/releases';
import type { Constructs } from '../test/support/stack';
import type { Contender } from './scenario';

let baseline: string | undefined;

/** Builds the commit, unless it is cached, and makes it the baseline. */
export function setBaseline(commit: string): void {
  baseline = buildRelease(commit);
}

/** The reference and the bare cluster get their manifests and their controller from this checkout. */
export function treeOf(contender: Contender): string {
  if (contender !== 'baseline') return ROOT;
  if (baseline === undefined) throw new Error('there is no baseline: pass --baseline COMMIT');
  return baseline;
}

/** Whether its sidecar rings have a shard map, by which the scenarios tell where a namespace is. */
export const hasSidecars = (contender: Contender): boolean =>
  existsSync(join(treeOf(contender), 'src/api/shares/map.ts'));

/** Loads a TypeScript file of the contender's tree. */
export const importFrom = <T>(contender: Contender, file: string): T =>
  createRequire(__filename)(join(treeOf(contender), file));

export const constructsOf = (contender: Contender): Constructs => importFrom(contender, 'src/index.ts');
