/** What a sidecar says of itself, in an annotation on the Lease that it holds. The sharder and shardctl read it. */
import * as z from 'zod';
import { SIDECAR_REPORT_ANNOTATION } from '../labels';

/** Why a sidecar refuses a write. */
export const REFUSAL_REASONS = [
  /** It does not hold its shard's Lease. */
  'NoLease',
  /** The controller's real leader-election Lease is not held in the ring's name. */
  'NotLeading',
  /** The namespace is another shard's, or nobody's. */
  'NamespaceNotOwned',
  /** The resource is not in `clusterScopedWrites`. */
  'ClusterScoped',
  /** By object: its root is another shard's. */
  'ObjectNotOwned',
  /** By object: it writes the status of a resource that is not in the ring. */
  'NotInRing',
  /** By object: it has more than `MOST_OWNERS` above it. */
  'OwnersTooDeep',
] as const;
export type RefusalReason = (typeof REFUSAL_REASONS)[number];

/** How far a pod's controller has got, whether or not the pod holds its shard. */
export const CONTROLLER_STATES = [
  /** Its container is not ready, or has only just become so. */
  'Starting',
  /** Its container has ended again and again, and has not stayed up since. */
  'Crashing',
  /** It led and has stopped renewing, or waited to lead and has stopped asking. Its pod is to be replaced. */
  'Unresponsive',
  /** It runs, and has sent its sidecar no request. */
  'NotCalling',
  /** The ring says that it elects a leader, and it has not asked to lead. */
  'NotElecting',
  /** It has asked to lead, and may not yet. */
  'StandingBy',
  /** It watches none of the ring's main resources. */
  'NotWatching',
  'AtWork',
] as const;
export type ControllerState = (typeof CONTROLLER_STATES)[number];

/** The most entries in each list of `observed`, and the most namespaces in each entry. */
export const OBSERVED_LIMITS = { resources: 100, namespaces: 3 } as const;

export const MOST_OUTDATED = 20;

const text = z.string().max(512);
const count = z.int().min(0);

const observedAccess = z.object({
  group: text,
  resource: text,
  /** Some requests named no namespace: a cluster-wide list or watch, or a write of a cluster-scoped object. */
  clusterWide: z.boolean(),
  /** The first few that requests named. */
  namespaces: z.array(text).max(OBSERVED_LIMITS.namespaces),
  verbs: z.array(text).max(16),
});

const observed = z.object({
  /** Lists and watches. */
  reads: z.array(observedAccess).max(OBSERVED_LIMITS.resources),
  /** Without Events, reviews and Leases. A write of a subresource counts for its resource. */
  writes: z.array(observedAccess).max(OBSERVED_LIMITS.resources),
  /** The Leases that the controller asked for as it started, and keeps renewing. */
  leases: z.array(z.object({ namespace: text, name: text })).max(OBSERVED_LIMITS.resources),
  /** A list reached its limit. */
  truncated: z.boolean(),
});

const refusals = z.object({
  count,
  /** Such as "create pods in shop". */
  last: text,
  /** The refusals have lasted a while, and the controller is expected to try again. */
  goesOn: z.boolean().optional(),
  /** The controller has restarted since the last one. */
  isOver: z.boolean().optional(),
});

const misowned = z.object({
  reason: z.enum(['OwnerNotDeclared', 'ObjectAdopted', 'ObjectHidden', 'OwnersTooDeep']),
  object: text,
});

export const sidecarReport = z.object({
  pod: text,
  /** A StatefulSet's next pod has the same name. */
  podUid: text,
  /** A `ControllerState`. Any text, so that a newer sidecar's report can be read. */
  controller: text,
  /** The uid of the map's ConfigMap, and the revision of the shard's share. Absent before the pod has taken its view. */
  view: z.object({ map: text, revision: z.int() }).optional(),
  /** Of a follower: its predecessor is to turn unready, so that the Deployment deletes that pod. */
  isReadyToTakeOver: z.boolean().optional(),
  /**
   * Namespaces that only a restart can bring into or out of view. By object, shard/namespace for an object whose root
   * has changed.
   */
  outdated: z.array(text).max(MOST_OUTDATED).optional(),
  /** A namespace whose record the API server will not store, with the cause. */
  refusedRecord: text.optional(),
  /** By object: a main object whose owner does not fit the ring. */
  misowned: misowned.optional().catch(undefined),
  /** A Lease, as namespace/name, that keeps the controller from leading. Another version may write something else. */
  waitingForLeader: z.object({ lease: text, holder: text }).optional().catch(undefined),
  /**
   * The Leases that the ring holds for this controller, those that the controller waits for, and one that it released
   * like a lock.
   */
  elections: z.object({ held: z.array(text), waitsFor: z.array(text), lock: text.optional() }).optional(),
  /** By `RefusalReason`, since the sidecar started. */
  refused: z.record(text, refusals),
  /** The last refused write outside tenants' namespaces, from before the controller was at work. */
  refusedAtStart: text.optional(),
  /** A client that calls `kubernetes.default.svc` has lately refused the sidecar's certificate. */
  isDistrusted: z.boolean().optional(),
  /** The `settingsDigest` of what the pod was started with. */
  settings: text.optional(),
  /**
   * The number of namespaces in which a main object changed a while ago, and in how many of those the controller has
   * written.
   */
  work: z.object({ shownIn: count, answeredIn: count, hasWritten: z.boolean() }).optional(),
  observed: observed.optional(),
});

export type SidecarReport = z.infer<typeof sidecarReport>;
export type Misowned = z.infer<typeof misowned>;
export type Observed = z.infer<typeof observed>;
export type ObservedAccess = z.infer<typeof observedAccess>;

/** Undefined if the Lease has no report, or one that cannot be read. */
export function reportOf(annotations: Readonly<Record<string, string>> | undefined): SidecarReport | undefined {
  const text = annotations?.[SIDECAR_REPORT_ANNOTATION];
  if (!annotations || text === undefined) return undefined;
  if (!parsed.has(annotations)) parsed.set(annotations, parse(text));
  return parsed.get(annotations);
}

/** A cache, because the sharder and every sidecar read each Lease's report several times a second. */
const parsed = new WeakMap<object, SidecarReport | undefined>();

function parse(text: string): SidecarReport | undefined {
  try {
    return sidecarReport.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
