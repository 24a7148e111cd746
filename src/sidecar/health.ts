/** How far the controller has got, as its container's status and its requests show. */
import type { ControllerState } from '../api/reports/sidecar';
import type { Pod } from '../kube/pods';
import type { Clock } from '../runtime/clock';

/** How long a controller has to keep a state before that counts. It doubles with each recent crash. */
const STAYS_UP_MS = 2000;
const LONGEST_STAY_MS = 300_000;
/** As the kubelet forgets them. */
const FORGET_CRASHES_MS = 600_000;
/** A controller that is not ready and has made no request after this time is not merely starting. */
const FIRST_CALL_MS = 30_000;
const CRASHES_IN_A_LOOP = 2;
/** Within this time, a candidate asks to lead again, and a client watches or lists again. */
const LONGEST_SILENCE_MS = 90_000;
/**
 * A controller that could not lead or reach the API server exits within this time. Such an exit does not count as a
 * crash.
 */
const EXCUSED_MS = 60_000;

export interface ElectionFacts {
  /** The ring declares that the controller elects a leader, or its requests have shown it. */
  readonly elects: boolean;
  /** The duration of its leader-election Lease, if it has taken one and not released it. */
  readonly leadsForSeconds: number | undefined;
  /** It has not renewed that in time. */
  readonly hasLapsed: boolean;
  /** It has done nothing but wait for some Lease. */
  readonly isWaiting?: boolean;
  readonly mayLead: boolean;
}

export class ControllerHealth {
  state: ControllerState = 'Starting';
  private connections = 0;
  private container = { isReady: false, ends: -1 };
  private crashes = 0;
  private crashedAt = -Infinity;
  /** Time in the kubelet's back-off does not count as uptime. */
  private upSince = Infinity;
  private excusedUntil = -Infinity;
  private openWatches = 0;
  private readAt = -Infinity;
  private hasCalled = false;
  private hasAskedToLead = false;
  /**
   * Counted in steps, and not read from the clock, so that a frozen sidecar does not take its own pause for the
   * controller's silence.
   */
  private silentMs = 0;
  private unconfirmed: { readonly state: ControllerState; readonly since: number } | undefined;

  constructor(private readonly clock: Clock) {}

  get isConnected(): boolean {
    return this.connections > 0;
  }

  onConnections(count: number): void {
    this.connections = count;
    if (count === 0) this.silentMs = 0;
  }

  onPod({ status }: Pod, name: string): void {
    const container = status?.containerStatuses?.find((one) => one.name === name);
    const { ready = false, restartCount = 0, state = {}, lastState = {} } = container ?? {};
    const ends = restartCount + Number(!state.running && (state.terminated ?? lastState.terminated) !== undefined);
    const now = this.clock.now();
    if (this.container.ends >= 0 && ends > this.container.ends) {
      if (now > this.excusedUntil) this.crashes = (now - this.crashedAt < FORGET_CRASHES_MS ? this.crashes : 0) + 1;
      [this.crashedAt, this.readAt, this.hasAskedToLead, this.unconfirmed] = [now, -Infinity, false, undefined];
      this.upSince = Infinity;
    }
    if (state.running) this.upSince = Math.min(this.upSince, now);
    this.container = { isReady: ready, ends: Math.max(ends, this.container.ends) };
  }

  onRequest(): void {
    this.hasCalled = true;
  }

  /** For a list or a watch of a main resource. Call what it returns when that ends. */
  onRead(): () => void {
    this.onRequest();
    this.openWatches++;
    return () => {
      this.openWatches--;
      this.readAt = this.clock.now();
    };
  }

  onElectionRequest(): void {
    this.onRequest();
    this.hasAskedToLead = true;
    this.silentMs = 0;
  }

  /** For when the shard's Lease has lapsed. */
  excuse(): void {
    this.excusedUntil = this.clock.now() + EXCUSED_MS;
  }

  /** Call it every `ms`. */
  update(ms: number, election: ElectionFacts): void {
    if (this.state === 'Unresponsive') return;
    const now = this.clock.now();
    const state = this.stateNow(ms, election);
    if (this.unconfirmed?.state !== state) this.unconfirmed = { state, since: now };
    const stayMs = Math.min(LONGEST_STAY_MS, STAYS_UP_MS * 2 ** this.crashes);
    const isGood = state === 'AtWork' || state === 'StandingBy';
    const hasRecovered = this.crashes === 0 || now - this.upSince >= stayMs;
    const hasStayed = now - this.unconfirmed.since >= (isGood ? STAYS_UP_MS : 0) && hasRecovered;
    const isLooping = this.crashes >= CRASHES_IN_A_LOOP && !hasRecovered;
    if (state === 'Unresponsive') this.state = state;
    else if (isLooping) this.state = 'Crashing';
    else this.state = hasStayed ? state : 'Starting';
  }

  private stateNow(
    ms: number,
    { elects, leadsForSeconds, hasLapsed, isWaiting, mayLead }: ElectionFacts,
  ): ControllerState {
    const now = this.clock.now();
    const leads = leadsForSeconds !== undefined;
    const isExpected = mayLead && this.isConnected && (leads || (elects && this.hasAskedToLead));
    this.silentMs = isExpected ? this.silentMs + ms : 0;
    if (this.silentMs > (leads ? leadsForSeconds * 1000 : LONGEST_SILENCE_MS)) return 'Unresponsive';
    if (!this.container.isReady && (this.hasCalled || now - this.upSince < FIRST_CALL_MS)) return 'Starting';
    if (!this.hasCalled) return 'NotCalling';
    if (elects && !(leads && mayLead && !hasLapsed))
      return this.hasAskedToLead || isWaiting ? 'StandingBy' : 'NotElecting';
    const isWatching = this.openWatches > 0 || now - this.readAt < LONGEST_SILENCE_MS;
    return isWatching ? 'AtWork' : 'NotWatching';
  }
}
