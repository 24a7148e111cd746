import { dirname, join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { Duration, Include } from 'cdk8s';
import { shardLabel } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../src/api/config/sidecar';
import { ControllerRing, type ControllerRingProps, Workload } from '../../src/index';
import { namespaces } from '../../src/kube/resource';
import { applyObjects } from '../reference/install';
import { TENANT_LABELS, clusterOptionsFor, controllerManager } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { numbered, shardOf } from '../support/paas';
import { deployments } from '../support/resources';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { type StockController, atRest, deployStock, shardPods } from '../support/sidecar-stack';
import { scale } from '../support/stack';
import { Tenants } from '../support/tenants';
import { cluster, onClusterWithSidecars } from './support/suite';

const TENANTS = numbered('tenant', 4);
const { ring: RING, namespace: NAMESPACE, deployment: NAME } = controllerManager;
const run = buildShardctl(scratchFolder());
// The wrong namespace is the fallback, so the right one has to be found without a webhook configuration.
const shardctl = (...args: string[]) =>
  run([...args, `--kubeconfig=${cluster.kubeconfig}`, '--sharder-namespace=wrong']);
const data = async (...args: string[]) => JSON.parse((await shardctl(...args, '-o', 'json')).stdout);
const failures = async () => {
  const failed = (await data('check')).checks.filter(({ ok }) => !ok);
  return Object.fromEntries(failed.map(({ check, message }) => [check, message]));
};

const inRingWith = (props: Pick<ControllerRingProps, 'resources' | 'sidecar'>): StockController => ({
  ...controllerManager,
  define(chart, sharded) {
    controllerManager.define(chart);
    const ring = new ControllerRing(chart, 'Ring', {
      sharder: sharded!.sharder,
      name: RING,
      namespaceSelector: { matchLabels: TENANT_LABELS },
      settleTime: Duration.seconds(1),
      ...props,
    });
    const manifest = chart.node.children.find((child) => child instanceof Include)!;
    ring.addMember(Workload.find(manifest), { replicas: sharded!.replicas });
  },
});

/** No request matches the one, and a CRD with a single version converts nothing. */
function webhooksAt(name: string, selector: object): object[] {
  const clientConfig = { service: { namespace: NAMESPACE, name, port: 9443 } };
  const schema = { openAPIV3Schema: { type: 'object' } };
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace: NAMESPACE, name },
      spec: { selector, ports: [{ port: 9443 }] },
    },
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name },
      webhooks: [{ name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] }],
    },
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${name}s.example.com` },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { plural: `${name}s`, kind: name.toUpperCase() },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
        conversion: { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } },
      },
    },
  ];
}

onClusterWithSidecars(
  'shardctl, from observing the stock kube-controller-manager to removing its ring',
  () => {
    let tenants: Tenants;
    let suggested: Pick<ControllerRingProps, 'resources' | 'sidecar'>;
    let homes: Record<string, string>;

    beforeAll(async () => {
      await deployStock(cluster, inRingWith({ resources: [], sidecar: { observe: true } }), 1);
      tenants = await Tenants.start(cluster);
      for (const tenant of TENANTS) await tenants.createNamespace(tenant);
      await Promise.all(TENANTS.map((tenant) => tenants.scale(tenant, 'web', 2)));
    });

    test("suggest finds the controller's resources and its Lease", async () => {
      const resource = (apiGroup: string, resourceType: string) => ({ apiGroup, resourceType });
      await eventually(async () => {
        const { code, stdout, stderr } = await shardctl('suggest', RING);
        expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
        suggested = JSON.parse(runInNewContext(`JSON.stringify({${stdout}})`));
        expect(suggested).toEqual({
          resources: [
            { resource: resource('apps', 'deployments'), controls: [resource('apps', 'replicasets')] },
            { resource: resource('apps', 'replicasets'), controls: [resource('', 'pods')] },
          ],
          sidecar: { leaderElectionLease: controllerManager.leaderElectionLease },
        });
      });
    });

    test('suggest warns of the webhooks whose Service selects the pod, and of no others', async () => {
      await applyObjects(cluster, [...webhooksAt('own', { app: NAME }), ...webhooksAt('other', { app: 'other' })]);
      const { code, stderr } = await shardctl('suggest', RING);
      expect(code).toBe(0);
      expect(stderr).toMatch(
        /^warning: .* webhooks: ValidatingWebhookConfiguration own, the conversion of owns.example.com\. .*\n$/,
      );
    });

    test('the other commands know that a ring which observes places nothing', async () => {
      expect(await failures()).toEqual({});
      expect((await shardctl('status')).stdout).toMatch(/^\S+: Ready, observing\n/);
      expect((await shardctl('explain', TENANTS[0])).stdout).toContain('only observes');
      expect(await shardctl('pin', TENANTS[0])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('places nothing'),
      });
    });

    test('the suggested props shard the controller, and status, explain and check show that', async () => {
      await deployStock(cluster, inRingWith(suggested), 2);
      await eventually(async () => {
        homes = await atRest(cluster, controllerManager, TENANTS, 2);
        expect(new Set(Object.values(homes)).size).toBe(2);
      });
      await Promise.all(TENANTS.map((tenant) => tenants.scale(tenant, 'web', 1)));

      const { stdout } = await shardctl('status');
      expect(stdout).toMatch(/^\S+: Ready, sidecars, Balanced by namespace/);
      expect(stdout.match(/^\S+ +ready +2 +2 +0 +4 +█+$/gm)).toHaveLength(2);
      expect((await shardctl('explain', TENANTS[0])).stdout).toMatch(
        /serves 2 namespaces\. .*\n\nOBJECT\nDeployment\/web\n└─ReplicaSet\/web-\w+\n {2}└─Pod\/web-\S+\n$/,
      );
      const checked = await shardctl('check');
      expect(stdout + checked.stdout).not.toMatch(/webhook|certificate|stray|right shard|FAIL/);
      expect(checked.stdout).toMatch(/native-sidecars: Kubernetes v1[^]*namespaces: a ready shard serves each/);
      expect((await data('plan', RING, '--shards=4')).balanced.evictions).toHaveLength(2);
      expect((await shardctl('suggest', RING)).stderr).toContain('records nothing');
    });

    test('pin says that it costs an eviction, and returns once the new shard serves the namespace', async () => {
      const donor = homes[TENANTS[0]];
      const target = Object.values(homes).find((shard) => shard !== donor)!;
      const { code, stderr } = await shardctl('pin', TENANTS[0], target, '--timeout=2m');
      expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining(`evicts pod ${donor}`) });
      const { sidecar } = (await data('status')).rings[0].shards.find(({ name }) => name === target);
      expect(sidecar.namespaces).toBeGreaterThan(2);
      expect(shardOf(await cluster.client.get(namespaces, { name: TENANTS[0] }), RING)).toBe(target);
      homes = await atRest(cluster, controllerManager, TENANTS, 2);
    });

    test('a refused write shows in status, and fails check, as a missing permission does', async () => {
      const { address, logFile } = shardPods(cluster, controllerManager)[0];
      const throughSidecar = [
        `--server=https://${address}:${SIDECAR_DEFAULTS.port}`,
        `--certificate-authority=${join(dirname(logFile), `volumes/${SIDECAR_CONTAINER}-account/ca.crt`)}`,
      ];
      await expect(cluster.kubectl([...throughSidecar, 'create', 'priorityclass', 'high'])).rejects.toThrow(
        'ClusterScoped',
      );
      const refusal = /1 write refused as ClusterScoped, such as create priorityclasses.* sidecar.clusterScopedWrites/;
      await eventually(async () => expect((await shardctl('status')).stdout).toMatch(refusal));

      await cluster.kubectl(['delete', `--namespace=${NAMESPACE}`, 'rolebinding', `sharding:ring:${RING}:sharder`]);
      await eventually(async () =>
        expect(await failures()).toMatchObject({
          permissions: expect.stringContaining(`sharding-system/sharder may not create pods/eviction in ${NAMESPACE}:`),
          writes: expect.stringMatching(refusal),
        }),
      );
    });

    test("cleanup removes objects' labels at once, and namespaces' when no sidecar serves them", async () => {
      const web = { namespace: TENANTS[0], name: 'web' };
      await cluster.client.patch(deployments, web, { metadata: { labels: { [shardLabel(RING)]: 'of-a-label-ring' } } });
      expect((await data('cleanup', RING)).resources).toEqual([{ resource: 'deployments.apps', objects: 1 }]);

      await cluster.client.delete(RING_RESOURCE, { name: RING });
      const early = await shardctl('cleanup', RING);
      expect(early).toMatchObject({ code: 1, stderr: expect.stringContaining(`still serves ${TENANTS.join(', ')}`) });

      const shards = shardPods(cluster, controllerManager);
      await scale(cluster, 0, NAME, NAMESPACE);
      await Promise.all(shards.map(({ ended }) => ended));
      expect(await data('cleanup', RING)).toMatchObject({
        resources: [{ resource: 'namespaces', objects: 4 }],
        failures: [],
      });
    });
  },
  clusterOptionsFor(TENANTS),
);
