/** Puts `watcher.ts` on a cluster: behind sidecars, as shards of the reference, or unsharded. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ApiObject, App, type Chart, Duration, JsonPatch } from 'cdk8s';
import { ApiResource, EnvValue, Probe } from 'cdk8s-plus-28';
import { buildSync } from 'esbuild';
import { HEALTH_PORT } from '../../../src/api/labels';
import { WEBHOOK_PORT } from '../../../src/api/config/sharder';
import { SIDECAR_CONTAINER } from '../../../src/api/config/sidecar';
import type { RingResource } from '../../../src/index';
import type { LocalPod } from '../../../test/cluster/pod';
import { scrape } from '../../../test/e2e/support/scrape';
import { applyObjects, grantTo } from '../../../test/reference/install';
import { eventually } from '../../../test/support/eventually';
import { rolledOut } from '../../../test/support/install';
import { RING, readyShards } from '../../../test/support/paas';
import { type StockController, atRest } from '../../../test/support/sidecar-stack';
import { SHARD_NAMESPACE, synthesize } from '../../../test/support/stack';
import { constructsOf } from '../../trees';
import { applyStack } from '../install';
import { TEAM_LABELS } from '../populate';
import { type Rig, TIMEOUT_MS } from '../rig';
import type { Shown } from './watcher';

/** The reference listens on the usual port of every address, and may be running beside us. A sidecar ring has no webhook. */
const FREE_PORT = WEBHOOK_PORT + 1;

/** As kubebuilder scaffolds it. With none, the local kubelet ends the old pod before the new one has first asked to lead. */
const readinessDelayOf = (elects: boolean) => (elects ? 5 : 0);

export interface WatcherOptions {
  readonly replicas: number;
  readonly watch: readonly ('secrets' | 'configmaps' | 'limitranges')[];
  /** The watchers elect a leader, so a sidecar ring's rollouts have followers. */
  readonly elects?: boolean;
  /** A sidecar ring then has no `namespaceSelector`, and so no rule on labels. */
  readonly coversAll?: boolean;
  /** It implies `coversAll`. */
  readonly byObject?: boolean;
  /** @default - Secrets, which control ConfigMaps */
  readonly resources?: RingResource[];
  /** @default - the product's */
  readonly settleSeconds?: number;
}

export async function installWatchers({ cluster, contender }: Rig, options: WatcherOptions): Promise<void> {
  const { replicas, watch, elects = false, byObject = false, coversAll = byObject, settleSeconds } = options;
  const outfile = join(cluster.dir, 'watcher.js');
  buildSync({ entryPoints: [join(__dirname, 'watcher.ts')], outfile, bundle: true, platform: 'node' });
  cluster.images.watcher = [process.execPath, outfile];
  const env = {
    WATCH: watch.join(),
    ...(elects && { ELECTS_IN: SHARD_NAMESPACE }),
    ...(contender === 'reference' && { LABEL_RING: 'true' }),
  };
  if (contender === 'bare') return runUnsharded(cluster, env, readinessDelayOf(elects));

  const constructs = constructsOf(contender);
  const settleTime = settleSeconds === undefined ? undefined : Duration.seconds(settleSeconds);
  const stack = {
    sharder: { replicas: 1, leaseDuration: undefined, webhookPort: FREE_PORT },
    ring: {
      namespaceSelector: coversAll && contender !== 'reference' ? undefined : { matchLabels: TEAM_LABELS },
      resources: options.resources ?? [{ resource: ApiResource.SECRETS, controls: [ApiResource.CONFIG_MAPS] }],
      ...(contender === 'reference'
        ? { key: constructs.ShardingKey.OBJECT }
        : { sidecar: { electsLeader: elects }, settleTime, ...(byObject && { key: constructs.ShardingKey.OBJECT }) }),
    },
    controller: {
      replicas,
      code: constructs.Code.fromImage('watcher'),
      readiness: Probe.fromHttpGet('/readyz', { initialDelaySeconds: Duration.seconds(readinessDelayOf(elects)) }),
      env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, EnvValue.fromValue(value)])),
    },
    extend: moveServicePort,
  };
  await applyStack(cluster, contender, synthesize(cluster, stack, constructs));
}

async function runUnsharded(
  cluster: Rig['cluster'],
  env: Record<string, string>,
  initialDelaySeconds: number,
): Promise<void> {
  const labels = { app: RING };
  const container = {
    name: 'watcher',
    image: 'watcher',
    env: Object.entries(env).map(([name, value]) => ({ name, value })),
    readinessProbe: { httpGet: { path: '/readyz', port: HEALTH_PORT }, initialDelaySeconds },
  };
  const metadata = { namespace: SHARD_NAMESPACE, name: RING };
  const template = { metadata: { labels }, spec: { serviceAccountName: RING, containers: [container] } };
  await applyObjects(cluster, [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...grantTo(
      metadata,
      'watcher',
      ['', 'secrets configmaps', 'list watch'],
      ['coordination.k8s.io', 'leases', 'get create update'],
    ),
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

/** Waits until the watchers have so many objects between them, and resolves with when the last one came. */
export const allShown = (rig: Rig, objects: number): Promise<number> =>
  eventually(async () => {
    const shown = await Promise.all(watchersOf(rig).map(shownTo));
    const cached = sum(shown.map((one) => one.objects));
    assert.equal(cached, objects, `the controllers have ${cached} of ${objects} objects`);
    return Math.max(...shown.map(({ lastAddedAt }) => lastAddedAt));
  }, TIMEOUT_MS);

export const sidecarOf = (pod: LocalPod) => pod.containerNamed(SIDECAR_CONTAINER);

/** Waits until exactly so many watchers are shards of the reference, and resolves with their names. */
export const shardsReady = (rig: Rig, count: number): Promise<string[]> =>
  eventually(async () => {
    const names = watchersOf(rig).map(({ name }) => name);
    assert.equal(names.length, count, `the pods are ${names}`);
    assert.deepEqual((await readyShards(rig.cluster)).sort(), names.sort());
    return names;
  }, TIMEOUT_MS);

export const WATCHERS = { ring: RING, namespace: SHARD_NAMESPACE, deployment: RING } as StockController;

/** Waits until so many shards are at work, each with some of these namespaces, and no round is planned. */
export const sidecarsAtRest = (rig: Rig, count: number, namespaces: string[]): Promise<void> =>
  eventually(async () => {
    const working = new Set(Object.values(await atRest(rig.cluster, WATCHERS, namespaces, count)));
    assert.equal(working.size, count, `${working.size} of ${count} shards have namespaces`);
  }, TIMEOUT_MS);

export const sum = (numbers: readonly number[]): number => numbers.reduce((all, one) => all + one, 0);
