import { Duration } from 'cdk8s';
import { ApiResource, EnvFieldPaths, EnvValue, Metric, MetricTarget } from 'cdk8s-plus-28';
import { ShardingKey } from '../../../src';
import { APPS, paas } from '../paas';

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

test('it takes other metrics', () => {
  const metrics = [Metric.pods({ name: 'depth', target: MetricTarget.averageValue(10) })];
  const { get } = paas({ controller: { autoscaling: { minReplicas: 3, maxReplicas: 3, metrics } } });
  expect(get('HorizontalPodAutoscaler', 'paas').spec).toMatchObject({
    minReplicas: 3,
    metrics: [{ type: 'Pods', pods: { metric: { name: 'depth' } } }],
  });
});

test('extra permissions hold where they are asked for, and for the object that is named', () => {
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
])('the default wait of an image stays below a settle time of %d s', (settle, minReadySeconds) => {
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

  test('takes cluster-scoped resources, a long minReady and two generations without a word', () => {
    const ring = { key, resources: [{ resource: ApiResource.NODES, controls: [APPS] }] };
    const { get } = paas({ ring, controller: { minReady: Duration.seconds(30) } });
    expect(get('ControllerRing', 'paas').spec.sharding).toEqual({ key: 'Object' });
    expect(warn).not.toHaveBeenCalled();
  });

  test('warns once of three generations, where the Namespace key does not', () => {
    paas().all();
    paas({ ring: { key } }).all();
    expect(warn.mock.calls).toEqual([
      [expect.stringMatching(/^paas\/Ring: warning: .*3 generations.*chains will split.*configmaps: .*NAMESPACE$/)],
    ]);
  });
});
