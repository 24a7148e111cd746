import { reportOf } from '../../api/reports/sidecar';
import { SIDECAR_RING, claimName, reservationName } from '../../api/shares/leases';
import type { ShardMap } from '../../api/shares/map';
import type { KubeClient } from '../../kube/client';
import { DURATIONS_UNTIL_FREE, LeaseAges } from '../../kube/lease-ages';
import { type Pod, isEnding, isPodReady, pods, templateOf } from '../../kube/pods';
import { type Lease, leases } from '../../kube/resource';
import type { Context } from '../context';
import type { Claimant, Holder, SeenPod, SeenShard } from './step';

export interface Surveyed {
  readonly us: Claimant;
  /** Those of this pod's workload. */
  readonly shards: readonly SeenShard[];
  readonly leases: ReadonlyMap<string, Lease>;
}

const seenPod = (pod: Pod): SeenPod => ({
  uid: pod.metadata.uid,
  template: templateOf(pod),
  isEnding: isEnding(pod),
  isReady: isPodReady(pod),
});

/** Reads who has the shards of this pod's workload. A cache could lack a holder's pod, and so show its shard as vacant. */
export class Survey {
  private readonly ages: LeaseAges;

  constructor(private readonly context: Context) {
    this.ages = new LeaseAges(Math.max(3000, context.settings.leaseDurationSeconds * 500));
  }

  async read(client: KubeClient, map: ShardMap): Promise<Surveyed> {
    const { clock, settings } = this.context;
    const { namespace, ring, workload, podUid, leaseDurationSeconds } = settings;
    const listed = await client.list(leases, { namespace, labelSelector: `${SIDECAR_RING}=${ring}` });
    const byName = new Map(listed.map((lease) => [lease.metadata.name, lease]));
    const names = Object.keys(map.shards).filter((name) => map.shards[name]?.workload === (workload?.name ?? ring));
    this.ages.observe(clock.now(), [...names.map(claimName), ...names.map(reservationName)], (name) =>
      byName.get(name),
    );
    const all = await client.list(pods, { namespace, labelSelector: workload?.selector });
    const byUid = new Map(all.map((pod) => [pod.metadata.uid, seenPod(pod)]));

    const holderOf = (name: string, durations: number): Holder => {
      const { metadata, spec } = byName.get(name) ?? {};
      return {
        pod: byUid.get(spec?.holderIdentity ?? ''),
        isUs: spec?.holderIdentity === podUid,
        hasRunOut: this.ages.durationsSince(name, leaseDurationSeconds) >= durations,
        report: reportOf(metadata?.annotations),
      };
    };
    const isHeld = (name: string) => !!byName.get(name)?.spec?.holderIdentity;
    const owners = [...map.shares.buckets.values()].flat();
    const shards = names.map((name): SeenShard => {
      const [claim, reservation] = [claimName(name), reservationName(name)];
      return {
        name,
        buckets: owners.filter((owner) => owner === name).length,
        // The sharder creates it with the shard, so one that is missing was deleted, perhaps under its holder.
        claim: isHeld(claim) || !byName.has(claim) ? holderOf(claim, DURATIONS_UNTIL_FREE) : undefined,
        reservation: isHeld(reservation) ? holderOf(reservation, 1) : undefined,
      };
    });
    return {
      us: { template: byUid.get(podUid)?.template, follows: workload?.follows ?? false },
      shards,
      leases: byName,
    };
  }
}
