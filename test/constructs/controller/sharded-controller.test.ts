import { Duration } from 'cdk8s';
import { ApiResource, EnvFieldPaths, EnvValue, Metric, MetricTarget, Probe } from 'cdk8s-plus-28';
import { ShardingKey } from '../../../src';
import { APPS, bundleOf, paas } from '../paas';

test('an autoscaler takes the place of fixed replicas', () => {
  const { get } = paas({ controller: { autoscaling: { maxReplicas: 8 } } });
  expect(get('Deployment', 'paas').spec).not.toHaveProperty('replicas');
  expect(get('HorizontalPodAutoscaler', 'paas').spec).toEqual({
    scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'paas' },
    minReplicas: 2,
    maxReplicas: 8,
    metrics: [{ type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 80 } } }],
  });
});

test('an autoscaler takes other metrics', () => {
  const metrics = [Metric.pods({ name: 'depth', target: MetricTarget.averageValue(10) })];
  const { get } = paas({ controller: { autoscaling: { minReplicas: 3, maxReplicas: 3, metrics } } });
  expect(get('HorizontalPodAutoscaler', 'paas').spec).toMatchObject({
    minReplicas: 3,
    metrics: [{ type: 'Pods', pods: { metric: { name: 'depth' } } }],
  });
});

test('extra permissions are limited to the given namespace and object name', () => {
  const token = { apiGroup: '', resourceType: 'secrets', resourceName: 'token' };
  const permissions = [
    { resources: [ApiResource.NODES], verbs: ['list'] },
    { resources: [token], verbs: ['get'], namespace: 'vault' },
    { resources: [{ apiGroup: '', resourceType: 'pods/log' }], verbs: ['get'], namespace: 'vault' },
  ];
  const name = 'sharding:controller:paas-system:paas';
  const subjects = [{ kind: 'ServiceAccount', namespace: 'paas-system', name: 'paas' }];
  const { get } = paas({ controller: { permissions } });

  expect(get('ClusterRole', name).rules).toEqual([{ apiGroups: [''], resources: ['nodes'], verbs: ['list'] }]);
  expect(get('ClusterRoleBinding', name)).toMatchObject({ roleRef: { name }, subjects });
  expect(get('Role', name)).toMatchObject({
    metadata: { namespace: 'vault' },
    rules: [{ resources: ['secrets'], resourceNames: ['token'] }, { resources: ['pods/log'] }],
  });
  expect(get('RoleBinding', name)).toMatchObject({ metadata: { namespace: 'vault' }, roleRef: { name }, subjects });
});

test.each([
  [3, 2],
  [0, undefined],
])('the default minReady of an image stays below a settle time of %d s', (settle, minReadySeconds) => {
  const { get } = paas({ ring: { settleTime: Duration.seconds(settle) } });
  expect(get('Deployment', 'paas').spec.minReadySeconds).toBe(minReadySeconds);
});

test('a field reference is written as the server stores it', () => {
  const env = { NODE: EnvValue.fromFieldRef(EnvFieldPaths.NODE_NAME) };
  expect(paas({ controller: { env } }).container('paas').env[3].valueFrom).toEqual({
    fieldRef: { apiVersion: 'v1', fieldPath: 'spec.nodeName' },
  });
});

describe('the Object key', () => {
  const key = ShardingKey.OBJECT;
  let warn: jest.SpyInstance;
  beforeEach(() => (warn = jest.spyOn(console, 'warn').mockImplementation()));
  afterEach(() => warn.mockRestore());

  test('takes cluster-scoped resources, a long minReady and two levels without a warning', () => {
    const ring = { key, resources: [{ resource: ApiResource.NODES, controls: [APPS] }] };
    const { get } = paas({ ring, controller: { minReady: Duration.seconds(30) } });
    expect(get('ControllerRing', 'paas').spec.sharding).toEqual({ key: 'Object' });
    expect(warn).not.toHaveBeenCalled();
  });

  test('warns once about three levels, which the Namespace key does not', () => {
    paas().all();
    paas({ ring: { key } }).all();
    expect(warn.mock.calls).toEqual([
      [expect.stringMatching(/^paas\/Ring: warning: .*3 levels.*chains will split.*configmaps: .*NAMESPACE$/)],
    ]);
  });
});

test("a controller's variables come after the SHARD_* variables, so that they can refer to them", () => {
  const env = { ID: EnvValue.fromValue('$(SHARD_NAME)'), MODE: EnvValue.fromConfigMap({ name: 'web' } as any, 'mode') };
  expect(paas({ controller: { env } }).container('paas').env).toMatchObject([
    { name: 'SHARD_RING', value: 'paas' },
    { name: 'SHARD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'SHARD_LEASE_NAMESPACE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } },
    { name: 'ID', value: '$(SHARD_NAME)' },
    { name: 'MODE', valueFrom: { configMapKeyRef: { name: 'web', key: 'mode' } } },
  ]);
});

test.each([
  ['an image has no probe, and waits instead', {}, undefined, 5],
  ['an image takes a probe', { readiness: Probe.fromHttpGet('/up') }, { path: '/up', port: 8081 }, undefined],
  ['a bundle has a probe', { code: bundleOf('') }, { path: '/readyz', port: 'health' }, undefined],
])('%s', (_, controller, httpGet, minReadySeconds) => {
  const { container, get } = paas({ controller });
  expect(container('paas').readinessProbe?.httpGet).toEqual(httpGet && expect.objectContaining(httpGet));
  expect(get('Deployment', 'paas').spec.minReadySeconds).toBe(minReadySeconds);
});
