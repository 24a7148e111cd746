import { whenAborted } from '../../runtime/signals';
import type { RingKind, Sharding } from '../ring-kind';
import type { Progress } from '../rings/status';
import { SidecarSharding } from './sharding';

const idle = { run: (signal: AbortSignal) => whenAborted(signal) };

const withoutShards = (progress: Partial<Progress>): Sharding => ({
  ...idle,
  searchFor: () => Promise.resolve(),
  progress: () => ({
    moving: 0,
    unassignedObjects: 0,
    swept: true,
    stuck: [],
    refused: [],
    failing: [],
    unwatched: [],
    ...progress,
  }),
  loads: () => undefined,
});

const NO_MEMBERS = {
  reason: 'MembersUnknown',
  message:
    'The ring does not say how many shards it has. Synthesize it again and roll its members, or set ' +
    'spec.members.workloads or spec.members.shards.',
} as const;

/** `spec.sidecar`: a map gives each shard its namespaces, and the sidecar shows the controller what is in them. */
export const bySidecar: RingKind = {
  matches: ({ spec }) => spec.sidecar !== undefined,
  webhooks: () => [],
  // A deleted label ring of the same name may still have a webhook configuration that calls for a moment.
  admission: () => ({ ...idle, admit: () => ({ changes: {} }) }),
  sharding(context, options) {
    const { members, sidecar } = options.ring.spec;
    // The one sidecar shows its controller everything, so there is nothing to place or to evict.
    if (sidecar?.observe) return withoutShards({});
    if (members?.workloads?.length || members?.shards) return new SidecarSharding(context, options, members);
    const waiting = { reason: 'Stopped', message: 'Nothing moves until the ring is Ready.' } as const;
    return withoutShards({ waiting, sidecars: { members: [], membersFault: NO_MEMBERS } });
  },
};
