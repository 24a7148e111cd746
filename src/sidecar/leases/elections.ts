/** Answers the controller's requests for its election Leases, and lets those for any other Lease pass. */
import { type RefusalReason, type SidecarReport, reportOf } from '../../api/reports/sidecar';
import { electsLeader, ringHolder } from '../../api/ring/sidecar';
import { SIDECAR_RING } from '../../api/shares/leases';
import { leaseTiming } from '../../kube/election';
import { ApiError } from '../../kube/errors';
import { type Lease, type ObjectRef, keyOf, leases } from '../../kube/resource';
import type { Runnable } from '../../runtime/runnable';
import type { Claim } from '../claim/claim';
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
  readonly claim: Claim;
  readonly holdsShard: () => boolean;
  /** The controller has asked to lead, or renewed its lead. */
  readonly onCandidacy: () => void;
  readonly start: (part: Runnable) => void;
}

/** About what it takes for a predecessor to turn unready, be deleted and end. */
const TAKE_OVER_WAIT_MS = 4000;

export class Elections {
  readonly local: LocalLeases;
  readonly uses: LeaseUses;
  /** By key: the one that the ring names, and those that were learned. */
  private readonly known = new Map<string, RingLease>();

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
    for (const ref of learned) this.uses.forget(ref);
    await Promise.all([named, learned].flat().map((ref) => this.hold(ref).whenRead()));
  }

  get leads(): Lead[] {
    return [...this.local.leads, ...this.uses.leads];
  }

  /** The controller has shown that it elects a leader, whatever the ring declares. */
  get areInUse(): boolean {
    return this.inUse.length > 0;
  }

  /** No unsharded replica can lead. Before the controller has asked for any Lease, the one that the ring names counts. */
  get ringLeads(): boolean {
    const counted = this.areInUse || this.uses.mayLead ? this.inUse : [...this.known.values()];
    return counted.every((lease) => lease.isClear || lease.isBeingTaken);
  }

  get report(): Pick<SidecarReport, 'waitingForLeader' | 'elections'> {
    const barred = [...this.known.values()].filter(({ otherHolder }) => otherHolder !== undefined);
    const [first] = this.ringLeads ? [] : barred;
    const awaited = this.leads.length > 0 ? undefined : this.uses.lastAwaited;
    const { key, holder } = first ? { key: keyOf(first.ref), holder: first.otherHolder } : (awaited ?? {});
    const held = this.inUse.map(({ ref }) => keyOf(ref));
    const waitsFor = this.uses.awaited;
    return {
      waitingForLeader: key && holder ? { lease: key, holder: holder.slice(0, 253) } : undefined,
      elections: held.length + waitsFor.length > 0 ? { held, waitsFor } : undefined,
    };
  }

  answersFor(ref: ObjectRef): boolean {
    return this.known.has(keyOf(ref));
  }

  async read(ref: ObjectRef, clientTimeoutMs = Infinity, gone?: AbortSignal): Promise<LeaseAnswer> {
    const { claim, onCandidacy } = this.options;
    if (this.isPodsOwn(ref)) return 'Pass';
    if (!this.answersFor(ref)) {
      this.uses.onRequest(ref);
      if (this.uses.isNoLock(ref)) onCandidacy();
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
    // A leader rides out an error until its renew deadline. A candidate expects to find another holder.
    return this.local.isHeld(ref) ? denial : this.local.readAsHeldBy(ref, real.otherHolder ?? this.holder);
  }

  async write(ref: ObjectRef, write: LeaseWrite): Promise<LeaseAnswer> {
    if (this.isPodsOwn(ref)) return 'Pass';
    const outcome = this.answersFor(ref) ? undefined : await this.writeUnknown(ref, write);
    if (outcome) return outcome;
    const spec = { ...(write.verb === 'patch' && this.local.read(ref).spec), ...write.spec };
    if (!spec.holderIdentity) return this.local.write(ref, { ...write, spec });
    const denial = await this.secure(this.hold(ref), spec.leaseDurationSeconds);
    if (denial) return this.local.isHeld(ref) ? denial : 'Conflict';
    this.uses.onTaken();
    this.options.onCandidacy();
    return this.local.write(ref, { ...write, spec });
  }

  /** Resolves with nothing if the Lease has turned out to be an election's. */
  private async writeUnknown(ref: ObjectRef, write: LeaseWrite): Promise<LeaseAnswer | undefined> {
    const { uses, options } = this;
    const mayElect = uses.onRequest(ref);
    const stored = mayElect ? await this.readStored(ref) : undefined;
    const holder = stored?.spec?.holderIdentity;
    if (holder === this.holder) return (await this.learn(ref)) ? undefined : 'Conflict';
    const spec = { ...(write.verb === 'patch' && stored?.spec), ...write.spec };
    if (!spec.holderIdentity) {
      uses.onRelease(ref);
      return 'Pass';
    }
    if (!options.holdsShard()) return holder === spec.holderIdentity ? 'NoLease' : 'Conflict';
    uses.onTaken();
    if (!mayElect) return 'Pass';
    if (uses.isNoLock(ref)) options.onCandidacy();
    const isKept = uses.onWrite(ref, spec, stored);
    const others = await this.otherShards();
    const isListed = (list: 'held' | 'waitsFor') =>
      others.some(({ elections }) => elections?.[list].includes(keyOf(ref)));
    if (!options.holdsShard()) return 'NoLease';
    if (!isListed('held') && !(isKept && isListed('waitsFor'))) return 'Pass';
    return (await this.learn(ref, spec.holderIdentity)) ? undefined : 'Pass';
  }

  /** Before a grant, both the shard's Lease and the real one have to outlast it. */
  private async secure(real: RingLease, statedSeconds: number | undefined): Promise<Denial | undefined> {
    const { leaseDurationSeconds } = this.context.settings;
    const { claim, holdsShard } = this.options;
    const { held } = claim;
    const seconds = statedSeconds ?? leaseDurationSeconds;
    // Others wait two durations. By then we must have stopped granting, and the controller have noticed.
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

  /** A heartbeat, for which no other pod competes. */
  private isPodsOwn(ref: ObjectRef): boolean {
    return !this.answersFor(ref) && ref.name.includes(this.context.settings.podName);
  }

  private get inUse(): RingLease[] {
    return [...this.known.values()].filter(({ isAskedFor, isWanted }) => isAskedFor || isWanted);
  }

  private get holder(): string {
    return ringHolder(this.context.settings.ring);
  }
}
