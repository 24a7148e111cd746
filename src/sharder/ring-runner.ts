import type { Fault } from '../api/ring/conditions';
import { pausedSince } from '../api/ring/schema';
import { hasCode, isFromAdmission } from '../kube/errors';
import type { Throttle } from '../kube/throttle';
import type { Hash } from '../placement/hash-ring';
import { type Runnable, listen, periodically, runAll } from '../runtime/runnable';
import { type Context, runParts } from './context';
import { kindOf } from './kinds';
import { RefusalError } from './labels/refusal';
import { LabelWriter, type SharedWrites } from './labels/writer';
import { ShardLeases } from './leases/shard-leases';
import type { LeaseTracker } from './leases/tracker';
import type { Sharding } from './ring-kind';
import { AccessChecker } from './rings/access';
import type { RingCatalog } from './rings/catalog';
import type { RingEvents } from './rings/events';
import { setRingGauges } from './rings/gauges';
import type { ServedRing } from './rings/served-ring';
import { StatusWriter } from './rings/status-writer';
import type { NamespaceCache } from './watermark/namespace-cache';
import type { WebhookConfigurations } from './webhook/configurations';

/** What all rings share during one term as leader. */
export interface Term extends SharedWrites {
  readonly hash: Hash;
  readonly rings: RingCatalog;
  readonly namespaces: NamespaceCache;
  readonly tracker: LeaseTracker;
  readonly webhooks: WebhookConfigurations;
  readonly events: RingEvents;
  readonly throttle: Throttle;
}

const STATUS_PAUSE_MS = 500;
/** After a failure a ring has to run this long to be Ready again, or one that keeps failing would flap. */
export const RECOVERY_MS = 10_000;

/** The parts of one version of one ring: its Leases, its permissions, its sharding and its status. */
export class RingRunner implements Runnable {
  private readonly leases: ShardLeases;
  private readonly access: AccessChecker;
  private readonly status: StatusWriter;
  private readonly startedAt: number;
  private sharding?: Sharding;

  /** @param lastFailure - why the run before this one ended, if it failed */
  constructor(
    private readonly context: Context,
    private readonly term: Term,
    private readonly ring: ServedRing,
    private readonly lastFailure: Fault<'Ready'> | undefined,
  ) {
    this.leases = new ShardLeases(context, ring, term.tracker, () => this.sharding);
    this.access = new AccessChecker(context, ring);
    this.status = new StatusWriter(context, term.rings, term.events, ring);
    this.startedAt = context.clock.now();
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock, metrics } = this.context;
    return runAll(signal, [
      this.leases,
      periodically(clock, STATUS_PAUSE_MS, () => this.writeStatus()),
      listen(metrics.events, 'scrape', () => this.setGauges()),
      ...(this.ring.fault ? [] : [this.access, { run: () => this.shardWhilePermitted(signal) }]),
    ]);
  }

  /** Starts the sharding afresh whenever the sharder's permissions change. */
  private async shardWhilePermitted(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const changed = new AbortController();
      await runParts(this.context, changed.signal, (context) => {
        this.sharding = this.makeSharding({ ...context, client: context.client.scoped({ isDeferrable: true }) });
        const stopOnChange = listen(this.access.events, 'change', () => changed.abort());
        return this.sharding ? [stopOnChange, this.sharding] : [stopOnChange];
      });
      this.leases.holds.dropAllClaims();
    }
  }

  private makeSharding(context: Context): Sharding | undefined {
    const { ring, term, leases } = this;
    const access = this.access.current;
    if (!access || access.fault) return undefined;
    const { hash, namespaces, watermark, events } = term;
    const writer = new LabelWriter(context, ring.name, term);
    const onError = (error: unknown) => {
      const answer = error instanceof RefusalError ? error.answer : error;
      if (!hasCode(answer, 403, 404) || isFromAdmission(answer)) return;
      this.access.recheck();
      term.rings.recheck(ring.name);
    };
    const { unwatched } = access;
    const isPaused = () => pausedSince(term.rings.stored(ring.name)?.metadata ?? {}) !== undefined;
    const options = { ring, leases, writer, namespaces, watermark, events, hash, isPaused, unwatched, onError };
    return kindOf(ring).sharding(context, options);
  }

  private async writeStatus(): Promise<void> {
    const { ring, sharding } = this;
    const webhook = this.term.webhooks.outcomeFor(ring);
    const failure = this.context.clock.now() - this.startedAt < RECOVERY_MS ? this.lastFailure : undefined;
    const fault = failure ?? ring.fault ?? this.access.current?.fault ?? webhook?.fault;
    // Ready must not turn True before all that it stands for is known.
    const progress = sharding?.progress();
    if (!fault && !(webhook && progress)) return;
    const { isThrottled } = this.term.throttle;
    await this.status.write({ fault, isThrottled, membership: this.leases.membership, progress });
  }

  private setGauges(): void {
    const { ring, sharding } = this;
    setRingGauges(this.context.metrics, {
      ring,
      status: this.term.rings.stored(ring.name)?.status,
      membership: this.leases.membership,
      progress: sharding?.progress(),
      loads: sharding?.loads(),
    });
  }
}
