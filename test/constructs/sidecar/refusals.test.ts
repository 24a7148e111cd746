import { Duration, JsonPatch } from 'cdk8s';
import { ApiResource, Cpu } from 'cdk8s-plus-28';
import { Code, ShardingKey, Workload } from '../../../src';
import { expectRefusal } from '../refusal';
import { ACCOUNT_PATH, LABELS, type Parts, object, sharded } from './fixtures';

const byObject = (props: object) => ({ ring: { key: ShardingKey.OBJECT, ...props } });
const SHARED = { resource: ApiResource.SECRETS, shared: true };

type Case = [value: string, fix: string, parts: Parts];

const two = [
  { name: 'proxy', image: 'a' },
  { name: 'manager', image: 'b' },
];
const env = (name: string, value: string) => ({ container: { env: [{ name, value }] } });
const args = (...args: unknown[]) => ({ container: { args } });
const ownToken = (sources: object[], mountPath = ACCOUNT_PATH) => ({
  pod: { volumes: [{ name: 'own', projected: { sources } }] },
  container: { volumeMounts: [{ name: 'own', mountPath }] },
});
const TOKEN = { serviceAccountToken: { path: 'token' } };
const CA = { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } };
const OFF = { automountServiceAccountToken: false };

test.each<Case>([
  ['hostNetwork is true', 'set it to false', { pod: { hostNetwork: true } }],
  ['"manager" uses port 18443', 'sidecar.port', { container: { ports: [{ containerPort: 18_443 }] } }],
  ['uses port 18081', 'sidecar.healthPort', { container: { livenessProbe: { tcpSocket: { port: 18_081 } } } }],
  ['uses port 18081', 'sidecar.healthPort', args('--metrics-bind-address=:18081')],
  ['uses port 18081', 'sidecar.healthPort', args('--listen', '127.0.0.1:18081', '--v=2')],
  ['uses port 9443', 'sidecar.port', { ...args('--webhook-port', '9443'), sidecar: { port: 9443 } }],
  ['"mesh" uses', 'port', { pod: { initContainers: [{ name: 'mesh', ports: [{ containerPort: 18_443 }] }] } }],
  ['is false in the pod', 'set it to true', { pod: OFF }],
  ['is false in the pod', 'set it to true', { pod: OFF, sidecar: null }],
  ['is false in service account "operator"', 'set it to true in the pod', { account: OFF }],
  ['has no file "token"', 'add a source', ownToken([CA])],
  ['has no file "ca.crt"', 'add a source', ownToken([TOKEN])],
  [`mounts "${ACCOUNT_PATH}/token"`, 'mount one volume', ownToken([TOKEN], `${ACCOUNT_PATH}/token`)],
  ['argument --kubeconfig', 'leave it out', args('--kubeconfig=/etc/config')],
  ['argument --kubeconfig', 'leave it out', args('--kubeconfig', '/etc/config')],
  ['argument -kubeconfig', 'leave it out', args('-kubeconfig=/etc/config')],
  ['argument --master', 'leave it out', { container: { command: ['sh', '-c', 'exec manager --master https://a'] } }],
  ['sets KUBECONFIG', 'leave it out', env('KUBECONFIG', '/etc/config')],
  ['sets KUBERNETES_MASTER', 'leave it out', env('KUBERNETES_MASTER', 'https://a')],
  ['"$(HOST_IP)"', 'write the value out', env('KUBERNETES_SERVICE_HOST', '$(HOST_IP)')],
  ['has 2 containers', 'one of "proxy", "manager"', { pod: { containers: two } }],
  ['has no container "main"', 'one of "manager"', { member: { container: 'main' } }],
  ['has no container "main"', 'one of "manager"', { member: { container: 'main' }, sidecar: null }],
  ['"shard-sidecar" already', 'without the sidecar', { pod: { initContainers: [{ name: 'shard-sidecar' }] } }],
  ['"default" service account', 'set serviceAccountName', { pod: { serviceAccountName: undefined } }],
  ['"default" service account', 'set serviceAccountName', { pod: { serviceAccountName: 'default' }, sidecar: null }],
  ['replicas is 3', 'leave replicas out', { sidecar: { observe: true }, member: { replicas: 3 } }],
  ['options.replicas is 1.5', 'use a whole number', { member: { replicas: 1.5 } }],
  ['options.replica', 'not a known field', { member: { replica: 3 } }],
  ['minReady is 20 s', 'settleTime', { spec: { minReadySeconds: 20 }, sidecar: null }],
  ['spec.selector is empty', 'select its pods', { spec: { selector: undefined } }],
  ['sidecar.shards 3', 'leave it out', { sidecar: { shards: 3 } }],
  ['containers[0].args[1] is 8080', 'put it in quotes', args('--port', 8080)],
  ['hostNetwork is "true"', 'without quotes', { pod: { hostNetwork: 'true' } }],
  ['spec.template', 'is missing', { spec: { template: undefined } }],
])('a member is refused (%#): %s', (value, fix, parts) => {
  expectRefusal(() => sharded(parts).all(), 'vendor/Include/operator-deployment-vendor-Workload', value, fix);
});

