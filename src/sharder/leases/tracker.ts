import { EventEmitter } from 'node:events';
import { RING_LABEL } from '../../api/labels';
import type { ResolvedRing } from '../../api/ring/resolved';
import { type HeldLease, leaseTiming } from '../../kube/election';
import { hasCode, unlessNotFound } from '../../kube/errors';
import type { Informer } from '../../kube/informer';
import { type Lease, type ObjectRef, keyOf, leases } from '../../kube/resource';
import {
  type ConnectedPeriod,
  LONGEST_LEASE_MS,
  type ObservedLease,
  connectedMsSince,
  observeLease,
  shardLease,
} from '../../membership/lease-state';
import { type DeletedLease, Membership } from '../../membership/membership';
import { type Runnable, listen, runAll } from '../../runtime/runnable';
import type { Context } from '../context';

interface Entry {
  readonly stored: Lease;
  readonly observed: ObservedLease;
  /** Versions that our own writes replaced, which the watch may yet deliver. */
  readonly replaced: readonly string[];
}

type LeaseRef = ObjectRef & { readonly resourceVersion?: string };

/** Until the shard is surely dead, with time to spare for outages. */
const REMEMBER_DELETED_MS = 3 * LONGEST_LEASE_MS;
/** In renewals of the leader's own Lease: one may be missed before it counts as an outage. */
const LONGEST_GAP = 2.5;

/** The shard Leases of all rings, with when the leader saw each one change: by the watch, or by writing it. */
export class LeaseTracker implements Runnable {
  /** One of the ring's Leases has come, gone, changed holder or been cordoned. A renewal does not count. */
  readonly events = new EventEmitter<{ change: [ring: string] }>().setMaxListeners(0);
  private readonly entries = new Map<string, Entry>();
  private readonly deleted = new Map<string, DeletedLease>();
  /** By uid. */
  private readonly deletedByUs = new Set<string>();
  private period: ConnectedPeriod;

  constructor(
    private readonly context: Context,
    private readonly informer: Informer<Lease>,
    private readonly leaderLease: HeldLease,
  ) {
    const now = context.clock.now();
    this.period = { since: now, until: now, longestEarlierMs: 0 };
  }

  run(signal: AbortSignal): Promise<void> {
    for (const lease of this.informer.values()) this.observe(lease, []);
    this.informer.relist();
    return runAll(signal, [
      listen(this.informer.events, 'change', (key, current) => this.update(key, current)),
      listen(this.leaderLease.events, 'renewed', () => this.extendPeriod()),
    ]);
  }

  membershipOf({ name, members, pools, removedPools, sharding }: ResolvedRing): Membership {
    const observed = [...this.entries.values()].map((entry) => entry.observed).filter(({ ring }) => ring === name);
    const deleted = [...this.deleted.values()].filter(({ ring }) => ring === name);
    const rules = { namespace: members?.namespace, rejoinMs: sharding.rejoinSeconds * 1000, pools, removedPools };
    return new Membership(observed, deleted, rules, this.period);
  }

  stored(ref: ObjectRef): Lease | undefined {
    return this.entries.get(keyOf(ref))?.stored;
  }

  /** Creates the Lease, or replaces the version that it names. */
  async write(lease: { readonly metadata: LeaseRef }): Promise<void> {
    const { client } = this.context;
    const { resourceVersion } = lease.metadata;
    const request = resourceVersion ? client.replace(leases, lease) : client.create(leases, lease);
    const written = await this.catchingUp(lease.metadata, request);
    const entry = this.entries.get(keyOf(lease.metadata));
    // Otherwise the watch was faster.
    if (entry?.stored.metadata.resourceVersion === resourceVersion) {
      this.observe(written, [...(entry?.replaced ?? []), ...(resourceVersion ? [resourceVersion] : [])]);
    }
  }

  async delete({ metadata }: Lease): Promise<void> {
    this.deletedByUs.add(metadata.uid);
    try {
      await this.catchingUp(metadata, this.context.client.delete(leases, metadata));
    } catch (error) {
      this.deletedByUs.delete(metadata.uid);
      throw error;
    }
  }

  /** Our own renewals prove that a healthy shard could have renewed too. After a gap in them, Leases age from zero. */
  private extendPeriod(): void {
    if (!this.informer.connected) return;
    const { clock, config } = this.context;
    const { period } = this;
    const now = clock.now();
    if (now - period.until <= LONGEST_GAP * leaseTiming(config.leaseDurationSeconds).retryMs) {
      this.period = { ...period, until: now };
      return;
    }
    for (const [key, lease] of this.deleted) {
      const missingEarlierMs = Math.max(lease.missingEarlierMs, connectedMsSince(lease.deletedAt, period));
      this.deleted.set(key, { ...lease, missingEarlierMs });
    }
    const longestEarlierMs = Math.max(period.longestEarlierMs, period.until - period.since);
    this.period = { since: now, until: now, longestEarlierMs };
  }

  private async catchingUp<T>(ref: LeaseRef, write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (hasCode(error, 404, 409)) await this.readAgain(ref);
      throw error;
    }
  }

  /** A conflict means that our copy of this one Lease is old. All are listed again only if the watch is to blame. */
  private async readAgain(ref: LeaseRef): Promise<void> {
    const key = keyOf(ref);
    const before = this.entries.get(key);
    const read = await unlessNotFound(this.context.client.get(leases, ref));
    const actual = read?.metadata.labels?.[RING_LABEL] === undefined ? undefined : read;
    // Otherwise the watch was faster.
    if (this.entries.get(key) === before) this.update(key, actual);
    if (actual?.metadata.resourceVersion !== this.informer.get(key)?.metadata.resourceVersion) this.informer.relist();
  }

  private update(key: string, current: Lease | undefined): void {
    const entry = this.entries.get(key);
    if (current) {
      if (!entry?.replaced.includes(current.metadata.resourceVersion)) this.observe(current, []);
    } else if (entry) {
      this.entries.delete(key);
      if (!this.deletedByUs.delete(entry.stored.metadata.uid)) this.noteDeleted(key, entry.observed);
      this.events.emit('change', entry.observed.ring);
    }
  }

  private observe(stored: Lease, replaced: readonly string[]): void {
    const key = keyOf(stored.metadata);
    const previous = this.entries.get(key)?.observed;
    const observed = observeLease(previous, shardLease(stored), this.context.clock.now());
    this.entries.set(key, { stored, observed, replaced });
    if (previous && previous.ring !== observed.ring) this.noteDeleted(key, previous);
    else if (this.deleted.get(key)?.ring === observed.ring) this.deleted.delete(key);
    const hasChanged = (['holder', 'foundExpired', 'cordon'] as const).some((key) => previous?.[key] !== observed[key]);
    if (hasChanged) this.events.emit('change', observed.ring);
  }

  private noteDeleted(key: string, { ring, namespace, name, shardsDurationMs }: ObservedLease): void {
    const now = this.context.clock.now();
    for (const [old, { deletedAt }] of this.deleted)
      if (now - deletedAt > REMEMBER_DELETED_MS) this.deleted.delete(old);
    this.deleted.set(key, { ring, namespace, name, shardsDurationMs, deletedAt: now, missingEarlierMs: 0 });
  }
}
