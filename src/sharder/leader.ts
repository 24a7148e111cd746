import type { Hash } from '../placement/hash-ring';
import type { Tenure } from '../kube/election';
import type { Informer } from '../kube/informer';
import { Limiter } from '../runtime/limiter';
import { WorkQueue } from '../runtime/queue';
import type { Lease } from '../kube/resource';
import { whenAborted } from '../runtime/signals';
import type { CertificateStore } from './certificate/store';
import { type Context, warnOnError } from './context';
import type { NamespaceCache } from './watermark/namespace-cache';
import type { RingCatalog } from './rings/catalog';
import { RingEvents } from './rings/events';
import { LeaseLedger } from './leases/tracker';
import { RingRunner } from './ring-manager';
import { rotateCertificates } from './certificate/rotator';
import { Sealer } from './watermark/writer';
import { WebhookConfigurations } from './webhook/configurations';

/** What a replica has whether it leads or not. */
export interface Replica {
  readonly username: string;
  readonly hash: Hash;
  readonly rings: RingCatalog;
  readonly leases: Informer<Lease>;
  readonly namespaces: NamespaceCache;
  readonly certificates: CertificateStore;
}

/** What all rings share during one term as leader. */
export interface Term extends Pick<Replica, 'hash' | 'rings' | 'namespaces'> {
  readonly ledger: LeaseLedger;
  readonly sealer: Sealer;
  readonly webhooks: WebhookConfigurations;
  readonly events: RingEvents;
  /** The one bound on label writes in flight. */
  readonly writes: Limiter;
}

/** Runs every ring until the context ends. Nothing is carried from one term to the next. */
export async function lead(context: Context, replica: Replica, tenure: Tenure): Promise<void> {
  const { hash, rings, namespaces, certificates } = replica;
  const ledger = new LeaseLedger(context, replica.leases, tenure);
  const webhooks = new WebhookConfigurations(context, replica);
  const rotating = rotateCertificates(context, certificates, webhooks);
  await namespaces.refresh(context.signal);
  if (context.signal.aborted) return rotating;
  const term: Term = {
    hash,
    rings,
    namespaces,
    ledger,
    webhooks,
    sealer: new Sealer(context, tenure, namespaces),
    events: new RingEvents(context),
    writes: new Limiter(context.config.maxConcurrentWrites),
  };

  const runners = new Map<string, RingRunner>();
  const restarts = new WorkQueue({
    concurrency: Infinity,
    backoff: { initialMs: 200, maxMs: 5000 },
    process: async (name) => {
      await runners.get(name)?.stop();
      runners.delete(name);
      const ring = rings.get(name);
      if (ring) runners.set(name, new RingRunner(context, term, ring));
      return undefined;
    },
    onError: (ring, error) => warnOnError(context, 'cannot start the ring', { ring })(error),
  });
  rings.subscribe((name) => restarts.add(name), context.signal);

  await whenAborted(context.signal);
  await restarts.stop();
  await Promise.all([rotating, ...[...runners.values()].map((runner) => runner.stop())]);
}
