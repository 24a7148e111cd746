/** A controller's requests for one Lease. What the sidecar lets pass goes to the ring's store. */
import { heldSpec, releasedSpec } from '../../src/kube/lease';
import type { Lease, ObjectRef } from '../../src/kube/resource';
import type { Clock } from '../../src/runtime/clock';
import type { Ring, RingPod } from './ring';

export class LeaseClient {
  /** Whether its last try as a candidate won. */
  leads = false;
  isStopped = false;
  private readVersion: string | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly ring: Ring,
    private readonly pod: RingPod,
    private readonly ref: ObjectRef,
    private readonly seconds = 15,
  ) {}

  async read(): Promise<Lease | string | undefined> {
    const answer = await this.pod.sidecar.elections.read(this.ref);
    const stored = this.ring.store.get('leases', this.ref);
    this.readVersion = stored?.metadata.resourceVersion;
    return answer === 'Pass' ? stored : answer;
  }

  /** Whoever held it when it was last read. Resolves with "Granted", or with why not. */
  take(): Promise<string> {
    return this.write(heldSpec(undefined, this.pod.ref.name, this.seconds, this.clock.date()));
  }

  release(): Promise<string> {
    return this.write(releasedSpec(undefined, this.clock.date()));
  }

  /** Takes or renews it every 2 s, unless another holder has changed it within its duration. */
  stand(): this {
    void this.keepStanding();
    return this;
  }

  private async keepStanding(): Promise<void> {
    const { clock, pod } = this;
    for (let [seen, seenAt] = ['', 0]; !this.isStopped; await clock.sleep(2000)) {
      const lease = await this.read();
      const spec = typeof lease === 'string' ? { holderIdentity: lease, leaseDurationSeconds: 1e9 } : lease?.spec;
      if (JSON.stringify(spec) !== seen) [seen, seenAt] = [JSON.stringify(spec), clock.now()];
      const isOthers = spec?.holderIdentity && spec.holderIdentity !== pod.ref.name;
      const isOpen = !isOthers || clock.now() - seenAt >= spec.leaseDurationSeconds! * 1000;
      this.leads = isOpen && (await this.take()) === 'Granted';
    }
  }

  private async write(spec: NonNullable<Lease['spec']>): Promise<string> {
    const { ref, ring } = this;
    const answer = await this.pod.sidecar.elections.write(ref, { verb: 'update', spec });
    if (answer !== 'Pass') return typeof answer === 'string' ? answer : 'Granted';
    const stored = ring.store.get('leases', ref);
    if (spec.holderIdentity && stored?.metadata.resourceVersion !== this.readVersion) return 'Conflict';
    if (stored) ring.store.patch('leases', ref, { spec });
    else ring.store.create('leases', { metadata: ref, spec });
    return 'Granted';
  }
}
