/** What a sidecar says of itself, in an annotation on its shard's Lease. The sharder and shardctl read it. */
import * as z from 'zod';
import { SIDECAR_REPORT_ANNOTATION } from '../labels';

/** Why a sidecar refuses a write. */
export const REFUSAL_REASONS = [
  /** It does not hold its shard's Lease. */
  'NoLease',
  /** The controller's real leader-election Lease is not held in the ring's name. */
  'NotLeading',
  /** The controller has not yet read all of the namespace. */
  'NamespaceGaining',
  /** The namespace is another shard's, or nobody's. */
  'NamespaceNotOwned',
  /** The resource is not in `clusterScopedWrites`. */
  'ClusterScoped',
] as const;
export type RefusalReason = (typeof REFUSAL_REASONS)[number];

/** Why a sidecar serves nothing more, and needs its pod replaced. */
export const REPLACE_REASONS = ['LeaseTaken', 'SidecarRestarted', 'NamespaceLost', 'ControllerUnresponsive'] as const;
export type ReplaceReason = (typeof REPLACE_REASONS)[number];

/** The most entries in each list of `observed`, and the most namespaces in each entry. */
export const OBSERVED_LIMITS = { resources: 100, namespaces: 3 } as const;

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
  /** The Leases that the controller updated, which is how it elects its leader. */
  leases: z.array(z.object({ namespace: text, name: text })).max(OBSERVED_LIMITS.resources),
  /** A list reached its limit. */
  truncated: z.boolean(),
});

/** Reasons are any text, so that a newer sidecar's report can be read. */
export const sidecarReport = z.object({
  /** An eviction is conditional on it, as a StatefulSet's next pod has the same name. */
  podUid: text,
  /** A `ReplaceReason`. */
  replace: text.optional(),
  /** The namespaces that the controller may write to. */
  namespaces: count,
  /** Those that it is still being shown. */
  gaining: count,
  /** The resource whose watch a gain is waiting for. */
  waitingForWatch: text.optional(),
  /** Who holds the controller's real leader-election Lease, if the ring does not. */
  waitingForLeader: text.optional(),
  /** A Lease, as namespace/name, that the controller seems to elect its leader with, and that the ring does not name. */
  otherLease: text.optional(),
  /** By `RefusalReason`, since the sidecar started. `last` is such as "create pods in shop". */
  refused: z.record(text, z.object({ count, last: text })),
  /** In observe mode. */
  observed: observed.optional(),
});

export type SidecarReport = z.infer<typeof sidecarReport>;
export type Observed = z.infer<typeof observed>;
export type ObservedAccess = z.infer<typeof observedAccess>;

/** Undefined if the Lease has no report, or one that cannot be read. */
export function reportOf(annotations: Readonly<Record<string, string>> | undefined): SidecarReport | undefined {
  try {
    return sidecarReport.parse(JSON.parse(annotations?.[SIDECAR_REPORT_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}
