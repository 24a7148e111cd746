/** Answers the controller's requests for its election Leases, and lets those for any other Lease pass. */
import { type RefusalReason, type SidecarReport, reportOf } from '../../api/reports/sidecar';
import { electsLeader, ringHolder } from '../../api/ring/sidecar';
import { SIDECAR_RING } from '../../api/shares/leases';
import { type HeldLease, leaseTiming } from '../../kube/election';
import { ApiError } from '../../kube/errors';
import { isNamedAfter } from '../../kube/lease';
import { type Lease, type ObjectRef, keyOf, leases } from '../../kube/resource';
import type { Runnable } from '../../runtime/runnable';
import type { Context } from '../context';
import type { Journal } from '../journal';
import { LeaseUses, MOST_LEASES } from './learning';
import { type Lead, type LeaseWrite, LocalLeases } from './local';
import { RingLease } from './ring-lease';

type Denial = Extract<RefusalReason, 'NoLease' | 'NotLeading'>;

/** `Pass`: the request is for the API server. */
export type LeaseAnswer = Lease | 'Pass' | 'Conflict' | Denial;

export interface ElectionsOptions {
  readonly journal: Journal;
  readonly claim: { readonly held: HeldLease | undefined; whenTakenOver(mostMs: number): Promise<void> };
  readonly holdsShard: () => boolean;
  /** The controller has asked to lead, or renewed its lead. */
  readonly onCandidacy: () => void;
  readonly start: (part: Runnable) => void;
}

/** About what it takes for a predecessor to turn unready, be deleted and end. */
const TAKE_OVER_WAIT_MS = 4000;
/** A process that has begun to exit has done so after this time. */
const EXIT_MS = 30_000;

