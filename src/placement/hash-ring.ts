import xxhash from 'xxhash-wasm';
import type { Hash } from '../api/shares/map';

export type { Hash };

/** xxHash64 with seed 0. Loading is asynchronous only because it is WebAssembly. */
export async function loadHash(): Promise<Hash> {
  const hasher = await xxhash();
  return (text) => hasher.h64(text);
}

const TOKENS_PER_SHARD = 100;

/** Consistent hashing that gives, key for key, the reference sharder's answers. */
export class HashRing {
  private readonly tokens: { readonly position: bigint; readonly shard: string }[];

  constructor(
    shards: readonly string[],
    private readonly hash: Hash,
  ) {
    this.tokens = shards
      .toSorted()
      .flatMap((shard) =>
        Array.from({ length: TOKENS_PER_SHARD }, (_, i) => ({ position: hash(`${shard}${i}`), shard })),
      );
    // "shard-1" + "10" is also "shard-11" + "0": of equal tokens, the later name's is the one that counts.
    this.tokens.reverse().sort((a, b) => (a.position < b.position ? -1 : Number(a.position > b.position)));
  }

  /** The owner of the first token at or after the key's hash. Undefined on an empty ring. */
  shardFor(key: string): string | undefined {
    const position = this.hash(key);
    let low = 0;
    let high = this.tokens.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.tokens[middle]?.position ?? position) < position) low = middle + 1;
      else high = middle;
    }
    return (this.tokens[low] ?? this.tokens[0])?.shard;
  }
}
