/** Times how long each named condition has lasted. A new leader starts afresh, which can only make it wait longer. */
export class Timers {
  private started = new Map<string, number>();
  private asked = new Map<string, number>();
  private now = 0;

  /** Begins a step. A condition that the last step did not report has ended. */
  advance(now: number): void {
    [this.started, this.asked, this.now] = [this.asked, new Map<string, number>(), now];
  }

  /** Reports that the condition holds now. Returns for how long it has held. */
  elapsed(key: string): number {
    const since = this.asked.get(key) ?? this.started.get(key) ?? this.now;
    this.asked.set(key, since);
    return this.now - since;
  }
}

const LONGEST_PAUSE_MS = 6 * 3_600_000;

/**
 * The pause before the same cause may restart a shard again. It doubles each time, and is forgotten once the cause has
 * been absent for as long.
 */
export class Pauses {
  private readonly pauses = new Map<string, { readonly until: number; readonly ms: number }>();

  isOver(key: string, now: number): boolean {
    return now >= (this.pauses.get(key)?.until ?? -Infinity);
  }

  start(key: string, now: number, firstMs: number): void {
    for (const [other, { until, ms }] of this.pauses)
      if (now > until + Math.max(ms, 600_000)) this.pauses.delete(other);
    const ms = Math.min(LONGEST_PAUSE_MS, 2 * (this.pauses.get(key)?.ms ?? firstMs / 2));
    this.pauses.set(key, { until: now + ms, ms });
  }
}
