import { LEADER_LEASE, WATERMARK_ANNOTATION } from '../../api/labels';
import { type ObjectMeta, leases } from '../../kube/resource';
import { type Context, withDeadline } from '../context';
import type { NamespaceCache } from './namespace-cache';
import { parseWatermark } from './watermark';

/** A cache that has not reached a watermark after this long has a stalled watch. */
const LONGEST_LAG_MS = 3000;

/** The cache of Namespaces, for as long as the leader's watermark proves it current. It never makes a request wait. */
export class VerifiedCache {
  private watermark?: { readonly version: bigint | undefined; readonly readAt: number };
  private askedAt = -Infinity;
  private neededAt = -Infinity;
  private lag?: { readonly version: bigint; readonly since: number };

  constructor(
    private readonly context: Context,
    private readonly namespaces: NamespaceCache,
  ) {}

  /** Undefined unless it is as good as a live read that is younger than `maxAgeMs`. */
  get(namespace: string, maxAgeMs: number): ObjectMeta | undefined {
    const now = this.context.clock.now();
    // For a request now and then, reading the watermark would cost what it saves.
    if (now - this.neededAt < maxAgeMs && now - this.askedAt > maxAgeMs / 2) void this.readWatermark(maxAgeMs);
    this.neededAt = now;

    const { version = Infinity, readAt = -Infinity } = this.watermark ?? {};
    const isVerified = now - readAt < maxAgeMs && this.namespaces.version >= version;
    return isVerified ? this.namespaces.get(namespace)?.metadata : undefined;
  }

  private async readWatermark(deadlineMs: number): Promise<void> {
    const { context } = this;
    const readAt = (this.askedAt = context.clock.now());
    const ref = { namespace: context.config.namespace, name: LEADER_LEASE };
    // If this fails, live reads take over, and report their own failures.
    const lease = await withDeadline(context, deadlineMs, (client) => client.get(leases, ref)).catch(() => undefined);
    if (!lease || readAt < (this.watermark?.readAt ?? 0)) return;
    const version = parseWatermark(lease.spec?.holderIdentity, lease.metadata.annotations?.[WATERMARK_ANNOTATION]);
    this.watermark = { version, readAt };
    if (version !== undefined) this.relistIfStalled(version, readAt);
  }

  private relistIfStalled(version: bigint, now: number): void {
    if (!this.lag || this.namespaces.version >= this.lag.version) {
      this.lag = { version, since: now };
    } else if (now - this.lag.since > LONGEST_LAG_MS) {
      this.lag = undefined;
      this.namespaces.relist();
    }
  }
}