export class Elections {
  private readonly local: LocalLeases;
  readonly uses: LeaseUses;
  /** By key: the one that the ring names, and those that were learned. */
  private readonly known = new Map<string, RingLease>();
  /** When the controller released each learned Lease. */
  private readonly releasedAt = new Map<string, number>();
  private deniedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly options: ElectionsOptions,
  ) {
    this.local = new LocalLeases(context.clock, context.settings);
    this.uses = new LeaseUses(context.clock, electsLeader(context.settings.sidecar), options.journal);
  }

  /** Resolves once the known Leases have been read. After a restart of the sidecar, the controller leads already. */
  async begin(): Promise<void> {
    const learned = this.options.journal.earlier.flatMap((entry) => ('election' in entry ? entry.election : []));
    const named = this.context.settings.sidecar.leaderElectionLease ?? [];
    this.uses.onStart();
    for (const ref of learned) this.uses.forget(ref);
    await Promise.all([named, learned].flat().map((ref) => this.hold(ref).whenRead()));
  }

  get leads(): Lead[] {
    return [...this.local.leads, ...this.uses.leads];
  }

  /** The controller has shown that it elects a leader, whatever the ring declares. */
  get areInUse(): boolean {
    return this.inUse.some(({ ref }) => !this.releasedAt.has(keyOf(ref)));
  }

  /** No unsharded replica can lead. Before the controller has asked for any Lease, the one that the ring names counts. */
  get ringLeads(): boolean {
    const counted = this.areInUse || this.uses.mayLead ? this.inUse : [...this.known.values()];
    return counted.every((lease) => lease.isClear || lease.isBeingTaken);
  }

  /** It has done nothing since its start but wait for a Lease, and so is a candidate whatever the ring declares. */
  get isWaiting(): boolean {
    return !this.uses.hasActed && this.uses.awaited.length > 0;
  }

  get report(): Pick<SidecarReport, 'waitingForLeader' | 'elections'> {
    const { awaited, hasActed } = this.uses;
    const barred = this.ringLeads ? [] : [...this.known.values()];
    // A controller that is at work may just be reading another program's Lease. So only a holder of the same workload
    // counts, which shows in the pod's name.
    const { workload, ring } = this.context.settings;
    const [first] = [
      ...barred.flatMap(({ ref, otherHolder: holder }) => (holder === undefined ? [] : { key: keyOf(ref), holder })),
      ...awaited.filter(({ holder }) => !hasActed || holder.startsWith(workload?.name ?? ring)),
    ];
    const held = this.inUse.map(({ ref }) => keyOf(ref));
    const [lock] = [...this.releasedAt].filter(([, at]) => this.context.clock.now() - at >= EXIT_MS);
    return {
      waitingForLeader: first && { lease: first.key, holder: first.holder.slice(0, 253) },
      elections: { held, waitsFor: awaited.map(({ key }) => key), lock: lock?.[0] },
    };
  }

  /** Call it when a process of the controller has ended, with the time of that. */
  onEnd(moment: number): void {
    this.local.releaseUpTo(moment);
    this.uses.onEnd(moment);
    for (const [key, at] of this.releasedAt) if (at <= moment) this.releasedAt.delete(key);
  }

  answersFor(ref: ObjectRef): boolean {
    return this.known.has(keyOf(ref));
  }

  async read(ref: ObjectRef, clientTimeoutMs = Infinity, gone?: AbortSignal): Promise<LeaseAnswer> {
    const { claim, onCandidacy } = this.options;
    if (this.isNoElection(ref)) return 'Pass';
    if (!this.answersFor(ref)) {
      this.uses.onRequest(ref);
      if (this.uses.isCandidacy(ref)) onCandidacy();
      const holder = (await this.readStored(ref))?.spec?.holderIdentity;
      this.uses.onRead(ref, holder);
      if (holder !== this.holder || !(await this.learn(ref))) return 'Pass';
    }
    // A candidate that finds another holder sleeps for seconds, in which nobody would serve the shard.
    await claim.whenTakenOver(Math.min(TAKE_OVER_WAIT_MS, 0.8 * clientTimeoutMs));
    const real = this.hold(ref);
    if (gone?.aborted) return 'NoLease';
    real.isAskedFor = true;
    onCandidacy();
    const denial = this.denialOf(real);
    if (!denial) return this.local.read(ref);
    this.deniedAt = this.context.clock.now();
    // A leader rides out an error until its renew deadline. A candidate expects to find another holder.
    return this.local.isHeld(ref) ? denial : this.local.readAsHeldBy(ref, real.otherHolder ?? this.holder);
  }

  async write(ref: ObjectRef, write: LeaseWrite): Promise<LeaseAnswer> {
    if (this.isNoElection(ref)) return 'Pass';
    return this.answersFor(ref) ? this.writeKnown(ref, write) : this.writeUnknown(ref, write);
  }

  private async writeKnown(ref: ObjectRef, write: LeaseWrite): Promise<LeaseAnswer> {
    const { local } = this;
    // A renewal that does not name its holder is of a Lease that an earlier sidecar granted. The client reads it again.
    if (write.verb === 'patch' && write.spec.holderIdentity === undefined && !local.isHeld(ref)) return 'Conflict';
    const spec = { ...(write.verb === 'patch' && local.read(ref).spec), ...write.spec };
    if (!spec.holderIdentity) {
      this.noteRelease(ref);
      return local.write(ref, { ...write, spec });
    }
    const denial = await this.secure(this.hold(ref), spec.leaseDurationSeconds);
    if (denial) {
      this.deniedAt = this.context.clock.now();
      return local.isHeld(ref) ? denial : 'Conflict';
    }
    this.uses.onTaken();
    this.options.onCandidacy();
    return local.write(ref, { ...write, spec });
  }

  private async writeUnknown(ref: ObjectRef, write: LeaseWrite): Promise<LeaseAnswer> {
    const { uses, options } = this;
    const mayElect = uses.onRequest(ref);
    const stored = mayElect ? await this.readStored(ref) : undefined;
    const holder = stored?.spec?.holderIdentity;
    if (holder === this.holder) return (await this.learn(ref)) ? this.writeKnown(ref, write) : 'Conflict';
    const spec = { ...(write.verb === 'patch' && stored?.spec), ...write.spec };
    if (!spec.holderIdentity || isNamedAfter(ref.name, spec.holderIdentity)) {
      if (spec.holderIdentity) uses.forget(ref);
      else uses.onRelease(ref, this.local.leads.length > 0);
      return 'Pass';
    }
    if (!options.holdsShard()) return holder === spec.holderIdentity ? 'NoLease' : 'Conflict';
    uses.onTaken();
    if (!mayElect) return 'Pass';
    if (uses.isCandidacy(ref)) options.onCandidacy();
    const isKept = uses.onWrite(ref, spec, stored);
    const others = await this.otherShards();
    const isListed = (list: 'held' | 'waitsFor') =>
      others.some(({ elections }) => elections?.[list].includes(keyOf(ref)));
    if (!options.holdsShard()) return 'NoLease';
    if (!isListed('held') && !(isKept && isListed('waitsFor'))) return 'Pass';
    return (await this.learn(ref, spec.holderIdentity)) ? this.writeKnown(ref, { ...write, spec }) : 'Pass';
  }

  /** A leader releases its Lease only as it exits, or once it has lost it. Otherwise this was a lock after all. */
  private noteRelease(ref: ObjectRef): void {
    const { clock, settings } = this.context;
    const key = keyOf(ref);
    const isNamed = settings.sidecar.leaderElectionLease && keyOf(settings.sidecar.leaderElectionLease) === key;
    const isFreely = this.local.isHeld(ref) && clock.now() - this.deniedAt > 2 * EXIT_MS;
    if (isFreely && !isNamed && !this.releasedAt.has(key)) this.releasedAt.set(key, clock.now());
  }

  /**
   * Before the controller is granted the lead, both the shard's Lease and the real one have to last longer than that
   * grant.
   */
  private async secure(real: RingLease, statedSeconds: number | undefined): Promise<Denial | undefined> {
    const { leaseDurationSeconds } = this.context.settings;
    const { claim, holdsShard } = this.options;
    const { held } = claim;
    const seconds = statedSeconds ?? leaseDurationSeconds;
    // Other pods wait two durations. By then this sidecar must have stopped granting, and its controller must have
    // noticed.
    const stopsAfter = leaseTiming(leaseDurationSeconds).renewDeadlineMs / 1000 + seconds;
    try {
      await held?.lengthen(Math.ceil(stopsAfter / 2));
    } catch {
      return 'NoLease';
    }
    if (holdsShard()) await real.take(seconds);
    return held === claim.held ? this.denialOf(real) : 'NoLease';
  }

  private denialOf(real: RingLease): Denial | undefined {
    if (!this.options.holdsShard()) return 'NoLease';
    return real.isClear ? undefined : 'NotLeading';
  }

  /** @param identity - this pod's controller, from which the ring can take the Lease without waiting */
  private async learn(ref: ObjectRef, identity?: string): Promise<boolean> {
    if (!this.answersFor(ref)) {
      if (this.known.size >= MOST_LEASES) return false;
      this.context.log.info({ lease: keyOf(ref) }, "answering for the controller's leader election");
      this.options.journal.append({ election: ref });
      this.uses.forget(ref);
    }
    await this.hold(ref, identity).whenRead();
    return true;
  }

  private hold(ref: ObjectRef, identity?: string): RingLease {
    const known = this.known.get(keyOf(ref));
    if (known) return known;
    const lease = new RingLease(this.context, ref, identity);
    this.known.set(keyOf(ref), lease);
    this.options.start(lease);
    return lease;
  }

  /** Undefined too if it may not be read. The API server then tells the controller so. */
  private readStored(ref: ObjectRef): Promise<Lease | undefined> {
    return this.context.client.get(leases, ref).catch((error: unknown) => {
      if (error instanceof ApiError && [403, 404].includes(error.code)) return undefined;
      throw error;
    });
  }

  /** If they cannot be read now, they are at the next renewal. */
  private async otherShards(): Promise<SidecarReport[]> {
    const { client, settings } = this.context;
    const { namespace, ring, podUid } = settings;
    const all = await client.list(leases, { namespace, labelSelector: `${SIDECAR_RING}=${ring}` }).catch(() => []);
    const held = all.filter(({ spec }) => spec?.holderIdentity && spec.holderIdentity !== podUid);
    return held.flatMap(({ metadata }) => reportOf(metadata.annotations) ?? []);
  }

  /** The ring lists the Lease in `passedLeases`, or it is this pod's heartbeat. */
  private isNoElection(ref: ObjectRef): boolean {
    const { podName, sidecar } = this.context.settings;
    return (
      !this.answersFor(ref) && (isNamedAfter(ref.name, podName) || sidecar.passedLeases?.includes(ref.name) === true)
    );
  }

  private get inUse(): RingLease[] {
    return [...this.known.values()].filter(({ isAskedFor, isWanted }) => isAskedFor || isWanted);
  }

  private get holder(): string {
    return ringHolder(this.context.settings.ring);
  }
}
