import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiObject, JsonPatch } from 'cdk8s';
import pMap from 'p-map';
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { Informer } from '../../../src/kube/informer';
import type { ObjectRef } from '../../../src/kube/resource';
import { systemClock } from '../../../src/runtime/clock';
import { clusterOptionsFor, controllerManager } from '../../../test/support/controller-manager';
import { eventually } from '../../../test/support/eventually';
import { deployments, pods } from '../../../test/support/resources';
import { type StockController, atRest, deployStock, shardPods } from '../../../test/support/sidecar-stack';
import { scale } from '../../../test/support/stack';
import { Tenants } from '../../../test/support/tenants';
import { countWrites } from '../../rig/meters';
import { IN_FLIGHT, teams } from '../../rig/populate';
import { Rig, TIMEOUT_MS } from '../../rig/rig';
import { sidecarMetric } from '../../../test/e2e/support/scrape';
import { atLeast, atMost, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';

const QUIET_MS = 500;

/** Without a burst, of which several shards would have several. The last of a repeated flag counts. */
export const limitedTo = (qps: number, ring?: object): StockController => ({
  ...controllerManager,
  define(chart, sharded) {
    controllerManager.define(chart, { ...sharded!, ring });
    const deployment = chart.node.findAll().find((one) => one instanceof ApiObject && one.kind === deployments.kind);
    for (const flag of [`--kube-api-qps=${qps}`, '--kube-api-burst=1']) {
      (deployment as ApiObject).addJsonPatch(JsonPatch.add('/spec/template/spec/containers/0/command/-', flag));
    }
  },
});

/** No pod of it is run. */
export function applyDeployment({ client }: Rig, ref: ObjectRef, replicas: number): Promise<unknown> {
  const labels = { app: ref.name };
  const template = {
    metadata: { labels },
    spec: { schedulerName: 'none', containers: [{ name: 'app', image: 'never-run' }] },
  };
  const deployment = { metadata: ref, spec: { replicas, selector: { matchLabels: labels }, template } };
  return client.apply(deployments, deployment, 'tenant');
}

/** Makes these Deployments or scales them up, and resolves with the pods made a second until all exist. */
export async function podsPerSecond(rig: Rig, refs: ObjectRef[], added: number, had = 0) {
  const { client, cluster } = rig;
  // The Events of earlier pods wait for the same rate limit.
  await eventually(async () => {
    const writesSince = await countWrites(cluster);
    await sleep(QUIET_MS);
    assert.equal((await writesSince()).allButLeases, 0, 'the controller is still writing');
  }, TIMEOUT_MS);

  const options = {
    clock: systemClock,
    fieldSelector: 'spec.schedulerName=none',
    metadataOnly: true,
    onError: () => {},
  };
  const made = new Informer(client, pods, options);
  let lastAt = NaN;
  made.events.on('change', (_, __, previous) => previous ?? (lastAt = performance.now()));
  void made.run(cluster.signal);
  await made.whenSynced(cluster.signal);

  const wanted = made.size + added * refs.length;
  const startedAt = performance.now();
  await pMap(refs, (ref) => applyDeployment(rig, ref, had + added), { concurrency: IN_FLIGHT });
  await eventually(() => assert.equal(made.size, wanted, `there are ${made.size} of ${wanted} pods`), TIMEOUT_MS);
  return (1000 * added * refs.length) / (lastAt - startedAt);
}

/** How many pods the busiest shard has been shown. A pod that is never run never changes, so each is shown once. */
export async function largestCache({ cluster }: Rig): Promise<number> {
  const shown = { resource: pods.resource, result: 'shown' };
  const all = shardPods(cluster, controllerManager).map((pod) => sidecarMetric(pod, SIDECAR_METRICS.objects, shown));
  return Math.max(...(await Promise.all(all)));
}

/** @param cachePercent - the most that a shard may cache, as a percentage of an even share */
export const capacityFigures = (shards: number, cachePercent: number) => ({
  one: figure('pods made a second by 1 shard', ''),
  many: figure(`pods made a second by ${shards}`, ''),
  gain: figure(`gain from 1 to ${shards}`, '×', atLeast(0.9 * shards)),
  cache: figure(`largest of the ${shards} caches`, '% of the pods', atMost(cachePercent / shards)),
});

export function capacity({ sidecar: { capacity: size } }: Size) {
  const { shards, podsEach, qps } = size;
  const namespaces = teams(size.namespaces);
  const controller = limitedTo(qps);
  const named = (name: string) => namespaces.map((namespace) => ({ namespace, name }));
  return scenario({
    title: `Sidecar ring: capacity of the stock kube-controller-manager, limited to ${qps} requests a second`,
    contenders: ['ours'],
    withoutBaseline: true,
    rounds: 1,
    figures: capacityFigures(shards, 110),
    measure: (contender) =>
      Rig.during(
        contender,
        async (rig) => {
          const { cluster } = rig;
          const tenants = await Tenants.start(cluster);
          for (const namespace of namespaces) await tenants.createNamespace(namespace);
          // After the namespaces, as the install balances those that exist, and later ones fall by their hash.
          await deployStock(cluster, controller, shards);
          await atRest(cluster, controller, namespaces, shards);
          // Until it has made a pod, a controller may still be starting.
          await podsPerSecond(rig, named('first'), 1);

          const many = await podsPerSecond(rig, named('many'), podsEach);
          const cached = await largestCache(rig);

          await scale(cluster, 1, controller.deployment, controller.namespace);
          await atRest(cluster, controller, namespaces, 1);
          const one = await podsPerSecond(rig, named('one'), podsEach);
          const cache = (100 * cached) / ((1 + podsEach) * namespaces.length);
          return { one, many, gain: many / one, cache };
        },
        { ...clusterOptionsFor(namespaces), audit: false },
      ),
  });
}
