/**
 * A watch cache of Namespaces can stall without a sign, so admission may use one only with proof that it is current.
 * The proof is a seal on the leader's Lease: "I have written no Namespace, nor acted on one, that is newer than this
 * version." A live read of the seal, and a cache that has reached its version, are then worth a live read of them all.
 */

/** It names its holder, as a leader that knows nothing of seals leaves the annotation where it is. */
export const sealText = (holder: string, version: number): string => `${holder}/${version}`;

/** Undefined unless the Lease's present holder has sealed it. */
export function sealedVersion(holder: string | undefined, text: string | undefined): number | undefined {
  const version = Number(text?.slice(text.lastIndexOf('/') + 1));
  return holder && Number.isSafeInteger(version) && text === sealText(holder, version) ? version : undefined;
}

/** The leader's account of its seal. Renewals of the Lease carry it, one at a time, and any of them may fail unseen. */
export class Seal {
  private newest = 0;
  private holds = 0;
  /** Of a renewal that was sent before this account began, nothing is known. */
  private sent: number | undefined = 0;
  /** The oldest version that the Lease may be showing. */
  private oldestShown = 0;

  /** Notes a version that the leader has read or written. */
  note(version: number): void {
    this.newest = Math.max(this.newest, version);
  }

  /** Whether the Lease could still vouch for a cache that lacks this version. A write to come has version Infinity. */
  overlooks(version: number): boolean {
    return this.oldestShown < version;
  }

  /** Keeps the seal off the renewals that are sent while `work` runs. */
  async withheld<T>(work: () => Promise<T>): Promise<T> {
    this.holds++;
    try {
      return await work();
    } finally {
      this.holds--;
    }
  }

  /** What the renewal that is about to be sent should show. */
  onSend(cacheVersion: number): number | undefined {
    this.sent = this.holds > 0 ? undefined : Math.max(this.newest, cacheVersion);
    this.oldestShown = Math.min(this.oldestShown, this.sent ?? Infinity);
    return this.sent;
  }

  /** That renewal was stored. */
  onStored(): void {
    this.oldestShown = this.sent ?? Infinity;
  }
}
