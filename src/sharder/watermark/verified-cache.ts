import { LEADER_LEASE, type Labels, SEAL_ANNOTATION } from '../../api/labels';
import { LONGEST_SHELF_LIFE_MS } from '../namespaces/admission';
import { sealedVersion } from './watermark';
import { leases } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import type { Context } from '../context';
import type { NamespaceCache } from './namespace-cache';

/** A cache that has not reached a seal after this long is not going to. */
const LONGEST_LAG_MS = 3000;

/** The cache of Namespaces, for as long as the leader's seal proves it current. It never makes a request wait. */
export class SealedCache {
  private seal?: { readonly version: number | undefined; readonly readAt: number };
  private askedAt = -Infinity;
  private neededAt = -Infinity;
  private lag?: { readonly version: number; readonly since: number };

  constructor(
    private readonly context: Context,
    private readonly namespaces: NamespaceCache,
  ) {}

  /** Undefined unless they are as good as those of a live read that is younger than `shelfLifeMs`. */
  labelsOf(namespace: string, shelfLifeMs: number): Labels | undefined {
    const now = monotonicNow();
    // For a request now and then, reading the seal would cost what it saves.
    if (now - this.neededAt < shelfLifeMs && now - this.askedAt > shelfLifeMs / 2) void this.readSeal();
    this.neededAt = now;

    const { version = Infinity, readAt = -Infinity } = this.seal ?? {};
    const isProven = now - readAt < shelfLifeMs && this.namespaces.version >= version;
    return isProven ? this.namespaces.get(namespace)?.metadata.labels : undefined;
  }

  private async readSeal(): Promise<void> {
    const { client, config } = this.context;
    const readAt = (this.askedAt = monotonicNow());
    const lease = await client
      .scoped({ signal: AbortSignal.timeout(LONGEST_SHELF_LIFE_MS) })
      .get(leases, { namespace: config.namespace, name: LEADER_LEASE })
      // Live reads take over, and report their own failures.
      .catch(() => undefined);
    if (!lease || readAt < (this.seal?.readAt ?? 0)) return;
    const version = sealedVersion(lease.spec?.holderIdentity, lease.metadata.annotations?.[SEAL_ANNOTATION]);
    this.seal = { version, readAt };
    if (version !== undefined) this.catchUp(version, readAt);
  }

  private catchUp(version: number, now: number): void {
    if (!this.lag || this.namespaces.version >= this.lag.version) {
      this.lag = { version, since: now };
    } else if (now - this.lag.since > LONGEST_LAG_MS) {
      this.lag = undefined;
      this.namespaces.relist();
    }
  }
}
