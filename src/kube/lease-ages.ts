import type { Lease } from './resource';

/**
 * Times how long Leases have gone without a renewal. It goes by our own clock, as the holder's may be anywhere, and only
 * while we reach the API server, so that an outage in which nobody can renew ends no Lease.
 */
export class LeaseAges {
  private readonly seen = new Map<string, { readonly spec: string; since: number; readonly seconds?: number }>();
  private observedAt = -Infinity;

  /** @param longestGapMs - between two observations, beyond which every age starts again */
  constructor(private readonly longestGapMs: number) {}

  /** Call it with every name that matters, and only with what a request or a live watch has just shown. */
  observe(now: number, names: readonly string[], leaseOf: (name: string) => Lease | undefined): void {
    if (now - this.observedAt > this.longestGapMs) for (const entry of this.seen.values()) entry.since = now;
    this.observedAt = now;
    for (const name of this.seen.keys()) if (!names.includes(name)) this.seen.delete(name);
    for (const name of names) {
      const { holderIdentity, renewTime, leaseDurationSeconds } = leaseOf(name)?.spec ?? {};
      const [spec, before] = [`${holderIdentity} ${renewTime}`, this.seen.get(name)];
      if (before?.spec === spec) continue;
      // The holder of a deleted Lease may not have noticed, and goes by the duration that it had.
      this.seen.set(name, { spec, since: now, seconds: holderIdentity ? leaseDurationSeconds : before?.seconds });
    }
  }

  /** For when the API server cannot be reached. */
  interrupt(): void {
    this.observedAt = -Infinity;
  }

  /** How many of its own durations have passed since it last changed. */
  durationsSince(name: string, defaultSeconds: number): number {
    const { since = this.observedAt, seconds = defaultSeconds } = this.seen.get(name) ?? {};
    return (this.observedAt - since) / (1000 * seconds);
  }
}

/**
 * After this many lease durations, the holder has stopped writing, and its controller has noticed that it no longer
 * leads.
 */
export const DURATIONS_UNTIL_FREE = 2;
