import { Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { APPS, paas } from '../paas';
import { expectRefusal } from '../refusal';

const { SECRETS } = ApiResource;
const NAME = 'kubernetes.io/metadata.name';
const reconciling = (resource: object) => ({ resources: [{ resource }] });

test.each([
  ['name is "My_Ring"', 'use lower-case letters', { name: 'My_Ring' }],
  ['name is "aaaa', 'use at most 63 characters', { name: 'a'.repeat(64) }],
  ['sharder is missing', 'pass the Sharder', { sharder: undefined }],
  ['resources is []', 'list at least one', { resources: [] }],
  ['resources[0].owns', 'is not a known field', { resources: [{ resource: APPS, owns: [SECRETS] }] }],
  ['resources has secrets twice', 'list it once', { resources: [{ resource: SECRETS }, { resource: SECRETS }] }],
  ['controls has secrets twice', 'list it once', { resources: [{ resource: APPS, controls: [SECRETS, SECRETS] }] }],
  ['apiGroup is "apps/v1"', 'without a version', reconciling({ apiGroup: 'apps/v1', resourceType: 'deployments' })],
  ['resourceType is "*"', 'use the lower-case plural', reconciling({ apiGroup: '', resourceType: '*' })],
  [
    'resourceName is "one"',
    'whole resources',
    reconciling({ apiGroup: '', resourceType: 'pods', resourceName: 'one' }),
  ],
  ['namespaceSelector.env', 'is not a known field', { namespaceSelector: { env: 'prod' } }],
  ['"In"', 'need values', { namespaceSelector: { matchExpressions: [{ key: 'env', operator: 'In' }] } }],
  ['placement is "Random"', '"Hash"', { placement: 'Random' }],
  ['quietPeriod is 0', 'use at least 1 s', { quietPeriod: Duration.seconds(0) }],
  ['settleTime is 1.5', 'use whole seconds', { settleTime: Duration.millis(1500) }],
  ['drainTimeout is "1m"', 'use a Duration', { drainTimeout: '1m' }],
  ['resourceType: "secret"', 'resourceType: "secrets"', reconciling({ apiGroup: '', resourceType: 'secret' })],
  ['resourceType: "secerts"', 'resourceType: "secrets"', reconciling({ apiGroup: '', resourceType: 'secerts' })],
  ['apiGroup: ""', 'use { apiGroup: "batch"', reconciling({ apiGroup: '', resourceType: 'jobs' })],
  ['resources has nodes, which is cluster-scoped', 'ShardingKey.OBJECT', reconciling(ApiResource.NODES)],
  ['has clusterroles.rbac', 'leave it out', { resources: [{ resource: APPS, controls: [ApiResource.CLUSTER_ROLES] }] }],
  ['names "sharding-system"', 'leave it out', { namespaceSelector: { matchLabels: { [NAME]: 'sharding-system' } } }],
  [
    'names "kube-system"',
    'leave it out',
    { namespaceSelector: { matchExpressions: [{ key: NAME, operator: 'In', values: ['a', 'kube-system'] }] } },
  ],
  ['key is "Tenant"', '"Object"', { key: 'Tenant' }],
  ['placement is "Hash", which means nothing', 'ShardingKey.NAMESPACE', { key: 'Object', placement: 'Hash' }],
  ['rejoinTime is 0, which means nothing', 'leave it out', { key: 'Object', rejoinTime: Duration.seconds(0) }],
  ['groupByLabel is "tenant", but placement is "Hash"', 'use Balanced', { groupByLabel: 'tenant', placement: 'Hash' }],
  ['drainTimeout is 1 s, but quietPeriod', 'raise the timeout', { drainTimeout: Duration.seconds(1) }],
])('a ControllerRing is refused: %s, %s', (value, fix, ring) => {
  expectRefusal(() => paas({ ring }), 'paas/Ring', value, fix);
});

test("the sharder's own account cannot be a member", () => {
  const grant = () =>
    paas({ controller: { namespace: 'sharding-system' } }).ring.grantMembership({
      namespace: 'sharding-system',
      name: 'sharder',
    });
  expectRefusal(grant, 'paas/Ring/Member-0', "is the sharder's service account", 'one of their own');
});
