/** The sharder and the CRD, for sidecar rings that are written by hand and have no pods. */
import { join } from 'node:path';
import { webhookConfigurationName } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { webhookConfigurations } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import { DIST, rolledOut } from '../support/install';
import { manifestsIn } from '../support/manifests';
import { conditionBecomes, createNamespaces } from '../support/paas';
import { SHARDER_NAMESPACE, restart } from '../support/stack';
import { cluster, onCluster } from './support/suite';

const RING = 'stock';
const MEMBERS = 'stock-system';
const CONFIG_MAPS = [{ group: '', resource: 'configmaps' }];
const SPEC = { resources: CONFIG_MAPS, members: { namespace: MEMBERS, shards: 2 }, sidecar: {} };

const apply = (items: object[], ...flags: string[]) =>
  cluster.kubectl(['apply', ...flags, '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
const ring = (spec: object, name = RING) => ({
  apiVersion: 'sharding.timebertt.dev/v1alpha1',
  kind: 'ControllerRing',
  metadata: { name },
  spec,
});

async function installSharder(): Promise<void> {
  const crds = join(DIST, '0000-crds.k8s.yaml');
  await cluster.kubectl(['apply', '-f', crds]);
  await cluster.kubectl(['wait', '--for=condition=Established', '-f', crds]);
  await apply(Object.entries(manifestsIn(DIST)).find(([file]) => file.startsWith('0001'))![1]);
  await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
}

async function grant(name: string, verbs: string, resource: string, namespace?: string): Promise<void> {
  const [kind, where] = namespace ? ['role', [`--namespace=${namespace}`]] : ['clusterrole', []];
  await cluster.kubectl(['create', kind, name, `--verb=${verbs}`, `--resource=${resource}`, ...where]);
  const binding = [`--${kind}=${name}`, `--serviceaccount=${SHARDER_NAMESPACE}:sharder`];
  await cluster.kubectl(['create', `${kind}binding`, name, ...binding, ...where]);
}

const configurations = async () =>
  (await cluster.client.list(webhookConfigurations)).map(({ metadata }) => metadata.name);

onCluster('a sidecar ring that is written by hand', () => {
  beforeAll(async () => {
    await installSharder();
    await createNamespaces(cluster, [MEMBERS]);
    await grant('count', 'list', 'configmaps');
  });

  test.each([
    ['a selector by object', { sharding: { key: 'Object' }, namespaceSelector: {} }, /namespaceSelector.*covers every/],
    ['pools by object', { sharding: { key: 'Object' }, pools: [{ name: 'a', percent: 1 }] }, /pools divide namespaces/],
    [
      'a shared resource by namespace',
      { resources: [{ group: '', resource: 'secrets', shared: true }] },
      /shared resource/,
    ],
    ['a drain timeout', { sharding: { drainTimeoutSeconds: 5 } }, /drainTimeoutSeconds.*drains nothing/],
    ['no resources', { resources: [] }, /spec.resources.*at least one resource/],
    [
      'no drain timeout without sidecars',
      { sidecar: undefined, sharding: { drainTimeoutSeconds: 0 } },
      /drainTimeoutSeconds.*at least 1 s/,
    ],
  ])('the CRD refuses %s', async (_, fields, message) => {
    await expect(apply([ring({ ...SPEC, ...fields })], '--dry-run=server')).rejects.toThrow(message);
  });

  test('a ring that only observes needs no resources and no permissions, and places nothing', async () => {
    await apply([ring({ resources: [], sidecar: { observe: true } })]);
    await conditionBecomes(cluster, 'Ready', 'Reconciled', RING);
    expect(await conditionBecomes(cluster, 'Converged', 'Converged', RING)).toContain('only observes');
  });

  test('server-side apply can empty the sidecar and the resources', async () => {
    const apply = (spec: object) =>
      cluster.client.apply<any>(RING_RESOURCE, { metadata: { name: 'applied' }, spec }, 'gitops');
    const sharded = { resources: [{ group: '', resource: 'secrets' }], sidecar: {} };
    const observing = { resources: [], sidecar: { observe: true } };
    for (const spec of [observing, sharded, observing]) expect((await apply(spec)).spec).toEqual(spec);
    await cluster.client.delete(RING_RESOURCE, { name: 'applied' });
  });

  test('the CRD refuses a change of mode, in either direction', async () => {
    const labelRing = { resources: CONFIG_MAPS, sharding: { key: 'Namespace' } };
    const patch = (name: string, spec: object) =>
      cluster.kubectl(['patch', 'controllerring', name, '--type=merge', '-p', JSON.stringify({ spec })]);
    await apply([ring(labelRing, 'labelled')]);
    await expect(patch('labelled', { sidecar: {} })).rejects.toThrow('cannot change between labels and sidecars');
    await expect(patch(RING, { ...labelRing, sidecar: null })).rejects.toThrow('cannot change between');
  });

  test('a label ring without permissions says so, and the sharder still rolls out', async () => {
    expect(await conditionBecomes(cluster, 'Ready', 'MissingPermissions', 'labelled')).toContain('permitAnyRing');
    await restart(cluster, 'sharder', SHARDER_NAMESPACE);
    await cluster.kubectl(['delete', 'controllerring', 'labelled']);
  });

  test('the ring names the permission to evict, until it is granted', async () => {
    await grant('map', 'get,list,watch,create,update,delete', 'configmaps,pods', MEMBERS);
    await grant('leases', 'create,update,delete', 'leases', MEMBERS);
    await apply([ring(SPEC)]);
    const message = await conditionBecomes(cluster, 'Ready', 'MissingPermissions', RING);
    expect(message).toContain(`may not create pods/eviction in ${MEMBERS}.`);
    await grant('evict', 'create', 'pods/eviction', MEMBERS);
    await conditionBecomes(cluster, 'Ready', 'Reconciled', RING);
  });

  test('it has the shards that it states, and says that they have no pods', async () => {
    await eventually(async () =>
      expect(await conditionBecomes(cluster, 'ShardsAvailable', 'NoShards', RING)).toMatch(
        /stock-0 .* no pod; .*stock-1 .* no pod/,
      ),
    );
    expect(await configurations()).not.toContain(webhookConfigurationName(RING));
  });

  test('without workloads or a number of shards, it asks for one', async () => {
    await apply([ring({ ...SPEC, members: { namespace: MEMBERS } })]);
    expect(await conditionBecomes(cluster, 'Ready', 'MembersUnknown', RING)).toContain('spec.members.shards');
  });
});
