/**
 * How a pod gets its shard without the sharder.
 *
 *     reserve a shard → wait until it is free → claim it → check the view against the map → hold it
 *
 * A reservation only keeps two pods from waiting for one shard. All safety is in the claim.
 */
import type { SidecarReport } from '../../api/reports/sidecar';

export interface SeenPod {
  readonly uid: string;
  readonly template: string | undefined;
  readonly isEnding: boolean;
  readonly isReady: boolean;
}

/** Who has one of a shard's Leases. */
export interface Holder {
  /** Undefined if the pod has gone, or the Lease itself has. The process may still run. */
  readonly pod: SeenPod | undefined;
  readonly isUs: boolean;
  readonly hasRunOut: boolean;
  readonly report: SidecarReport | undefined;
}

export interface SeenShard {
  readonly name: string;
  readonly buckets: number;
  readonly claim: Holder | undefined;
  readonly reservation: Holder | undefined;
}

export interface Claimant {
  readonly template: string | undefined;
  /** Its workload's rollouts start a new pod beside an old one. */
  readonly follows: boolean;
}

const isLeaving = (holder: Holder | undefined): boolean =>
  !holder?.pod || holder.pod.isEnding || holder.hasRunOut || holder.report?.controller === 'Unresponsive';

/** The shard needs another pod, although its last pod may still be ending. */
const isVacant = ({ claim }: SeenShard): boolean => isLeaving(claim) || claim?.isUs === true;

/** The pod that a rollout is to replace with this one. */
export function predecessorIn({ claim }: SeenShard, us: Claimant): SeenPod | undefined {
  return us.follows && !isLeaving(claim) && claim?.pod?.template !== us.template ? claim?.pod : undefined;
}

/** The vacant shard with the largest share, or else one to follow. Undefined if the pod has to wait. */
export function shardToReserve(shards: readonly SeenShard[], us: Claimant): SeenShard | undefined {
  const isOpen = (shard: SeenShard) => {
    const { reservation } = shard;
    // A broken release must not keep a working pod from a shard that has none.
    const isBroken = reservation?.report?.controller === 'Crashing' && reservation.pod?.template !== us.template;
    return isLeaving(reservation) || (isBroken && isVacant(shard));
  };
  const open = shards.filter(isOpen).sort((a, b) => b.buckets - a.buckets);
  return (
    shards.find(({ reservation }) => reservation?.isUs) ??
    open.find(isVacant) ??
    open.find((shard) => predecessorIn(shard, us))
  );
}

/** A pod that is ending or gone may still be writing, so only a release or the Lease's age frees a shard. */
export const isFree = ({ claim }: SeenShard): boolean => !claim || claim.isUs || claim.hasRunOut;

/** A follower takes over only once the pods before it have shown that this release works. */
export function hasReleaseWorked(others: readonly SeenShard[], us: Claimant): boolean {
  const isUpdated = (holder: Holder | undefined) => !isLeaving(holder) && holder?.pod?.template === us.template;
  return others.every((shard) =>
    isUpdated(shard.claim)
      ? shard.claim?.report?.controller === 'AtWork'
      : !(isVacant(shard) && isUpdated(shard.reservation)),
  );
}
