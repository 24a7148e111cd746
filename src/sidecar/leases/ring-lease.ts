import { ringHolder } from '../../api/ring/sidecar';
import type { KubeClient } from '../../kube/client';
import { leaseTiming } from '../../kube/election';
import { isConflict, unlessNotFound } from '../../kube/errors';
import { heldSpec } from '../../kube/lease';
import { type Lease, type ObjectRef, leases } from '../../kube/resource';
import type { Runnable } from '../../runtime/runnable';
import { anySignal, whenAborted } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';

interface Reading {
  readonly spec: string;
  readonly durationSeconds: number | undefined;
  /** When the last request was sent whose answer had this spec. Any other spec was stored after that. */
  readonly currentAt: number;
  /** When the first such answer came. */
  readonly since: number;
}

/**
 * One of the controller's real election Leases, which all shards hold together in the ring's name. That keeps an unsharded
 * replica from leading. Each shard reads it, and renews it only if no other has. Nobody releases it: no shard can know
 * that it is the last.
 *
 * It is only read until a controller of the ring tries to take it, as the ring may name another program's.
 */
export class RingLease implements Runnable {
  /** Who holds it, if the ring does not. */
  otherHolder: string | undefined;
  isAskedFor = false;
  isWanted: boolean;
  private readonly holder: string;
  private readonly timing: ReturnType<typeof leaseTiming>;
  private readonly firstAttempt = new AbortController();
  /** Aborts at the end of the attempt that the first `take` has asked for. */
  private readonly takeAttempt = new AbortController();
  private pause = new AbortController();
  /** How long the controller may go on after its last renewal. */
  private controllerSeconds: number;
  private last: Reading | undefined;
  /** The ring renewed it at this time, or later. */
  private renewedAt = -Infinity;

  /** @param handedOverBy - this pod's controller, which holds the Lease under its own name so far */
  constructor(
    private readonly context: Context,
    readonly ref: ObjectRef,
    private handedOverBy?: string,
  ) {
    this.holder = ringHolder(context.settings.ring);
    this.timing = leaseTiming(context.settings.leaseDurationSeconds);
    this.controllerSeconds = context.settings.leaseDurationSeconds;
    this.isWanted = handedOverBy !== undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    const client = this.context.client.scoped({ signal, timeoutMs: this.timing.renewDeadlineMs / 3 });
    const warn = warnOnError(this.context, "a request for the controller's leader-election Lease failed");
    while (!signal.aborted) {
      const { isWanted } = this;
      this.pause = new AbortController();
      await this.renew(client)
        // A conflict mostly means that another shard has renewed the Lease. That renewal counts only once it has been
        // read.
        .catch((error: unknown) => (isConflict(error) ? this.renew(client) : Promise.reject(error as Error)))
        .catch((error: unknown) => {
          if (!isConflict(error) && !signal.aborted) warn(error);
        });
      this.firstAttempt.abort();
      if (isWanted) this.takeAttempt.abort();
      await clock.sleep((this.timing.retryMs * (1 + clock.random())) / 2, anySignal(signal, this.pause.signal));
      this.pause.abort();
    }
    this.firstAttempt.abort();
    this.takeAttempt.abort();
  }

  /** Resolves once it has been asked for, whatever the answer was. */
  whenRead(): Promise<void> {
    return whenAborted(this.firstAttempt.signal);
  }

  /** The controller tries to lead. Resolves once the ring has tried for the Lease. */
  async take(controllerSeconds: number): Promise<void> {
    this.controllerSeconds = controllerSeconds;
    if (this.isWanted && this.isClear) return;
    if (!this.isWanted) this.pause.abort();
    this.isWanted = true;
    await whenAborted(this.takeAttempt.signal);
  }

  /** The ring holds it, or has yet to try and nobody else holds it. */
  get isClear(): boolean {
    if (!this.isWanted) return this.otherHolder === undefined;
    return this.context.clock.now() - this.renewedAt < this.timing.renewDeadlineMs;
  }

  /** The ring's first try is under way. Until it has failed, the controller's writes for other Leases go on. */
  get isBeingTaken(): boolean {
    return this.isWanted && !this.takeAttempt.signal.aborted && this.otherHolder === undefined;
  }

  private async renew(client: KubeClient): Promise<void> {
    const { clock, log } = this.context;
    const sentAt = clock.now();
    const lease = await unlessNotFound(client.get(leases, this.ref));
    const previous = this.last;
    const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    // The holder of a deleted Lease may not have noticed, so it is waited for as before.
    const reading = lease || !previous ? this.note(lease, sentAt) : previous;
    const isOurs = holderIdentity === this.holder;
    const seconds = Math.ceil(this.timing.renewDeadlineMs / 1000) + this.controllerSeconds;
    const hasExpired = clock.now() - reading.since >= (reading.durationSeconds ?? seconds) * 1000;
    const holder = lease ? holderIdentity : this.otherHolder;
    const other = !holder || isOurs || holder === this.handedOverBy || hasExpired ? undefined : holder;
    if (other && other !== this.otherHolder) log.info({ holder: other }, 'waiting for an unsharded leader to go');
    this.otherHolder = other;
    if (holder && !isOurs) this.renewedAt = -Infinity;
    // Another shard has taken it for the ring.
    if (isOurs && !this.isWanted) return this.write(client, lease, Math.max(seconds, leaseDurationSeconds));
    if (other !== undefined || !this.isWanted) return;

    if (isOurs && previous && previous.spec !== reading.spec) {
      this.renewedAt = Math.max(this.renewedAt, previous.currentAt);
      // If requests are slow, there may be no time for another try.
      const isRecent = clock.now() - this.renewedAt < this.timing.renewDeadlineMs / 3;
      if (isRecent && leaseDurationSeconds >= seconds) return;
    }
    await this.write(client, lease, isOurs ? Math.max(seconds, leaseDurationSeconds) : seconds);
  }

  private async write(client: KubeClient, lease: Lease | undefined, seconds: number): Promise<void> {
    const { clock } = this.context;
    const sentAt = clock.now();
    const metadata = { ...lease?.metadata, ...this.ref };
    const held = { metadata, spec: heldSpec(lease?.spec, this.holder, seconds, clock.date()) };
    this.note(await (lease ? client.replace(leases, held) : client.create(leases, held)), sentAt);
    this.renewedAt = sentAt;
    this.handedOverBy = undefined;
    this.isWanted = true;
  }

  private note(lease: Lease | undefined, sentAt: number): Reading {
    const spec = JSON.stringify(lease?.spec ?? {});
    const since = this.last?.spec === spec ? this.last.since : this.context.clock.now();
    return (this.last = { spec, durationSeconds: lease?.spec?.leaseDurationSeconds, currentAt: sentAt, since });
  }
}
