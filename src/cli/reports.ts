/** The sidecars' reports, and what they mean for a user. A pod wrote every text in them. */
import { RING_LABEL } from '../api/labels';
import { resourceId } from '../api/ring/schema';
import { type RefusalReason, type ReplaceReason, type SidecarReport, reportOf } from '../api/reports/sidecar';
import { type ObjectMeta, leases } from '../kube/resource';
import type { StoredLease } from '../membership/lease-state';
import { type Membership, isLive } from '../membership/membership';
import { counted } from './terminal';

export type AnnotatedLease = StoredLease & { readonly metadata: Pick<ObjectMeta, 'annotations'> };

/** By shard. The last report of a shard that has ended says nothing of now, unless it asks for its pod to be replaced. */
export function reportsOf(ring: string, membership: Membership, all: readonly AnnotatedLease[]) {
  const reports = new Map<string, SidecarReport>();
  for (const { metadata } of all) {
    const { name, namespace, labels, annotations } = metadata;
    const isMember = labels?.[RING_LABEL] === ring && namespace === membership.leaseOf(name)?.namespace;
    const report = isMember && reportOf(annotations);
    if (report && (isLive(membership.healthOf(name)) || report.replace !== undefined)) reports.set(name, report);
  }
  return reports;
}

const REPLACE_CAUSES: Record<ReplaceReason, string> = {
  LeaseTaken: 'its Lease was taken',
  SidecarRestarted: 'its sidecar restarted under a running controller',
  NamespaceLost: 'a namespace that it served lost its label',
  ControllerUnresponsive: 'its controller stopped responding',
};

/** `lasting` refusals do not end by themselves: the ring's props do not fit the controller. */
const REFUSALS: Record<RefusalReason, { readonly lasting: boolean; readonly advice: string }> = {
  NoLease: {
    lasting: false,
    advice: "The sidecar did not hold its Lease. If the count rises, see the sidecar's log.",
  },
  NotLeading: {
    lasting: false,
    advice: 'The ring did not hold leaderElectionLease. If the count rises, stop the unsharded controller.',
  },
  NamespaceGaining: {
    lasting: false,
    advice: 'The controller had not read all of a new namespace yet. It retries, so there is nothing to do.',
  },
  NamespaceNotOwned: {
    lasting: true,
    advice:
      "The namespace is not this shard's. Add what the controller reconciles there to resources, or set sidecar.crossNamespaceWrites.",
  },
  ClusterScoped: {
    lasting: true,
    advice: 'If it is safe for every shard to write the resource, add it to sidecar.clusterScopedWrites.',
  },
};

const NAME_THE_LEASE = "set the ring's sidecar.leaderElectionLease to that Lease";
/** Outside the pod's namespace, an election that the ring does not name is refused like any other write. */
const LEASE_REFUSAL = { lasting: true, advice: `If the controller elects its leader there, ${NAME_THE_LEASE}.` };
const isOfLease = (reason: string, last: string) =>
  reason === 'NamespaceNotOwned' && last.split(' ')[1] === resourceId(leases);

const NEWER_REFUSAL = { lasting: true, advice: "This shardctl does not know that reason: see the sidecar's log." };

/** A reason is any text, such as `constructor`. */
const lookUp = <T>(known: Readonly<Record<string, T>>, reason: string): T | undefined =>
  Object.hasOwn(known, reason) ? known[reason] : undefined;

/** Why a shard does no work at all. */
export function stoppageOf(
  shard: string,
  { replace, otherLease, waitingForLeader }: SidecarReport,
): string | undefined {
  if (replace !== undefined) {
    const cause = lookUp(REPLACE_CAUSES, replace) ?? replace;
    return `Pod ${shard} needs replacing: ${cause}. The sharder evicts it; if it stays, delete the pod.`;
  }
  if (otherLease !== undefined) {
    return `The controller of ${shard} seems to elect its leader with Lease ${otherLease}, so it will not lead: ${NAME_THE_LEASE}.`;
  }
  if (waitingForLeader === undefined) return undefined;
  return `${shard} waits for ${waitingForLeader} to give up the controller's leader-election Lease: stop that unsharded replica.`;
}

/** What a shard is waiting for, if anything. */
export function waitOf(shard: string, report: SidecarReport): string | undefined {
  const { gaining, waitingForWatch } = report;
  const gain = `${shard} is gaining ${counted(gaining, 'namespace')}`;
  const wait = waitingForWatch === undefined ? '' : `, and waits for its controller to watch ${waitingForWatch}`;
  return stoppageOf(shard, report) ?? (gaining > 0 ? `${gain}${wait}.` : undefined);
}

/** The writes that these sidecars have refused since they started, by reason, the most first. */
export function refusalsOf(
  reports: Iterable<readonly [shard: string, report: SidecarReport]>,
  isWanted: (last: string) => boolean = () => true,
) {
  const each = [...reports]
    .flatMap(([shard, { refused }]) => Object.entries(refused).map(([reason, seen]) => ({ reason, shard, ...seen })))
    .filter(({ count, last }) => count > 0 && isWanted(last))
    .sort((a, b) => b.count - a.count);
  return each
    .filter((one) => one === each.find(({ reason }) => reason === one.reason))
    .map(({ reason, shard, last }) => ({
      reason,
      count: each.reduce((sum, other) => sum + (other.reason === reason ? other.count : 0), 0),
      example: `${last}, by ${shard}`,
      ...(isOfLease(reason, last) ? LEASE_REFUSAL : (lookUp(REFUSALS, reason) ?? NEWER_REFUSAL)),
    }))
    .sort((a, b) => b.count - a.count);
}

export type Refusal = ReturnType<typeof refusalsOf>[number];

export const describeRefusal = ({ reason, count, example, advice }: Refusal): string =>
  `${counted(count, 'write')} refused as ${reason}, such as ${example}. ${advice}`;
