/** How long things have been so. A new leader starts all of these afresh, which can only make it wait longer. */
export class Timers {
  private started = new Map<string, number>();
  private asked = new Map<string, number>();
  private now = 0;

  /** Begins a step. What was not asked for in the last one is no longer so. */
  advance(now: number): void {
    [this.started, this.asked, this.now] = [this.asked, new Map<string, number>(), now];
  }

  /** Says that it is so now. Returns for how long it has been. */
  elapsed(key: string): number {
    const since = this.asked.get(key) ?? this.started.get(key) ?? this.now;
    this.asked.set(key, since);
    return this.now - since;
  }
}

const LONGEST_PAUSE_MS = 6 * 3_600_000;

/** The pause before the same cause may restart a shard again. It doubles each time, and is forgotten after a calm as long. */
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
