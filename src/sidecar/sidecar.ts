/**
 * One pod's part in a sidecar ring, apart from HTTP.
 *
 * The pod takes its view before the controller starts, and keeps it for life (view/). The controller may lead and write
 * while the pod holds its shard (claim/). If another pod takes the shard, or the controller hangs, the sidecar serves
 * nothing more, and the sharder replaces the pod.
 */
import { settingsDigest } from '../api/config/digest';
import { SIDECAR_REPORT_ANNOTATION } from '../api/labels';
import { LOAD_PERIOD_MS, loadAnnotation } from '../api/reports/load';
import { type RefusalReason, type SidecarReport, reportOf } from '../api/reports/sidecar';
import { electsLeader } from '../api/ring/sidecar';
import { reservationName } from '../api/shares/leases';
import { type Hash, parseMap } from '../api/shares/map';
import { Informer } from '../kube/informer';
import { lastEndOf, pods, trimPod } from '../kube/pods';
import { RateMeter } from '../runtime/rate-meter';
import { type Group, type Runnable, listen, periodically, runGroup } from '../runtime/runnable';
import { whenAborted } from '../runtime/signals';
import { Claim, watchLease } from './claim/claim';
import { type Context, warnOnError } from './context';
import { type Write, describeWrite, refusalOf } from './fence';
import { ControllerHealth } from './health';
import type { Journal, TakenView } from './journal';
import { Elections } from './leases/elections';
import { LiveMap } from './live-map';
import { isReady } from './readiness';
import { Recording } from './recording';
import type { ResourceRequest } from './request';
import { NamespaceView } from './view/namespaces';
import { RootView } from './view/roots/view';
import type { Judgement, View } from './view/view';
import { Work } from './work';
import { LONGEST_BACK_OFF_MS, Writes } from './writes';

export interface SidecarOptions {
  readonly journal: Journal;
  readonly hash: Hash;
  /** Called once, when the controller may start. */
  readonly onStart: (started: { readonly sidecar: Sidecar; readonly view: View }) => void;
}

const TICK_MS = 250;
/** At shutdown, for the controller's connections to close. */
const DISCONNECT_MS = 2000;
/** A container's status has times in whole seconds. */
const SECOND_MS = 1000;

export class Sidecar implements Runnable {
  readonly elections: Elections;
  readonly health: ControllerHealth;
  readonly writes: Writes;
  private view: View | undefined;
  private readonly map: LiveMap;
  private readonly claim: Claim;
  private readonly load: RateMeter;
  private readonly work: Work;
  private readonly recording: Recording;
  private readonly digest: string;
  private readonly retired = new AbortController();
  private group: Group | undefined;
  private hasYetToLead: boolean;
  private takingOverSince: number | undefined;
  private follower: { readonly uid: string; readonly askedAt: number; readonly seenAt: number } | undefined;
  private distrustedAt = -Infinity;
  private lastEnd: number | undefined;
  private refusedAtStart: string | undefined;
  private published = '';
  private isFinishing = false;

