/**
 * The shard map of a sidecar ring: which shard has which namespaces. Only the sharder writes it, and it is one ConfigMap,
 * so that no crash can leave a namespace in two shares.
 */
import * as z from 'zod';
import { labelSelector } from '../selector';

export const BUCKETS = 16_384;
/** The most keys that a map can give a shard by name. */
export const MOST_NAMED = 1000;

export const shardMapName = (ring: string): string => `${ring}-shard-map`;
const DATA_KEY = 'map.json';

/** What decides the shard of a namespace. Without rules on labels it is `plainPosition`. */
export const position = z.object({
  /** The pool whose selector matches the namespace, or "" for none. Each such space has buckets of its own. */
  space: z.string(),
  /** What is hashed: the namespace's name, its group's, or the key of a root. */
  key: z.string(),
});
export type Position = z.infer<typeof position>;

export const plainPosition = (namespace: string): Position => ({ space: '', key: namespace });
export const positionId = ({ space, key }: Position): string => `${space}/${key}`;

/** xxHash64 with seed 0. */
export type Hash = (text: string) => bigint;
export const bucketOf = (hash: Hash, key: string): number => Number(hash(key) % BigInt(BUCKETS));

/** All shares of a ring. */
export interface Shares {
  /** For each space, the shard of each bucket. */
  readonly buckets: ReadonlyMap<string, readonly (string | undefined)[]>;
  /** By `positionId`, the shard of a key that does not go by its bucket. */
  readonly named: ReadonlyMap<string, string>;
}

export const NO_SHARES: Shares = { buckets: new Map(), named: new Map() };

export const shardAt = (shares: Shares, hash: Hash, at: Position): string | undefined =>
  shares.named.get(positionId(at)) ?? shares.buckets.get(at.space)?.[bucketOf(hash, at.key)];

export const ROUND_REASONS = ['Unserved', 'Drain', 'Pin', 'Pool', 'Labels', 'Owners', 'Rules', 'Rebalance'] as const;
export type RoundReason = (typeof ROUND_REASONS)[number];

/** As it is stored: by space and by shard, ranges such as "0-99,512". */
const shares = z.codec(
  z.object({
    buckets: z.record(z.string(), z.record(z.string(), z.string())),
    named: z.record(z.string(), z.string()),
  }),
  z.custom<Shares>(),
  {
    decode: ({ buckets, named }) => ({
      buckets: new Map(Object.entries(buckets).map(([space, ranges]) => [space, fromRanges(ranges)])),
      named: new Map(Object.entries(named)),
    }),
    encode: ({ buckets, named }) => ({
      buckets: Object.fromEntries([...buckets].map(([space, owners]) => [space, toRanges(owners)])),
      named: Object.fromEntries(named),
    }),
  },
);

const labelRules = z.object({
  /** A Namespace belongs to the first space whose selector matches it. */
  spaces: z.array(z.object({ name: z.string(), selector: labelSelector })),
  groupByLabel: z.string().optional(),
});
export type LabelRules = z.infer<typeof labelRules>;

/** One of the resources of a ring by object. */
const objectType = z.object({
  group: z.string(),
  resource: z.string(),
  kind: z.string(),
  namespaced: z.boolean(),
  role: z.enum(['Main', 'Shared', 'Controlled']),
  /** The main resources that control it. A reference to any other kind is not followed. */
  owners: z.array(z.string()),
});
export type ObjectType = z.infer<typeof objectType>;

/** A move whose donors have yet to restart. Until they have, no new view includes what is to move. */
const round = z.object({
  reason: z.enum(ROUND_REASONS),
  /** Each donor, with the revision that it goes back to if the round is called off. */
  donors: z.record(z.string(), z.int()),
  receivers: z.array(z.string()),
  /** The shares after the round. */
  next: shares,
  /** By namespace, the new content of its record. */
  records: z.record(z.string(), position),
});
export type Round = z.infer<typeof round>;

const shardMap = z.object({
  /** 2 if the map has `objectTypes`, so that an older program refuses the map and does not misread it. */
  version: z.literal([1, 2]),
  hash: z.literal('xxh64'),
  /** Counts the writes. */
  revision: z.int(),
  /** Each with its workload, and the revision at which its share last changed. A pod needs a view of that revision. */
  shards: z.record(z.string(), z.object({ workload: z.string(), revision: z.int() })),
  shares,
  /** In a ring by object. It changes only while all shares are empty, so all views agree on every root. */
  objectTypes: z.array(objectType).optional(),
  round: round.optional(),
  /** The ring's `namespaceSelector`. */
  selector: labelSelector.optional(),
  /** The revision that brought this selector. An earlier view may have another selector. */
  selectorSince: z.int().optional(),
  /** Views of this revision or a later one place namespaces by their placement records. */
  recordsSince: z.int().optional(),
  /** What a new record is made from. */
  rules: labelRules.optional(),
  /** While the ring is being rebalanced: the shards that have given or received, and so give nothing more. */
  rebalanced: z.array(z.string()).optional(),
  /** By shard of a `percent` pool, the pod template that kept crashing with its share. */
  failed: z.record(z.string(), z.string()).optional(),
  /** By the uid of a workload, the count from the ring's spec that the sharder last scaled it to. */
  scaled: z.record(z.string(), z.int()).optional(),
});
export type ShardMap = z.infer<typeof shardMap>;

export const EMPTY_MAP: ShardMap = { version: 1, hash: 'xxh64', revision: 0, shards: {}, shares: NO_SHARES };

/** The `data` of its ConfigMap. */
export const mapData = (map: ShardMap): Record<string, string> => ({
  [DATA_KEY]: JSON.stringify(z.encode(shardMap, map)),
});

/** Throws if the data is not a map that this program can follow. */
export function parseMap(data: Readonly<Record<string, string>> | undefined): ShardMap {
  try {
    return shardMap.parse(JSON.parse(data?.[DATA_KEY] ?? ''));
  } catch (error) {
    throw new Error(`its ${DATA_KEY} is not a shard map of version 1 or 2`, { cause: error });
  }
}

/** The shard that a new view shows a namespace to. Undefined while a round moves it, and if no shard has it. */
export function servingShard(map: ShardMap, hash: Hash, namespace: string, at: Position): string | undefined {
  const shard = shardAt(map.shares, hash, at);
  if (!map.round) return shard;
  const isMoving = Object.hasOwn(map.round.records, namespace) || shardAt(map.round.next, hash, at) !== shard;
  return isMoving ? undefined : shard;
}

function toRanges(owners: readonly (string | undefined)[]): Record<string, string> {
  const ranges = new Map<string, string[]>();
  for (let first = 0, last = 0; first < owners.length; first = ++last) {
    const shard = owners[first];
    while (last + 1 < owners.length && owners[last + 1] === shard) last++;
    if (shard === undefined) continue;
    if (!ranges.has(shard)) ranges.set(shard, []);
    ranges.get(shard)?.push(first === last ? `${first}` : `${first}-${last}`);
  }
  return Object.fromEntries([...ranges].map(([shard, own]) => [shard, own.join()]));
}

function fromRanges(ranges: Record<string, string>): (string | undefined)[] {
  const owners = Array<string | undefined>(BUCKETS).fill(undefined);
  for (const [shard, text] of Object.entries(ranges)) {
    for (const range of text.split(',')) {
      const [first = 0, last = first] = range.split('-').map(Number);
      owners.fill(shard, first, last + 1);
    }
  }
  return owners;
}
