import { secrets } from '../../../src/kube/resource';
import { clusterOptionsFor, controllerManagerWith } from '../../support/controller-manager';
import { allowedToSharder } from '../../support/denials';
import { eventually } from '../../support/eventually';
import { numbered } from '../../support/paas';
import { pods } from '../../support/resources';
import { auditOf } from '../../support/sidecar-stack';
import { SHARDER_NAMESPACE } from '../../support/stack';
import { Tenants } from '../../support/tenants';
import { NEW_NAMESPACE, sidecarSteps } from '../support/sidecar-steps';
import { cluster, onClusterWithSidecars } from '../support/suite';

const NAMESPACES = numbered('tenant', 21);
const PODS_IN_EACH = 24;
/** No write may be refused, so the Leases have to outlast the stalls of a busy machine. */
const controllerManager = controllerManagerWith(15);

onClusterWithSidecars(
  'the stock kube-controller-manager in a sidecar ring, with over 500 pods',
  () => {
    let tenants: Tenants;
    const scaleAll = async (replicas: number) =>
      void (await Promise.all(NAMESPACES.map((namespace) => tenants.scale(namespace, 'web', replicas))));

    sidecarSteps({
      ...controllerManager,
      tenants: NAMESPACES,
      async populate() {
        tenants = await Tenants.start(cluster);
        await Promise.all(NAMESPACES.map((namespace) => tenants.createNamespace(namespace)));
        await scaleAll(PODS_IN_EACH);
      },
      // Up, up and down, so that changes of the ring meet both creates and deletes.
      work: (round) => scaleAll(PODS_IN_EACH + (round % 3)),
      workInNew: (namespace) => tenants.createNamespace(namespace).then(() => tenants.scale(namespace, 'web', 1)),
      verify: async (writes) => expect(await tenants.discrepancies(writes)).toEqual([]),
    });

    test('the sharder has done all that with no certificate and no webhook, and may write nothing else', async () => {
      expect(await cluster.client.list(secrets, { namespace: SHARDER_NAMESPACE })).toEqual([]);
      const logs = cluster.allPods.flatMap(({ namespace, log }) => (namespace === SHARDER_NAMESPACE ? log : []));
      expect(logs.join()).toContain('leading');
      expect(logs.join()).not.toContain('serving admission');
      expect(await allowedToSharder(cluster)).toEqual([]);
    });

    test('one pod deleted and replaced behind its back is noticed', async () => {
      const [{ metadata }] = await cluster.client.list(pods, { namespace: NAMESPACES[0] });
      await cluster.client.delete(pods, { namespace: metadata.namespace, name: metadata.name });
      await eventually(async () => {
        const found = await tenants.discrepancies(auditOf(cluster, controllerManager).work);
        expect(found).toContainEqual(expect.stringMatching(/^create pods in tenant-0: /));
      });
    });
  },
  clusterOptionsFor([...NAMESPACES, NEW_NAMESPACE]),
);
