import { dirname, join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { Duration, Include } from 'cdk8s';
import { RING_LABEL, SIDECAR_REPORT_ANNOTATION, pinAnnotation, shardLabel } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { SIDECAR_RING } from '../../src/api/shares/leases';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../src/api/config/sidecar';
import { ControllerRing, type ControllerRingProps, Workload } from '../../src/index';
import { leases, namespaces } from '../../src/kube/resource';
import { applyObjects } from '../reference/install';
import { TENANT_LABELS, clusterOptionsFor, controllerManager } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { numbered } from '../support/paas';
import { deployments } from '../support/resources';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { type StockController, atRest, deployStock, shardPods, spreadOver } from '../support/sidecar-stack';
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
const statusOf = async (shard: string) => (await data('status')).rings[0].shards.find(({ name }) => name === shard);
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

    test("suggest finds the controller's resources, and that it elects", async () => {
      const resource = (apiGroup: string, resourceType: string) => ({ apiGroup, resourceType });
      await eventually(async () => {
        const { code, stdout, stderr } = await shardctl('suggest', RING);
        expect({ code, stderr }).toEqual({
          code: 0,
          stderr: expect.stringMatching(/^The controller fits a sidecar ring.\nnote: .* has renewed .*\n$/),
        });
        suggested = JSON.parse(runInNewContext(`JSON.stringify({${stdout}})`));
        expect(suggested).toEqual({
          resources: [
            { resource: resource('apps', 'deployments'), controls: [resource('apps', 'replicasets')] },
            { resource: resource('apps', 'replicasets'), controls: [resource('', 'pods')] },
          ],
          sidecar: { electsLeader: true },
        });
      });
    });

    test('suggest names the webhooks whose Service selects the pod, and of no others', async () => {
      await applyObjects(cluster, [...webhooksAt('own', { app: NAME }), ...webhooksAt('other', { app: 'other' })]);
      const { code, stderr } = await shardctl('suggest', RING);
      expect(code).toBe(0);
      expect(stderr).toMatch(
        /\nnote: .* webhooks: ValidatingWebhookConfiguration own, the conversion of owns.example.com\. addMember gives/,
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
      await spreadOver(cluster, controllerManager, TENANTS, 2);
      homes = await atRest(cluster, controllerManager, TENANTS, 2);
      await Promise.all(TENANTS.map((tenant) => tenants.scale(tenant, 'web', 1)));

      const { stdout } = await shardctl('status');
      expect(stdout).toMatch(/^\S+: Ready, sidecars, Balanced by namespace/);
      expect(stdout.match(new RegExp(`^${NAME}-[01] +AtWork +${NAME}-\\w+-\\w+ +\\d+ +2 +4 +█+$`, 'gm'))).toHaveLength(
        2,
      );
      const home = homes[TENANTS[0]];
      const { pod } = await statusOf(home);
      const explained = (await shardctl('explain', TENANTS[0])).stdout;
      expect(explained).toContain(`is on ${home}\n`);
      expect(explained).toContain(`It is served by pod ${pod}.\n\nOBJECT\nDeployment/web\n└─ReplicaSet/web-`);
      expect((await shardctl('explain', 'deploy/web', '-n', TENANTS[0])).stdout).toContain(
        `-n ${NAMESPACE} logs ${pod}.`,
      );
      const checked = await shardctl('check');
      expect(stdout + checked.stdout).not.toMatch(/webhook|certificate|stray|right shard|FAIL/);
      expect(checked.stdout).toMatch(
        /native-sidecars: Kubernetes v1[^]*shards: 2 shards at work\n.*namespaces: a shard that is at work/,
      );
      expect((await data('plan', RING, '--shards=4')).balanced.restarts).toBe(6);
      expect((await data('suggest', RING)).resources).toHaveLength(2);
    });

    test("pin takes a pod's name for its shard, and returns once a new pod of that shard serves the namespace", async () => {
      const donor = homes[TENANTS[0]];
      const target = Object.values(homes).find((shard) => shard !== donor)!;
      const { pod } = await statusOf(target);
      expect(await shardctl('pin', TENANTS[0], pod, '--timeout=2m')).toMatchObject({
        code: 0,
        stdout: `namespace/${TENANTS[0]} pinned to ${target}\n`,
        stderr: expect.stringContaining(`restarts the pods of ${donor} and ${target}`),
      });
      const [after] = (await data('explain', TENANTS[0])).rings;
      expect(after).toMatchObject({ shard: target, served: true });
      expect(after.pod).not.toBe(pod);

      const annotations = { [pinAnnotation(RING)]: pod };
      await cluster.client.patch(namespaces, { name: TENANTS[0] }, { metadata: { annotations } });
      expect((await data('status')).rings[0].lapsedPins).toEqual([{ namespace: TENANTS[0], pin: pod }]);
      expect(await shardctl('unpin', TENANTS[0], '--timeout=2m')).toMatchObject({ code: 0 });
      homes = await atRest(cluster, controllerManager, TENANTS, 2);
    });

    test('a paused ring fails check and refuses a drain', async () => {
      expect(await shardctl('pause', '--timeout=1m')).toMatchObject({ code: 0 });
      expect((await failures()).ready).toMatch(/^Paused/);
      expect((await shardctl('drain', `${NAME}-0`)).stderr).toContain('is paused');
      expect(await shardctl('resume', '--timeout=1m')).toMatchObject({ code: 0 });
    });

    test('drain empties a shard, which stays cordoned when its pod has been replaced', async () => {
      const drained = homes[TENANTS[0]];
      const other = [`${NAME}-0`, `${NAME}-1`].find((shard) => shard !== drained)!;
      const { pod } = await statusOf(drained);
      expect((await data('drain', drained, '--dry-run')).namespaces).toContain(TENANTS[0]);
      expect((await statusOf(drained)).cordon).toBeUndefined();

      expect(await shardctl('drain', pod, '--timeout=2m')).toMatchObject({
        code: 0,
        stdout: `shard/${drained} drained\n`,
      });
      const after = await statusOf(drained);
      expect(after).toMatchObject({ cordon: 'Draining', buckets: 0, namespaces: 0 });
      expect(after.pod).not.toBe(pod);
      expect((await data('explain', TENANTS[0])).rings[0]).toMatchObject({ shard: other, served: true });
      expect((await shardctl('drain', other)).stderr).toContain('is the last shard');

      expect((await shardctl('cordon', drained)).stderr).toContain('This ends the drain');
      await eventually(async () => expect((await statusOf(drained)).cordon).toBe('Cordoned'));
      expect((await shardctl('pin', TENANTS[0], drained)).stderr).toContain('is cordoned');
      expect((await shardctl('uncordon', drained)).stdout).toBe(`shard/${drained} uncordoned\n`);
      await spreadOver(cluster, controllerManager, TENANTS, 2);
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
          permissions: expect.stringMatching(`^sharding-system/sharder may not .*create pods/eviction in ${NAMESPACE}`),
          writes: expect.stringMatching(refusal),
        }),
      );
    });

    test("cleanup removes a live ring's old labels, those of Namespaces once no sidecar goes by them", async () => {
      const labelled = { metadata: { labels: { [shardLabel(RING)]: 'old-pod' } } };
      await cluster.client.patch(deployments, { namespace: TENANTS[0], name: 'web' }, labelled);
      await cluster.client.patch(namespaces, { name: TENANTS[0] }, labelled);
      // Any pod without the new sidecar can stand for one that has the old.
      const oldPod = cluster.allPods.find(({ namespace }) => namespace === 'sharding-system')!;
      const old = { namespace: oldPod.namespace, name: oldPod.name };
      await cluster.client.create(leases, {
        metadata: { ...old, labels: { [RING_LABEL]: RING }, annotations: { [SIDECAR_REPORT_ANNOTATION]: '{}' } },
        spec: { holderIdentity: old.name, leaseDurationSeconds: 600 },
      });
      expect(await data('cleanup', RING)).toMatchObject({
        resources: [{ resource: 'deployments.apps', objects: 1 }],
        failures: [expect.stringContaining(`${old.name} still go by the labels of ${TENANTS[0]}`)],
      });

      await cluster.client.delete(leases, old);
      expect(await data('cleanup', RING)).toMatchObject({
        resources: [{ resource: 'namespaces', objects: 1 }],
        leases: 0,
        failures: [],
      });
    });

    test("cleanup deletes a deleted ring's Leases once no pod holds a shard", async () => {
      const left = () => cluster.client.list(leases, { labelSelector: `${SIDECAR_RING}=${RING}` });
      await cluster.client.delete(RING_RESOURCE, { name: RING });
      const early = await shardctl('cleanup', RING);
      expect(early).toMatchObject({ code: 1, stderr: expect.stringContaining('still hold a shard') });

      const shards = shardPods(cluster, controllerManager);
      await scale(cluster, 0, NAME, NAMESPACE);
      await Promise.all(shards.map(({ ended }) => ended));
      expect(await data('cleanup', RING, '--dry-run')).toMatchObject({ leases: 4, failures: [] });
      expect((await shardctl('cleanup', RING)).stdout).toContain('Deleted 4 Leases');
      expect(await left()).toEqual([]);
    });
  },
  clusterOptionsFor(TENANTS),
);
