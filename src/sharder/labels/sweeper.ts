import { messageOf } from '../../kube/errors';
import { onAbort } from '../../runtime/signals';
import { monotonicNow, sleep } from '../../runtime/clock';
import { type Context, warnOnError } from '../context';

const FIRST_PAUSE_MS = 2000;
const LONGEST_BUSY_PAUSE_MS = 15_000;
const RETRY_MS = 3000;
/** Early sweeps take at most a twentieth of the time. */
const REST_PER_WORK = 20;

/** Runs a sweep at the start, and then at the configured interval, or sooner when asked. */
export class Sweeper {
  readonly done: Promise<void>;
  /** Why the last sweep failed, if it did. */
  failures: string[] = [];
  private dueAt = 0;
  private restedAt = 0;
  private pauseMs = Infinity;
  private isBusy = false;
  private alarm = new AbortController();

  constructor(
    private readonly context: Context,
    private readonly sweep: () => Promise<void>,
    private readonly onError: (error: unknown) => void,
  ) {
    onAbort(context.signal, () => this.alarm.abort());
    // Once its owner has been put together.
    this.done = Promise.resolve().then(() => this.run());
  }

  now(): void {
    this.dueBy(monotonicNow());
  }

  /** Weights are about to matter: sweeps once, in a moment. */
  soon(): void {
    this.dueBy(Math.max(this.restedAt, monotonicNow() + FIRST_PAUSE_MS));
  }

  /** Weights are about to change: sweeps in a moment, and then ever more rarely. */
  often(): void {
    this.pauseMs = FIRST_PAUSE_MS;
    this.soon();
  }

  /** From within a sweep that left work behind: the next one comes early too. */
  again(): void {
    this.pauseMs = Math.min(this.pauseMs, LONGEST_BUSY_PAUSE_MS / 2);
    this.isBusy = true;
  }

  private dueBy(moment: number): void {
    if (moment >= this.dueAt) return;
    this.dueAt = moment;
    this.alarm.abort();
  }

  private restAfter(workMs: number): number {
    return this.isBusy ? 0 : REST_PER_WORK * workMs;
  }

  private async attempt(): Promise<boolean> {
    try {
      await this.sweep();
      this.failures = [];
    } catch (error) {
      warnOnError(this.context, 'a sweep failed')(error);
      this.onError(error);
      this.failures = [`Cannot list the objects: ${messageOf(error)}`];
    }
    return this.failures.length === 0;
  }

  private async run(): Promise<void> {
    const { signal, config } = this.context;
    while (!signal.aborted) {
      const startedAt = monotonicNow();
      if (startedAt < this.dueAt) {
        this.alarm = new AbortController();
        await sleep(this.dueAt - startedAt, this.alarm.signal);
        continue;
      }
      this.dueAt = this.restedAt = Infinity;
      this.isBusy = false;
      const succeeded = await this.attempt();
      const now = monotonicNow();
      this.restedAt = now + this.restAfter(now - startedAt);
      this.pauseMs *= 2;
      this.dueBy(Math.max(this.restedAt, now + this.pauseMs));
      this.dueBy(now + (succeeded ? config.sweepSeconds * 1000 : RETRY_MS));
    }
  }
}
