/** Starts and stops the parts that every replica runs. Those of the leader alone are in leader.ts. */
import { addAbortListener } from 'node:events';
import { RING_LABEL } from '../api/labels';
import { whoAmI } from '../kube/discovery';
import { Informer } from '../kube/informer';
import { leases as leaseResource } from '../kube/resource';
import { Throttle } from '../kube/throttle';
import type { Hash } from '../placement/hash-ring';
import { backoffMs } from '../runtime/clock';
import { type Runnable, listen, runGroup } from '../runtime/runnable';
import { anySignal, whenAborted } from '../runtime/signals';
import { expiryOf } from './certificate/material';
import { CertificateStore } from './certificate/store';
import { type Context, warnOnError, withSignal } from './context';
import { admissionOfAllKinds } from './kinds';
import { type Replica, leadWheneverElected } from './leader';
import { KnownShards } from './leases/known-shards';
import { RingCatalog } from './rings/catalog';
import { namespaceCache } from './watermark/namespace-cache';
import { reviewer } from './webhook/review';
import type { AdmissionServerOptions } from './webhook/server';

/** The parts that listen on a port. */
export interface Servers {
  health(isReady: () => boolean): Runnable;
  admission(context: Context, options: AdmissionServerOptions): Runnable;
}

export interface SharderOptions extends Omit<Context, 'signal'> {
  /** Its name in the leader election, which no other process has. */
  readonly identity: string;
  readonly hash: Hash;
  readonly servers: Servers;
}

/** One replica: it serves admission for label rings, and moves namespaces whenever it leads. Resolves after `stop`. */
export async function runSharder(options: SharderOptions, stop: AbortSignal): Promise<void> {
  const { identity, hash, servers, ...dependencies } = options;
  const { config, clock, log, metrics } = dependencies;
  let [isSynced, isListening, hasBeenReady] = [false, false, false];
  const stopEarly = new AbortController();
  log.info({}, 'starting');
  addAbortListener(stop, () => {
    log.info({}, 'stopping');
    if (!isSynced) stopEarly.abort();
  });

  await runGroup([stopEarly.signal], async ({ signal, start }) => {
    const [client, throttle] = dependencies.client.through((api) => new Throttle(api, clock));
    const context = withSignal({ ...dependencies, client }, signal);
    start(listen(throttle.events, 'rejected', () => metrics.throttled.inc()));
    const rings = new RingCatalog(context);
    const certificates = new CertificateStore(context);
    const namespaces = namespaceCache(context);
    const leases = new Informer(context.client, leaseResource, {
      clock,
      labelSelector: RING_LABEL,
      onError: warnOnError(context, 'the watch of Leases failed'),
    });
    // A ring that lacks its permissions must not stall the sharder's rollout.
    const isReady = () => isSynced && (isListening || !rings.hasLabelRing || certificates.isForbidden);
    const health = servers.health(() => (hasBeenReady ||= isReady()) && !stop.aborted);
    start(health, rings, namespaces, leases);

    // Not the Namespaces: admission reads them live until their cache is filled.
    const [username] = await Promise.all([ownUsername(context), rings.whenSynced(signal), leases.whenSynced(signal)]);
    isSynced = true;
    const replica: Replica = { identity, username, hash, throttle, rings, certificates, namespaces, leases };
    const shards = new KnownShards(leases, hash);
    const admission = admissionOfAllKinds(context, { namespaces, shards });
    const review = reviewer(context, rings, username, admission);
    const setExpiry = () => {
      if (isListening) metrics.certificateExpiry.set(expiryOf(certificates.serving) / 1000);
      else metrics.certificateExpiry.remove();
    };
    start(shards, admission, listen(metrics.events, 'scrape', setExpiry));

    const webhook = rings.whileLabelRingExists(async (group) => {
      group.start(certificates);
      await certificates.whenSynced(group.signal);
      const onListening = () => (isListening = true);
      await servers.admission(context, { certificates, review, stopping: stop, onListening }).run(group.signal);
      isListening = false;
    });
    // A group of its own, so that the caches outlive the last admission request.
    await runGroup([signal], async (serving) => {
      serving.start(webhook);
      const stopping = anySignal(stop, serving.signal);
      // API servers go on calling a terminating pod until they hear that it has left the Service.
      const delay = () => clock.sleep(isListening ? config.shutdownDelaySeconds * 1000 : 0, serving.signal);
      await Promise.all([leadWheneverElected(context, replica, stopping), whenAborted(stopping).then(delay)]);
    });
  });
  log.info({}, 'stopped');
}

async function ownUsername(context: Context): Promise<string> {
  const { client, clock, signal } = context;
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await whoAmI(client);
    } catch (error) {
      warnOnError(context, 'cannot reach the API server')(error);
      await clock.sleep(backoffMs({ initialMs: 200, maxMs: 3000 }, failures, clock), signal);
    }
  }
}