test.each<[string, Parts]>([
  ['an empty --kubeconfig', args('--kubeconfig=', '--v=2')],
  ['flags that only look alike', args('--authentication-kubeconfig=/a', '--master-count=3', '--insecure-kubeconfig')],
  ["a minReady above the ring's settleTime", { spec: { minReadySeconds: 20 } }],
  ['an empty KUBECONFIG', env('KUBECONFIG', '')],
  ["another host's port, and a longer one", args('--upstream=https://example.com:18443', '--port=184431')],
  ['a UDP port', { container: { ports: [{ containerPort: 18_443, protocol: 'UDP' }] } }],
  ['a pod that overrides its service account', { account: OFF, pod: { automountServiceAccountToken: true } }],
  ['a complete token volume', { ...ownToken([TOKEN, CA]), account: OFF }],
  ["the older name of the account's field", { pod: { serviceAccountName: undefined, serviceAccount: 'operator' } }],
])('%s is accepted', (_, parts) => expect(sharded(parts).sidecar().name).toBe('shard-sidecar'));

test('a patch after addMember can mend a pod, or break it', () => {
  const { include, pod } = sharded(args('--kubeconfig=/etc/config'));
  const { apiObject } = Workload.find(include);
  apiObject.addJsonPatch(JsonPatch.remove('/spec/template/spec/containers/0/args/0'));
  expect(pod().containers[0].args).toEqual([]);
  apiObject.addJsonPatch(JsonPatch.add('/spec/template/spec/hostNetwork', true));
  expect(pod).toThrow('hostNetwork is true');
});

const writes = (resource: object) => ({ sidecar: { clusterScopedWrites: [resource] } });

test.each<Case>([
  ['sidecar is true', 'use an object', { sidecar: true }],
  ['sidecar.sharedNamespace', 'not a known field', { sidecar: { sharedNamespace: ['a'] } }],
  [
    'sidecar.electsLeader is false',
    'leave one out',
    { sidecar: { electsLeader: false, leaderElectionLease: { namespace: 'a', name: 'b' } } },
  ],
  ['sidecar.shards is 0', '1', { sidecar: { shards: 0 } }],
  ['sidecar.shards is 2', 'leave it out', { sidecar: { shards: 2, observe: true } }],
  ['namespaceSelector is about namespaces', 'ShardingKey.NAMESPACE', byObject({ namespaceSelector: {} })],
  ['groupByLabel is about namespaces', 'leave it out', byObject({ groupByLabel: 'team' })],
  ['weightBy is about namespaces', 'leave it out', byObject({ weightBy: 'Load' })],
  ['sharedNamespaces is about namespaces', 'leave it out', byObject({ sidecar: { sharedNamespaces: ['a'] } })],
  ['resources[0] is shared', 'ShardingKey.OBJECT', { ring: { resources: [SHARED] } }],
  ['all resources are shared', 'share only some', byObject({ resources: [SHARED] })],
  [
    'controls pods',
    'share both',
    byObject({ resources: [{ ...SHARED, controls: [ApiResource.PODS] }, { resource: ApiResource.PODS }] }),
  ],
  ['drainTimeout is 90 s', 'leave it out', { ring: { drainTimeout: Duration.seconds(90) } }],
  ['quietPeriod is 5 s', 'leave it out', { ring: { quietPeriod: Duration.seconds(5) } }],
  ['resources is []', 'at least one', { ring: { resources: [] } }],
  ['nodes, which is cluster-scoped', 'leave it out', { ring: { resources: [{ resource: ApiResource.NODES }] } }],
  ['sidecar.leaderElectionLease.namespace', 'is missing', { sidecar: { leaderElectionLease: { name: 'a' } } }],
  ['sidecar.sharedNamespaces[0] is "A"', 'lower-case', { sidecar: { sharedNamespaces: ['A'] } }],
  ['has "a" twice', 'list it once', { sidecar: { sharedNamespaces: ['a', 'a'] } }],
  ['is secrets, which is namespaced', 'crossNamespaceWrites', writes(ApiResource.SECRETS)],
  ['resourceType: "node"', 'resourceType: "nodes"', writes({ apiGroup: '', resourceType: 'node' })],
  ['resourceName is "a"', 'whole resources', writes({ apiGroup: '', resourceType: 'nodes', resourceName: 'a' })],
  ['sidecar.port is 443', '1024 or above', { sidecar: { port: 443 } }],
  ['are both 18081', 'another port', { sidecar: { port: 18_081 } }],
  ['sidecar.leaseDuration is 15', 'use a Duration', { sidecar: { leaseDuration: 15 } }],
  ['sidecar.leaseDuration is 1', 'from 3 to 300 s', { sidecar: { leaseDuration: Duration.seconds(1) } }],
  ['sidecar.code is not', 'fromBuiltInSidecar', { sidecar: { code: Code.fromBuiltInSharder() } }],
  ['sidecar.monitoring is true', 'use an object', { sidecar: { monitoring: true } }],
  [
    'sidecar.resources request 2 of cpu',
    'raise the limit',
    { sidecar: { resources: { cpu: { request: Cpu.units(2), limit: Cpu.units(1) } } } },
  ],
])('a ring is refused (%#): %s', (value, fix, parts) => expectRefusal(() => sharded(parts), 'vendor/Ring', value, fix));

