/** What the status of a sidecar ring says of its shards and its round. shardctl prints it, and decides nothing again. */
import * as z from 'zod';
import { ROUND_REASONS } from '../shares/map';

export const SHARD_STATES = [
  /** Its pod holds it, and the controller is ready, leads if it elects, and watches. */
  'AtWork',
  /** A pod has reserved or claimed it, and the controller is not yet at work. */
  'Starting',
  /** The controller waits for an unsharded replica to give up the lead. */
  'WaitingForLeader',
  /** The controller's container keeps ending. */
  'Crashing',
  /** Its pod is ending, or has a view that is no longer the shard's share. */
  'Restarting',
  /** Its pod has stopped renewing the Lease. */
  'Lost',
  /** It has no pod. */
  'Vacant',
] as const;
export type ShardState = (typeof SHARD_STATES)[number];

export const shardStatus = z.object({
  name: z.string(),
  state: z.enum(SHARD_STATES),
  message: z.string().describe('Why it is not at work.').optional(),
  pod: z.string().describe('The pod that holds it, or else the one that has reserved it.').optional(),
  follower: z.string().describe("The pod that is to take over from the holder's.").optional(),
  pool: z.string().describe('Absent: the default pool.').optional(),
  cordon: z.enum(['Cordoned', 'Draining']).optional(),
  buckets: z.int().describe('How many buckets its share has.'),
  namespaces: z.int().describe('How many namespaces its share has.'),
  roots: z.int().describe('In a ring by object: how many roots its share has.').optional(),
});
export type ShardStatus = z.infer<typeof shardStatus>;

export const roundStatus = z.object({
  reason: z.enum(ROUND_REASONS),
  state: z
    .enum(['Waiting', 'Paused', 'EvictionBlocked', 'Restarting'])
    .describe('Restarting: it has begun. Otherwise, why it has not.'),
  donors: z.array(z.string()),
  receivers: z.array(z.string()),
  namespaces: z
    .int()
    .describe('How many namespaces it moves, or in a ring by object how many buckets that have roots.'),
});
export type RoundStatus = z.infer<typeof roundStatus>;
