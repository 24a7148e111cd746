import { RING_LABEL, SIDECAR_REPORT_ANNOTATION } from '../../api/labels';
import { loadAnnotation } from '../../api/reports/load';
import { type SidecarReport, reportOf } from '../../api/reports/sidecar';
import { type HeldLease, acquireLease, leaseTiming } from '../../kube/election';
import { isConflict, unlessNotFound } from '../../kube/errors';
import { releasedSpec } from '../../kube/lease';
import { type Lease, type ObjectRef, leases } from '../../kube/resource';
import type { RateMeter } from '../../runtime/rate-meter';
import { type Context, warnOnError } from '../context';

const ATTEMPTS = 3;

/** The Lease that makes this pod a shard. It also carries the sidecar's report, and its load. */
export class ShardLease {
  private readonly ref: Required<ObjectRef>;
  private last: HeldLease | undefined;

  constructor(
    private readonly context: Context,
    private readonly report: () => SidecarReport,
    private readonly load: RateMeter,
  ) {
    this.ref = { namespace: context.settings.namespace, name: context.settings.shard };
  }

  /**
   * Resolves with nothing if the signal aborts first.
   * @param onTaken - called before any write, if somebody else has held the Lease since this sidecar last did
   */
  async acquire(signal: AbortSignal, onTaken: () => void): Promise<HeldLease | undefined> {
    const { client, clock, settings } = this.context;
    const election = {
      ...this.ref,
      clock,
      identity: settings.shard,
      labels: { [RING_LABEL]: settings.ring },
      annotations: this.annotations(),
      durationSeconds: settings.leaseDurationSeconds,
      statedSeconds: this.last?.spec?.leaseDurationSeconds,
      isNamesakes: this.isNamesakes,
      onError: warnOnError(this.context, "a request for the shard's Lease failed"),
      onRead: (lease: Lease | undefined) => {
        if (lease && this.wasTaken(lease)) onTaken();
      },
    };
    const held = await acquireLease(client, election, signal);
    held?.annotate(() => this.annotations());
    this.last = held ?? this.last;
    return held;
  }

  /** For a sidecar that no longer renews: brings the report up to date, and leaves the Lease to age. */
  writeReport(): Promise<void> {
    return this.update((lease) => lease ?? { spec: this.released(undefined) });
  }

  /** Lets the namespaces move at once. Call it only when the controller has stopped, and its writes have ended. */
  release(): Promise<void> {
    return this.update((lease) =>
      lease?.spec?.holderIdentity === this.ref.name ? { spec: this.released(lease.spec) } : undefined,
    );
  }

  /** When a StatefulSet's pod is deleted by force, the next one of that name starts while the old one may still run. */
  private readonly isNamesakes = ({ metadata, spec }: Lease): boolean => {
    const { podUid } = this.context.settings;
    return spec?.holderIdentity === this.ref.name && (reportOf(metadata.annotations)?.podUid ?? podUid) !== podUid;
  };

  /** With no shard to fail over to, the sharder releases a Lease without taking it, which is no transition. */
  private wasTaken(lease: Lease): boolean {
    const { spec } = lease;
    if (!this.last) return false;
    if (spec?.holderIdentity === this.ref.name) return this.isNamesakes(lease);
    return !!spec?.holderIdentity || spec?.leaseTransitions !== this.last.spec?.leaseTransitions;
  }

  private released(spec: Lease['spec']): Lease['spec'] {
    return releasedSpec(spec, this.context.clock.date());
  }

  private annotations(): Record<string, string> {
    return { [SIDECAR_REPORT_ANNOTATION]: JSON.stringify(this.report()), ...loadAnnotation(this.load.lastPeriod()) };
  }

  /** Writes the spec that `change` returns, with the report. A failure is logged. */
  private async update(change: (lease: Lease | undefined) => Pick<Lease, 'spec'> | undefined): Promise<void> {
    const { settings } = this.context;
    const client = this.context.client.scoped({ timeoutMs: leaseTiming(settings.leaseDurationSeconds).retryMs * 2 });
    for (let attempt = 1; ; attempt++) {
      try {
        const lease = await unlessNotFound(client.get(leases, this.ref));
        const changed = change(lease);
        if (!changed || (lease && this.isNamesakes(lease))) return;
        const labels = { ...lease?.metadata.labels, [RING_LABEL]: settings.ring };
        const annotations = { ...lease?.metadata.annotations, ...this.annotations() };
        const written = { metadata: { ...lease?.metadata, ...this.ref, labels, annotations }, spec: changed.spec };
        await (lease ? client.replace(leases, written) : client.create(leases, written));
        return;
      } catch (error) {
        if (isConflict(error) && attempt < ATTEMPTS) continue;
        warnOnError(this.context, "cannot write the shard's Lease")(error);
        return;
      }
    }
  }
}
