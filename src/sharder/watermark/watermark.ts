import { newerOf } from '../../kube/resource';

/**
 * A watch can stall without a sign, so admission may use a cache of Namespaces only with proof that it is current.
 * The proof is a watermark on the leader's Lease: a resource version, beyond which the leader has neither written a
 * Namespace nor acted on one. A cache that has reached a freshly read watermark is as good as a live read.
 */

/** It names its holder, because the annotation stays on the Lease when a new leader takes it. */
export const formatWatermark = (holder: string, version: bigint): string => `${holder}/${version}`;

/** Undefined unless the Lease's present holder has written it. */
export function parseWatermark(holder: string | undefined, text = ''): bigint | undefined {
  const [, writer, digits] = /^(.+)\/([1-9]\d*)$/.exec(text) ?? [];
  return digits && writer === holder ? BigInt(digits) : undefined;
}

/** What the leader knows of its watermark. Renewals of the Lease carry it, one at a time, and any may fail unseen. */
export class Watermark {
  private newest = 0n;
  private suspensions = 0;
  /** Nothing is known of renewals that were sent before this object was made. */
  private sent: bigint | undefined = 0n;
  /** The oldest version that the Lease may be showing. Undefined if it shows none. */
  private oldestShown: bigint | undefined = 0n;

  /** Notes a version that the leader has read or written. */
  note(version: bigint): void {
    this.newest = newerOf(this.newest, version);
  }

  /** Whether the Lease may show a watermark below this version. */
  mayBeBelow(version: bigint): boolean {
    return this.oldestShown !== undefined && this.oldestShown < version;
  }

  /** Whether the Lease may show any watermark. A write that is yet to be made would be beyond it. */
  mayBeShown(): boolean {
    return this.oldestShown !== undefined;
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
  onSend(cacheVersion: bigint): bigint | undefined {
    this.sent = this.suspensions > 0 ? undefined : newerOf(this.newest, cacheVersion);
    if (this.sent !== undefined && !this.mayBeBelow(this.sent)) this.oldestShown = this.sent;
    return this.sent;
  }

  /** That renewal was stored. */
  onStored(): void {
    this.oldestShown = this.sent;
  }
}
