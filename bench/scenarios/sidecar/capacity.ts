import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiObject, JsonPatch } from 'cdk8s';
import pMap from 'p-map';
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { Informer } from '../../../src/kube/informer';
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
const limitedTo = (qps: number): StockController => ({
  ...controllerManager,
  define(chart, sharded) {
    controllerManager.define(chart, sharded);
    const deployment = chart.node.findAll().find((one) => one instanceof ApiObject && one.kind === deployments.kind);
    for (const flag of [`--kube-api-qps=${qps}`, '--kube-api-burst=1']) {
      (deployment as ApiObject).addJsonPatch(JsonPatch.add('/spec/template/spec/containers/0/command/-', flag));
    }
  },
});

/** Gives each namespace a new Deployment, and resolves with the pods made a second until all exist. None is run. */
async function podsPerSecond({ client, cluster }: Rig, namespaces: string[], name: string, replicas: number) {
  // The Events of earlier pods wait for the same rate limit.
  await eventually(async () => {
    const writesSince = await countWrites(cluster);
    await sleep(QUIET_MS);
    assert.equal((await writesSince()).allButLeases, 0, 'the controller is still writing');
  }, TIMEOUT_MS);

  const labels = { app: name };
  const options = { clock: systemClock, labelSelector: `app=${name}`, metadataOnly: true, onError: () => {} };
  const made = new Informer(client, pods, options);
  let lastAt = NaN;
  made.events.on('change', (_, __, previous) => previous ?? (lastAt = performance.now()));
  void made.run(cluster.signal);
  await made.whenSynced(cluster.signal);

  const template = {
    metadata: { labels },
    spec: { schedulerName: 'none', containers: [{ name, image: 'never-run' }] },
  };
  const spec = { replicas, selector: { matchLabels: labels }, template };
  const startedAt = performance.now();
  await pMap(namespaces, (namespace) => client.create(deployments, { metadata: { namespace, name }, spec }), {
    concurrency: IN_FLIGHT,
  });
  const wanted = replicas * namespaces.length;
  await eventually(() => assert.equal(made.size, wanted, `there are ${made.size} of ${wanted} pods`), TIMEOUT_MS);
  return (1000 * wanted) / (lastAt - startedAt);
}

export function capacity({ sidecar: { capacity: size } }: Size) {
  const { shards, podsEach, qps } = size;
  const namespaces = teams(size.namespaces);
  const controller = limitedTo(qps);
  return scenario({
    title: `Sidecar ring: capacity of the stock kube-controller-manager, limited to ${qps} requests a second`,
    contenders: ['ours'],
    withoutBaseline: true,
    rounds: 1,
    figures: {
      one: figure('pods made a second by 1 shard', ''),
      many: figure(`pods made a second by ${shards}`, ''),
      gain: figure(`gain from 1 to ${shards}`, '×', atLeast(0.9 * shards)),
      cache: figure(`largest of the ${shards} caches`, '% of the pods', atMost(110 / shards)),
    },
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
          await podsPerSecond(rig, namespaces, 'first', 1);

          const many = await podsPerSecond(rig, namespaces, 'many', podsEach);
          // A pod that is never run never changes, so each is shown once.
          const shown = { resource: pods.resource, result: 'shown' };
          const cached = await Promise.all(
            shardPods(cluster, controller).map((pod) => sidecarMetric(pod, SIDECAR_METRICS.objects, shown)),
          );

          await scale(cluster, 1, controller.deployment, controller.namespace);
          await atRest(cluster, controller, namespaces, 1);
          const one = await podsPerSecond(rig, namespaces, 'one', podsEach);
          const cache = (100 * Math.max(...cached)) / ((1 + podsEach) * namespaces.length);
          return { one, many, gain: many / one, cache };
        },
        { ...clusterOptionsFor(namespaces), audit: false },
      ),
  });
}