describe('warnings', () => {
  const budget = (spec: object, name?: string) =>
    object(
      'policy/v1',
      'PodDisruptionBudget',
      { spec: { selector: { matchLabels: LABELS }, unhealthyPodEvictionPolicy: 'AlwaysAllow', ...spec } },
      name,
    );
  const autoscaler = (minReplicas?: number) =>
    object('autoscaling/v2', 'HorizontalPodAutoscaler', {
      spec: { scaleTargetRef: { kind: 'Deployment', name: 'operator' }, minReplicas },
    });
  const three = (...others: object[]) => ({ member: { replicas: 3 }, others });
  const ELECTS = { electsLeader: true };
  const NO_SURGE = { spec: { strategy: { rollingUpdate: { maxSurge: '0%' } } } };
  const BLOCKED = /lets none of \d pods go.*maxUnavailable 1$/;

  test.each<[string, Parts, RegExp?]>([
    ['a budget of 0', three(budget({ maxUnavailable: 0 })), BLOCKED],
    ['a budget that keeps all', three(budget({ minAvailable: 3 })), BLOCKED],
    ['a percentage that rounds up to all', three(budget({ minAvailable: '70%' })), BLOCKED],
    ["a budget that keeps an autoscaler's minimum", { others: [budget({ minAvailable: 2 }), autoscaler(2)] }, BLOCKED],
    [
      'a budget for unready pods',
      three(budget({ maxUnavailable: 1, unhealthyPodEvictionPolicy: null })),
      /AlwaysAllow$/,
    ],
    ['two budgets', three(budget({ maxUnavailable: 1 }), budget({ minAvailable: 1 }, 'b')), /same pods.*keep one$/],
    ['an autoscaler beside replicas', three(autoscaler()), /replicas is 3.*the sharder would undo: leave one out$/],
    [
      'an autoscaler beside replicas that elect',
      { ...three(autoscaler()), sidecar: ELECTS },
      /each apply or the sharder would undo/,
    ],
    ['an autoscaler while observing', { others: [autoscaler()], sidecar: { observe: true } }, /needs one replica/],
    ['Recreate without an election', { spec: { strategy: { type: 'Recreate' } } }],
    ['no surge, with an election', { ...NO_SURGE, sidecar: ELECTS }, /gets maxSurge 1/],
    ['no surge, without an election', NO_SURGE],
    ['a long name', { name: 'a'.repeat(53) }],
    ['a budget that lets one go', three(budget({ minAvailable: '66%' }))],
    ['a small percentage', three(budget({ maxUnavailable: '1%' }))],
    ["other pods' budget", three(budget({ maxUnavailable: 0, selector: { matchLabels: { app: 'webhook' } } }))],
    ['a budget in a label ring', { ...three(budget({ maxUnavailable: 0 })), sidecar: null }],
    ['an autoscaler alone', { others: [autoscaler(2)] }],
  ])('%s', (_, parts, expected = undefined) => {
    const warn = jest.spyOn(console, 'warn').mockImplementation();
    const { app, all } = sharded(parts);
    app.synthYaml();
    all();
    const warnings = warn.mock.calls.flat();
    warn.mockRestore();
    expect(warnings).toEqual(expected ? [expect.stringMatching(expected)] : []);
  });
});
