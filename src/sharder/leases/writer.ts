import { RING_LABEL, SHARDER_HOLDER, STATE_LABEL } from '../../api/labels';
import { heldSpec, releasedSpec } from '../../kube/lease';
import type { Lease, ObjectRef } from '../../kube/resource';
import type { LeaseState } from '../../membership/lease-state';
import type { Context } from '../context';
import type { LeaseTracker } from './tracker';

/** The writes to one ring's shard Leases. Each is conditional on the version that it is given. */
export class LeaseWriter {
  /** How long a taken Lease lasts. It must outlast the election of the next leader. */
  readonly holdMs: number;
  private readonly writing = new Map<string, Promise<void>>();

  constructor(
    private readonly context: Context,
    private readonly ring: string,
    private readonly tracker: LeaseTracker,
  ) {
    this.holdMs = Math.max(30, 2 * context.config.leaseDurationSeconds) * 1000;
  }

  /** The write to this shard's Lease that is under way. Start no other meanwhile. */
  underWay(shard: string): Promise<void> | undefined {
    return this.writing.get(shard);
  }

  exclusively(shard: string, write: () => Promise<void>): Promise<void> {
    const underWay = write().finally(() => this.writing.delete(shard));
    this.writing.set(shard, underWay);
    return underWay;
  }

  /** Takes, renews or, without `stored`, creates the Lease in the sharder's name. */
  async take({ namespace, name }: ObjectRef, stored: Lease | undefined): Promise<void> {
    const { clock, log } = this.context;
    const labels = { ...stored?.metadata.labels, [RING_LABEL]: this.ring, [STATE_LABEL]: 'dead' };
    const lease = {
      metadata: { ...stored?.metadata, namespace, name, labels },
      spec: heldSpec(stored?.spec, SHARDER_HOLDER, this.holdMs / 1000, clock.date()),
    };
    await this.tracker.write(lease);
    if (stored?.spec?.holderIdentity !== SHARDER_HOLDER) log.info({ shard: name }, "took a dead shard's Lease");
  }

  release(stored: Lease): Promise<void> {
    return this.label({ ...stored, spec: releasedSpec(stored.spec, this.context.clock.date()) }, 'dead');
  }

  async label(lease: Lease, state: LeaseState): Promise<void> {
    const { name, labels } = lease.metadata;
    const labelled = { ...lease, metadata: { ...lease.metadata, labels: { ...labels, [STATE_LABEL]: state } } };
    await this.tracker.write(labelled);
    if (labels?.[STATE_LABEL] !== state) this.context.log.info({ shard: name, state }, 'a shard changed state');
  }
}
