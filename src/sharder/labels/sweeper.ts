import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import { messageOf } from '../../kube/errors';
import { backoffMs } from '../../runtime/clock';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';

/** The error of each resource that could not be listed. */
export type ListFailures = Map<ShardedResource, unknown>;

export interface SweepResult {
  readonly failures: ListFailures;
  /** It started work that another sweep has to finish, so that one comes early. */
  readonly isUnfinished?: boolean;
}

export interface SweeperOptions {
  readonly resources: readonly ShardedResource[];
  /** Goes through every object of these resources. One that cannot be listed must not keep it from the others. */
  readonly sweep: (resources: readonly ShardedResource[]) => Promise<SweepResult>;
  readonly onError: (error: unknown) => void;
}

const FIRST_PAUSE_MS = 2000;
const LONGEST_UNFINISHED_PAUSE_MS = 15_000;
/** Early sweeps take at most a twentieth of the time. */
const REST_PER_WORK = 20;
const RETRY_BACKOFF = { initialMs: 3000, maxMs: 30_000 };

/** The two keys of the queue: a sweep of every resource, and one of those that failed. */
const ALL = 'all';
const FAILED = 'failed';

/** Decides when to sweep: at the start, at the configured interval, and sooner when asked. */
export class Sweeper implements Runnable {
  private readonly queue: WorkQueue;
  private failed: ListFailures = new Map();
  private retries = 0;
  private restUntil = 0;
  /** Between early sweeps. It doubles with each. */
  private pauseMs = Infinity;

  constructor(
    private readonly context: Context,
    private readonly options: SweeperOptions,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 1,
      backoff: RETRY_BACKOFF,
      process: (key) => (key === ALL ? this.sweepAll() : this.sweepFailed()),
      // Failed requests are in the result, so this is a fault of ours.
      onError: (_, error) => {
        throw error;
      },
    });
  }

  run(signal: AbortSignal): Promise<void> {
    this.sweepNow();
    return this.queue.run(signal);
  }

  /** One sentence for each resource whose last list failed. */
  failures(): string[] {
    return [...this.failed].map(([resource, error]) => `Cannot list ${resourceId(resource)}: ${messageOf(error)}`);
  }

  sweepNow(): void {
    this.queue.add(ALL);
  }

  /** Once, in a moment, unless a sweep is running now. */
  sweepSoon(pauseMs = FIRST_PAUSE_MS): void {
    if (this.queue.isRunning(ALL)) return;
    this.queue.addAfter(ALL, Math.max(pauseMs, this.restUntil - this.context.clock.now()));
  }

  /** In a moment, and then ever more rarely. */
  sweepRepeatedly(pauseMs = FIRST_PAUSE_MS): void {
    this.pauseMs = pauseMs;
    this.sweepSoon(pauseMs);
  }

  /** Resolves with the time until the next one. */
  private async sweepAll(): Promise<number> {
    const { clock, config } = this.context;
    const startedAt = clock.now();
    const isUnfinished = await this.sweep(this.options.resources);
    const restMs = isUnfinished ? 0 : REST_PER_WORK * (clock.now() - startedAt);
    this.restUntil = clock.now() + restMs;
    this.pauseMs = Math.min(2 * this.pauseMs, isUnfinished ? LONGEST_UNFINISHED_PAUSE_MS : Infinity);
    return Math.min(Math.max(restMs, this.pauseMs), config.sweepSeconds * 1000);
  }

  private async sweepFailed(): Promise<undefined> {
    const resources = this.options.resources.filter((resource) => this.failed.has(resource));
    if (resources.length > 0 && (await this.sweep(resources))) this.sweepSoon();
  }

  private async sweep(resources: readonly ShardedResource[]): Promise<boolean> {
    const { failures, isUnfinished = false } = await this.options.sweep(resources);
    this.failed = failures;
    for (const [resource, error] of failures) {
      warnOnError(this.context, 'a sweep failed', { resource: resourceId(resource) })(error);
      this.options.onError(error);
    }
    this.retries = failures.size > 0 ? this.retries + 1 : 0;
    if (this.retries > 0) this.queue.addAfter(FAILED, backoffMs(RETRY_BACKOFF, this.retries, this.context.clock));
    return isUnfinished;
  }
}
