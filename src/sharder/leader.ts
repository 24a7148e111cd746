/** The election, and the parts that run on the leader alone. Nothing is carried from one term to the next. */
import { LEADER_LEASE, WATERMARK_ANNOTATION } from '../api/labels';
import { type HeldLease, acquireLease } from '../kube/election';
import { messageOf } from '../kube/errors';
import type { Informer } from '../kube/informer';
import type { Lease } from '../kube/resource';
import type { Throttle } from '../kube/throttle';
import type { Hash } from '../placement/hash-ring';
import { Limiter } from '../runtime/limiter';
import { listen, runAll, runGroup } from '../runtime/runnable';
import { whenAborted } from '../runtime/signals';
import { CertificateRotator } from './certificate/rotator';
import type { CertificateStore } from './certificate/store';
import { type Context, warnOnError, withSignal } from './context';
import { kindOf } from './kinds';
import { NamespaceWrites } from './labels/namespace-writes';
import { LeaseTracker } from './leases/tracker';
import { RingManager } from './ring-manager';
import type { RingCatalog } from './rings/catalog';
import { RingEvents } from './rings/events';
import type { NamespaceCache } from './watermark/namespace-cache';
import { WatermarkWriter } from './watermark/writer';
import { WebhookConfigurations } from './webhook/configurations';

/** What a replica has whether it leads or not. */
export interface Replica {
  readonly identity: string;
  /** The user that the API server knows it as. */
  readonly username: string;
  readonly hash: Hash;
  readonly throttle: Throttle;
  readonly rings: RingCatalog;
  readonly leases: Informer<Lease>;
  readonly namespaces: NamespaceCache;
  readonly certificates: CertificateStore;
}

export async function leadWheneverElected(context: Context, replica: Replica, stop: AbortSignal): Promise<void> {
  const { config, client, clock, log } = context;
  const election = {
    clock,
    namespace: config.namespace,
    name: LEADER_LEASE,
    identity: replica.identity,
    // Removes any watermark from an earlier term of this replica, which would count again.
    annotations: { [WATERMARK_ANNOTATION]: undefined },
    durationSeconds: config.leaseDurationSeconds,
    onError: warnOnError(context, 'a request for the leader Lease failed'),
  };
  for (let lease; (lease = await acquireLease(client, election, stop));) {
    log.info({ identity: replica.identity }, 'leading');
    await lead(context, replica, lease, stop);
    if (lease.isHeld()) await lease.release();
    else log.warn({ error: messageOf(lease.signal.reason) }, 'no longer leading');
  }
}

function lead(parent: Context, replica: Replica, lease: HeldLease, stop: AbortSignal): Promise<void> {
  return runGroup([lease.signal, stop], async ({ signal, start }) => {
    const { config, clock, metrics } = parent;
    const { hash, rings, namespaces, certificates, username, throttle } = replica;
    const context = withSignal({ ...parent, client: parent.client.scoped({ beforeWrite: lease.assertHeld }) }, signal);
    const tracker = new LeaseTracker(context, replica.leases, lease);
    const webhooks = new WebhookConfigurations(context, { rings, certificates, username, kindOf });
    const rotator = new CertificateRotator(context, certificates, (caBundle) => webhooks.allTrust(caBundle));
    const leaderGauge = listen(metrics.events, 'scrape', () => metrics.leader.set(1));
    const webhook = rings.whileLabelRingExists(async (group) => {
      await certificates.whenSynced(group.signal);
      await runAll(group.signal, [webhooks, rotator]);
    });
    start(lease, leaderGauge, tracker, webhook);

    // The watermark may vouch only for a cache that has all that earlier leaders wrote.
    await namespaces.refresh(signal);
    const watermark = new WatermarkWriter(context, lease, namespaces);
    const events = new RingEvents(context);
    const writes = new Limiter(clock, config.maxConcurrentWrites, () => throttle.isThrottled);
    const shared = { writes, namespaceWrites: new NamespaceWrites(clock), watermark, throttle };
    start(watermark, new RingManager(context, { ...shared, hash, rings, namespaces, tracker, webhooks, events }));
    await whenAborted(signal);
  });
}
