/** A shard's state, and in words why it is not at work. */
import { NOT_CALLING } from '../../api/reports/advice';
import type { SidecarReport } from '../../api/reports/sidecar';
import { quote } from '../../api/validation';
import { isEnding } from '../../kube/pods';
import type { Holder, Shard } from './shards';

/** @param obstacle - why its workload lacks a pod, if that is known */
export function stateOf(
  claim: Holder | undefined,
  reservation: Holder | undefined,
  obstacle = 'it has no pod',
): Pick<Shard, 'state' | 'message'> {
  const { report } = claim ?? reservation ?? {};
  if (!claim && !reservation) return { state: 'Vacant', message: obstacle };
  const pod = `pod ${report?.pod ?? 'unknown'}`;
  if (claim?.isOverdue) return { state: 'Lost', message: `${pod} has stopped renewing its Lease` };
  if (claim && (!claim.pod || isEnding(claim.pod))) return { state: 'Restarting', message: `${pod} is ending` };
  if (claim && !claim.isCurrent) return { state: 'Restarting', message: `${pod} has to restart with a new share` };
  if (claim && report?.controller === 'AtWork') return { state: 'AtWork', message: undefined };
  const isCrashing = report?.controller === 'Crashing';
  if (claim && report?.waitingForLeader && !isCrashing) {
    const { holder, lease } = report.waitingForLeader;
    const message =
      `${pod} waits for ${quote(holder)} to give up Lease ${lease}. If that is an unsharded replica, stop it. If it is ` +
      'another shard and this lasts, name the Lease in sidecar.leaderElectionLease';
    return { state: 'WaitingForLeader', message };
  }
  return { state: isCrashing ? 'Crashing' : 'Starting', message: `the controller of ${pod} ${whyNotAtWork(report)}` };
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
  const refusal = Object.values(report?.refused ?? {}).find(({ goesOn }) => goesOn);
  if (!refusal) return '';
  const list = refusal.last.includes(' in ') ? 'sharedWrites' : 'clusterScopedWrites';
  return `, and may not ${refusal.last}: if every replica has to do that, add it to sidecar.${list}`;
}
