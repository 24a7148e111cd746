import { setFlagsFromString } from 'node:v8';
import { API_SERVER_NAMES } from '../api/config/sidecar';
import { SIDECAR_METRICS } from '../api/metrics';
import { KubeClient } from '../kube/client';
import { Connections } from '../kube/connections';
import { messageOf } from '../kube/errors';
import { Transport } from '../kube/transport';
import { type Hash, loadHash } from '../placement/hash-ring';
import { issueCertificate } from '../runtime/certificate';
import { systemClock } from '../runtime/clock';
import { healthServer } from '../runtime/health';
import { jsonLogger } from '../runtime/log';
import { createMetrics } from '../runtime/metrics';
import { type Runnable, runGroup } from '../runtime/runnable';
import { anySignal, terminationSignal, whenAborted } from '../runtime/signals';
import type { Context } from './context';
import { inCluster } from './in-cluster';
import { Observer } from './observer';
import { podCertificate, podJournal, writeControllerAccount } from './pod-files';
import type { Role } from './proxy/exchange';
import { proxyServer } from './proxy/server';
import { Upstream } from './proxy/upstream';
import { readSettings } from './settings';
import { Sidecar } from './sidecar';
import { Standby } from './standby';

const USER_AGENT = 'shard-sidecar';
/** Longer than any pod lives. The key never leaves the pod. */
const CERTIFICATE_SECONDS = 10 * 365 * 86_400;

/** A shard's sidecar calls `serve` once it has a view. The others have nothing to wait for. */
function startCore(
  context: Context,
  hash: Hash,
  serve: (role: Role) => void,
): Runnable & { readonly isReady: boolean } {
  const { settings } = context;
  if (settings.standsBy) {
    serve({ standby: new Standby(settings) });
    return { isReady: true, run: whenAborted };
  }
  if (!settings.sidecar.observe) return new Sidecar(context, { journal: podJournal(), hash, onStart: serve });
  const observer = new Observer(context);
  serve({ observer });
  return observer;
}

async function main(): Promise<void> {
  const stop = terminationSignal();
  const settings = readSettings(process.env);
  const context: Context = {
    settings,
    client: new KubeClient(new Transport(inCluster(process.env, 'WithToken'), USER_AGENT)),
    clock: systemClock,
    log: jsonLogger(settings.logLevel).child({ ring: settings.ring, pod: settings.podName }),
    metrics: createMetrics(SIDECAR_METRICS),
  };
  const { ca, ...certificate } = podCertificate(() =>
    issueCertificate([settings.address, ...API_SERVER_NAMES], CERTIFICATE_SECONDS, systemClock.date(), USER_AGENT),
  );
  writeControllerAccount(settings, ca);

  const upstream = new Upstream(new Connections(inCluster(process.env, 'WithoutToken'), USER_AGENT));
  const hash = await loadHash();
  await runGroup([], async ({ signal, start }) => {
    // The kubelet starts the controller when the startup probe passes.
    let isListening = false;
    const onListening = () => {
      context.log.info({ address: settings.address, port: settings.port }, 'serving the controller');
      isListening = true;
    };
    const serve = (role: Role) => start(proxyServer(context, { role, upstream, certificate, onListening }));
    const core = startCore(context, hash, serve);
    start(
      healthServer(
        settings.healthPort,
        () => core.isReady,
        context.metrics.scrape,
        undefined,
        () => isListening,
      ),
    );
    await core.run(anySignal(stop, signal));
  });
  context.log.info({}, 'stopped');
}

// By default V8 lets garbage grow to several times the live heap. NODE_OPTIONS does not take this flag.
setFlagsFromString('--heap-growing-percent=10');

process.on('uncaughtException', (error) => {
  jsonLogger().error({ stack: error.stack }, 'the sidecar crashed');
  process.exit(1);
});
main().then(
  () => process.exit(0),
  (error: unknown) => {
    jsonLogger().error({}, messageOf(error));
    process.exit(1);
  },
);
