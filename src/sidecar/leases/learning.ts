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
/** A heartbeat is read and then written. A candidate is still waiting after this time. */
const WAITING_MS = 1000;
/** A Lease that may be a lock has to be held for this long, and for its own duration. */
const LONGER_THAN_A_LOCK_MS = 15_000;
export const MOST_LEASES = 100;

interface Use {
  /** The ring says that the controller does nothing until it leads, and it asked for this Lease before it took any. */
  readonly isNoLock: boolean;
  wasReleased?: boolean;
  waitingSince?: number;
  heldSince?: number;
  lead?: Lead;
}

/** What the controller has done with the Leases that pass to the API server. */
export class LeaseUses {
  /** The Lease that it last found held by another, unless it has taken one since. */
  lastAwaited: { readonly key: string; readonly holder: string } | undefined;
  /** Only those that it asked for as it started. */
  private readonly uses = new Map<string, Use>();
  private identity: string | undefined;
  private actedAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly isDeclared: boolean,
    private readonly journal: Journal,
  ) {
    // The controller of an earlier sidecar is past its start.
    for (const entry of journal.earlier) {
      if (!('candidacy' in entry)) continue;
      this.uses.set(entry.candidacy, { isNoLock: true });
      this.onTaken();
    }
  }

  get leads(): Lead[] {
    return [...this.uses.values()].flatMap(({ isNoLock, lead }) => (isNoLock && lead ? lead : []));
  }

  /** It has tried to take one that is no lock, and has not found it another's since. */
  get mayLead(): boolean {
    return [...this.uses.values()].some(({ isNoLock, heldSince }) => isNoLock && heldSince !== undefined);
  }

  get awaited(): string[] {
    const waits = ({ waitingSince = Infinity, wasReleased }: Use) =>
      !wasReleased && this.clock.now() - waitingSince >= WAITING_MS;
    return [...this.uses].filter(([, use]) => waits(use)).map(([key]) => key);
  }

  /** It has taken some Lease. */
  onTaken(): void {
    this.actedAt = Math.min(this.actedAt, this.clock.now());
  }

  /** It has written a tenant's object. If it is declared to elect, its election is yet to come all the same. */
  onWork(): void {
    if (!this.isDeclared) this.onTaken();
  }

  /** Call it for each request, before anything is awaited. Returns whether the Lease can be an election's. */
  onRequest(ref: ObjectRef): boolean {
    const [key, now] = [keyOf(ref), this.clock.now()];
    if (!this.uses.has(key) && this.uses.size < MOST_LEASES && now < this.actedAt + START_MS) {
      const isNoLock = this.isDeclared && now < this.actedAt;
      this.uses.set(key, { isNoLock });
      if (isNoLock) this.journal.append({ candidacy: key });
    }
    return this.uses.has(key) && !this.uses.get(key)?.wasReleased;
  }

  isNoLock(ref: ObjectRef): boolean {
    return this.uses.get(keyOf(ref))?.isNoLock ?? false;
  }

  /** @param holder - of the stored Lease */
  onRead(ref: ObjectRef, holder: string | undefined): void {
    const [key, use] = [keyOf(ref), this.uses.get(keyOf(ref))];
    if (!holder || holder === this.identity) return;
    this.lastAwaited = { key, holder };
    if (use) [use.waitingSince, use.heldSince, use.lead] = [use.waitingSince ?? this.clock.now(), undefined, undefined];
  }

  /** Returns whether the Lease has by now been held for longer than a lock would be. */
  onWrite(ref: ObjectRef, spec: NonNullable<Lease['spec']>, stored: Lease | undefined): boolean {
    const [use, now] = [this.uses.get(keyOf(ref)), this.clock.now()];
    const { holderIdentity, leaseDurationSeconds: seconds = 0 } = spec;
    if (!use || !holderIdentity) return false;
    [this.identity, this.lastAwaited, use.waitingSince] = [holderIdentity, undefined, undefined];
    const isRenewal = stored?.spec?.holderIdentity === holderIdentity;
    use.heldSince = isRenewal ? (use.heldSince ?? now) : now;
    use.lead = isRenewal && seconds > 0 ? { seconds, renewedAt: now } : undefined;
    return isRenewal && (use.isNoLock || now - use.heldSince >= Math.max(LONGER_THAN_A_LOCK_MS, seconds * 1000));
  }

  onRelease(ref: ObjectRef): void {
    const use = this.uses.get(keyOf(ref));
    // A candidate that gives up its lead may stand again.
    if (use) Object.assign(use, { wasReleased: !use.isNoLock, heldSince: undefined, lead: undefined });
  }

  /** The sidecar answers for it from now on. */
  forget(ref: ObjectRef): void {
    this.uses.delete(keyOf(ref));
    this.lastAwaited = undefined;
  }
}
