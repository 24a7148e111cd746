/** `spec.sidecar`: what makes a ring a sidecar ring, and what its sidecars let a controller do. */
import * as z from 'zod';
import { apiGroup, dnsLabel, dnsSubdomain, resourceName } from '../names';

/** In `clusterScopedWrites`, any group or any resource. */
export const ANY = '*';

/** One pattern, as a CRD's schema cannot hold a union. */
function orAny(name: z.ZodString, example: string) {
  const { pattern = '', maxLength = 253 } = z.toJSONSchema(name);
  return z
    .string()
    .max(maxLength)
    .regex(new RegExp(`^\\*$|${pattern}`), `use a name such as "${example}", or "*"`);
}

export const sidecarSpec = z.object({
  leaderElectionLease: z
    .object({ namespace: dnsLabel, name: dnsSubdomain })
    .describe("The controller's leader-election Lease. Absent: the sidecars learn it from the controller's requests.")
    .optional(),
  electsLeader: z
    .boolean()
    .describe(
      'The controller does nothing until it leads, so a second replica can stand by. leaderElectionLease implies it.',
    )
    .optional(),
  passedLeases: z
    .array(dnsSubdomain)
    .max(64)
    .describe('The names of Leases that are no election, if the sidecars have taken one for that.')
    .optional(),
  sharedNamespaces: z
    .array(dnsLabel)
    .max(64)
    .meta({ description: 'Where every shard sees the controlled resources.', 'x-kubernetes-list-type': 'set' })
    .optional(),
  clusterScopedWrites: z
    .array(z.object({ group: orAny(apiGroup, 'apps'), resource: orAny(resourceName, 'clusterissuers') }))
    .max(256)
    .describe('The cluster-scoped resources that every shard may write. "*" is any group or resource.')
    .optional(),
  sharedWrites: z
    .array(z.object({ group: apiGroup, resource: resourceName, namespace: dnsLabel }))
    .max(256)
    .describe('The resources that every shard may write, and sees, in one namespace.')
    .optional(),
  crossNamespaceWrites: z.boolean().describe("Lets a shard write into other shards' namespaces.").optional(),
  observe: z
    .boolean()
    .describe('Nothing is placed, filtered or refused. The sidecar records what the controller watches and writes.')
    .optional(),
});

export type SidecarSpec = z.infer<typeof sidecarSpec>;

/** The holder of the controller's real leader-election Lease while its shards run. */
export const ringHolder = (ring: string): string => `shards/${ring}`;

export const electsLeader = (spec: SidecarSpec): boolean => spec.electsLeader ?? spec.leaderElectionLease !== undefined;
