/** The ControllerRing schema: the one source of the CRD, of our types and of validation. */
import * as z from 'zod';
import { condition } from './conditions';
import { type Labels, PAUSED_ANNOTATION } from '../labels';
import { apiGroup, dnsLabel, dnsSubdomain, labelKey, resourceName } from '../names';
import { poolsSpec } from './pools';
import { labelSelector } from '../selector';
import { roundStatus, shardStatus } from './shard-status';
import { sidecarSpec } from './sidecar';

export const RING_RESOURCE = {
  group: 'sharding.timebertt.dev',
  version: 'v1alpha1',
  resource: 'controllerrings',
  kind: 'ControllerRing',
  namespaced: false,
} as const;

export const SHARDING_DEFAULTS = {
  key: 'Namespace',
  placement: 'Balanced',
  weightBy: 'Objects',
  settleSeconds: 15,
  quietSeconds: 2,
  drainTimeoutSeconds: 60,
  rejoinSeconds: 0,
} as const;

const DAY_SECONDS = 86_400;
const keyedBy = (...keys: string[]) => ({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys });

function seconds(name: keyof typeof SHARDING_DEFAULTS, least: number, description: string) {
  return z
    .int('use whole seconds')
    .min(least, `use at least ${least} s`)
    .max(DAY_SECONDS, 'use at most a day')
    .describe(`${description} Defaults to ${SHARDING_DEFAULTS[name]}.`)
    .optional();
}

const groupResource = z.object({
  group: apiGroup.describe('The API group, without a version; "" is the core group.'),
  resource: resourceName.describe('The lower-case plural, such as "secrets".'),
});

const mainResource = groupResource.extend({
  controlledResources: z
    .array(groupResource)
    .meta({ description: 'What the reconciler of this resource creates and owns.', ...keyedBy('group', 'resource') })
    .optional(),
  shared: z.boolean().describe('In a sidecar ring by object: every shard sees and reconciles all of these.').optional(),
});

const workload = z.object({
  kind: z.enum(['Deployment', 'StatefulSet']),
  name: dnsSubdomain,
  replicas: z
    .int()
    .min(1)
    .describe('The sharder scales it to this once no unsharded replica is left, and again when this changes.')
    .optional(),
});

const members = z.object({
  namespace: dnsLabel.describe("Where the shards' Leases are. Leases elsewhere do not count."),
  serviceAccountNames: z
    .array(dnsSubdomain)
    .meta({
      description: 'The service accounts in that namespace that may acknowledge a drain. Absent: anyone.',
      'x-kubernetes-list-type': 'set',
    })
    .optional(),
  workloads: z
    .array(workload)
    .max(64)
    .meta({
      description:
        'What runs its pods. In a sidecar ring each replica is a shard. A label ring needs only a former pool that is ' +
        'to serve as part of the default pool.',
      ...keyedBy('name'),
    })
    .optional(),
  shards: z.int().min(1).max(1000).describe('In a sidecar ring that names no workloads: how many shards.').optional(),
});

const sharding = z.object({
  key: z
    .enum(['Namespace', 'Object'])
    .describe('What is assigned as a whole: a namespace, or an object with its children. Defaults to Namespace.')
    .optional(),
  placement: z
    .enum(['Balanced', 'Hash'])
    .describe(`How a namespace's shard is chosen. Defaults to ${SHARDING_DEFAULTS.placement}.`)
    .optional(),
  weightBy: z
    .enum(['Objects', 'Load'])
    .describe(
      'With Balanced placement, what a namespace weighs: its main objects, or also the work that its shard reports. ' +
        `Defaults to ${SHARDING_DEFAULTS.weightBy}.`,
    )
    .optional(),
  groupByLabel: labelKey
    .describe('With Balanced placement, namespaces that have the same value of this label share a shard.')
    .optional(),
  settleSeconds: seconds(
    'settleSeconds',
    0,
    'How long membership must be still before a live shard gives anything up. Unless it is set, a label ring waits ' +
      'less for a plain scale-out.',
  ),
  quietSeconds: seconds(
    'quietSeconds',
    1,
    'How long a drained namespace rests, so that late writes land before it moves.',
  ),
  drainTimeoutSeconds: seconds(
    'drainTimeoutSeconds',
    0,
    'How long a handover waits for its next acknowledgement before the namespace goes back. At least 1. A ' +
      'sidecar ring drains nothing: leave it out there, or use 0.',
  ),
  rejoinSeconds: seconds(
    'rejoinSeconds',
    0,
    'How long a shard without a pod keeps its namespaces. In a sidecar ring 0 means five minutes.',
  ),
});

