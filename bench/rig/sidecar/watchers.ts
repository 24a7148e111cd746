/** Puts `watcher.ts` on a cluster: behind sidecars, as shards of the reference, or unsharded. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ApiObject, App, type Chart, Duration, JsonPatch } from 'cdk8s';
import { ApiResource, EnvValue, Probe } from 'cdk8s-plus-28';
import { buildSync } from 'esbuild';
import { HEALTH_PORT } from '../../../src/api/labels';
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { WEBHOOK_PORT } from '../../../src/api/config/sharder';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../../src/api/config/sidecar';
import type { RingResource } from '../../../src/index';
import type { LocalPod } from '../../../test/cluster/pod';
import { scrape } from '../../../test/e2e/support/scrape';
import { applyObjects, grantTo } from '../../../test/reference/install';
import { eventually } from '../../../test/support/eventually';
import { rolledOut } from '../../../test/support/install';
import { RING, converged, readyShards } from '../../../test/support/paas';
import { samplesOf, total } from '../../../test/support/samples';
import { SHARD_NAMESPACE, synthesize } from '../../../test/support/stack';
import { constructsOf } from '../../trees';
import { applyStack } from '../install';
import { TEAM_LABELS } from '../populate';
import { type Rig, TIMEOUT_MS } from '../rig';
import type { Shown } from './watcher';

/** The reference listens on the usual port of every address, and may be running beside us. A sidecar ring has no webhook. */
const FREE_PORT = WEBHOOK_PORT + 1;

export interface WatcherOptions {
  readonly replicas: number;
  readonly watch: readonly ('secrets' | 'configmaps')[];
  /** @default - Secrets, which control ConfigMaps */
  readonly resources?: RingResource[];
  /** @default - the product's */
  readonly settleSeconds?: number;
}

export async function installWatchers({ cluster, contender }: Rig, options: WatcherOptions): Promise<void> {
  const { replicas, watch, settleSeconds } = options;
  const outfile = join(cluster.dir, 'watcher.js');
  buildSync({ entryPoints: [join(__dirname, 'watcher.ts')], outfile, bundle: true, platform: 'node' });
  cluster.images.watcher = [process.execPath, outfile];
  const env = { WATCH: watch.join(), ...(contender === 'reference' && { LABEL_RING: 'true' }) };
  if (contender === 'bare') return runUnsharded(cluster, env);

  const constructs = constructsOf(contender);
  const settleTime = settleSeconds === undefined ? undefined : Duration.seconds(settleSeconds);
  const stack = {
    sharder: { replicas: 1, leaseDuration: undefined, webhookPort: FREE_PORT },
    ring: {
      namespaceSelector: { matchLabels: TEAM_LABELS },
      resources: options.resources ?? [{ resource: ApiResource.SECRETS, controls: [ApiResource.CONFIG_MAPS] }],
      ...(contender === 'reference' ? { key: constructs.ShardingKey.OBJECT } : { sidecar: {}, settleTime }),
    },
    controller: {
      replicas,
      code: constructs.Code.fromImage('watcher'),
      readiness: Probe.fromHttpGet('/readyz'),
      env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, EnvValue.fromValue(value)])),
    },
    extend: moveServicePort,
  };
  await applyStack(cluster, contender, synthesize(cluster, stack, constructs));
}

async function runUnsharded(cluster: Rig['cluster'], env: Record<string, string>): Promise<void> {
  const labels = { app: RING };
  const container = {
    name: 'watcher',
    image: 'watcher',
    env: Object.entries(env).map(([name, value]) => ({ name, value })),
    readinessProbe: { httpGet: { path: '/readyz', port: HEALTH_PORT } },
  };
  const metadata = { namespace: SHARD_NAMESPACE, name: RING };
  const template = { metadata: { labels }, spec: { serviceAccountName: RING, containers: [container] } };
  await applyObjects(cluster, [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...grantTo(metadata, 'watcher', ['', 'secrets configmaps', 'list watch']),
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { selector: { matchLabels: labels }, template } },
  ]);
  await rolledOut(cluster, SHARD_NAMESPACE, `deployment/${RING}`);
}

function moveServicePort(chart: Chart): void {
  for (const object of App.of(chart).node.findAll()) {
    if (object instanceof ApiObject && object.kind === 'Service')
      object.addJsonPatch(JsonPatch.replace('/spec/ports/0/port', FREE_PORT));
  }
}

export const watchersOf = ({ cluster }: Rig): LocalPod[] => cluster.pods(SHARD_NAMESPACE);

export const shownTo = async (pod: LocalPod): Promise<Shown> => JSON.parse(await scrape(pod));

export const sidecarOf = (pod: LocalPod) => pod.containerNamed(SIDECAR_CONTAINER);

/** The sum of a sidecar's series that have these labels. */
export async function sidecarMetric(pod: LocalPod, metric: { name: string }, labels: Record<string, string>) {
  const text = await (await fetch(`http://${pod.address}:${SIDECAR_DEFAULTS.healthPort}/metrics`)).text();
  const wanted = Object.entries(labels);
  return total(samplesOf(text, metric.name).filter((one) => wanted.every(([key, value]) => one.labels[key] === value)));
}

export const servedBy = (pod: LocalPod) => sidecarMetric(pod, SIDECAR_METRICS.namespaces, { state: 'served' });

/** Waits until exactly so many watchers are shards, and resolves with their names. */
export const shardsReady = (rig: Rig, count: number): Promise<string[]> =>
  eventually(async () => {
    const names = watchersOf(rig).map(({ name }) => name);
    assert.equal(names.length, count, `the pods are ${names}`);
    assert.deepEqual((await readyShards(rig.cluster)).sort(), names.sort());
    return names;
  }, TIMEOUT_MS);

/** Waits until so many sidecars serve all of these namespaces, and no move is planned. Resolves with each one's shard. */
export const sidecarsAtRest = (rig: Rig, count: number, namespaces: string[]): Promise<Record<string, string>> =>
  eventually(async () => {
    await shardsReady(rig, count);
    const served = await Promise.all(watchersOf(rig).map(servedBy));
    assert.ok(!served.includes(0), 'a shard has no namespace');
    assert.equal(sum(served), namespaces.length, `the shards serve ${served}`);
    return converged(rig.cluster, namespaces, RING, []);
  }, TIMEOUT_MS);

export const sum = (numbers: readonly number[]): number => numbers.reduce((all, one) => all + one, 0);
