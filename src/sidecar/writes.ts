import type { RefusalReason, SidecarReport } from '../api/reports/sidecar';
import { Notifier } from '../runtime/signals';
import type { Context } from './context';
import { type Write, describeWrite } from './fence';

/** How long forwarded writes get to end, before they are cancelled. */
const FINISH_MS = 10_000;
const LOG_PAUSE_MS = 10_000;
/** Controllers wait up to 1,000 s before they try again. */
export const LONGEST_BACK_OFF_MS = 1_200_000;
/** Refusals that end sooner may be of a race at the start. */
const LASTS_MS = 10_000;

interface Refusals {
  readonly count: number;
  readonly last: string;
  /** The first and the last of the present series. */
  readonly since: number;
  readonly until: number;
  readonly loggedAt: number | undefined;
}

/** The controller's writes: those that are on their way, and a count of those that were refused. */
export class Writes {
  private readonly refusals = new Map<RefusalReason, Refusals>();
  private readonly inFlight = new Set<AbortController>();
  private endedAt = -Infinity;
  private readonly ended = new Notifier();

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

  get refused(): SidecarReport['refused'] {
    const now = this.context.clock.now();
    const reported = [...this.refusals].map(([reason, { count, last, since, until }]) => {
      // A controller that backs off waits about as long for its next try as it has been trying.
      const isDue = now - until < Math.min(Math.max(2 * (until - since), LASTS_MS), LONGEST_BACK_OFF_MS);
      const goesOn = until - since >= LASTS_MS && isDue;
      return [reason, { count, last, goesOn, isOver: until <= this.endedAt && !goesOn }] as const;
    });
    return Object.fromEntries(reported);
  }

  /** A process of the controller's had ended by then. The next one does again whatever is still to be done. */
  onEnd(moment: number): void {
    this.endedAt = moment;
  }

  noteRefused(write: Write, reason: RefusalReason): void {
    const { clock, log, metrics, settings } = this.context;
    const [now, before] = [clock.now(), this.refusals.get(reason)];
    const last = describeWrite(write).slice(0, 400);
    const count = (before?.count ?? 0) + 1;
    const since = before && now - before.until < LONGEST_BACK_OFF_MS ? before.since : now;
    const isLogged = now - (before?.loggedAt ?? -Infinity) >= LOG_PAUSE_MS;
    this.refusals.set(reason, { count, last, since, until: now, loggedAt: isLogged ? now : before?.loggedAt });
    metrics.refusals.inc({ controllerring: settings.ring, reason });
    if (isLogged) log.info({ reason, write: last, count }, 'refused a write');
  }
}
