import { type Backoff, backoffMs, monotonicNow } from './clock';

export interface WorkQueueOptions {
  readonly concurrency: number;
  readonly backoff: Backoff;
  /** Resolves with a delay in milliseconds to be run again then. A rejection is retried with backoff. */
  process(key: string, priority: Priority): Promise<number | undefined>;
  onError(key: string, error: unknown, failures: number): void;
  /** Told how long each key waited for a worker. */
  onStart?(waitedMs: number): void;
}

/** Lower numbers go first. */
type Priority = number;

interface Run {
  readonly done: Promise<void>;
  again?: Priority;
  forgotten?: boolean;
}

/** Runs keys with bounded concurrency. A key waits at most once, and never runs twice at the same time. */
export class WorkQueue {
  private readonly lanes: (Set<string> | undefined)[] = [];
  private readonly waiting = new Map<string, { readonly priority: Priority; readonly since: number }>();
  private readonly running = new Map<string, Run>();
  private readonly timers = new Map<string, { readonly at: number; readonly timer: NodeJS.Timeout }>();
  private readonly failures = new Map<string, number>();
  private stopped = false;

  constructor(private readonly options: WorkQueueOptions) {}

  /** How many keys wait for a worker. */
  get depth(): number {
    return this.waiting.size;
  }

  isRunning(key: string): boolean {
    return this.running.has(key);
  }

  /** Its last run failed, and a retry is due. */
  isFailing(key: string): boolean {
    return this.failures.has(key);
  }

  add(key: string, priority: Priority = 0): void {
    if (this.stopped) return;
    const run = this.running.get(key);
    if (run) {
      run.again = Math.min(priority, run.again ?? priority);
      return;
    }
    const { priority: before = Infinity, since = monotonicNow() } = this.waiting.get(key) ?? {};
    if (before <= priority) return;
    this.unqueue(key);
    this.waiting.set(key, { priority, since });
    (this.lanes[priority] ??= new Set()).add(key);
    // Later, so that a burst of adds is ordered by priority and the caller is never re-entered.
    queueMicrotask(() => this.dispatch());
  }

  /** Of several delays for one key, the one that ends first counts. */
  addAfter(key: string, delayMs: number, priority: Priority = 0): void {
    const at = monotonicNow() + delayMs;
    if (this.stopped || (this.timers.get(key)?.at ?? Infinity) <= at) return;
    this.cancelTimer(key);
    const fire = () => {
      this.timers.delete(key);
      this.add(key, priority);
    };
    // Node fires a longer timer at once.
    this.timers.set(key, { at, timer: setTimeout(fire, Math.min(delayMs, 2 ** 31 - 1)) });
  }

  /** Drops the key with its retries and timers, including any that its running call would ask for. */
  forget(key: string): void {
    this.unqueue(key);
    this.cancelTimer(key);
    this.failures.delete(key);
    const run = this.running.get(key);
    if (run) Object.assign(run, { again: undefined, forgotten: true });
  }

  /** Resolves when no key runs or waits for a worker. Delays do not count. */
  async idle(): Promise<void> {
    while (this.running.size + this.waiting.size > 0) {
      await Promise.all([...this.running.values()].map((run) => run.done));
    }
  }

  /** Starts nothing more, and resolves when the running calls have ended. */
  async stop(): Promise<void> {
    this.stopped = true;
    for (const key of [...this.timers.keys(), ...this.waiting.keys()]) this.forget(key);
    await this.idle();
  }

  private dispatch(): void {
    for (const [priority, lane] of this.lanes.entries()) {
      for (const key of lane ?? []) {
        if (this.running.size >= this.options.concurrency) return;
        this.options.onStart?.(monotonicNow() - (this.waiting.get(key)?.since ?? 0));
        this.unqueue(key);
        // This run decides afresh when the next one is due.
        this.cancelTimer(key);
        const run: Run = { done: Promise.resolve().then(() => this.execute(key, priority, run)) };
        this.running.set(key, run);
      }
    }
  }

  private async execute(key: string, priority: Priority, run: Run): Promise<void> {
    let delayMs: number | undefined;
    try {
      if (!this.stopped) delayMs = await this.options.process(key, priority);
      this.failures.delete(key);
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      if (!run.forgotten) this.failures.set(key, failures);
      delayMs = backoffMs(this.options.backoff, failures);
      this.options.onError(key, error, failures);
    }
    this.running.delete(key);
    if (run.again !== undefined) this.add(key, run.again);
    else if (delayMs !== undefined && !run.forgotten) this.addAfter(key, delayMs, priority);
    this.dispatch();
  }

  private unqueue(key: string): void {
    const priority = this.waiting.get(key)?.priority;
    if (priority === undefined) return;
    this.lanes[priority]?.delete(key);
    this.waiting.delete(key);
  }

  private cancelTimer(key: string): void {
    clearTimeout(this.timers.get(key)?.timer);
    this.timers.delete(key);
  }
}
