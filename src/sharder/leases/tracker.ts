import { type ClearView, type TimedLease, observeLease } from '../../membership/lease-state';
import { Membership, type VanishedLease } from '../../membership/membership';
import { type Tenure, leaseTiming } from '../../kube/election';
import { hasCode } from '../../kube/errors';
import type { Informer } from '../../kube/informer';
import { type Lease, type ObjectRef, keyOf, leases } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import { monotonicNow } from '../../runtime/clock';
import type { Context } from '../context';
import { leaseRecord } from '../lease-record';
import type { Ring } from '../rings/catalog';

interface Entry {
  readonly stored: Lease;
  readonly timed: TimedLease;
  /** Versions that our own writes replaced, which the watch may yet deliver. */
  readonly replaced: readonly string[];
}

const REMEMBER_VANISHED_MS = 3_600_000;

/** All shard Leases with when the leader saw them change, kept current by the watch and by its own writes. */
export class LeaseLedger {
  private readonly entries = new Map<string, Entry>();
  private readonly vanished = new Map<string, VanishedLease>();
  private readonly deletedByUs = new Set<string>();
  private readonly listeners = new Set<(ring: string) => void>();
  private clearView: ClearView;

  constructor(
    private readonly context: Context,
    private readonly informer: Informer<Lease>,
    tenure: Tenure,
  ) {
    const now = monotonicNow();
    this.clearView = { since: now, until: now };
    for (const lease of informer.values()) this.observe(lease, []);
    informer.onChange((key, current) => this.onWatched(key, current), context.signal);
    informer.relist();

    // Our own renewals prove that a healthy shard could have renewed too. A gap in them starts every clock again.
    const longestGapMs = 2.5 * leaseTiming(context.config.leaseDurationSeconds).retryMs;
    tenure.onRenewed(() => {
      const until = monotonicNow();
      const unbroken = informer.connected && until - this.clearView.until <= longestGapMs;
      this.clearView = { since: unbroken ? this.clearView.since : until, until };
    });
  }

  get view(): ClearView {
    return this.clearView;
  }

  membershipOf({ name, members, sharding }: Ring): Membership {
    const timed = [...this.entries.values()].map((entry) => entry.timed).filter(({ ring }) => ring === name);
    const vanished = [...this.vanished.values()].filter(({ ring }) => ring === name);
    const rules = { namespace: members?.namespace, rejoinMs: sharding.rejoinSeconds * 1000 };
    return new Membership(timed, vanished, rules, this.clearView);
  }

  stored(ref: ObjectRef): Lease | undefined {
    return this.entries.get(keyOf(ref))?.stored;
  }

  /** Reports a ring when one of its Leases comes, goes or changes hands, but not on a renewal. */
  onChange(listener: (ring: string) => void, until: AbortSignal): void {
    this.listeners.add(listener);
    onAbort(until, () => this.listeners.delete(listener));
  }

  /** Creates the Lease, or replaces the version that it names. */
  async write(lease: { readonly metadata: ObjectRef & { readonly resourceVersion?: string } }): Promise<void> {
    const { client } = this.context;
    const { resourceVersion } = lease.metadata;
    const written = await this.conditionally(
      resourceVersion ? client.replace(leases, lease) : client.create(leases, lease),
    );
    const entry = this.entries.get(keyOf(lease.metadata));
    // Otherwise the watch was faster.
    if (entry?.stored.metadata.resourceVersion === resourceVersion) {
      this.observe(written, [...(entry?.replaced ?? []), ...(resourceVersion ? [resourceVersion] : [])]);
    }
  }

  async delete({ metadata }: Lease): Promise<void> {
    this.deletedByUs.add(metadata.uid);
    try {
      await this.conditionally(this.context.client.delete(leases, metadata));
    } catch (error) {
      this.deletedByUs.delete(metadata.uid);
      throw error;
    }
  }

  private async conditionally<T>(write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (hasCode(error, 404, 409)) this.informer.relist();
      throw error;
    }
  }

  private onWatched(key: string, current: Lease | undefined): void {
    const entry = this.entries.get(key);
    if (current) {
      if (!entry?.replaced.includes(current.metadata.resourceVersion)) this.observe(current, []);
    } else if (entry) {
      this.entries.delete(key);
      if (!this.deletedByUs.delete(entry.stored.metadata.uid)) this.noteVanished(key, entry.timed);
      this.notify(entry.timed.ring);
    }
  }

  private observe(stored: Lease, replaced: readonly string[]): void {
    const key = keyOf(stored.metadata);
    const record = leaseRecord(stored);
    const previous = this.entries.get(key)?.timed;
    const timed = observeLease(previous, record, monotonicNow());
    this.entries.set(key, { stored, timed, replaced });
    if (previous && previous.ring !== record.ring) this.noteVanished(key, previous);
    else if (this.vanished.get(key)?.ring === record.ring) this.vanished.delete(key);
    if (previous?.holder !== timed.holder || previous.lapsed !== timed.lapsed) this.notify(timed.ring);
  }

  private noteVanished(key: string, { ring, namespace, name, durationMs }: TimedLease): void {
    const now = monotonicNow();
    for (const [old, { vanishedAt }] of this.vanished)
      if (now - vanishedAt > REMEMBER_VANISHED_MS) this.vanished.delete(old);
    this.vanished.set(key, { ring, namespace, name, durationMs, vanishedAt: now });
  }

  private notify(ring: string): void {
    for (const listener of this.listeners) listener(ring);
  }
}
