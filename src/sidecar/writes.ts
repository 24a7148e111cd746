import type { RefusalReason, SidecarReport } from '../api/reports/sidecar';
import { Notifier } from '../runtime/signals';
import type { Context } from './context';
import { type Write, describeWrite } from './fence';

/** How long forwarded writes get to end, before they are cancelled. */
const FINISH_MS = 10_000;
const LOG_PAUSE_MS = 10_000;

/** The controller's writes: those that are on their way, and a count of those that were refused. */
export class Writes {
  readonly refused: SidecarReport['refused'] = {};
  private readonly inFlight = new Set<AbortController>();
  private readonly ended = new Notifier();
  private readonly loggedAt = new Map<RefusalReason, number>();

  constructor(private readonly context: Context) {}

  /** @param send - resolves when the API server has answered, even if the controller has gone by then */
  async forward<T>(send: (cancelled: AbortSignal) => Promise<T>): Promise<T> {
    const write = new AbortController();
    this.inFlight.add(write);
    try {
      return await send(write.signal);
    } finally {
      this.inFlight.delete(write);
      this.ended.notify();
    }
  }

  /** For when the shard may no longer write. The API server abandons a request whose connection closes. */
  cancelAll(): void {
    for (const write of this.inFlight) write.abort();
  }

  /** Resolves with whether all writes ended by themselves. Call it once no more are let through. */
  async finish(): Promise<boolean> {
    const deadline = new AbortController();
    const cancel = this.context.clock.after(FINISH_MS, () => deadline.abort());
    while (this.inFlight.size > 0 && !deadline.signal.aborted) await this.ended.next(deadline.signal);
    cancel();
    this.cancelAll();
    return !deadline.signal.aborted;
  }

  noteRefused(write: Write, reason: RefusalReason): void {
    const { clock, log, metrics, settings } = this.context;
    const last = describeWrite(write).slice(0, 400);
    const count = (this.refused[reason]?.count ?? 0) + 1;
    this.refused[reason] = { count, last };
    metrics.refusals.inc({ controllerring: settings.ring, reason });
    if (clock.now() - (this.loggedAt.get(reason) ?? -Infinity) < LOG_PAUSE_MS) return;
    this.loggedAt.set(reason, clock.now());
    log.info({ reason, write: last, count }, 'refused a write');
  }
}
