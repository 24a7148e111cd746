import type { KubeClient } from './client';
import { isConflict, isNotFound, unlessNotFound } from './errors';
import { heldSpec, releasedSpec } from './lease';
import { type Lease, leases } from './resource';
import { childController } from '../runtime/signals';
import { monotonicNow, sleep } from '../runtime/clock';

export interface ElectionOptions {
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly labels?: Readonly<Record<string, string>>;
  /** They hold from the write that takes the Lease, until `annotate` is called. */
  readonly notes?: Notes;
  readonly durationSeconds: number;
  /** For information: requests are retried. */
  readonly onError: (error: unknown) => void;
}

/** Annotations for the Lease. One that is undefined is removed. */
type Notes = Readonly<Record<string, string | undefined>>;

/** In client-go's proportions: of 15 s, try every 2 s and give up after 10. */
export function leaseTiming(durationSeconds: number): { retryMs: number; renewDeadlineMs: number } {
  return { retryMs: (durationSeconds * 2000) / 15, renewDeadlineMs: (durationSeconds * 2000) / 3 };
}

export class LeaseLostError extends Error {}

/** Waits until this identity holds the Lease. Resolves with nothing if the signal aborts first. */
export async function acquireLease(
  unscoped: KubeClient,
  options: ElectionOptions,
  signal: AbortSignal,
): Promise<Tenure | undefined> {
  const { retryMs, renewDeadlineMs } = leaseTiming(options.durationSeconds);
  const client = unscoped.scoped({ timeoutMs: renewDeadlineMs / 3 });
  // Timed on our clock from when we saw it change, as the holder's clock may be anywhere.
  let rival: { readonly record: string; readonly expiresAt: number } | undefined;

  const stopped = () => signal.aborted;
  while (!stopped()) {
    try {
      const lease = await unlessNotFound(client.scoped({ signal }).get(leases, options));
      const now = monotonicNow();
      // A deleted Lease leaves `rival` as it is: its holder may not have noticed.
      if (lease) {
        const { holderIdentity, leaseDurationSeconds = options.durationSeconds } = lease.spec ?? {};
        const record = JSON.stringify(lease.spec);
        if (!holderIdentity || holderIdentity === options.identity) rival = undefined;
        else if (record !== rival?.record) rival = { record, expiresAt: now + leaseDurationSeconds * 1000 };
      }
      if (!rival || now >= rival.expiresAt) return new Tenure(client, options, await hold(client, options, lease), now);
    } catch (error) {
      if (!isConflict(error) && !stopped()) options.onError(error);
    }
    await sleep((retryMs * (1 + Math.random())) / 2, signal);
  }
  return undefined;
}

function hold(
  client: KubeClient,
  options: ElectionOptions,
  lease: Lease | undefined,
  notes = options.notes,
): Promise<Lease> {
  const { namespace, name, identity, durationSeconds } = options;
  const labels = { ...lease?.metadata.labels, ...options.labels };
  // JSON leaves out those that are undefined.
  const annotations = { ...lease?.metadata.annotations, ...notes } as Record<string, string>;
  const held = {
    metadata: { ...lease?.metadata, namespace, name, labels, annotations },
    spec: heldSpec(lease?.spec, identity, durationSeconds),
  };
  return lease ? client.replace(leases, held) : client.create(leases, held);
}

/** One unbroken stretch of holding a Lease. Once it has ended, it stays ended. */
export class Tenure {
  private readonly ended = childController();
  private readonly timing: ReturnType<typeof leaseTiming>;
  private readonly listeners: (() => void)[] = [];
  private notes?: () => Notes;
  /** Ends when no renewal is under way or waiting. It never rejects. */
  private renewing: Promise<unknown> = Promise.resolve();
  private nextRenewal?: Promise<void>;
  private deadline = 0;
  private watchdog?: NodeJS.Timeout;

  constructor(
    private readonly client: KubeClient,
    private readonly options: ElectionOptions,
    private lease: Lease,
    sentAt: number,
  ) {
    this.timing = leaseTiming(options.durationSeconds);
    this.extend(sentAt);
    void this.keepRenewing();
  }

  get identity(): string {
    return this.options.identity;
  }

  /** Aborts, with a `LeaseLostError`, when the tenure ends. */
  get signal(): AbortSignal {
    return this.ended.signal;
  }

  /** Reads the clock, because a process that was frozen runs other code before its timers. */
  isHeld(): boolean {
    if (monotonicNow() >= this.deadline) this.end('could not renew it in time');
    return !this.signal.aborted;
  }

  readonly assertHeld = (): void => {
    if (!this.isHeld()) throw this.signal.reason;
  };

  onRenewed(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** `notes` is asked as each renewal is sent. */
  annotate(notes: () => Notes): void {
    this.notes = notes;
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

  /** Hands the Lease over at once. Call it only when all work under it has stopped. */
  async release(): Promise<void> {
    if (!this.isHeld()) return;
    this.end('released it');
    await this.renewing;
    try {
      await this.write(async (lease) => {
        if (!lease) return;
        const released = { ...lease, spec: releasedSpec(lease.spec) };
        await this.client.replace(leases, released);
      });
    } catch (error) {
      this.options.onError(error);
    }
  }

  /** Stops renewing without handing over, for a holder whose work may still be running. */
  abandon(): void {
    this.end('abandoned it');
  }

  private async keepRenewing(): Promise<void> {
    for (;;) {
      await sleep(this.timing.retryMs, this.signal);
      if (!this.isHeld()) return;
      await this.renew().catch((error: unknown) => {
        if (!(error instanceof LeaseLostError)) this.options.onError(error);
      });
    }
  }

  private async sendRenewal(): Promise<void> {
    const client = this.client.scoped({ beforeWrite: this.assertHeld });
    const sentAt = monotonicNow();
    await this.write(async (lease) => {
      this.lease = await hold(client, this.options, lease, this.notes?.());
    });
    this.assertHeld();
    this.extend(sentAt);
    for (const listener of this.listeners) listener();
  }

  /** Others may label or delete the Lease, so on a conflict it is read again, and written if it is still ours. */
  private async write(attempt: (lease: Lease | undefined) => Promise<void>): Promise<void> {
    try {
      await attempt(this.lease);
    } catch (error) {
      if (!isConflict(error) && !isNotFound(error)) throw error;
      const lease = await unlessNotFound(this.client.get(leases, this.options));
      if (lease && lease.spec?.holderIdentity !== this.options.identity) this.end('it was taken away');
      else await attempt(lease);
    }
  }

  private extend(sentAt: number): void {
    this.deadline = sentAt + this.timing.renewDeadlineMs;
    clearTimeout(this.watchdog);
    this.watchdog = setTimeout(() => this.end('could not renew it in time'), this.deadline - monotonicNow());
  }

  private end(why: string): void {
    clearTimeout(this.watchdog);
    this.ended.abort(
      new LeaseLostError(`no longer holds Lease ${this.options.namespace}/${this.options.name}: ${why}`),
    );
  }
}
