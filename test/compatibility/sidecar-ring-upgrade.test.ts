/** Installs the release of sidecar rings, steers it in every way that leaves something stored, and upgrades it. */
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { leases, namespaces } from '../../src/kube/resource';
import { cluster, onClusterWithSidecars } from '../e2e/support/suite';
import { clusterOptionsFor, controllerManager } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { applyFolder, rolledOut } from '../support/install';
import { manifestsIn } from '../support/manifests';
import { conditionBecomes, numbered, placements } from '../support/paas';
import { RELEASES, abbreviated, buildRelease, runIn } from '../support/releases';
import { buildShardctl } from '../support/shardctl';
import {
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  shardPods,
  spreadOver,
  synthesizeStock,
  verdictOf,
} from '../support/sidecar-stack';
import { SHARDER_NAMESPACE, leader, restart } from '../support/stack';
import { startCanary } from '../support/steering';
import { Tenants } from '../support/tenants';

const { ring, namespace, deployment } = controllerManager;
const TENANTS = numbered('tenant', 12);
/** As the release spells them. Today's constants would follow a change that broke them. */
const DOMAIN = 'alpha.sharding.timebertt.dev';
const [PIN, CORDON, PAUSED] = [`pin.${DOMAIN}/${ring}`, `${DOMAIN}/cordon`, `${DOMAIN}/paused`];

/** By the release's own constructs, and its own copy of `controllerManager`. */
function releasedManifests(): string {
  const controller = "require('./test/support/controller-manager').controllerManager";
  const program = `require('./test/support/sidecar-stack').synthesizeStock({ dir: ${JSON.stringify(cluster.dir)} }, ${controller}, 2)`;
  return runIn(buildRelease(RELEASES.sidecarRings), ['-p', '-e', program]).trim();
}

onClusterWithSidecars(
  `an upgrade of a sidecar ring from ${abbreviated(RELEASES.sidecarRings)}`,
  () => {
    let tenants: Tenants;
    let homes: Record<string, string>;
    let canary: Awaited<ReturnType<typeof startCanary>>;
    let pinned: string;
    let cordoned: string;
    let round = 0;
    const work = (replicas = 2 + (++round % 3)) =>
      Promise.all(TENANTS.map((name) => tenants.scale(name, 'web', replicas)));
    const annotate = (resource: any, ref: any, annotations: object) =>
      cluster.client.patch(resource, ref, { metadata: { annotations } });

    beforeAll(async () => {
      await applyFolder(cluster, releasedManifests(), '--server-side');
      await rolledOut(cluster, namespace, `deployment/${deployment}`);
      canary = await startCanary(cluster, controllerManager, 30);
      tenants = await Tenants.start(cluster);
      await Promise.all(TENANTS.map((name) => tenants.createNamespace(name)));
      await work();
      await spreadOver(cluster, controllerManager, TENANTS, 3);
      homes = await atRest(cluster, controllerManager, TENANTS, 3);

      pinned = TENANTS.find((name) => homes[name] !== canary.pod.name)!;
      cordoned = homes[pinned];
      await annotate(namespaces, { name: pinned }, { [PIN]: cordoned });
      await annotate(leases, { namespace, name: cordoned }, { [CORDON]: 'true' });
      await annotate(RING_RESOURCE, { name: ring }, { [PAUSED]: '2030-01-01T00:00:00Z' });
      await conditionBecomes(cluster, 'HandoversAllowed', 'Paused', ring);
    }, 300_000);

    test('a new sharder keeps the placements, the pool, the pin, the cordon and the pause', async () => {
      const [pods, released] = [shardPods(cluster, controllerManager), await leader(cluster)];
      const items = Object.values(manifestsIn(synthesizeStock(cluster, controllerManager, 2)))
        .flat()
        .filter(({ kind, metadata }: any) => kind !== 'Deployment' || metadata.name !== deployment);
      const upgrade = async () => {
        const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
        await cluster.kubectl(['apply', '--server-side', '-f', '-'], list);
        // Even if its bundle has not changed.
        await restart(cluster, 'sharder', SHARDER_NAMESPACE);
        await released.ended;
      };
      await Promise.all([upgrade(), work()]);

      // Only a new leader can answer a new generation.
      await cluster.client.patch(RING_RESOURCE, { name: ring }, { spec: { sharding: { settleSeconds: 0 } } });
      await conditionBecomes(cluster, 'HandoversAllowed', 'Paused', ring);
      await annotate(RING_RESOURCE, { name: ring }, { [PAUSED]: null });
      await conditionBecomes(cluster, 'HandoversAllowed', 'NotPaused', ring);
      await work();
      expect(await atRest(cluster, controllerManager, TENANTS, 3)).toEqual(homes);
      expect(shardPods(cluster, controllerManager)).toEqual(pods);

      const status = ['status', ring, '--namespaces', '-o=json', `--kubeconfig=${cluster.kubeconfig}`];
      const [{ shards }] = JSON.parse((await buildShardctl(cluster.dir)(status)).stdout).rings;
      const serves = expect.arrayContaining([expect.objectContaining({ name: pinned, pin: cordoned })]);
      expect(shards).toContainEqual(expect.objectContaining({ name: cordoned, cordon: 'Cordoned', serves }));
      expect(shards).toContainEqual(expect.objectContaining({ name: canary.pod.name, pool: `${deployment}-canary` }));
    });

    test('the members are rolled under load, and no promise is broken', async () => {
      await canary.remove();
      const released = shardPods(cluster, controllerManager);
      const roll = async () => {
        await deployStock(cluster, controllerManager, 2);
        if (released.some(({ terminating }) => !terminating)) await restart(cluster, deployment, namespace);
        await Promise.all(released.map(({ ended }) => ended));
      };
      await Promise.all([roll(), work()]);
      await work();
      await eventually(() => placements(cluster, TENANTS, ring, []));
      expect(brokenOf(await verdictOf(cluster, controllerManager))).toEqual([]);
      expect(await tenants.discrepancies(auditOf(cluster, controllerManager).work)).toEqual([]);
    });
  },
  clusterOptionsFor(TENANTS),
);
