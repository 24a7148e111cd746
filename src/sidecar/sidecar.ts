/**
 * One shard's state, apart from HTTP.
 *
 *     Waiting → Acquiring → Verifying → Serving → Stopping
 *                   ↑______ the Lease lapses __│
 *     from any of them → Obsolete → Stopping
 *
 * - Waiting: for the controller's first request, so that a controller that cannot start gets no namespaces.
 * - Acquiring: the shard's Lease.
 * - Verifying: that no namespace in the view has gone to another shard meanwhile.
 * - Serving: it gains namespaces, and the controller may lead and write.
 * - Obsolete: the controller's cache may hold what is no longer this shard's. It is served nothing more, and the report
 *   asks the sharder to replace the pod.
 * - Stopping: forwarded writes end, and then the Lease is released.
 */
import { LOAD_PERIOD_MS } from '../api/reports/load';
import { ringHolder } from '../api/ring/sidecar';
import type { RefusalReason, ReplaceReason, SidecarReport } from '../api/reports/sidecar';
import { type HeldLease, leaseTiming } from '../kube/election';
import { messageOf } from '../kube/errors';
import type { Lease, ObjectRef } from '../kube/resource';
import { RateMeter } from '../runtime/rate-meter';
import { type Runnable, listen, periodically, runGroup } from '../runtime/runnable';
import { whenAborted } from '../runtime/signals';
import type { Context } from './context';
import { type Ownership, type Write, refusalOf } from './fence';
import { type LeaseWrite, LocalElection } from './leases/election';
import { RingLease } from './leases/ring-lease';
import { ShardLease } from './leases/shard-lease';
import { Observer } from './observer';
import { Presence } from './presence';
import { Barrier } from './view/barrier';
import { OwnedNamespaces } from './view/owned-namespaces';
import { Subscriptions } from './view/subscriptions';
import { View } from './view/view';
import { Writes } from './writes';

/** What outlasts a restart of the sidecar's container. */
export interface RestartMarker {
  /** An earlier sidecar of this pod served the controller. */
  readonly isSet: boolean;
  set(): void;
}

/** The answer to a request for the controller's leader-election Lease. */
export type ElectionAnswer = Lease | 'Conflict' | Extract<RefusalReason, 'NoLease' | 'NotLeading'>;

const TICK_MS = 500;
/** At shutdown, for the controller's connections to close. */
const DISCONNECT_MS = 2000;

export class Sidecar implements Runnable {
  readonly view: View;
  readonly subscriptions: Subscriptions;
  readonly election: LocalElection;
  readonly presence = new Presence();
  readonly writes: Writes;
  /** Set in observe mode, where nothing is filtered or refused. */
  readonly observer: Observer | undefined;
  private readonly load: RateMeter;
  private readonly barrier: Barrier;
  private readonly namespaces: OwnedNamespaces;
  private readonly shardLease: ShardLease;
  private readonly ringLease: RingLease | undefined;
  private readonly obsolete = new AbortController();
  /** Set while Serving. */
  private held: HeldLease | undefined;
  private controllerSeconds: number;

  constructor(
    private readonly context: Context,
    private readonly marker: RestartMarker,
  ) {
    const { clock, settings } = context;
    const { observe, leaderElectionLease } = settings.sidecar;
    this.controllerSeconds = settings.leaseDurationSeconds;
    this.view = new View(clock, settings);
    this.subscriptions = new Subscriptions(clock, this.view);
    this.barrier = new Barrier(context, this.view, this.subscriptions);
    this.namespaces = new OwnedNamespaces(context, {
      view: this.view,
      mayGain: () => this.isServing,
      onLost: (namespace) => this.becomeObsolete('NamespaceLost', { namespace }),
    });
    this.election = new LocalElection(clock, settings);
    this.writes = new Writes(context);
    this.observer = observe ? new Observer() : undefined;
    this.load = new RateMeter(clock, LOAD_PERIOD_MS);
    this.shardLease = new ShardLease(context, () => this.report(), this.load);
    if (leaderElectionLease && !observe) {
      this.ringLease = new RingLease(context, leaderElectionLease, () => this.controllerSeconds);
    }
  }