  constructor(
    private readonly context: Context,
    private readonly options: SidecarOptions,
  ) {
    const { clock, settings } = context;
    this.health = new ControllerHealth(clock);
    this.writes = new Writes(context);
    this.load = new RateMeter(clock, LOAD_PERIOD_MS);
    this.map = new LiveMap(context);
    this.work = new Work(clock);
    this.recording = new Recording(settings);
    this.digest = settingsDigest(settings);
    this.hasYetToLead = electsLeader(settings.sidecar) && !options.journal.earlier.some((one) => 'hasClaimed' in one);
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
    this.elections = new Elections(context, {
      journal: options.journal,
      claim: this.claim,
      holdsShard: () => this.holdsShard,
      onCandidacy: () => this.health.onElectionRequest(),
      start: (part) => this.group?.start(part),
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
      isOriginalLeading: this.elections.report.waitingForLeader !== undefined,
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

  /** For each request of the controller's. */
  record(request: ResourceRequest | undefined, holder?: string): void {
    this.health.onRequest();
    if (request) this.recording.record(request, holder);
  }

  /** A client that called the API server by name has refused the sidecar's certificate. */
  onDistrust(): void {
    this.distrustedAt = this.context.clock.now();
  }

  /** Why the write may not be forwarded, if it may not. If it may, run it with `writes.forward`. */
  refusalOf(write: Write, { key, refusal }: Judgement): RefusalReason | undefined {
    const { sidecar, namespace: home } = this.context.settings;
    const { namespace } = write;
    const reason = refusalOf(write, sidecar, {
      holdsLease: this.holdsShard,
      ringLeads: this.elections.ringLeads,
      hasYetToLead: this.hasYetToLead,
      byView: refusal,
    });
    if (reason) this.writes.noteRefused(write, reason);
    const isTenants = (key ?? namespace ?? home) !== home;
    if (reason && !isTenants && this.health.state !== 'AtWork')
      this.refusedAtStart = describeWrite(write).slice(0, 400);
    if (reason) return reason;
    if (key !== undefined) this.load.add(namespace ?? '');
    if (isTenants) this.elections.uses.onWork();
    if (isTenants && key !== undefined) this.work.onWritten(key);
    return undefined;
  }

  /** @param key - the namespace or root of this shard's that the event is work for */
  onEvent(namespace: string, key: string, isNewWork: boolean): void {
    this.load.add(namespace);
    if (isNewWork && key !== this.context.settings.namespace && this.health.state === 'AtWork') this.work.onShown(key);
  }

  private get mayLead(): boolean {
    return this.holdsShard && this.elections.ringLeads;
  }

  private start(taken: TakenView): void {
    const { context, options, group } = this;
    const map = parseMap(taken.data);
    const given = { ...options, shard: taken.shard, map, liveMap: this.map };
    const view = map.objectTypes ? new RootView(context, given, map.objectTypes) : new NamespaceView(context, given);
    this.view = view;
    const announce = async (signal: AbortSignal) => {
      await Promise.all([view.whenSynced(signal), Promise.race([this.elections.begin(), whenAborted(signal)])]);
      options.onStart({ sidecar: this, view });
    };
    group?.start(view, ...this.watchFollower(taken.shard), { run: announce });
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
      if (pod?.metadata.uid !== podUid) return;
      this.health.onPod(pod, container);
      const endedAt = lastEndOf(pod, container);
      if (endedAt === undefined || endedAt === this.lastEnd) return;
      this.lastEnd = endedAt;
      const moment = clock.now() - (+clock.date() - endedAt) + SECOND_MS;
      this.elections.onEnd(moment);
      this.writes.onEnd(moment);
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
    const { claim, health, elections, mayLead } = this;
    const { leads } = elections;
    if (claim.held && !mayLead) health.excuse();
    if (leads.length > 0) this.hasYetToLead = false;
    if (!elections.ringLeads && !this.hasYetToLead) this.writes.cancelAll();
    health.update(TICK_MS, {
      elects: electsLeader(settings.sidecar) || elections.areInUse || elections.isWaiting,
      leadsForSeconds: leads.length > 0 ? Math.max(...leads.map(({ seconds }) => seconds)) : undefined,
      hasLapsed: leads.every(({ renewedAt, seconds }) => clock.now() - renewedAt > seconds * 1000),
      isWaiting: elections.isWaiting,
      mayLead,
    });
    if (health.state === 'Unresponsive') this.retire('the controller has stopped taking part in its election');

    if (health.state === 'AtWork') this.refusedAtStart = undefined;
    if (claim.held && health.state === 'AtWork') claim.takeOver = undefined;
    if (claim.takeOver !== 'Granted') this.takingOverSince = undefined;
    else if (!claim.held || this.takingOverSince === undefined) this.takingOverSince = clock.now();

    const news = JSON.stringify([health.state, this.view?.report, claim.view, elections.report]);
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
      ...view?.report,
      ...this.elections.report,
      refused: this.writes.refused,
      refusedAtStart: this.refusedAtStart,
      isDistrusted: this.context.clock.now() - this.distrustedAt < LONGEST_BACK_OFF_MS || undefined,
      settings: this.digest,
      work: this.work.report,
      observed: this.recording.observed,
    };
  }

  private setGauges(): void {
    const { metrics, settings } = this.context;
    const controllerring = settings.ring;
    metrics.workRate.set({ controllerring }, this.load.lastPeriod().total);
    metrics.leading.set({ controllerring }, Number(this.mayLead));
    metrics.atWork.set({ controllerring }, Number(this.holdsShard && this.health.state === 'AtWork'));
  }
}
