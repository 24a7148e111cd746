import { EventEmitter } from 'node:events';
import type { Clock } from '../runtime/clock';
import type { Runnable } from '../runtime/runnable';
import { anySignal } from '../runtime/signals';
import type { KubeClient } from './client';
import { isConflict, isNotFound, unlessNotFound } from './errors';
import { heldSpec, releasedSpec } from './lease';
import { type Lease, leases } from './resource';

export interface ElectionOptions {
  readonly clock: Clock;
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly labels?: Readonly<Record<string, string>>;
  /** Set by the write that takes the Lease, and kept until `annotate` is called. */
  readonly annotations?: Annotations;
  readonly durationSeconds: number;
  /**
   * A longer duration to state on the Lease, for others to wait. The holder still gives the Lease up by
   * `durationSeconds`.
   */
  readonly statedSeconds?: number;
  /** Only for logging, as failed requests are retried. */
  readonly onError: (error: unknown) => void;
}

/** One that is undefined is removed. */
type Annotations = Readonly<Record<string, string | undefined>>;

/** In client-go's proportions: of 15 s, try every 2 s and give up after 10. */
export function leaseTiming(durationSeconds: number): { retryMs: number; renewDeadlineMs: number } {
  return { retryMs: (durationSeconds * 2000) / 15, renewDeadlineMs: (durationSeconds * 2000) / 3 };
}

const isOwn = (lease: Lease, { identity }: ElectionOptions): boolean => lease.spec?.holderIdentity === identity;

/** A write can meet several conflicts, because the sharder labels a shard's Lease and an operator cordons it. */
const MAX_WRITE_ATTEMPTS = 5;

export class LeaseLostError extends Error {}

/** Waits until this identity holds the Lease. Resolves with nothing if the signal aborts first. */
export async function acquireLease(
  unscoped: KubeClient,
  options: ElectionOptions,
  signal: AbortSignal,
): Promise<HeldLease | undefined> {
  const { clock } = options;
  const { retryMs, renewDeadlineMs } = leaseTiming(options.durationSeconds);
  const client = unscoped.scoped({ timeoutMs: renewDeadlineMs / 3 });
  // Timed on our clock from when we saw it change, as the holder's clock may be anywhere.
  let holder: { readonly spec: string; readonly expiresAt: number } | undefined;

  const stopped = () => signal.aborted;
  while (!stopped()) {
    try {
      const lease = await unlessNotFound(client.scoped({ signal }).get(leases, options));
      if (stopped()) break;
      const now = clock.now();
      // A deleted Lease leaves `holder` as it is, because the holder may not have noticed.
      if (lease) {
        const { holderIdentity, leaseDurationSeconds = options.durationSeconds } = lease.spec ?? {};
        const spec = JSON.stringify(lease.spec);
        if (!holderIdentity || isOwn(lease, options)) holder = undefined;
        else if (spec !== holder?.spec) holder = { spec, expiresAt: now + leaseDurationSeconds * 1000 };
      }
      if (!holder || now >= holder.expiresAt) return await takeLease(client, lease, options);
    } catch (error) {
      if (!isConflict(error) && !stopped()) options.onError(error);
    }
    await clock.sleep((retryMs * (1 + clock.random())) / 2, signal);
  }
  return undefined;
}

/** Takes the Lease whoever holds it, on the condition that it is still as it was read. */
export async function takeLease(
  client: KubeClient,
  read: Lease | undefined,
  options: ElectionOptions,
): Promise<HeldLease> {
  const sentAt = options.clock.now();
  return new HeldLease(client, options, await hold(client, options, read), sentAt);
}

function hold(
  client: KubeClient,
  options: ElectionOptions,
  lease: Lease | undefined,
  ownAnnotations = options.annotations,
): Promise<Lease> {
  const { clock, namespace, name, identity, durationSeconds, statedSeconds = durationSeconds } = options;
  const labels = { ...lease?.metadata.labels, ...options.labels };
  // JSON leaves out those that are undefined.
  const annotations = { ...lease?.metadata.annotations, ...ownAnnotations } as Record<string, string>;
  const held = {
    metadata: { ...lease?.metadata, namespace, name, labels, annotations },
    spec: heldSpec(lease?.spec, identity, statedSeconds, clock.date()),
  };
  return lease ? client.replace(leases, held) : client.create(leases, held);
}

/** One unbroken period of holding a Lease. It is renewed while it runs, and once lost it stays lost. */
export class HeldLease implements Runnable {
  readonly events = new EventEmitter<{ renewed: [] }>();
  private readonly lost = new AbortController();
  private readonly timing: ReturnType<typeof leaseTiming>;
  private annotations?: () => Annotations;
  /** Ends when no renewal is under way or waiting. It never rejects. */
  private renewing: Promise<unknown> = Promise.resolve();
  private nextRenewal?: Promise<void>;