const ringFields = z.object({
  resources: z
    .array(mainResource)
    // Server-side apply turns a list that it has emptied into null, for which the default stands in.
    .meta({
      description: 'One entry for each reconciler of the controller.',
      default: [],
      ...keyedBy('group', 'resource'),
    }),
  namespaceSelector: labelSelector
    .describe(
      "The namespaces to shard. The sharder's own and kube-system are left out, unless this is a sidecar ring, or " +
        'key is Object and this is set.',
    )
    .optional(),
  members: members.describe('Who may be a shard. Absent: anyone who can create a Lease.').optional(),
  pools: poolsSpec
    .meta({
      description: 'Members that serve only some namespaces. All other shards serve the rest.',
      ...keyedBy('name'),
    })
    .optional(),
  sharding: sharding
    .describe('How work is divided and moved. Absent: by object, or in a sidecar ring by namespace.')
    .optional(),
  sidecar: sidecarSpec
    // Server-side apply would turn a map that it has emptied into null, unless that is replaced whole.
    .meta({
      description: "Makes it a sidecar ring: a proxy in each pod shows the controller only its shard's share.",
      'x-kubernetes-map-type': 'atomic',
    })
    .optional(),
});

/** A rule that spans fields. It is stated twice: for our programs, and in CEL for the API server. */
interface SpecRule {
  readonly path: readonly string[];
  readonly message: string;
  readonly holds: (spec: z.infer<typeof ringFields>) => boolean;
  readonly cel: string;
}

const STATES_OBJECT = "has(self.sharding) && has(self.sharding.key) && self.sharding.key == 'Object'";
const NO_DRAIN_TIMEOUT = '!has(self.sharding) || !has(self.sharding.drainTimeoutSeconds)';

const SPEC_RULES: readonly SpecRule[] = [
  {
    path: ['resources'],
    message: 'list at least one resource',
    holds: ({ resources, sidecar }) => resources.length > 0 || sidecar?.observe === true,
    cel: 'size(self.resources) > 0 || (has(self.sidecar) && has(self.sidecar.observe) && self.sidecar.observe)',
  },
  {
    path: ['namespaceSelector'],
    message: 'a sidecar ring by object covers every namespace: leave it out, or set spec.sharding.key to Namespace',
    holds: (spec) => !isByRoot(spec) || !spec.namespaceSelector,
    cel: `!has(self.sidecar) || !(${STATES_OBJECT}) || !has(self.namespaceSelector)`,
  },
  {
    path: ['resources'],
    message: 'only a sidecar ring with spec.sharding.key Object can have a shared resource',
    holds: (spec) => isByRoot(spec) || !spec.resources.some(({ shared }) => shared),
    cel: `has(self.sidecar) && ${STATES_OBJECT} || self.resources.all(r, !has(r.shared) || !r.shared)`,
  },
  {
    path: ['pools'],
    message: 'pools divide namespaces: set spec.sharding.key to Namespace, or leave them out',
    holds: (spec) => !spec.pools?.length || shardingOf(spec).key === 'Namespace',
    cel: `!has(self.pools) || size(self.pools) == 0 || (has(self.sidecar) || has(self.sharding)) && !(${STATES_OBJECT})`,
  },
  {
    path: ['sharding', 'drainTimeoutSeconds'],
    message: 'use at least 1 s',
    holds: ({ sharding, sidecar }) => sidecar !== undefined || sharding?.drainTimeoutSeconds !== 0,
    cel: `has(self.sidecar) || ${NO_DRAIN_TIMEOUT} || self.sharding.drainTimeoutSeconds != 0`,
  },
  {
    path: ['sharding', 'drainTimeoutSeconds'],
    message: 'a sidecar ring drains nothing: leave it out',
    holds: ({ sharding, sidecar }) => !sidecar || (sharding?.drainTimeoutSeconds ?? 0) === 0,
    cel: `!has(self.sidecar) || ${NO_DRAIN_TIMEOUT} || self.sharding.drainTimeoutSeconds == 0`,
  },
];

