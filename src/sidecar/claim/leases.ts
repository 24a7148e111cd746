import { SIDECAR_RING } from '../../api/shares/leases';
import type { KubeClient } from '../../kube/client';
import { type HeldLease, takeLease } from '../../kube/election';
import { isConflict, unlessNotFound } from '../../kube/errors';
import { releasedSpec } from '../../kube/lease';
import { type Lease, leases } from '../../kube/resource';
import { type Context, warnOnError } from '../context';

const ATTEMPTS = 3;

/** Writes a shard's Leases in this pod's name, with the sidecar's report on them. */
export class PodLeases {
  constructor(
    private readonly context: Context,
    private readonly client: KubeClient,
    private readonly annotations: () => Record<string, string>,
  ) {}

  read(name: string): Promise<Lease | undefined> {
    return unlessNotFound(this.client.get(leases, { namespace: this.context.settings.namespace, name }));
  }

  isOurs(lease: Lease | undefined): lease is Lease {
    return lease?.spec?.holderIdentity === this.context.settings.podUid;
  }

  /** Rejects with a conflict unless the Lease is still as it was read. */
  async take(name: string, read: Lease | undefined): Promise<HeldLease> {
    const { clock, settings } = this.context;
    const held = await takeLease(this.client, read, {
      clock,
      namespace: settings.namespace,
      name,
      identity: settings.podUid,
      labels: { [SIDECAR_RING]: settings.ring },
      annotations: this.annotations(),
      durationSeconds: settings.leaseDurationSeconds,
      // It may have been lengthened for the controller.
      statedSeconds: this.isOurs(read) ? read.spec?.leaseDurationSeconds : undefined,
      onError: warnOnError(this.context, "a request for the shard's Lease failed"),
    });
    held.annotate(this.annotations);
    return held;
  }

  /** Also for a Lease that could not be renewed in time. If this fails, the Lease runs out. */
  async release(name: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        const lease = await this.read(name);
        if (!this.isOurs(lease)) return;
        const metadata = { ...lease.metadata, annotations: { ...lease.metadata.annotations, ...this.annotations() } };
        const released = { metadata, spec: releasedSpec(lease.spec, this.context.clock.date()) };
        await this.client.replace(leases, released);
        return;
      } catch (error) {
        if (isConflict(error) && attempt < ATTEMPTS) continue;
        warnOnError(this.context, "cannot release the shard's Lease")(error);
        return;
      }
    }
  }
}
