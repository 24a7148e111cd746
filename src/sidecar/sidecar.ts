/**
 * One pod's part in a sidecar ring, apart from HTTP.
 *
 * The pod takes its view before the controller starts, and keeps it for life (view/). The controller may lead and write
 * while the pod holds its shard (claim/). If another pod takes the shard, or the controller hangs, the sidecar serves
 * nothing more, and the sharder replaces the pod.
 */
import { SIDECAR_REPORT_ANNOTATION } from '../api/labels';
import { LOAD_PERIOD_MS, loadAnnotation } from '../api/reports/load';
import { type RefusalReason, type SidecarReport, reportOf } from '../api/reports/sidecar';
import { electsLeader, ringHolder } from '../api/ring/sidecar';
import { reservationName } from '../api/shares/leases';
import type { Hash } from '../api/shares/map';
import { Informer } from '../kube/informer';
import { pods, trimPod } from '../kube/pods';
import type { Lease, ObjectRef } from '../kube/resource';
import { leaseTiming } from '../kube/election';
import { RateMeter } from '../runtime/rate-meter';
import { type Group, type Runnable, listen, periodically, runGroup } from '../runtime/runnable';
import { whenAborted } from '../runtime/signals';
import { Claim, watchLease } from './claim/claim';
import { type Context, warnOnError } from './context';
import { type Write, refusalOf } from './fence';
import { ControllerHealth } from './health';
import type { Journal, TakenView } from './journal';
import { type LeaseWrite, LocalElection } from './leases/election';
import { RingLease } from './leases/ring-lease';
import { LiveMap } from './live-map';
import { isReady } from './readiness';
import { View } from './view/view';
import { Writes } from './writes';

/** The answer to a request for the controller's leader-election Lease. */
export type ElectionAnswer = Lease | 'Conflict' | Extract<RefusalReason, 'NoLease' | 'NotLeading'>;

export interface SidecarOptions {
  readonly journal: Journal;
  readonly hash: Hash;
  /** Called once, when the controller may start. */
  readonly onStart: (started: { readonly sidecar: Sidecar; readonly view: View }) => void;
}

const TICK_MS = 250;
/** At shutdown, for the controller's connections to close. */
const DISCONNECT_MS = 2000;
/** About what it takes for a predecessor to turn unready, be deleted and end. */
const TAKE_OVER_WAIT_MS = 4000;

export class Sidecar implements Runnable {
  readonly election: LocalElection;
  readonly health: ControllerHealth;
  readonly writes: Writes;
  private view: View | undefined;
  private readonly map: LiveMap;
  private readonly claim: Claim;
  private readonly load: RateMeter;
  private readonly ringLease: RingLease | undefined;
  private readonly retired = new AbortController();
  private group: Group | undefined;
  private controllerSeconds: number;
  private takingOverSince: number | undefined;
  private follower: { readonly uid: string; readonly askedAt: number; readonly seenAt: number } | undefined;
  private published = '';
  private isFinishing = false;

  constructor(
    private readonly context: Context,
    private readonly options: SidecarOptions,
  ) {
    const { clock, settings } = context;
    const { leaderElectionLease } = settings.sidecar;
    this.controllerSeconds = settings.leaseDurationSeconds;
    this.election = new LocalElection(clock, settings);
    this.health = new ControllerHealth(clock);
    this.writes = new Writes(context);
    this.load = new RateMeter(clock, LOAD_PERIOD_MS);
    this.map = new LiveMap(context);
    this.ringLease = leaderElectionLease && new RingLease(context, leaderElectionLease, () => this.controllerSeconds);
    this.claim = new Claim(context, {
      journal: options.journal,
      map: this.map,
      mayStartEarly: electsLeader(settings.sidecar),
      annotations: () => ({
        [SIDECAR_REPORT_ANNOTATION]: JSON.stringify(this.report()),
        ...loadAnnotation(this.load.lastPeriod()),
      }),
      controller: () => this.health.state,
      onView: (view) => this.start(view),
      onLapse: () => this.writes.cancelAll(),
    });
  }

  /** Aborts when the controller is to be served nothing more. */
  get retiredSignal(): AbortSignal {
    return this.retired.signal;
  }

  get holdsShard(): boolean {
    return !this.retired.signal.aborted && !this.isFinishing && this.claim.held?.isHeld() === true;
  }

