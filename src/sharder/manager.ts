import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { LEADER_LEASE, RING_LABEL, SEAL_ANNOTATION } from '../api/labels';
import { SHARDER_METRICS } from '../api/metrics';
import type { SharderConfig } from '../api/sharder-config';
import { loadHash } from '../placement/hash-ring';
import type { KubeClient } from '../kube/client';
import { whoAmI } from '../kube/discovery';
import { acquireLease } from '../kube/election';
import { messageOf } from '../kube/errors';
import { serveHealth } from '../runtime/health';
import { Informer } from '../kube/informer';
import type { Logger } from '../runtime/log';
import { createMetrics } from '../runtime/metrics';
import { leases } from '../kube/resource';
import { childController, onAbort, whenAborted } from '../runtime/signals';
import { backoffMs, sleep } from '../runtime/clock';
import { reviewer } from './webhook/review';
import { AdmissionServer } from './webhook/server';
import { expiryOf } from './certificate/material';
import { CertificateStore } from './certificate/store';
import { type Context, subcontext, warnOnError } from './context';
import { type Replica, lead } from './leader';
import { namespaceCache } from './watermark/namespace-cache';
import { RingCatalog } from './rings/catalog';

/** One replica: it always serves admission, and moves namespaces whenever it leads. Returns after `stop`. */
export async function runSharder(
  config: SharderConfig,
  client: KubeClient,
  log: Logger,
  stop: AbortSignal,
): Promise<void> {
  const metrics = createMetrics(SHARDER_METRICS);
  // Admission outlives `stop` by a moment, so it has a lifetime of its own.
  const serving = subcontext({ config, client, log, metrics, signal: childController().signal });
  let ready = false;
  const health = await serveHealth(config.healthPort, () => ready && !stop.aborted, metrics.scrape);
  onAbort(stop, () => {
    log.info({}, 'stopping');
    if (!ready) serving.cancel();
  });

  const replica = await startReplica(serving);
  if (!serving.signal.aborted) {
    metrics.onScrape(
      () => metrics.certificateExpiry.set(expiryOf(replica.certificates.serving) / 1000),
      serving.signal,
    );
    const review = reviewer(serving, replica);
    const admission = await AdmissionServer.listen(serving, replica.certificates, review);
    ready = true;
    log.info({ port: config.webhook.port }, 'serving admission');

    // API servers go on calling a terminating pod until they hear that it has left the Service.
    onAbort(stop, () => admission.shed());
    const lingered = whenAborted(stop).then(() => sleep(config.shutdownDelaySeconds * 1000));
    await campaign(serving, replica, stop);
    await lingered;
    await admission.close();
  }
  serving.cancel();
  health.close();
  client.close();
  log.info({}, 'stopped');
}

async function startReplica(context: Context): Promise<Replica> {
  const rings = new RingCatalog(context);
  const certificates = new CertificateStore(context);
  const shardLeases = new Informer(context.client, leases, {
    labelSelector: RING_LABEL,
    onError: warnOnError(context, 'the watch of Leases failed'),
  });
  const namespaces = namespaceCache(context);
  // Admission reads Namespaces live until it is filled.
  void namespaces.start(context.signal);
  const [username, hash] = await Promise.all([
    ownUsername(context),
    loadHash(),
    rings.start(),
    certificates.start(),
    shardLeases.start(context.signal),
  ]);
  return { username, hash, rings, certificates, namespaces, leases: shardLeases };
}

async function ownUsername(context: Context): Promise<string> {
  for (let failures = 1; !context.signal.aborted; failures++) {
    try {
      return await whoAmI(context.client);
    } catch (error) {
      warnOnError(context, 'cannot reach the API server')(error);
      await sleep(backoffMs({ initialMs: 200, maxMs: 3000 }, failures), context.signal);
    }
  }
  return '';
}

async function campaign(context: Context, replica: Replica, stop: AbortSignal): Promise<void> {
  const { config, client, log } = context;
  const election = {
    namespace: config.namespace,
    name: LEADER_LEASE,
    identity: `${process.env.POD_NAME ?? hostname()}_${randomUUID()}`,
    // A seal from an earlier term of ours would count again.
    notes: { [SEAL_ANNOTATION]: undefined },
    durationSeconds: config.leaseDurationSeconds,
    onError: warnOnError(context, 'a request for the leader Lease failed'),
  };
  for (let tenure; (tenure = await acquireLease(client, election, stop));) {
    log.info({ identity: election.identity }, 'leading');
    const { signal } = childController(tenure.signal, stop);
    context.metrics.onScrape(() => context.metrics.leader.set(1), signal);
    await lead(
      { ...context, signal, client: client.scoped({ signal, beforeWrite: tenure.assertHeld }) },
      replica,
      tenure,
    );
    if (tenure.isHeld()) await tenure.release();
    else log.warn({ error: messageOf(tenure.signal.reason) }, 'no longer leading');
  }
}
