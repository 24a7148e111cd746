import type { RefusalReason, SidecarReport } from '../api/reports/sidecar';
import { Notifier } from '../runtime/signals';
import type { Context } from './context';
import { type Write, describeWrite } from './fence';

/** How long forwarded writes get to end, before they are cancelled. */
const FINISH_MS = 10_000;
const LOG_PAUSE_MS = 10_000;
/** How long after the last refusal another is expected. Controllers back off for up to 1,000 s. */
const GOES_ON_MS = { least: 45_000, most: 1_200_000 };

interface Refusals {
  readonly count: number;
  readonly last: string;
  /** The present series of them. */
  readonly since: number;
  readonly until: number;
  readonly loggedAt: number | undefined;
}

/** The controller's writes: those that are on their way, and a count of those that were refused. */
export class Writes {
  private readonly refusals = new Map<RefusalReason, Refusals>();
  private readonly inFlight = new Set<AbortController>();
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
    return Object.fromEntries(
      [...this.refusals].map(([reason, { count, last, until }]) => [reason, { count, last, goesOn: now < until }]),
    );
  }

  noteRefused(write: Write, reason: RefusalReason): void {
    const { clock, log, metrics, settings } = this.context;
    const [now, before] = [clock.now(), this.refusals.get(reason)];
    const last = describeWrite(write).slice(0, 400);
    const count = (before?.count ?? 0) + 1;
    const since = before && now < before.until ? before.since : now;
    // A controller that backs off waits about as long for its next try as it has been trying.
    const until = now + Math.min(Math.max(2 * (now - since), GOES_ON_MS.least), GOES_ON_MS.most);
    const isLogged = now - (before?.loggedAt ?? -Infinity) >= LOG_PAUSE_MS;
    this.refusals.set(reason, { count, last, since, until, loggedAt: isLogged ? now : before?.loggedAt });
    metrics.refusals.inc({ controllerring: settings.ring, reason });
    if (isLogged) log.info({ reason, write: last, count }, 'refused a write');
  }
}
