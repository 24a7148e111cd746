/** What the sharder records on a shard's Lease in a sidecar ring, so that its next leader evicts no pod a second time. */
import * as z from 'zod';
import { type Labels, SHARDER_NOTE_ANNOTATION } from '../labels';

export const EVICTION_REASONS = [
  /** Some of its namespaces go to a shard that has too few. */
  'Rebalance',
  /** A namespace is pinned elsewhere, or its group is. */
  'Steering',
  /** A namespace belongs to another pool. */
  'Pool',
  /** The shard is being drained. */
  'Drain',
  /** A namespace has left the ring's selector. */
  'NamespaceLeft',
  /** Its sidecar serves nothing more, and asks for a new pod. */
  'SidecarStopped',
] as const;
export type EvictionReason = (typeof EVICTION_REASONS)[number];

const sharderNote = z.object({
  /** The uid of a pod that has been given its share of the work. No other pod is evicted to give it more. */
  established: z.string().optional(),
  /** The longest that the ring has waited for a replacement in vain. Every shard's note has it, as any Lease may go. */
  waitedInVainMs: z.number().min(0).optional(),
  /** From before the pod is evicted until its replacement serves. */
  eviction: z
    .object({
      podUid: z.string(),
      reason: z.enum(EVICTION_REASONS),
      /** The other shards at that time. One that is not among them is the replacement. */
      peers: z.array(z.string()).readonly(),
      accepted: z.boolean(),
    })
    .optional(),
});

const FIELDS = [sharderNote, sharderNote.shape.eviction.unwrap()].flatMap(({ shape }) => Object.keys(shape));

export type SharderNote = z.infer<typeof sharderNote>;

/** Empty if the Lease has no note, or one that cannot be read. */
export function noteOf(annotations: Labels | undefined): SharderNote {
  try {
    return sharderNote.parse(JSON.parse(annotations?.[SHARDER_NOTE_ANNOTATION] ?? '{}'));
  } catch {
    return {};
  }
}

/** The annotation's value. Equal notes have equal text, and an empty one has none. */
export function noteText(note: SharderNote): string | undefined {
  const text = JSON.stringify(note, FIELDS);
  return text === '{}' ? undefined : text;
}
