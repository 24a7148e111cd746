import { Duration } from 'cdk8s';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { webhookConfigurations } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import {
  chainsAtRest,
  conditionBecomes,
  conditionsOf,
  createApps,
  createNamespaces,
  warningEvents,
} from '../support/paas';
import { deploy } from '../support/stack';
import { cluster, onCluster } from './support/suite';

const SECRETS = { group: '', resource: 'secrets' };

function applyRing(name: string, spec: object) {
  const ring = { apiVersion: 'sharding.timebertt.dev/v1alpha1', kind: 'ControllerRing', metadata: { name }, spec };
  return cluster.kubectl(['apply', '-f', '-'], JSON.stringify(ring));
}

const ringOf = (name: string, group: string, resource: string) =>
  applyRing(name, { resources: [{ group, resource }], sharding: { key: 'Namespace' } });

async function allowSharder(role: string, verbs: string, resource: string) {
  await cluster.kubectl(['create', 'clusterrole', role, `--verb=${verbs}`, `--resource=${resource}`]);
  const binding = [`--clusterrole=${role}`, '--serviceaccount=sharding-system:sharder'];
  await cluster.kubectl(['create', 'clusterrolebinding', role, ...binding]);
}

onCluster('rings that cannot work', () => {
  beforeAll(() => deploy(cluster, { sharder: { permitAnyRing: true, sweepInterval: Duration.seconds(3) } }));

  test.each([
    ['no resources', { resources: [] }, /spec.resources.*at least one resource/],
    ['a resource twice', { resources: [SECRETS, SECRETS] }, /Duplicate value/],
    ['a kind for a resource', { resources: [{ group: 'apps', resource: 'Deployment' }] }, /resources\[0\].resource/],
    ['a version in the group', { resources: [{ group: 'apps/v1', resource: 'deployments' }] }, /resources\[0\].group/],
    ['an unknown key', { resources: [SECRETS], sharding: { key: 'Tenant' } }, /sharding.key.*Unsupported value/],
    ['no quiet period', { resources: [SECRETS], sharding: { quietSeconds: 0 } }, /sharding.quietSeconds/],
    ['members without a namespace', { resources: [SECRETS], members: {} }, /members.namespace: Required/],
    [
      'a selector without values',
      { resources: [SECRETS], namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
      /In and NotIn need values/,
    ],
  ])('the CRD refuses %s', async (_, spec, message) => {
    await expect(applyRing('invalid', spec)).rejects.toThrow(message);
  });

  test('the CRD refuses a name that does not fit in a label key', async () => {
    await expect(applyRing('x'.repeat(64), { resources: [SECRETS] })).rejects.toThrow('at most 63 characters');
  });

  test('what the schema cannot check is reported by the ring', async () => {
    await applyRing('bad-selector', { resources: [SECRETS], namespaceSelector: { matchLabels: { 'a b': 'c' } } });
    expect(await conditionBecomes(cluster, 'Ready', 'InvalidSpec', 'bad-selector')).toContain('"a b"');
  });

  test('a cluster-scoped resource is named', async () => {
    await ringOf('nodes', '', 'nodes');
    expect(await conditionBecomes(cluster, 'Ready', 'ClusterScopedResource', 'nodes')).toContain('nodes');
  });

  test('an unknown resource is named, and so are missing permissions once its CRD is there', async () => {
    await ringOf('widgets', 'example.com', 'widgets');
    expect(await conditionBecomes(cluster, 'Ready', 'UnknownResource', 'widgets')).toContain('widgets.example.com');

    const version = { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } };
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'widgets.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [version],
      },
    };
    await cluster.kubectl(['apply', '-f', '-'], JSON.stringify(crd));
    const message = await conditionBecomes(cluster, 'Ready', 'MissingPermissions', 'widgets');
    expect(message).toContain('list widgets.example.com, patch widgets.example.com');
    expect(await warningEvents(cluster, 'MissingPermissions', 'widgets')).toContain(message);
  });

  test('none of them harms another ring', async () => {
    await createNamespaces(cluster, ['a', 'b']);
    await createApps(cluster, ['a', 'b']);
    await chainsAtRest(cluster, ['a', 'b']);
    expect((await conditionsOf(cluster)).Ready.status).toBe('True');
  });

  test('a ring recovers by itself, and says that it may not watch and has no shards', async () => {
    await allowSharder('widgets', 'list,patch', 'widgets.example.com');
    await conditionBecomes(cluster, 'Ready', 'Reconciled', 'widgets');
    expect(await conditionBecomes(cluster, 'StraysWatched', 'WatchForbidden', 'widgets')).toContain('widgets');
    await conditionBecomes(cluster, 'ShardsAvailable', 'NoShards', 'widgets');
    await warningEvents(cluster, 'NoShards', 'widgets');
  });

  test('a ring notices that its CRD is gone', async () => {
    await ringOf('watched-widgets', 'example.com', 'widgets');
    await allowSharder('watch-widgets', 'watch', 'widgets.example.com');
    await conditionBecomes(cluster, 'StraysWatched', 'Watching', 'watched-widgets');
    await cluster.kubectl(['delete', 'crd', 'widgets.example.com']);
    await conditionBecomes(cluster, 'Ready', 'UnknownResource', 'watched-widgets');
  });

  test('a deleted ring takes its webhook configuration along', async () => {
    const names = async () => (await cluster.client.list(webhookConfigurations)).map(({ metadata }) => metadata.name);
    expect(await names()).toContain('controllerring-widgets');
    await cluster.client.delete(RING_RESOURCE, { name: 'widgets' });
    await eventually(async () => expect(await names()).not.toContain('controllerring-widgets'));
    expect(await names()).toContain('controllerring-paas-controller');
  });
});