  /** The pod's readiness. It does not wait for the ring to lead, as an unsharded leader goes only when shards are ready. */
  get isServing(): boolean {
    return !this.obsolete.signal.aborted && this.held?.isHeld() === true;
  }

  /** Aborts, with a `ReplaceReason`, when the controller is to be served nothing more. */
  get obsoleteSignal(): AbortSignal {
    return this.obsolete.signal;
  }

  async run(stop: AbortSignal): Promise<void> {
    const { clock, metrics } = this.context;
    if (this.marker.isSet && !this.observer) this.becomeObsolete('SidecarRestarted');
    await runGroup([stop, this.obsolete.signal], async ({ signal, start }) => {
      start(listen(metrics.events, 'scrape', () => this.setGauges()));
      while (!this.presence.wasSeen && !signal.aborted) await this.presence.changes.next(signal);
      if (signal.aborted) return;
      if (!this.observer)
        start(
          this.namespaces,
          this.barrier,
          periodically(clock, TICK_MS, () => this.tick()),
        );
      await this.holdLease(signal);
    });
    if (this.obsolete.signal.aborted) await this.askForReplacement(stop);
    await this.stop();
  }

  /** Call it before serving any request. */
  onRequest(): void {
    if (this.presence.wasSeen) return;
    this.marker.set();
    this.presence.onFirstRequest();
  }

  onConnections(count: number): void {
    if (count === 0) {
      this.election.releaseAll();
      this.subscriptions.onDisconnected();
    }
    this.presence.onConnections(count);
  }

  /** Why the write may not be forwarded, if it may not. If it may, run it with `writes.forward`. */
  refusalOf(write: Write): RefusalReason | undefined {
    const facts = {
      holdsLease: this.isServing,
      ringLeads: this.ringLeads,
      hasOneResource: this.view.resources.size === 1,
      ownershipOf: this.ownershipOf,
    };
    const reason = refusalOf(write, this.context.settings.sidecar, facts);
    if (reason) this.writes.noteRefused(write, reason);
    else this.countWork(write.namespace ?? '');
    return reason;
  }

  /** One write or event. Work in a namespace that is not this shard's would not move with it. */
  countWork(namespace: string): void {
    if (this.view.all.has(namespace)) this.load.add(namespace);
  }

  readElection(ref: ObjectRef): ElectionAnswer {
    const denial = this.electionDenial;
    if (!denial) return this.election.read(ref);
    // A leader rides out an error until its renew deadline. A candidate expects to find another holder.
    if (this.election.leadsForSeconds !== undefined) return denial;
    if (this.ringLease) this.presence.onToldToWait();
    return this.election.readAsHeldBy(ref, this.ringLease?.otherHolder ?? ringHolder(this.context.settings.ring));
  }

  async writeElection(ref: ObjectRef, write: LeaseWrite): Promise<ElectionAnswer> {
    if (write.spec.holderIdentity) {
      const { leaseDurationSeconds } = this.context.settings;
      this.controllerSeconds = write.spec.leaseDurationSeconds ?? leaseDurationSeconds;
      // The sharder waits two durations. By then we must have stopped granting, and the controller have noticed.
      const stopsAfter = leaseTiming(leaseDurationSeconds).renewDeadlineMs / 1000 + this.controllerSeconds;
      try {
        await this.held?.lengthen(Math.ceil(stopsAfter / 2));
      } catch {
        return 'NoLease';
      }
      const denial = this.electionDenial;
      if (denial) return denial;
      this.presence.onRenewal();
    }
    return this.election.write(ref, write) ?? 'Conflict';
  }

  private get ringLeads(): boolean {
    return this.ringLease?.isHeld() ?? true;
  }

  private get electionDenial(): 'NoLease' | 'NotLeading' | undefined {
    if (!this.isServing) return 'NoLease';
    return this.ringLeads ? undefined : 'NotLeading';
  }

  private readonly ownershipOf = (namespace: string, readUpTo = this.barrier.readUpTo): Ownership => {
    const gained = this.view.all.get(namespace);
    if (!gained) return 'NotOwned';
    if (!this.namespaces.isConfirmed(namespace)) return 'Unconfirmed';
    return gained.number <= readUpTo ? 'Served' : 'Gaining';
  };