  /** @param renewedAt - when the last write that was stored was sent */
  constructor(
    private readonly client: KubeClient,
    private options: ElectionOptions,
    private lease: Lease,
    private renewedAt: number,
  ) {
    this.timing = leaseTiming(options.durationSeconds);
  }

  /** Renews until the signal aborts or the Lease is lost. Unless it is then released, it is left to expire. */
  async run(stop: AbortSignal): Promise<void> {
    const signal = anySignal(stop, this.signal);
    // A renewal that hangs is not waited for: a process that has lost its Lease must be able to end at once.
    await Promise.race([this.keepRenewing(signal), this.watchDeadline(signal)]);
  }

  get identity(): string {
    return this.options.identity;
  }

  /** As it was last stored. */
  get spec(): Lease['spec'] {
    return this.lease.spec;
  }

  /** Aborts, with a `LeaseLostError`, when the Lease is lost or released. */
  get signal(): AbortSignal {
    return this.lost.signal;
  }

  /** Reads the clock, because a process that was frozen runs other code before its timers. */
  isHeld(): boolean {
    if (this.remainingMs() <= 0) this.end('could not renew it in time');
    return !this.signal.aborted;
  }

  readonly assertHeld = (): void => {
    if (!this.isHeld()) throw this.signal.reason;
  };

  /** `annotations` is called as each renewal is sent. */
  annotate(annotations: () => Annotations): void {
    this.annotations = annotations;
  }

  /** Resolves once the Lease states at least this duration. */
  async lengthen(statedSeconds: number): Promise<void> {
    if ((this.spec?.leaseDurationSeconds ?? 0) >= statedSeconds) return;
    this.options = { ...this.options, statedSeconds };
    await this.renew();
  }

  /** Resolves when a renewal that was sent after this call has been stored. Calls that come together share one. */
  renew(): Promise<void> {
    if (!this.nextRenewal) {
      this.nextRenewal = this.renewing.then(() => {
        this.nextRenewal = undefined;
        return this.sendRenewal();
      });
      this.renewing = this.nextRenewal.catch(() => undefined);
    }
    return this.nextRenewal;
  }

  /** Lets the next holder start at once. Call it only when all work under the Lease has stopped. */
  async release(): Promise<void> {
    if (!this.isHeld()) return;
    this.end('released it');
    await this.renewing;
    try {
      await this.write(async (lease) => {
        if (!lease) return;
        const released = { ...lease, spec: releasedSpec(lease.spec, this.options.clock.date()) };
        await this.client.replace(leases, released);
      });
    } catch (error) {
      this.options.onError(error);
    }
  }

  private remainingMs(): number {
    return this.renewedAt + this.timing.renewDeadlineMs - this.options.clock.now();
  }

  private async keepRenewing(signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.options.clock.sleep(this.timing.retryMs, signal);
      if (signal.aborted || !this.isHeld()) return;
      await this.renew().catch((error: unknown) => {
        if (!(error instanceof LeaseLostError)) this.options.onError(error);
      });
    }
  }

  private async watchDeadline(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.isHeld()) await this.options.clock.sleep(this.remainingMs(), signal);
  }

  private async sendRenewal(): Promise<void> {
    const client = this.client.scoped({ beforeWrite: this.assertHeld });
    const sentAt = this.options.clock.now();
    await this.write(async (lease) => {
      this.lease = await hold(client, this.options, lease, this.annotations?.());
    });
    this.assertHeld();
    this.renewedAt = sentAt;
    this.events.emit('renewed');
  }

  /** Others may label or delete the Lease, so on a conflict it is read again, and written if it is still ours. */
  private async write(attempt: (lease: Lease | undefined) => Promise<void>): Promise<void> {
    let lease: Lease | undefined = this.lease;
    for (let attempts = 1; ; attempts++) {
      try {
        await attempt(lease);
        return;
      } catch (error) {
        if (attempts === MAX_WRITE_ATTEMPTS || (!isConflict(error) && !isNotFound(error))) throw error;
      }
      lease = await unlessNotFound(this.client.get(leases, this.options));
      if (lease && !isOwn(lease, this.options)) {
        this.end('it was taken away');
        return;
      }
    }
  }

  private end(why: string): void {
    if (this.signal.aborted) return;
    this.lost.abort(new LeaseLostError(`no longer holds Lease ${this.options.namespace}/${this.options.name}: ${why}`));
  }
}
