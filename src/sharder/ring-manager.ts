import type { Fault } from '../api/ring/conditions';
import { messageOf } from '../kube/errors';
import { backoffMs } from '../runtime/clock';
import { WorkQueue } from '../runtime/queue';
import { type Runnable, listen, runAll } from '../runtime/runnable';
import { type Context, runParts, warnOnError } from './context';
import { RECOVERY_MS, RingRunner, type Term } from './ring-runner';
import type { ServedRing } from './rings/served-ring';
import { StatusWriter } from './rings/status-writer';

const RESTART_BACKOFF = { initialMs: 200, maxMs: 15_000 };

interface Failure {
  readonly fault: Fault<'Ready'>;
  /** How many runs in a row have failed without recovering first. */
  readonly count: number;
}

/**
 * Runs each ring, and starts it again when its spec changes or it fails. A failure becomes that ring's Ready condition,
 * and goes no further.
 */
export class RingManager implements Runnable {
  /** A ring's key is being processed for as long as the ring runs, so that it never runs twice. */
  private readonly queue: WorkQueue;
  private readonly running = new Map<string, AbortController>();
  private readonly failures = new WeakMap<ServedRing, Failure>();

  constructor(
    private readonly context: Context,
    private readonly term: Term,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: Infinity,
      backoff: RESTART_BACKOFF,
      process: (name) => this.runRing(name),
      onError: (ring, error) => warnOnError(context, "cannot report a ring's failure", { ring })(error),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    const { rings } = this.term;
    for (const name of rings.names()) this.restart(name);
    return runAll(signal, [listen(rings.events, 'change', (name) => this.restart(name)), this.queue]);
  }

  private restart(name: string): void {
    this.running.get(name)?.abort();
    this.queue.add(name);
  }

  /** After a failure, resolves with the time until the next run. */
  private async runRing(name: string): Promise<number | undefined> {
    const { term } = this;
    const ring = term.rings.get(name);
    if (!ring) return undefined;
    const context = { ...this.context, log: this.context.log.child({ ring: name }) };
    const startedAt = context.clock.now();
    const last = this.failures.get(ring);
    const outdated = new AbortController();
    this.running.set(name, outdated);
    try {
      await runParts(context, outdated.signal, (own) => [new RingRunner(own, term, ring, last?.fault)]);
      return undefined;
    } catch (error) {
      const count = last && context.clock.now() - startedAt < RECOVERY_MS ? last.count + 1 : 1;
      await this.report(context, ring, error, count);
      return backoffMs(RESTART_BACKOFF, count, context.clock);
    } finally {
      this.running.delete(name);
    }
  }

  private async report(context: Context, ring: ServedRing, error: unknown, count: number): Promise<void> {
    const { rings, events, tracker } = this.term;
    const stack = error instanceof Error ? error.stack : undefined;
    context.log.error({ error: messageOf(error), stack }, 'a ring failed, and will be started again');
    const message = `The sharder failed on this ring, and starts it again: ${messageOf(error)}. Its log has the stack.`;
    const fault = { reason: 'InternalError', message } as const;
    this.failures.set(ring, { fault, count });
    const facts = { fault, membership: tracker.membershipOf(ring), progress: undefined };
    await new StatusWriter(context, rings, events, ring).write(facts);
  }
}
