import { isDeepStrictEqual } from 'node:util';
import type { RingStatus, StoredRing } from '../api/ring';
import type { Membership } from '../membership/membership';
import { ringStatus, warningsOf } from './rings/status';
import { hasCode, isNotFound } from '../kube/errors';
import { sleep } from '../runtime/clock';
import { type Context, subcontext, warnOnError } from './context';
import { type Ring, controllerRings } from './rings/catalog';
import { type Access, checkAccess } from './rings/access';
import type { Term } from './leader';
import { LeaseKeeper } from './leases/shard-leases';
import { NamespaceSharding } from './namespaces/sharding';
import { ObjectSharding } from './objects/sharding';
import { setRingGauges } from './rings/gauges';
import type { Sharding } from './ring-kind';

const TICK_MS = 500;
const RECHECK_FAULT_MS = 3000;
const RECHECK_WATCH_MS = 30_000;

/** Everything that the leader does for one generation of one ring. */
export class RingRunner {
  private readonly context: ReturnType<typeof subcontext>;
  private readonly leases: LeaseKeeper;
  private readonly running: Promise<unknown>;
  private membership: Membership;
  private access?: Access;
  private sharding?: Sharding;
  /** Our last write, until the watch delivers anything newer than the ring that it went over. */
  private published?: { readonly status: RingStatus; readonly over: StoredRing };
  private recheckNow = new AbortController();

  constructor(
    parent: Context,
    private readonly term: Term,
    private readonly ring: Ring,
  ) {
    this.context = subcontext(parent, { ring: ring.name });
    this.membership = term.ledger.membershipOf(ring);
    this.leases = new LeaseKeeper(
      this.context,
      ring,
      term.ledger,
      () => this.membership,
      (shard) => this.sharding?.searchFor(shard),
    );
    term.ledger.onChange((name) => {
      if (name === ring.name) this.refreshMembership();
    }, this.context.signal);
    this.context.metrics.onScrape(() => this.setGauges(), this.context.signal);
    this.running = Promise.all([
      this.everyTick(() => this.tendLeases()),
      this.everyTick(() => this.publishStatus()),
      ring.fault ? undefined : this.shardWhilePermitted(),
    ]);
  }

  async stop(): Promise<void> {
    this.context.cancel();
    this.recheckNow.abort();
    await this.running;
  }

  private async everyTick(work: () => unknown): Promise<void> {
    while (!this.context.signal.aborted) {
      await work();
      await sleep(TICK_MS, this.context.signal);
    }
  }

  private refreshMembership(): void {
    this.membership = this.term.ledger.membershipOf(this.ring);
    this.sharding?.observe(this.membership);
  }

  private tendLeases(): void {
    this.refreshMembership();
    this.leases.tend();
  }

  private async shardWhilePermitted(): Promise<void> {
    const { signal, config } = this.context;
    while (!signal.aborted) {
      const access = await checkAccess(this.context.client, this.ring).catch(
        warnOnError(this.context, 'cannot check permissions'),
      );
      if (access && !isDeepStrictEqual(access, this.access)) {
        await this.sharding?.stop();
        this.leases.dropAllClaims();
        this.access = access;
        this.sharding = access.fault ? undefined : this.startSharding(access);
      }
      this.recheckNow = new AbortController();
      await sleep(RECHECK_FAULT_MS, signal);
      if (!access || access.fault || this.context.signal.aborted) continue;
      await sleep(access.unwatched.length > 0 ? RECHECK_WATCH_MS : config.sweepSeconds * 1000, this.recheckNow.signal);
    }
    await this.sharding?.stop();
  }

  private startSharding({ unwatched }: Access): Sharding {
    return new (this.ring.sharding.key === 'Object' ? ObjectSharding : NamespaceSharding)(this.context, this.term, {
      ring: this.ring,
      leases: this.leases,
      unwatched,
      membership: () => this.membership,
      onError: (error) => {
        if (!hasCode(error, 403, 404)) return;
        this.recheckNow.abort();
        this.term.rings.recheck(this.ring.name);
      },
    });
  }

  private setGauges(): void {
    const { ring, term, membership, sharding } = this;
    const { status } = term.rings.stored(ring.name) ?? {};
    const state = { ring, status, membership, progress: sharding?.progress(), loads: sharding?.loads() };
    setRingGauges(this.context.metrics, term.ledger, state);
  }

  private async publishStatus(): Promise<void> {
    const { ring, term, membership } = this;
    const stored = term.rings.stored(ring.name);
    const webhook = term.webhooks.outcomeFor(ring);
    const fault = ring.fault ?? this.access?.fault ?? webhook?.fault;
    // Ready must not turn True before all that it stands for is known.
    if (stored?.metadata.uid !== ring.uid || (!fault && !(webhook && this.sharding))) return;

    const facts = {
      generation: ring.generation,
      splitAt: ring.splitAt,
      fault,
      membership,
      progress: this.sharding?.progress(),
    };
    const current = this.published?.over === stored ? this.published.status : stored.status;
    const status = ringStatus(facts, current, new Date().toISOString().replace(/\.\d+/, ''));
    for (const { reason, message } of warningsOf(status)) term.events.warn(ring, reason, message);
    if (isDeepStrictEqual(status, current)) return;
    try {
      await this.context.client.patch(controllerRings, ring, { status }, 'status');
      this.published = { status, over: stored };
    } catch (error) {
      if (!isNotFound(error)) warnOnError(this.context, 'cannot write the status')(error);
    }
  }
}
