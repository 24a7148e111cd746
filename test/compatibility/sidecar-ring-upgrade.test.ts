/** Installs the release of sidecar rings, and upgrades it under load. Its pods and today's take each other for unsharded. */
import { join } from 'node:path';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { leases, namespaces } from '../../src/kube/resource';
import { cluster, onClusterWithSidecars } from '../e2e/support/suite';
import { ROOT } from '../support/build-runtime';
import { clusterOptionsFor, controllerManager } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { applyFolder, rolledOut } from '../support/install';
import { conditionBecomes, converged, createNamespaces, numbered, warningEvents } from '../support/paas';
import { PLAIN_IMAGES, plainController, plainWork } from '../support/plain-controller';
import { RELEASES, abbreviated, buildRelease, runIn } from '../support/releases';
import {
  type StockController,
  atRest,
  auditOf,
  brokenOf,
  deployStock,
  statusOf,
  verdictOf,
} from '../support/sidecar-stack';
import { leader } from '../support/stack';
import { Tenants } from '../support/tenants';

const TENANTS = numbered('tenant', 12);
const RELEASE = abbreviated(RELEASES.sidecarRings);
/** As the release spells them. Today's constants would follow a change that broke them. */
const DOMAIN = 'alpha.sharding.timebertt.dev';
const [CORDON, PAUSED] = [`${DOMAIN}/cordon`, `${DOMAIN}/paused`];

const annotate = (resource: any, ref: any, annotations: object) =>
  cluster.client.patch(resource, ref, { metadata: { annotations } });

/** @param source - an expression for the controller, in the release's tree */
async function installRelease({ namespace, deployment, kind = 'Deployment' }: StockController, source: string) {
  const target = JSON.stringify({ dir: cluster.dir });
  const program = `require('./test/support/sidecar-stack').synthesizeStock(${target}, ${source}, 2)`;
  await applyFolder(cluster, runIn(buildRelease(RELEASES.sidecarRings), ['-p', '-e', program]).trim(), '--server-side');
  await rolledOut(cluster, namespace, `${kind}/${deployment}`);
}

/** Resolves with the controller as the audit is to judge it: the released sharder labels Namespaces until it has gone. */
async function upgrade(controller: StockController, work: () => Promise<unknown>): Promise<StockController> {
  const released = await leader(cluster);
  const startedAt = Date.now();
  let isUpgraded = false;
  const keepWorking = async () => {
    while (!isUpgraded) await work();
  };
  const rest = async () => {
    await deployStock(cluster, controller, 2);
    await atRest(cluster, controller, TENANTS, 2);
  };
  const [since] = await Promise.all([
    eventually(async () => (expect((await leader(cluster)).name).not.toBe(released.name), Date.now())),
    rest().finally(() => (isUpgraded = true)),
    keepWorking(),
  ]);
  await work();
  const pauses = auditOf(cluster, controller)
    .successions.filter(({ next }) => next.receivedAt > startedAt)
    .map(({ last, next }) => (next.receivedAt - last.receivedAt) / 1000);
  process.stdout.write(`The upgrade of ${controller.ring} paused a namespace for up to ${Math.max(...pauses)} s.\n`);
  return { ...controller, since };
}

onClusterWithSidecars(
  `an upgrade from ${RELEASE}, of a Deployment whose controller elects a leader`,
  () => {
    test('gives no object two workers, keeps a pause, and reports a pin to a pod as lapsed', async () => {
      const { ring } = controllerManager;
      await installRelease(controllerManager, "require('./test/support/controller-manager').controllerManager");
      const tenants = await Tenants.start(cluster);
      let round = 0;
      const work = (replicas = 2 + (++round % 3)) =>
        Promise.all(TENANTS.map((name) => tenants.scale(name, 'web', replicas)));
      await Promise.all(TENANTS.map((name) => tenants.createNamespace(name)));
      await work();
      const { [TENANTS[0]]: pod } = await converged(cluster, TENANTS, ring, []);
      await annotate(namespaces, { name: TENANTS[0] }, { [`pin.${DOMAIN}/${ring}`]: pod });
      await annotate(RING_RESOURCE, { name: ring }, { [PAUSED]: '2030-01-01T00:00:00Z' });

      const audited = await upgrade(controllerManager, work);

      expect(brokenOf(await verdictOf(cluster, audited))).toEqual([]);
      expect(await tenants.discrepancies(auditOf(cluster, audited).work)).toEqual([]);
      await conditionBecomes(cluster, 'HandoversAllowed', 'Paused', ring);
      expect(await warningEvents(cluster, 'PinIgnored', ring)).toEqual([expect.stringContaining(pod)]);
    }, 300_000);
  },
  clusterOptionsFor(TENANTS),
);

onClusterWithSidecars(
  `an upgrade from ${RELEASE}, of a StatefulSet whose controller elects none`,
  () => {
    test('gives no object two workers, and keeps a pin and a cordon', async () => {
      const controller = plainController({ kind: 'StatefulSet' });
      const { ring, namespace } = controller;
      const today = JSON.stringify(join(ROOT, 'test/support/plain-controller'));
      // The release refuses writes while a shard gains a namespace with objects, and this controller never gets past that.
      await createNamespaces(cluster, TENANTS);
      await installRelease(controller, `require(${today}).plainController({ kind: 'StatefulSet' }, require('./src'))`);
      const homes = await converged(cluster, TENANTS, ring, []);
      await plainWork(cluster, TENANTS);
      const pinned = TENANTS.filter((name) => homes[name] === 'plain-0');
      for (const name of pinned) await annotate(namespaces, { name }, { [`pin.${DOMAIN}/${ring}`]: 'plain-0' });
      await annotate(leases, { namespace, name: 'plain-1' }, { [CORDON]: 'true' });

      const audited = await upgrade(controller, () => plainWork(cluster, TENANTS));

      expect(brokenOf(await verdictOf(cluster, audited))).toEqual([]);
      expect(Object.values(await atRest(cluster, controller, pinned, 2))).toEqual(pinned.map(() => 'plain-0'));
      expect((await statusOf(cluster, controller)).members).toMatchObject([
        { name: 'plain-0' },
        { name: 'plain-1', cordon: 'Cordoned' },
      ]);
    }, 300_000);
  },
  { images: PLAIN_IMAGES },
);
