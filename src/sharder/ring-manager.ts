import type { Fault } from '../api/conditions';
import { messageOf } from '../kube/errors';
import { WorkQueue } from '../runtime/queue';
import { type Runnable, listen, runAll } from '../runtime/runnable';
import { type Context, runParts } from './context';
import { RingRunner, type Term } from './ring-runner';
import type { ServedRing } from './rings/served-ring';
import { StatusWriter } from './rings/status-writer';

/**
 * Runs each ring, and starts it again when its spec changes or it fails. A failure becomes that ring's Ready condition,
 * and goes no further.
 */
export class RingManager implements Runnable {
  /** A ring stays "being processed" for as long as it runs, so it never runs twice, and a failure backs off. */
  private readonly queue: WorkQueue;
  private readonly running = new Map<string, AbortController>();
  private readonly failures = new WeakMap<ServedRing, Fault<'Ready'>>();

  constructor(
    private readonly context: Context,
    private readonly term: Term,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: Infinity,
      backoff: { initialMs: 200, maxMs: 15_000 },
      process: (name) => this.runRing(name),
      onError: (ring, error) => {
        const stack = error instanceof Error ? error.stack : undefined;
        context.log.error({ ring, error: messageOf(error), stack }, 'a ring failed, and will be started again');
      },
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

  private async runRing(name: string): Promise<undefined> {
    const { term } = this;
    const ring = term.rings.get(name);
    if (!ring) return;
    const context = { ...this.context, log: this.context.log.child({ ring: name }) };
    const outdated = new AbortController();
    this.running.set(name, outdated);
    try {
      await runParts(context, outdated.signal, (own) => [new RingRunner(own, term, ring, this.failures.get(ring))]);
    } catch (error) {
      await this.report(context, ring, error);
      throw error;
    } finally {
      this.running.delete(name);
    }
  }

  private async report(context: Context, ring: ServedRing, error: unknown): Promise<void> {
    const { rings, events, tracker } = this.term;
    const message = `The sharder failed on this ring, and starts it again: ${messageOf(error)}. Its log has the stack.`;
    const fault = { reason: 'InternalError', message } as const;
    this.failures.set(ring, fault);
    const facts = { fault, membership: tracker.membershipOf(ring), progress: undefined };
    await new StatusWriter(context, rings, events, ring).write(facts);
  }
}