  get isReady(): boolean {
    const { clock, settings } = this.context;
    const since = (moment: number | undefined) => (moment === undefined ? undefined : clock.now() - moment);
    if (this.retired.signal.aborted) return false;
    // A follower that dies leaves its request behind.
    const isFollowed = (since(this.follower?.seenAt) ?? Infinity) < settings.leaseDurationSeconds * 1000;
    return isReady({
      controller: this.health.state,
      holdsShard: this.holdsShard,
      isOriginalLeading: this.ringLease?.otherHolder !== undefined,
      takingOverMs: since(this.takingOverSince),
      askedToYieldMs: isFollowed ? since(this.follower?.askedAt) : undefined,
      minReadyMs: (settings.workload?.minReadySeconds ?? 0) * 1000,
    });
  }

  async run(stop: AbortSignal): Promise<void> {
    const { clock, metrics, log } = this.context;
    await runGroup([stop, this.retired.signal], async (group) => {
      this.group = group;
      group.start(
        listen(metrics.events, 'scrape', () => this.setGauges()),
        this.map,
        ...this.watchOwnPod(),
        periodically(clock, TICK_MS, () => this.tick()),
      );
      await this.claim.run(group.signal);
      if (!group.signal.aborted) this.retire('another pod or the sharder has taken its shard');
    });
    const haveEnded = this.retired.signal.aborted ? await this.writes.finish() : await this.finish();
    // Also for a controller that hangs: it has stopped leading, and its shard need not wait for the pod's end.
    if (haveEnded) await this.claim.release();
    else log.warn({}, 'the controller may be at work, so the Lease is left to run out');
    await whenAborted(stop);
  }

  onConnections(count: number): void {
    if (count === 0) this.election.releaseAll();
    this.health.onConnections(count);
  }

  /** Why the write may not be forwarded, if it may not. If it may, run it with `writes.forward`. */
  refusalOf(write: Write): RefusalReason | undefined {
    const owns = (namespace: string) => this.view?.owns(namespace) ?? false;
    const facts = { holdsLease: this.holdsShard, ringLeads: this.ringLeads, owns };
    const reason = refusalOf(write, this.context.settings.sidecar, facts);
    if (reason) this.writes.noteRefused(write, reason);
    else if (write.namespace !== undefined) this.countWork(write.namespace);
    return reason;
  }

  /** One write or event. Work in a namespace that is not this shard's would not move with it. */
  countWork(namespace: string): void {
    if (this.view?.owns(namespace)) this.load.add(namespace);
  }

  /**
   * A candidate that finds another holder sleeps for seconds, in which nobody would serve the shard. So the answer to a
   * follower's read waits for a claim that is near.
   */
  beforeElectionRead(clientTimeoutMs = Infinity): Promise<void> {
    return this.claim.whenTakenOver(Math.min(TAKE_OVER_WAIT_MS, 0.8 * clientTimeoutMs));
  }

  readElection(ref: ObjectRef): ElectionAnswer {
    this.health.onElectionRequest();
    const denial = this.electionDenial;
    if (!denial) return this.election.read(ref);
    // A leader rides out an error until its renew deadline. A candidate expects to find another holder.
    if (this.election.leadsForSeconds !== undefined) return denial;
    return this.election.readAsHeldBy(ref, this.ringLease?.otherHolder ?? ringHolder(this.context.settings.ring));
  }

  async writeElection(ref: ObjectRef, write: LeaseWrite): Promise<ElectionAnswer> {
    if (write.spec.holderIdentity) {
      const { leaseDurationSeconds } = this.context.settings;
      this.controllerSeconds = write.spec.leaseDurationSeconds ?? leaseDurationSeconds;
      // Others wait two durations. By then we must have stopped granting, and the controller have noticed.
      const stopsAfter = leaseTiming(leaseDurationSeconds).renewDeadlineMs / 1000 + this.controllerSeconds;
      const { held } = this.claim;
      try {
        await held?.lengthen(Math.ceil(stopsAfter / 2));
      } catch {
        return 'NoLease';
      }
      const denial = held === this.claim.held ? this.electionDenial : 'NoLease';
      if (denial) return denial;
      this.health.onElectionRequest();
    }
    return this.election.write(ref, write) ?? 'Conflict';
  }

  private get ringLeads(): boolean {
    return this.ringLease?.isHeld() ?? true;
  }

  private get electionDenial(): 'NoLease' | 'NotLeading' | undefined {
    if (!this.holdsShard) return 'NoLease';
    return this.ringLeads ? undefined : 'NotLeading';
  }

