/** A shard's state, and in words why it is not at work. */
import { NOT_CALLING } from '../../api/reports/advice';
import type { SidecarReport } from '../../api/reports/sidecar';
import type { ShardState } from '../../api/ring/shard-status';
import { quote } from '../../api/validation';
import { type Pod, isEnding } from '../../kube/pods';

/** The pod that has one of a shard's Leases. */
export interface Holder {
  /** Undefined once it has gone. */
  readonly pod: Pod | undefined;
  readonly report: SidecarReport | undefined;
  /** Its view is the shard's share. */
  readonly isCurrent: boolean;
  readonly isOverdue: boolean;
}

/** @param obstacle - why its workload lacks a pod, if that is known */
export function stateOf(
  claim: Holder | undefined,
  reservation: Holder | undefined,
  obstacle = 'it has no pod',
): { state: ShardState; message: string | undefined } {
  const { report } = claim ?? reservation ?? {};
  if (!claim && !reservation) return { state: 'Vacant', message: obstacle };
  const pod = `pod ${report?.pod ?? 'unknown'}`;
  if (claim?.isOverdue) return { state: 'Lost', message: `${pod} has stopped renewing its Lease` };
  if (claim && (!claim.pod || isEnding(claim.pod))) return { state: 'Restarting', message: `${pod} is ending` };
  if (claim && !claim.isCurrent) return { state: 'Restarting', message: `${pod} has to restart with a new share` };
  if (claim && report?.controller === 'AtWork') return { state: 'AtWork', message: undefined };
  const isCrashing = report?.controller === 'Crashing';
  const wait = claim && !isCrashing ? waitOf(report) : undefined;
  if (wait) return { state: 'WaitingForLeader', message: wait };
  return { state: isCrashing ? 'Crashing' : 'Starting', message: `the controller of ${pod} ${whyNotAtWork(report)}` };
}

/** Also for a controller that is at work, if it has several elections. */
export function waitOf(report: SidecarReport | undefined): string | undefined {
  if (!report?.waitingForLeader) return undefined;
  const { holder, lease } = report.waitingForLeader;
  return (
    `pod ${report.pod} waits for ${quote(holder)} to give up Lease ${lease}. If that lasts, stop the unsharded replica, ` +
    'or add the name to sidecar.passedLeases if the Lease is no election'
  );
}

export function whyNotAtWork(report: SidecarReport | undefined): string {
  switch (report?.controller) {
    case 'Crashing':
      return `keeps crashing${afterRefusal(report)}`;
    case 'NotCalling':
      return NOT_CALLING;
    case 'NotElecting':
      return (
        'has not asked to lead, although the ring says that it elects a leader: turn its leader election on, or leave ' +
        'out sidecar.electsLeader and sidecar.leaderElectionLease'
      );
    case 'StandingBy':
      return 'waits to lead';
    case 'NotWatching':
      return (
        "watches none of the ring's main resources: check their names and its permissions, and turn off any " +
        'election of its own that is not by a Lease'
      );
    default:
      return `is not ready${afterRefusal(report)}`;
  }
}

/** Many controllers write something as they start, and give up if they cannot. */
function afterRefusal(report: SidecarReport | undefined): string {
  const write = report?.refusedAtStart;
  if (write === undefined) return '';
  const list = write.includes(' in ') ? 'sharedWrites' : 'clusterScopedWrites';
  return `, and may not ${write}: if every replica has to do that, add it to sidecar.${list}`;
}
