import { RING_LABEL, SHARDER_HOLDER, STATE_LABEL } from '../../api/labels';
import { dnsSubdomain } from '../../api/names';
import {
  type LeaseNeeds,
  type LeaseState,
  type TimedLease,
  isTaken,
  leaseState,
  nextLeaseWrite,
} from '../../membership/lease-state';
import { type Membership, isLive } from '../../membership/membership';
import { CONFIRM_AFTER_MS } from '../namespaces/step';
import { hasCode, isConflict, messageOf } from '../../kube/errors';
import { heldSpec, releasedSpec } from '../../kube/lease';
import { type Lease, type ObjectRef, keyOf, leases } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, warnOnError } from '../context';
import type { Ring } from '../rings/catalog';
import type { LeaseLedger } from './tracker';

/** A dead shard's Lease is not ours, or no longer: the pass must look again. */
export class FenceLostError extends Error {}

interface Fence {
  readonly takenAt: number;
  /** There is no Lease to hold, as no shard of this name could create one where we would see it. */
  readonly nominal: boolean;
}

/**
 * Writes a ring's shard Leases: labels them with their state, deletes orphans, and holds a dead shard's Lease as a
 * fence while its namespaces move, so that a restarted pod of the same name cannot resume work in the middle.
 */
export class LeaseKeeper {
  private readonly fences = new Map<string, Fence>();
  /** For each shard, the namespaces, or under the Object key the objects, that need its fence. */
  private readonly claims = new Map<string, Set<string>>();
  private readonly neededAt = new Map<string, number>();
  /** The last look for a fenced shard's objects, which comes before its Lease is let go. */
  private readonly searches = new Map<string, 'running' | 'done'>();
  private readonly writing = new Map<string, Promise<void>>();
  private readonly fenceMs: number;

  constructor(
    private readonly context: Context,
    private readonly ring: Ring,
    private readonly ledger: LeaseLedger,
    private readonly membership: () => Membership,
    /** Claims what the shard still holds. Undefined while the ring is not being sharded. */
    private readonly searchFor: (shard: string) => Promise<unknown> | undefined,
  ) {
    // It must outlast the election of the next leader.
    this.fenceMs = Math.max(30, 2 * context.config.leaseDurationSeconds) * 1000;
  }

  /** Keeps the shard's fence up, once it is taken, until the namespace drops its claims. */
  claim(namespace: string, shard: string): void {
    this.claims.set(shard, (this.claims.get(shard) ?? new Set<string>()).add(namespace));
  }

  dropClaims(namespace: string): void {
    for (const [shard, namespaces] of this.claims) {
      if (!namespaces.delete(namespace)) continue;
      this.neededAt.set(shard, monotonicNow());
      if (namespaces.size === 0) this.claims.delete(shard);
    }
  }

  dropAllClaims(): void {
    this.claims.clear();
  }

  async raiseFence(shard: string): Promise<void> {
    while (!this.stands(shard)) {
      const underWay = this.writing.get(shard);
      if (!underWay) return this.exclusively(shard, () => this.takeFromDead(shard));
      await underWay.catch(() => undefined);
    }
  }

  assertFences(shards: readonly string[]): void {
    const lost = shards.find((shard) => !this.stands(shard));
    if (lost !== undefined) throw new FenceLostError(`the Lease of ${lost} is no longer held`);
  }

  /** Starts whatever write each Lease needs now. */
  tend(): void {
    const membership = this.membership();
    for (const lease of membership.leases) {
      if (!isTaken(lease)) this.searches.delete(lease.name);
      if (this.writing.has(lease.name)) continue;
      const state = leaseState(lease, this.ledger.view);
      const write = nextLeaseWrite(lease, state, {
        successorReady: membership.ready.length > 0,
        rejoining: membership.isRejoining(lease),
        whenTaken: isTaken(lease) ? this.fenceNeed(lease) : 'keep',
      });
      const stored = this.ledger.stored(lease);
      if (!write || !stored) continue;

      const actions = {
        take: () => this.take(lease, stored),
        release: () => this.release(stored),
        delete: () => this.ledger.delete(stored),
        label: () => this.label(stored, state),
      };
      this.exclusively(lease.name, actions[write]).catch((error: unknown) => {
        if (!hasCode(error, 404, 409))
          warnOnError(this.context, `cannot ${write} a Lease`, { lease: keyOf(lease) })(error);
      });
    }
    for (const shard of this.neededAt.keys()) {
      if (this.claims.has(shard) || membership.leaseOf(shard)) continue;
      this.neededAt.delete(shard);
      this.fences.delete(shard);
    }
  }