  private async holdLease(stop: AbortSignal): Promise<void> {
    const { log } = this.context;
    const onTaken = () => {
      if (this.view.all.size > 0) this.becomeObsolete('LeaseTaken');
    };
    for (let lease; (lease = await this.shardLease.acquire(stop, onTaken));) {
      const held = lease;
      await runGroup([stop, held.signal], async ({ signal, start }) => {
        start(held, ...(this.ringLease ? [this.ringLease] : []));
        if (!this.observer) await this.verify(signal);
        this.held = held;
        log.info({}, "holding the shard's Lease");
        if (!this.observer) this.namespaces.gainAll();
        await whenAborted(signal);
      });
      this.held = undefined;
      if (held.isHeld()) return;
      log.warn({ error: messageOf(held.signal.reason) }, 'refusing writes until the Lease is back');
      this.writes.cancelAll();
    }
  }

  private async verify(signal: AbortSignal): Promise<void> {
    for (;;) {
      try {
        await this.namespaces.verify(signal);
        return;
      } catch (error) {
        signal.throwIfAborted();
        this.context.log.warn({ error: messageOf(error) }, "cannot verify the shard's namespaces");
        await this.context.clock.sleep(TICK_MS, signal);
      }
    }
  }

  private tick(): void {
    if (this.electionDenial) {
      this.presence.excuse();
      if (!this.ringLeads) this.writes.cancelAll();
    } else if (this.presence.isUnresponsiveAfter(TICK_MS, this.election.leadsForSeconds)) {
      this.becomeObsolete('ControllerUnresponsive');
    }
  }

  private becomeObsolete(reason: ReplaceReason, fields: object = {}): void {
    if (this.obsolete.signal.aborted) return;
    this.context.log.error({ ...fields, reason }, 'serving nothing more: the sharder will replace this pod');
    this.obsolete.abort(reason);
    // Its new shard may be writing already.
    if (reason === 'NamespaceLost') this.writes.cancelAll();
  }

  private async askForReplacement(stop: AbortSignal): Promise<void> {
    const { clock, settings } = this.context;
    await this.writes.finish();
    // In any other case the controller may still believe that it leads, so the Lease is left to expire.
    const hasStoppedWorking = this.obsolete.signal.reason === 'ControllerUnresponsive';
    await periodically(clock, leaseTiming(settings.leaseDurationSeconds).retryMs, async () => {
      if (hasStoppedWorking) await this.shardLease.release();
      await this.shardLease.writeReport();
    }).run(stop);
  }

  private async stop(): Promise<void> {
    const { clock, log } = this.context;
    const { presence } = this;
    const deadline = new AbortController();
    const cancel = clock.after(DISCONNECT_MS, () => deadline.abort());
    while (presence.isConnected && !deadline.signal.aborted) await presence.changes.next(deadline.signal);
    cancel();
    const haveEnded = await this.writes.finish();
    // The kubelet also stops a sidecar whose liveness probe fails, and leaves the controller running.
    if (presence.isConnected || !haveEnded)
      log.warn({}, 'the controller may be at work, so the Lease is left to expire');
    else if (presence.wasSeen || this.marker.isSet) await this.shardLease.release();
  }

  private counts(): { served: number; gaining: number } {
    const { readUpTo } = this.barrier;
    const served = [...this.view.all.keys()].filter((name) => this.ownershipOf(name, readUpTo) === 'Served').length;
    return { served, gaining: this.view.all.size - served };
  }

  private report(): SidecarReport {
    const { served, gaining } = this.counts();
    return {
      podUid: this.context.settings.podUid,
      replace: this.obsolete.signal.reason as ReplaceReason | undefined,
      namespaces: served,
      gaining,
      waitingForWatch: this.barrier.waitingFor,
      waitingForLeader: this.ringLease?.otherHolder?.slice(0, 253),
      otherLease: this.election.otherLease?.slice(0, 400),
      refused: this.writes.refused,
      observed: this.observer?.observed,
    };
  }

  private setGauges(): void {
    const { metrics, settings } = this.context;
    const controllerring = settings.ring;
    for (const [state, count] of Object.entries(this.counts()))
      metrics.namespaces.set({ controllerring, state }, count);
    metrics.workRate.set({ controllerring }, this.load.lastPeriod().total);
    metrics.leading.set({ controllerring }, this.electionDenial ? 0 : 1);
  }
}
