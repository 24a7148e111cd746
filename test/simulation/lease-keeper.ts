import { SHARDER_HOLDER } from '../../src/api/labels';
import {
  type ClearView,
  type LeaseWrite,
  type TimedLease,
  isTaken,
  leaseState,
  observeLease,
} from '../../src/membership/lease-state';
import { Membership, type VanishedLease, isLive } from '../../src/membership/membership';
import { CONFIRM_AFTER_MS } from '../../src/sharder/namespaces/step';
import { type Failure, type Lease, failed } from './api-server';
import { type Process, type Steps, Watch } from './clock';
import { HOLD_MS } from './provisos';
import { LEASE_NAMESPACE, heldLease, releasedLease } from './ring';
import type { World } from './world';

const TICK_MS = 500;
const RENEW_OWN_LEASE_MS = 2000;

/** The leader's view of the shards' Leases and its holds on them: src/sharder/leader/lease-{ledger,keeper}.ts. */
export class LeaseKeeper {
  readonly watch: Watch;
  membership!: Membership;
  mayRelease = false;

  private view: ClearView;
  private readonly ledger = new Map<string, TimedLease & Lease>();
  private readonly vanished = new Map<string, VanishedLease>();
  private readonly takenAt = new Map<string, number>();
  private readonly neededAt = new Map<string, number>();
  /** For each namespace, the shards whose Leases it needs held. */
  private readonly claims = new Map<string, string[]>();
  private readonly writing = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly process: Process,
    private readonly onMembership: () => void,
  ) {
    const { api, clock } = world;
    this.view = { since: clock.now, until: clock.now };
    this.watch = new Watch(process, api.latencyMs);
    api.leases.onChange(process, (lease, previous) => {
      this.watch.deliver(() => this.observe((lease ?? previous)!.name, lease));
    });
    process.every(RENEW_OWN_LEASE_MS, () => {
      this.view = { since: this.view.since, until: clock.now };
      this.refresh();
    });
    process.every(TICK_MS, () => this.tend());
  }

  start(): void {
    this.relist();
    this.refresh();
  }

  claim(namespace: string, shards: readonly string[]): void {
    this.claims.set(namespace, [...(this.claims.get(namespace) ?? []), ...shards]);
  }

  dropClaims(namespace: string): void {
    for (const shard of this.claims.get(namespace) ?? []) this.neededAt.set(shard, this.world.clock.now);
    this.claims.delete(namespace);
  }

  holds(shard: string): boolean {
    const lease = this.membership.leaseOf(shard);
    const age = this.world.clock.now - (this.takenAt.get(shard) ?? -Infinity);
    return !!lease && isTaken(lease) && age < (HOLD_MS * 2) / 3;
  }

  *raiseFence(shard: string): Steps<boolean> {
    while (!this.holds(shard) && this.writing.has(shard)) yield 20;
    if (this.holds(shard)) return true;
    return !isLive(this.membership.standingOf(shard)) && (yield* this.take(shard));
  }

  private tend(): void {
    for (const lease of this.ledger.values()) {
      if (this.writing.has(lease.name)) continue;
      const state = leaseState(lease, this.view);
      const write = this.world.core.nextLeaseWrite(lease, state, {
        successorReady: this.membership.ready.length > 0,
        rejoining: this.membership.isRejoining(lease),
        whenTaken: isTaken(lease) ? this.needOf(lease) : 'keep',
      });
      if (write) this.process.start(this.perform(write, lease, state));
    }
  }

  private *perform(write: LeaseWrite, { changedAt, releasedAt, lapsed, ...lease }: TimedLease, state: string): Steps {
    const { api, clock } = this.world;
    const { name } = lease;
    if (write === 'take') yield* this.take(name);
    if (write === 'label') yield* this.write(name, () => api.leases.put({ ...lease, stateLabel: state }));
    if (write === 'delete' && (yield* this.write(name, () => api.leases.delete(lease)))) this.ledger.delete(name);
    if (write === 'release') {
      this.takenAt.delete(name);
      yield* this.write(name, () => api.leases.put({ ...releasedLease(lease, clock.now), stateLabel: 'dead' }));
    }
  }

  private needOf({ name, changedAt }: TimedLease) {
    const { clock, settings } = this.world;
    if ([...this.claims.values()].some((shards) => shards.includes(name))) {
      return clock.now - (this.takenAt.get(name) ?? -Infinity) > HOLD_MS / 6 ? 'renew' : 'keep';
    }
    const lingerMs = Math.max(CONFIRM_AFTER_MS, settings.quietMs) + 500;
    return clock.now - (this.neededAt.get(name) ?? changedAt) < lingerMs || !this.mayRelease ? 'keep' : 'release';
  }

  private *take(name: string): Steps<boolean> {
    const { api, clock } = this.world;
    const sentAt = clock.now;
    const known = this.ledger.get(name) ?? { name };
    const lease = { ...heldLease(known, SHARDER_HOLDER, HOLD_MS, sentAt), stateLabel: 'dead' };
    if (!(yield* this.write(name, () => api.leases.put(lease)))) return false;
    this.takenAt.set(name, sentAt);
    this.neededAt.set(name, clock.now);
    return true;
  }

  private *write(name: string, commit: () => Lease | Failure): Steps<boolean> {
    const { api, settings } = this.world;
    this.writing.add(name);
    this.world.onSharderRequest();
    const before = this.ledger.get(name);
    const outcome = yield* api.write(commit, settings.quietMs);
    this.writing.delete(name);
    if (!failed(outcome) && this.ledger.get(name) === before) this.observe(name, outcome);
    if (outcome === 'conflict' || outcome === 'gone') this.process.after(api.latencyMs(), () => this.relist());
    return !failed(outcome);
  }

  private relist(): void {
    const { leases } = this.world.api;
    this.watch.restart();
    for (const { name } of [...this.ledger.values(), ...leases.list()]) this.observe(name, leases.get(name));
  }

  private observe(name: string, stored: Lease | undefined): void {
    const { now } = this.world.clock;
    const previous = this.ledger.get(name);
    if (!stored) {
      if (previous) this.vanished.set(name, { ...previous, vanishedAt: now });
      this.ledger.delete(name);
      return this.refresh();
    }
    if (previous && previous.version! >= stored.version!) return;
    const timed = observeLease(previous, stored, now);
    this.ledger.set(name, timed);
    this.vanished.delete(name);
    if (previous?.holder !== timed.holder || previous.lapsed !== timed.lapsed) this.refresh();
  }

  private refresh(): void {
    const rules = { namespace: LEASE_NAMESPACE, rejoinMs: this.world.settings.rejoinMs };
    this.membership = new Membership([...this.ledger.values()], [...this.vanished.values()], rules, this.view);
    this.onMembership();
  }
}
