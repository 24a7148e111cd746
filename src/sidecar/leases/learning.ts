/**
 * Tells an election from a lock or a heartbeat, which are made of the same requests.
 *
 * Every Lease is left to the API server at first. The ring takes one over only when that keeps a shard from its work: the
 * controllers asked for it as they started, this one keeps renewing it, and another shard's keeps waiting for it. Nobody
 * waits for a heartbeat, a lock is given back, and another program's Lease is never this controller's to renew.
 */
import { type Lease, type ObjectRef, keyOf } from '../../kube/resource';
import type { Clock } from '../../runtime/clock';
import type { Journal } from '../journal';
import type { Lead } from './local';

/** A controller with several elections begins them all within this time. */
const START_MS = 5000;
/** A controller that has had no work has still begun its election by this time. */
const LONGEST_START_MS = 300_000;
/** A candidate reads a Lease again and again, at intervals between these. A heartbeat is read once, and then written. */
const POLL_MS = { least: 900, most: 45_000 };
/** A Lease that may be a lock has to be held for this long, and for its own duration. */
const LONGER_THAN_A_LOCK_MS = 15_000;
export const MOST_LEASES = 100;

export interface Awaited {
  readonly key: string;
  readonly holder: string;
}

interface Use {
  /** The ring says that the controller does nothing until it leads, and it asked for this Lease before it took any. */
  readonly isCandidacy: boolean;
  releasedAt?: number;
  /** The reads that have found another holder, since the last write. */
  waiting?: { readonly holder: string; readonly since: number; readonly until: number };
  /** The writes that have named this controller, without a break. */
  holding?: Lead & { readonly since: number };
}

/** What the controller has done with the Leases that pass to the API server. */
export class LeaseUses {
  /** Only those that it asked for as it started. */
  private readonly uses = new Map<string, Use>();
  private identity: string | undefined;
  private startedAt = Infinity;
  /** When it first took a Lease or did any work. */
  private actedAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly isDeclared: boolean,
    private readonly journal: Journal,
  ) {
    // The controller of an earlier sidecar is past its start.
    for (const entry of journal.earlier) {
      if (!('candidacy' in entry)) continue;
      this.uses.set(entry.candidacy, { isCandidacy: true });
      this.onTaken();
    }
  }

  /** A first write may have lost a race, so only a renewal shows that it leads. */
  get leads(): Lead[] {
    return this.candidacies.filter(({ since, renewedAt }) => renewedAt > since);
  }

  /** It has tried to take the Lease of an election, and has not found it another's since. */
  get mayLead(): boolean {
    return this.candidacies.length > 0;
  }

  get hasActed(): boolean {
    return this.actedAt < Infinity;
  }

  get awaited(): Awaited[] {
    const now = this.clock.now();
    return [...this.uses].flatMap(([key, { waiting, isCandidacy, releasedAt }]) => {
      if (!waiting || now - waiting.until > POLL_MS.most || (releasedAt !== undefined && !isCandidacy)) return [];
      // Any other Lease counts from its second read. For a declared election, that wait would only delay the start.
      return (isCandidacy ? now : waiting.until) - waiting.since >= POLL_MS.least
        ? { key, holder: waiting.holder }
        : [];
    });
  }

  onStart(): void {
    this.startedAt = this.clock.now();
  }

  /**
   * Call it when a process of the controller has ended. The next process is judged from its start, as the first was.
   */
  onEnd(moment: number): void {
    if (moment <= this.startedAt) return;
    this.startedAt = moment;
    if (this.actedAt <= moment) this.actedAt = Infinity;
    for (const use of this.uses.values()) {
      if (use.holding && use.holding.renewedAt <= moment) use.holding = undefined;
      // A leader releases its Lease as it exits.
      if (moment - (use.releasedAt ?? -Infinity) < START_MS) use.releasedAt = undefined;
    }
  }

  /** It has taken some Lease. */
  onTaken(): void {
    this.actedAt = Math.min(this.actedAt, this.clock.now());
  }

  /** The controller has written a tenant's object. If it is declared to elect, its election can still come later. */
  onWork(): void {
    if (!this.isDeclared) this.onTaken();
  }

  /** Call it for each request, before anything is awaited. Returns whether the Lease can be an election's. */
  onRequest(ref: ObjectRef): boolean {
    const [key, now] = [keyOf(ref), this.clock.now()];
    const isStarting = now < this.actedAt + START_MS && (this.isDeclared || now < this.startedAt + LONGEST_START_MS);
    if (!this.uses.has(key) && this.uses.size < MOST_LEASES && isStarting) {
      const isCandidacy = this.isDeclared && now < this.actedAt;
      this.uses.set(key, { isCandidacy });
      if (isCandidacy) this.journal.append({ candidacy: key });
    }
    const use = this.uses.get(key);
    return use !== undefined && (use.isCandidacy || use.releasedAt === undefined);
  }

  isCandidacy(ref: ObjectRef): boolean {
    return this.uses.get(keyOf(ref))?.isCandidacy ?? false;
  }

  /** @param holder - of the stored Lease */
  onRead(ref: ObjectRef, holder: string | undefined): void {
    const [use, now] = [this.uses.get(keyOf(ref)), this.clock.now()];
    if (!use || !holder || holder === this.identity) return;
    const goesOn = use.waiting && now - use.waiting.until <= POLL_MS.most;
    use.waiting = { holder, since: goesOn ? (use.waiting?.since ?? now) : now, until: now };
    use.holding = undefined;
  }

  /** Returns whether the Lease has by now been held for longer than a lock would be. */
  onWrite(ref: ObjectRef, spec: NonNullable<Lease['spec']>, stored: Lease | undefined): boolean {
    const [use, now] = [this.uses.get(keyOf(ref)), this.clock.now()];
    const { holderIdentity, leaseDurationSeconds: seconds = 0 } = spec;
    if (!use) return false;
    const last = stored?.spec?.holderIdentity === holderIdentity ? use.holding : undefined;
    const isRenewal = last !== undefined && now - last.renewedAt <= seconds * 1000;
    const since = isRenewal ? last.since : now;
    [this.identity, use.waiting, use.holding] = [holderIdentity, undefined, { since, renewedAt: now, seconds }];
    const isNoLock = use.isCandidacy && use.releasedAt === undefined;
    return isRenewal && (isNoLock || now - since >= Math.max(LONGER_THAN_A_LOCK_MS, seconds * 1000));
  }

  /** @param leadsOtherwise - by a Lease that the sidecar answers for */
  onRelease(ref: ObjectRef, leadsOtherwise: boolean): void {
    const use = this.uses.get(keyOf(ref));
    if (!use) return;
    [use.releasedAt, use.holding] = [this.clock.now(), undefined];
    // The released Lease was a lock for the controller's start, so the election is yet to come.
    if (use.isCandidacy && !this.mayLead && !leadsOtherwise) this.actedAt = Infinity;
  }

  /** For one that the sidecar answers for from now on, and for a heartbeat. */
  forget(ref: ObjectRef): void {
    this.uses.delete(keyOf(ref));
  }

  private get candidacies() {
    return [...this.uses.values()].flatMap(({ isCandidacy, holding }) =>
      isCandidacy && holding?.seconds ? holding : [],
    );
  }
}