  private start(taken: TakenView): void {
    const { context, options, group, ringLease } = this;
    const view = (this.view = new View(context, { ...options, taken, map: this.map }));
    const announce = async (signal: AbortSignal) => {
      await view.whenSynced(signal);
      // After a restart of the sidecar the controller leads already, and none of its writes is to be refused.
      await ringLease?.whenRead(signal);
      options.onStart({ sidecar: this, view });
    };
    group?.start(view, ...this.watchFollower(taken.shard), ...(ringLease ? [ringLease] : []), { run: announce });
  }

  private watchOwnPod(): Runnable[] {
    const { client, clock, settings } = this.context;
    const { namespace, podName, podUid, container } = settings;
    const onError = warnOnError(this.context, 'the watch of this pod failed');
    const own = new Informer(client, pods, {
      clock,
      namespace,
      fieldSelector: `metadata.name=${podName}`,
      trim: trimPod,
      onError,
    });
    const onChange = listen(own.events, 'change', (_, pod) => {
      if (pod?.metadata.uid === podUid) this.health.onPod(pod, container);
    });
    return [onChange, own];
  }

  private watchFollower(shard: string): Runnable[] {
    const { clock, settings } = this.context;
    if (!settings.workload?.follows) return [];
    const reservation = watchLease(this.context, reservationName(shard));
    const onChange = listen(reservation.events, 'change', (_, lease) => {
      const uid = lease?.spec?.holderIdentity;
      const asks = uid && uid !== settings.podUid && reportOf(lease.metadata.annotations)?.isReadyToTakeOver;
      const askedAt = asks && this.follower?.uid === uid ? this.follower.askedAt : clock.now();
      this.follower = asks ? { uid, askedAt, seenAt: clock.now() } : undefined;
    });
    return [onChange, reservation];
  }

  private tick(): void {
    const { clock, settings } = this.context;
    const { claim, health, election } = this;
    const mayLead = !this.electionDenial;
    if (claim.held && !mayLead) health.excuse();
    if (!this.ringLeads) this.writes.cancelAll();
    health.update(TICK_MS, {
      elects: electsLeader(settings.sidecar),
      leadsForSeconds: election.leadsForSeconds,
      mayLead,
    });
    if (health.state === 'Unresponsive') this.retire('the controller has stopped taking part in its election');

    if (claim.held && health.state === 'AtWork') claim.takeOver = undefined;
    if (claim.takeOver !== 'Granted') this.takingOverSince = undefined;
    else if (!claim.held || this.takingOverSince === undefined) this.takingOverSince = clock.now();

    const { controller, outdated, waitingForLeader, view } = this.report();
    const news = JSON.stringify([controller, outdated, waitingForLeader, view]);
    if (news !== this.published) claim.publish();
    this.published = news;
  }

  private retire(why: string): void {
    this.context.log.error({ why }, 'serving nothing more: the sharder will replace this pod');
    this.retired.abort();
  }

  /** Resolves with whether the controller has gone, and its writes have ended. */
  private async finish(): Promise<boolean> {
    const { clock } = this.context;
    const deadline = clock.now() + DISCONNECT_MS;
    while (this.health.isConnected && clock.now() < deadline) await clock.sleep(10);
    this.isFinishing = true;
    // The kubelet also stops a sidecar whose liveness probe fails, and leaves the controller running.
    return (await this.writes.finish()) && !this.health.isConnected;
  }

  private report(): SidecarReport {
    const { claim, view } = this;
    return {
      pod: this.context.settings.podName,
      podUid: this.context.settings.podUid,
      controller: this.health.state,
      view: claim.view,
      isReadyToTakeOver: !claim.held && claim.takeOver !== undefined ? true : undefined,
      outdated: view?.outdated.length ? view.outdated : undefined,
      refusedRecord: view?.refusedRecord?.slice(0, 512),
      waitingForLeader: this.ringLease?.otherHolder?.slice(0, 253),
      otherLease: this.election.otherLease?.slice(0, 400),
      refused: this.writes.refused,
    };
  }

  private setGauges(): void {
    const { metrics, settings } = this.context;
    const controllerring = settings.ring;
    metrics.workRate.set({ controllerring }, this.load.lastPeriod().total);
    metrics.leading.set({ controllerring }, this.electionDenial ? 0 : 1);
    metrics.atWork.set({ controllerring }, Number(this.holdsShard && this.health.state === 'AtWork'));
  }
}
