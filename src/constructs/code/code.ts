import { brotliDecompressSync } from 'node:zlib';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { validate } from '../../api/validation';
import type { NamespacedName } from '../internal/objects';
import { checkedAtSynth, strings, warn, within } from '../internal/props';
import { type PropNames, refuseUnknownProps } from '../internal/unknown-props';
import type { Program } from '../workload/spec';
import { builtInSharder, builtInSidecar } from './built-in';
import { DEFAULT_NODE_IMAGE, addBundle } from './bundle';
import { type PackedProgram, packProgram } from './bundler';
import { type BundleOptions, type ImageOptions, PROGRAM_OPTIONS, type ProgramOptions, bundling } from './options';

const image = z.string().regex(/^[a-zA-Z0-9][\w.:/@[\]-]*$/, 'use an image reference, such as "example.com/app:1.2"');

/** What the code is known to be. An image could hold any of the other kinds. */
type Content = 'image' | 'controller' | 'sharder' | 'sidecar';

/** The program that a Deployment runs. */
export class Code {
  /** A container image, in any language. */
  static fromImage(reference: string, options: ImageOptions = {}): Code {
    return new Code('image', (scope) => {
      refuseUnknownProps(scope, options, { command: true }, 'code');
      return {
        image: checkedAtSynth(scope, 'image', image, reference),
        command: checkedAtSynth(scope, 'command', strings, options.command),
      };
    });
  }

  /**
   * A TypeScript or JavaScript program: written with `./shard` for a label ring, and without it for a sidecar ring. It
   * is bundled at synth and shipped in ConfigMaps, so there is no image to build. The limit is 1 MiB, compressed. Synth
   * stops at each line that works under `node` and will not in a bundle.
   * @param entryFile - its main file, absolute or relative to the working directory
   */
  static fromBundle(entryFile: string, options: ProgramOptions = {}): Code {
    let program: PackedProgram | undefined;
    const read = () =>
      (program ??= packProgram(entryFile, validate(bundling, options), options.nodeImage !== undefined));
    return Code.fromPacked('controller', read, options, PROGRAM_OPTIONS);
  }

  /** The sharder that comes with this package, shipped in ConfigMaps. It is `Sharder`'s default. */
  static fromBuiltInSharder(options: BundleOptions = {}): Code {
    return Code.fromPacked('sharder', builtInSharder, options, { nodeImage: true });
  }

  /** The sidecar that comes with this package, shipped in ConfigMaps. It is the default in a sidecar ring. */
  static fromBuiltInSidecar(options: BundleOptions = {}): Code {
    return Code.fromPacked('sidecar', builtInSidecar, options, { nodeImage: true });
  }

  private static fromPacked(
    content: Content,
    read: () => PackedProgram,
    options: BundleOptions,
    known: PropNames<BundleOptions>,
  ): Code {
    function bind(scope: Construct, owner: NamespacedName): Program {
      refuseUnknownProps(scope, options, known, 'code');
      const program = within(scope, read);
      for (const warning of program.warnings) warn(scope, warning);
      const { nodeImage = DEFAULT_NODE_IMAGE } = options;
      return addBundle(scope, owner, program, checkedAtSynth(scope, 'nodeImage', image, nodeImage));
    }
    return new Code(content, bind, (text) => brotliDecompressSync(read().packed).includes(text));
  }

  private constructor(
    /** @internal */
    readonly _content: Content,
    /** @internal */
    readonly _bind: (scope: Construct, owner: NamespacedName) => Program,
    /** @internal */
    readonly _contains: (text: string) => boolean = () => false,
  ) {}
}
