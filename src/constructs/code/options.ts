import * as z from 'zod';
import type { PropNames } from '../internal/unknown-props';

export interface ImageOptions {
  /**
   * Replaces the image's entry point.
   * @default - the image's own
   */
  readonly command?: string[];
}

export interface BundleOptions {
  /**
   * The image that runs the bundle: any with Node 20.19 or later on its PATH. Add `@sha256:…` to pin it.
   * @default "docker.io/library/node:24-alpine"
   */
  readonly nodeImage?: string;
}

/** What a file becomes when the program imports it. */
export enum BundleLoader {
  /** A string. */
  TEXT = 'text',
  /** The parsed value. */
  JSON = 'json',
  /** A `Uint8Array`. */
  BINARY = 'binary',
  /** A string in base64. */
  BASE64 = 'base64',
  /** An empty module. */
  EMPTY = 'empty',
}

/** For a program of your own. Paths are relative to the folder of its main file. */
export interface ProgramOptions extends BundleOptions {
  /**
   * Files and folders that the program reads by `__dirname` or `import.meta`. They are shipped in its ConfigMaps, so
   * include no secrets, and unpacked into an emptyDir.
   * @default - none
   */
  readonly files?: string[];
  /**
   * How to import files with other extensions, such as `{ '.sql': BundleLoader.TEXT }`.
   * @default - only code, `.json` and `.txt`
   */
  readonly loaders?: Record<string, BundleLoader>;
  /**
   * Packages to leave out. Node loads them from a `node_modules` among `files`, or in the working directory of
   * `nodeImage`, or from its `NODE_PATH`.
   * @default - none
   */
  readonly externals?: string[];
  /**
   * Synth stops at a line that would not work in a bundle. This lists where such a line does no harm, as the error names
   * it: `main.ts:12`, a whole file, or a package.
   * @default - none
   */
  readonly ignoreWarnings?: string[];
}

/** @internal */
export const PROGRAM_OPTIONS: PropNames<ProgramOptions> = {
  nodeImage: true,
  files: true,
  loaders: true,
  externals: true,
  ignoreWarnings: true,
};

const packageName = z.string().regex(/^(@[\w.~-]+\/)?[\w~-][\w.~/-]*$/, 'use the name of a package, such as "sharp"');
const extension = z.string().regex(/^(\.[\w-]+)+$/, 'use an extension with its dot, such as ".sql"');

/** @internal */
export const bundling = z.object({
  files: z.array(z.string().min(1)).default([]),
  loaders: z.record(extension, z.enum(BundleLoader)).default({}),
  externals: z.array(packageName).default([]),
  ignoreWarnings: z.array(z.string()).default([]),
});

/** @internal */
export type Bundling = z.output<typeof bundling>;
