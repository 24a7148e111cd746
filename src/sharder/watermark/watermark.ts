/**
 * A watch can stall without a sign, so admission may use a cache of Namespaces only with proof that it is current.
 * The proof is a watermark on the leader's Lease: a resource version, beyond which the leader has neither written a
 * Namespace nor acted on one. A cache that has reached a freshly read watermark is as good as a live read.
 */

/** It names its holder, as a leader that knows nothing of watermarks leaves the annotation where it is. */
export const formatWatermark = (holder: string, version: number): string => `${holder}/${version}`;

/** Undefined unless the Lease's present holder has written it. */
export function parseWatermark(holder: string | undefined, text: string | undefined): number | undefined {
  const version = Number(text?.slice(text.lastIndexOf('/') + 1));
  return holder && Number.isSafeInteger(version) && text === formatWatermark(holder, version) ? version : undefined;
}

/** What the leader knows of its watermark. Renewals of the Lease carry it, one at a time, and any may fail unseen. */
export class Watermark {
  private newest = 0;
  private suspensions = 0;
  /** Of a renewal that was sent before this object was made, nothing is known. */
  private sent: number | undefined = 0;
  /** The oldest version that the Lease may be showing. */
  private oldestShown = 0;

  /** Notes a version that the leader has read or written. */
  note(version: number): void {
    this.newest = Math.max(this.newest, version);
  }

  /** Whether the Lease may show a watermark below this version. A write that is yet to be made has version Infinity. */
  mayBeBelow(version: number): boolean {
    return this.oldestShown < version;
  }

  /** Keeps the watermark off the renewals that are sent while `work` runs. */
  async suspended<T>(work: () => Promise<T>): Promise<T> {
    this.suspensions++;
    try {
      return await work();
    } finally {
      this.suspensions--;
    }
  }

  /** What the renewal that is about to be sent should show. */
  onSend(cacheVersion: number): number | undefined {
    this.sent = this.suspensions > 0 ? undefined : Math.max(this.newest, cacheVersion);
    this.oldestShown = Math.min(this.oldestShown, this.sent ?? Infinity);
    return this.sent;
  }

  /** That renewal was stored. */
  onStored(): void {
    this.oldestShown = this.sent ?? Infinity;
  }
}
