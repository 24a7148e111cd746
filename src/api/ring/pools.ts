/** A pool is one member workload of a ring, and the namespaces that it serves. */
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { dnsSubdomain } from '../names';
import { labelSelector } from '../selector';

const MOST_POOLS = 32;
const PERCENT_RULE = 'use a whole number from 0 to 100';
const CHOICE_RULE = 'say which namespaces it serves, with namespaceSelector, percent or both';

/** What the ring's status, its metrics and shardctl call the shards that are in no pool. */
export const DEFAULT_POOL = '(default)';

export const poolFields = z.object({
  // Kubernetes cuts a longer one short in the names of its pods.
  name: dnsSubdomain
    .max(46, "use at most 46 characters, so that the workload's pods can be told by their names")
    .describe("The Deployment or StatefulSet whose pods are the pool's shards."),
  namespaceSelector: labelSelector.describe("The namespaces that it serves. Absent: any of the ring's.").optional(),
  percent: z
    .int(PERCENT_RULE)
    .min(0, PERCENT_RULE)
    .max(100, PERCENT_RULE)
    .describe('How many in a hundred of those it serves. Raising it only adds namespaces. Absent: all.')
    .optional(),
  fallback: z
    .boolean()
    .describe('Whether its namespaces run on the shards outside any pool while it has no ready one. Defaults to true.')
    .optional(),
});

export const poolSpec = poolFields
  .refine(({ namespaceSelector, percent }) => namespaceSelector !== undefined || percent !== undefined, CHOICE_RULE)
  .meta({
    'x-kubernetes-validations': [{ rule: 'has(self.namespaceSelector) || has(self.percent)', message: CHOICE_RULE }],
  });

export const poolsSpec = z.array(poolSpec).max(MOST_POOLS, `use at most ${MOST_POOLS} pools`);

export type Pool = z.infer<typeof poolSpec>;

/** A namespace's or a group's number, from 0 to 99, which `percent` has to exceed. Changing it would move tenants between pools in an upgrade. */
export const percentileOf = (pool: string, key: string): number =>
  createHash('sha256').update(`${pool}/${key}`).digest().readUInt32BE() % 100;
