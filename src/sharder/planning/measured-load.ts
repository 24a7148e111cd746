import { LOAD_PERIOD_MS, type LoadReport, parseLoadReport, ratesOf, weightOfRate } from '../../api/reports/load';
import { listSome } from '../../api/validation';
import { messageOf } from '../../kube/errors';
import { LoadHistory, PASSED_OVER } from '../../placement/load-history';
import type { Clock } from '../../runtime/clock';
import { type Runnable, periodically } from '../../runtime/runnable';
import type { RingEvents } from '../rings/events';
import type { ServedRing } from '../rings/served-ring';
import type { CoveredNamespace, CoveredNamespaces } from './covered-namespaces';

const POLL_MS = 2000;
/** A period ends at a renewal of the Lease, and its report is then found by a poll. */
const REPORT_MS = LOAD_PERIOD_MS + 2 * POLL_MS;
const WARM_UP_MS = PASSED_OVER * REPORT_MS;
const STALE_MS = 4 * LOAD_PERIOD_MS;

export interface Reporter {
  readonly name: string;
  readonly isReady: boolean;
  /** Of its Lease. */
  readonly durationMs: number;
  /** Its load annotation. */
  readonly text: string | undefined;
}

interface Sources {
  readonly ring: ServedRing;
  readonly reporters: () => readonly Reporter[];
  readonly events: RingEvents;
}

/**
 * Under `weightBy: Load`, turns the shards' reports into weights. A namespace's history is kept here, so that it follows
 * the namespace from shard to shard. Without a usable report a namespace keeps the weight that it has.
 */
export class MeasuredLoad implements Runnable {
  private readonly history = new LoadHistory();
  /** By shard, its last annotation. */
  private readonly seen = new Map<string, { readonly text: string; readonly at: number; isMalformed?: boolean }>();
  /** When the first sweep had ended: a report's `rest` is shared by the counts of objects. */
  private startedAt = Infinity;
  private isWarm = false;

  /** @param onReady - called when `isWarmingUp` ends */
  constructor(
    private readonly clock: Clock,
    private readonly sources: Sources,
    private readonly namespaces: CoveredNamespaces,
    private readonly onReady: () => void,
  ) {}

  /** This leader has seen too few reports to tell a burst from a steady load, so nothing may move for balance yet. */
  get isWarmingUp(): boolean {
    return this.isWanted && !this.isWarm && this.sources.reporters().some(({ text }) => text !== undefined);
  }

  async run(signal: AbortSignal): Promise<void> {
    if (this.isWanted) await periodically(this.clock, POLL_MS, () => this.poll()).run(signal);
  }

  private get isWanted(): boolean {
    const { placement, weightBy } = this.sources.ring.sharding;
    return placement === 'Balanced' && weightBy === 'Load';
  }

  private poll(): void {
    if (!this.namespaces.hasCounts) return;
    this.startedAt = Math.min(this.startedAt, this.clock.now());
    const { ring } = this.sources;
    const reporters = this.sources.reporters();
    for (const shard of this.seen.keys()) if (!reporters.some(({ name }) => name === shard)) this.seen.delete(shard);
    const reports = new Map<string, LoadReport>();
    for (const reporter of reporters.filter(({ isReady }) => isReady)) {
      const report = this.newReportOf(reporter);
      if (report?.until) reports.set(reporter.name, report);
    }
    if (reports.size > 0) {
      this.record(reports);
      this.namespaces.setLoads(({ name, newUntil }) =>
        Math.round(this.history.rateOf(name, newUntil > 0) * weightOfRate(ring.spec)),
      );
    }
    if (this.isWarm || this.clock.now() - this.startedAt < WARM_UP_MS) return;
    this.isWarm = true;
    this.onReady();
  }

  private newReportOf({ name, durationMs, text }: Reporter): LoadReport | undefined {
    const [before, now] = [this.seen.get(name), this.clock.now()];
    if (text === undefined) {
      if (now - this.startedAt > STALE_MS) this.warn(name, 'It reports no load, which only ./shard and the sidecar do');
      return undefined;
    }
    if (text === before?.text) {
      if (now - before.at > STALE_MS + durationMs) this.warn(name, 'Its load report is stale');
      return undefined;
    }
    this.seen.set(name, { text, at: now });
    try {
      return parseLoadReport(text);
    } catch (error) {
      // The cause quotes the report, so each new one would make another Event.
      if (!before?.isMalformed) this.warn(name, `Its load report is malformed: ${messageOf(error)}`);
      this.seen.set(name, { text, at: now, isMalformed: true });
      return undefined;
    }
  }

  private record(reports: ReadonlyMap<string, LoadReport>): void {
    const { all } = this.namespaces;
    const now = this.clock.now();
    const byShard = new Map([...reports.keys()].map((shard) => [shard, [] as CoveredNamespace[]]));
    for (const namespace of all.values()) byShard.get(namespace.shard ?? '')?.push(namespace);
    for (const [shard, report] of reports) {
      const own = byShard.get(shard) ?? [];
      const rates = ratesOf(report, own);
      // A period with a move in it shows the pause, and the new shard reconciling everything once.
      for (const { name, draining, movedAt } of own) {
        if (!draining && now - movedAt > REPORT_MS) this.history.record(name, rates.get(name) ?? 0);
      }
      const foreign = Object.keys(report.busiest).filter((name) => {
        const { shard: home = shard, movedAt = now } = all.get(name) ?? {};
        return home !== shard && now - Math.max(movedAt, this.startedAt) > 2 * REPORT_MS;
      });
      if (foreign.length > 0) this.warn(shard, `It reports load in other shards' namespaces: ${listSome(foreign)}`);
    }
    this.history.keepOnly(all);
  }

  private warn(shard: string, problem: string): void {
    const { ring, events } = this.sources;
    events.warn(ring, 'LoadReportIgnored', `Cannot weigh by the work of shard ${shard}. ${problem}.`);
  }
}