  private fenceNeed(lease: TimedLease): LeaseNeeds['whenTaken'] {
    const now = monotonicNow();
    if (this.claims.has(lease.name) || this.searches.get(lease.name) === 'running') {
      return now - (this.fences.get(lease.name)?.takenAt ?? -Infinity) > this.fenceMs / 6 ? 'renew' : 'keep';
    }
    // It stays up a little longer, for the create that was admitted just before the move and lands after it.
    const lingerMs = Math.max(CONFIRM_AFTER_MS, this.ring.sharding.quietSeconds * 1000) + 500;
    if (now - (this.neededAt.get(lease.name) ?? lease.changedAt) < lingerMs) return 'keep';
    if (this.searches.has(lease.name)) return 'release';
    this.search(lease.name);
    return 'keep';
  }

  /** Once for each time that the Lease is taken, or a namespace that cannot be moved would lock the pod out for good. */
  private search(shard: string): void {
    const searching = this.searchFor(shard);
    if (!searching) return;
    this.searches.set(shard, 'running');
    void searching
      .catch(warnOnError(this.context, "cannot list a dead shard's objects", { shard }))
      .then(() => this.searches.has(shard) && this.searches.set(shard, 'done'));
  }

  private stands(shard: string): boolean {
    const fence = this.fences.get(shard);
    if (!fence) return false;
    const lease = this.membership().leaseOf(shard);
    if (fence.nominal) return !lease;
    return !!lease && isTaken(lease) && monotonicNow() - fence.takenAt < (this.fenceMs * 2) / 3;
  }

  private async takeFromDead(shard: string): Promise<void> {
    // Judged and written on one version, so a shard that came back since makes the write fail.
    const membership = this.membership();
    if (isLive(membership.standingOf(shard))) throw new FenceLostError(`${shard} is back`);
    const namespace = membership.namespaceOf(shard);
    if (namespace !== undefined && dnsSubdomain.safeParse(shard).success) {
      const ref = { namespace, name: shard };
      const stored = membership.leaseOf(shard) && this.ledger.stored(ref);
      try {
        await this.take(ref, stored);
        return;
      } catch (error) {
        if (stored || !(await this.isOutOfReach(ref, error))) throw error;
      }
    }
    this.fences.set(shard, { takenAt: monotonicNow(), nominal: true });
  }

  /** Whether what kept us from creating the Lease keeps a shard from it too. */
  private async isOutOfReach(ref: ObjectRef, error: unknown): Promise<boolean> {
    if (!isConflict(error)) return hasCode(error, 404) || messageOf(error).endsWith('being terminated');
    return (await this.context.client.get(leases, ref)).metadata.labels?.[RING_LABEL] !== this.ring.name;
  }

  private async take({ namespace, name }: ObjectRef, stored: Lease | undefined): Promise<void> {
    const takenAt = monotonicNow();
    const labels = { ...stored?.metadata.labels, [RING_LABEL]: this.ring.name, [STATE_LABEL]: 'dead' };
    const lease = {
      metadata: { ...stored?.metadata, namespace, name, labels },
      spec: heldSpec(stored?.spec, SHARDER_HOLDER, this.fenceMs / 1000),
    };
    await this.ledger.write(lease);
    this.fences.set(name, { takenAt, nominal: false });
    this.neededAt.set(name, monotonicNow());
    if (stored?.spec?.holderIdentity !== SHARDER_HOLDER)
      this.context.log.info({ shard: name }, "took a dead shard's Lease");
  }

  private async release(stored: Lease): Promise<void> {
    this.fences.delete(stored.metadata.name);
    await this.label({ ...stored, spec: releasedSpec(stored.spec) }, 'dead');
  }

  private async label(lease: Lease, state: LeaseState): Promise<void> {
    const { name, labels } = lease.metadata;
    const labelled = { ...lease, metadata: { ...lease.metadata, labels: { ...labels, [STATE_LABEL]: state } } };
    await this.ledger.write(labelled);
    if (labels?.[STATE_LABEL] !== state) this.context.log.info({ shard: name, state }, 'a shard changed state');
  }

  private exclusively(shard: string, write: () => Promise<void>): Promise<void> {
    const underWay = write().finally(() => this.writing.delete(shard));
    this.writing.set(shard, underWay);
    return underWay;
  }
}
