/** Turns the bytes of a user's file into text. Every reader of such a file uses this. */

/** UTF-8 never has these bytes, so at the start of a file they begin a byte order mark. PowerShell's `>` writes one. */
const UTF_16: Partial<Record<number, string>> = { 0xff: 'utf-16le', 0xfe: 'utf-16be' };

/** Decodes one file, a chunk at a time. A byte that is not valid is refused, as a guess could change a name. */
export class FileDecoder {
  private decoder: InstanceType<typeof TextDecoder> | undefined;

  decode(chunk: Uint8Array, { isLast }: { readonly isLast: boolean }): string {
    this.decoder ??= new TextDecoder(UTF_16[chunk[0] ?? 0] ?? 'utf-8', { fatal: true });
    try {
      return this.decoder.decode(chunk, { stream: !isLast });
    } catch (error) {
      const causes = 'Latin-1 or UTF-16 without a byte order mark';
      const problem = `the file is not valid ${this.decoder.encoding.toUpperCase()}, as in ${causes}`;
      throw new EncodingError(`${problem}: save the file as UTF-8`, { cause: error });
    }
  }
}

export class EncodingError extends Error {}

export const textOf = (file: Uint8Array): string => new FileDecoder().decode(file, { isLast: true });
