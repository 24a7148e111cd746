import { type SidecarSpec, ringHolder } from '../../api/ring/sidecar';
import { unlessNotFound } from '../../kube/errors';
import { leases } from '../../kube/resource';
import type { Context } from '../context';

/** Longer than any controller that we know of takes between two renewals. */
const LOOKING_MS = 30_000;
const POLL_MS = 1000;

/** Finds out whether shards may get their shares while unsharded replicas are left. */
export class Originals {
  private look: { since: number; readAt: number; spec?: string; renewedAt?: number } | undefined;

  constructor(
    private readonly context: Context,
    private readonly ring: string,
    private readonly spec: SidecarSpec,
  ) {}

  /**
   * Shards may get their shares if an unsharded replica is seen to renew the controller's Lease, which the shards then
   * wait for. A name in the ring is not enough: it may be wrong, or the election may be off.
   */
  async mayInstall(areLeft: boolean): Promise<boolean | undefined> {
    const { client, clock } = this.context;
    const ref = this.spec.leaderElectionLease;
    if (!areLeft) this.look = undefined;
    if (!areLeft || !ref) return !areLeft;
    const now = clock.now();
    const look = (this.look ??= { since: now, readAt: -Infinity });
    if (look.renewedAt !== undefined) return true;
    if (now - look.readAt >= POLL_MS) {
      const { holderIdentity, renewTime } = (await unlessNotFound(client.get(leases, ref)))?.spec ?? {};
      const spec = `${holderIdentity} ${renewTime}`;
      const isOthers = !!holderIdentity && holderIdentity !== ringHolder(this.ring);
      if (isOthers && look.spec !== undefined && look.spec !== spec) look.renewedAt = now;
      Object.assign(look, { spec, readAt: now });
    }
    return look.renewedAt !== undefined || (now - look.since < LOOKING_MS ? undefined : false);
  }
}