const MODE_IS_FIXED = {
  rule: 'has(self.sidecar) == has(oldSelf.sidecar)',
  fieldPath: '.sidecar',
  message: 'a ring cannot change between labels and sidecars: stop its shards, delete it, and create it again',
};

export const ringSpec = ringFields
  .superRefine((spec, context) => {
    for (const { path, message } of SPEC_RULES.filter(({ holds }) => !holds(spec))) {
      const input = path.reduce<unknown>((parent, field) => (parent as Record<string, unknown>)[field], spec);
      context.addIssue({ code: 'custom', path: [...path], message, input });
    }
  })
  .meta({
    'x-kubernetes-validations': [
      ...SPEC_RULES.map(({ cel, path, message }) => ({ rule: cel, fieldPath: `.${path.join('.')}`, message })),
      MODE_IS_FIXED,
    ],
  });

const blockedObject = z.object({
  object: z.string().describe('Such as "secrets shop/web", or "namespace shop".'),
  namespace: z.string().describe('The namespace whose move it holds up.').optional(),
  cause: z.string(),
});
export const MOST_BLOCKED = 20;

export const ringStatus = z.object({
  observedGeneration: z.int().describe('The generation that this status describes.').optional(),
  shards: z.int().describe('How many shards the ring has.'),
  availableShards: z.int().describe('How many of them hold their Leases, or in a sidecar ring are at work.'),
  unassignedObjects: z.int().describe("How many objects are not on their namespace's shard.").optional(),
  blocked: z
    .array(blockedObject)
    .describe(`In a label ring: up to ${MOST_BLOCKED} objects that keep a move from ending, one for each namespace.`)
    .optional(),
  members: z
    .array(shardStatus)
    .meta({ description: 'The shards of a sidecar ring.', ...keyedBy('name') })
    .optional(),
  round: roundStatus.describe('In a sidecar ring: the move that is under way, or next.').optional(),
  knownPools: z
    .array(z.string())
    .describe('In a label ring: the latest pools that it has or has had. The pods of one that has left get nothing.')
    .optional(),
  conditions: z.array(condition).meta(keyedBy('type')).optional(),
});

export type BlockedObject = Readonly<z.infer<typeof blockedObject>>;
export type GroupResource = z.infer<typeof groupResource>;
export type RingMembers = z.infer<typeof members>;
export type MemberWorkload = z.infer<typeof workload>;
export type RingSpec = z.infer<typeof ringSpec>;
export type RingStatus = z.infer<typeof ringStatus>;

/** A ring as the API server holds it. One stored under an older CRD may have any spec, so parse that first. */
export interface StoredRing {
  readonly metadata: {
    readonly name: string;
    readonly uid: string;
    readonly resourceVersion: string;
    readonly generation: number;
    readonly annotations?: Labels;
  };
  readonly spec?: unknown;
  readonly status?: RingStatus;
}

/** What the ring's pause annotation says, if it has one. */
export const pausedSince = ({ annotations }: { readonly annotations?: Labels }): string | undefined =>
  annotations?.[PAUSED_ANNOTATION];

export function shardingOf(spec: z.infer<typeof ringFields>) {
  const fields = spec.sharding ?? (spec.sidecar ? {} : { key: 'Object' });
  const stated = Object.entries<unknown>(fields).filter(([, value]) => value !== undefined);
  return { ...SHARDING_DEFAULTS, ...(Object.fromEntries(stated) as z.infer<typeof sharding>) };
}

/** A sidecar ring by object, which hashes the root of each object's owners. */
export const isByRoot = ({ sidecar, sharding }: z.infer<typeof ringFields>): boolean =>
  sidecar !== undefined && sharding?.key === 'Object';

export type Sharding = ReturnType<typeof shardingOf>;

/** As kubectl writes it: `secrets`, `apps.paas.example.com`. */
export const resourceId = ({ group, resource }: GroupResource): string => (group ? `${resource}.${group}` : resource);
