/** What the sidecars have refused, and what a user can do about it. A pod wrote every text in a report. */
import type { RefusalReason, SidecarReport } from '../../api/reports/sidecar';
import { resourceId } from '../../api/ring/schema';
import { leases } from '../../kube/resource';
import { counted } from '../terminal';

/** `lasting` refusals do not end by themselves: the ring's props do not fit the controller. */
const REFUSALS: Record<RefusalReason, { readonly lasting: boolean; readonly advice: string }> = {
  NoLease: {
    lasting: false,
    advice: "The sidecar did not hold its shard. If the count rises, see the sidecar's log.",
  },
  NotLeading: {
    lasting: false,
    advice: 'The ring did not hold leaderElectionLease. If the count rises, stop the unsharded controller.',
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
const adviceFor = (reason: string) =>
  Object.hasOwn(REFUSALS, reason) ? REFUSALS[reason as RefusalReason] : NEWER_REFUSAL;

/** Undefined unless the controller seems to elect with a Lease that the ring does not name. */
export function describeOtherLease(report: SidecarReport | undefined): string | undefined {
  if (report?.otherLease === undefined) return undefined;
  return `The controller of ${report.pod} seems to elect its leader with Lease ${report.otherLease}, so it will not lead: ${NAME_THE_LEASE}.`;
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
      ...(isOfLease(reason, last) ? LEASE_REFUSAL : adviceFor(reason)),
    }))
    .sort((a, b) => b.count - a.count);
}

/** A report keeps one example of each reason, so these are not all that were refused there. */
export const refusalsIn = (reports: ReadonlyMap<string, SidecarReport>, namespace: string) =>
  refusalsOf(reports, (last) => last.endsWith(` in ${namespace}`));

export type Refusal = ReturnType<typeof refusalsOf>[number];

export const describeRefusal = ({ reason, count, example, advice }: Refusal): string =>
  `${counted(count, 'write')} refused as ${reason}, such as ${example}. ${advice}`;
