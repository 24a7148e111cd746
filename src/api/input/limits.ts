/** Bounds on users' files, so that a small one cannot cost much time or memory. docs/formats.md states them. */
import { closeSync, openSync, readSync } from 'node:fs';

export const KIB = 1024;
export const MIB = 1024 * KIB;

export const INPUT_LIMITS = {
  configBytes: 64 * KIB,
  /** What is parsed at once. Only a dump may be longer, as it is read in parts. */
  textBytes: 16 * MIB,
  dumpBytes: 4096 * MIB,
  dumpObjects: 2_000_000,
  depth: 100,
  /** What all the aliases of one file stand for. */
  aliasedValues: 1_000_000,
  aliasedBytes: 16 * MIB,
  mergedKeys: 10_000,
  ringValues: 20_000,
} as const;

/** The input may well be valid, but it is past a limit. */
export class LimitError extends Error {}

export function formatBytes(bytes: number): string {
  if (bytes < MIB) return `${bytes / KIB} KiB`;
  return bytes < 1024 * MIB ? `${bytes / MIB} MiB` : `${bytes / 1024 / MIB} GiB`;
}

export const tooLarge = (limit: number): LimitError =>
  new LimitError(`the file is larger than the limit of ${formatBytes(limit)}`);

export class DepthError extends LimitError {
  /** @param line - of the deepest value, from 1, if the values came from a text */
  constructor(readonly line?: number) {
    super(`values are nested deeper than the limit of ${INPUT_LIMITS.depth} levels`);
  }
}

/** Counts what it reads, because a pipe has no size to ask for. */
export function readFileUpTo(path: string, limit: number): Buffer {
  const bytes = Buffer.allocUnsafe(limit + 1);
  const file = openSync(path, 'r');
  try {
    for (let length = 0; length <= limit;) {
      const read = readSync(file, bytes, length, bytes.length - length, null);
      if (read === 0) return bytes.subarray(0, length);
      length += read;
    }
    throw tooLarge(limit);
  } finally {
    closeSync(file);
  }
}

/** Visits a value and all within it, with aliases followed. Refuses deep nesting and cycles. */
export function walk(root: unknown, visit?: (value: unknown, key: string) => void): void {
  const ancestors: object[] = [];
  const descend = (value: unknown, key: string) => {
    visit?.(value, key);
    if (typeof value !== 'object' || value === null) return;
    if (ancestors.includes(value)) throw new LimitError('an alias stands for a value that contains it');
    if (ancestors.push(value) > INPUT_LIMITS.depth) throw new DepthError();
    if (Array.isArray(value)) for (const item of value) descend(item, '');
    else for (const name of Object.keys(value)) descend((value as Record<string, unknown>)[name], name);
    ancestors.pop();
  };
  descend(root, '');
}

/** Call it before validation, which would describe every bad value. */
export function refuseLargeRing(ring: unknown): void {
  let values = 0;
  walk(ring, () => {
    if (++values <= INPUT_LIMITS.ringValues) return;
    throw new LimitError(
      `the ring has more than the limit of ${INPUT_LIMITS.ringValues.toLocaleString('en-US')} values`,
    );
  });
}
