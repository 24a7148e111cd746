/** What a chart brings along that was written for one replica with no sidecar. */
import { Cpu } from 'cdk8s-plus-28';
import { LABELS, type Parts, configOf, envOf, object, sharded } from './fixtures';

const EXEMPT = '127.0.0.1,kubernetes.default.svc,kubernetes.default.svc.cluster.local';
const ELECTING = { electsLeader: true };
const synth = (parts: Parts) => () => sharded(parts).all();

describe('a client that calls kubernetes.default.svc', () => {
  test("reaches the sidecar, from the controller's container alone", () => {
    const { pod, workload } = sharded({ pod: { securityContext: { fsGroup: 7 } } });
    const sysctls = [{ name: 'net.ipv4.ip_unprivileged_port_start', value: '0' }];
    expect([pod().securityContext, pod().hostAliases]).toEqual([{ fsGroup: 7, sysctls }, undefined]);
    expect(pod().containers[0].volumeMounts).toContainEqual(
      expect.objectContaining({ mountPath: '/etc/hosts', subPath: 'hosts' }),
    );
    expect(configOf(workload().spec.template).servesByName).toBe(true);
  });

  test('reaches the API server if the ring says so', () => {
    const pod = sharded({ sidecar: { redirectByName: false } }).pod();
    expect(pod.securityContext).toBeUndefined();
    expect(pod.containers[0].volumeMounts.map(({ mountPath }) => mountPath)).not.toContain('/etc/hosts');
  });

  test('cannot connect if the pod uses port 443 itself', () => {
    const { pod, workload } = sharded({ container: { ports: [{ containerPort: 443 }] } });
    expect([pod().securityContext, configOf(workload().spec.template).servesByName]).toEqual([undefined, false]);
    expect(pod().containers[0].volumeMounts.map(({ mountPath }) => mountPath)).toContain('/etc/hosts');
  });
});

describe("the sidecar is exempt from a company's proxy", () => {
  const proxy = { name: 'HTTPS_PROXY', value: 'http://proxy:3128' };
  const valueFrom = { configMapKeyRef: { name: 'proxy', key: 'exempt' } };
  const envIn = (parts: Parts) => sharded(parts).pod().containers[0].env.slice(2);

  test.each([
    [[], [{ name: 'NO_PROXY', value: EXEMPT }]],
    [[{ name: 'no_proxy', value: '10.0.0.0/8' }], [{ name: 'no_proxy', value: `10.0.0.0/8,${EXEMPT}` }]],
    [
      [{ name: 'NO_PROXY', valueFrom }],
      [
        { name: 'ORIGINAL_NO_PROXY', valueFrom },
        { name: 'NO_PROXY', value: `$(ORIGINAL_NO_PROXY),${EXEMPT}` },
      ],
    ],
  ])('with the exemptions %j', (given, expected) => {
    expect(envIn({ container: { env: [proxy, ...given] } })).toEqual([proxy, ...expected]);
  });

  test('that comes from a ConfigMap of the app', () => {
    const others = [object('v1', 'ConfigMap', { data: { https_proxy: 'http://proxy', no_proxy: '.svc' } }, 'proxy')];
    const container = { envFrom: [{ configMapRef: { name: 'proxy' } }] };
    expect(envIn({ container, others })).toEqual([{ name: 'no_proxy', value: `$(no_proxy),${EXEMPT}` }]);
  });

  test('unless the exemptions may come from a ConfigMap that the app lacks', () => {
    expect(envIn({ container: { env: [proxy], envFrom: [{ configMapRef: { name: 'elsewhere' } }] } })).toEqual([proxy]);
  });

  test('and without a proxy nothing is set, which would replace what the image has', () => {
    const { pod } = sharded({ container: { env: [{ name: 'HTTPS_PROXY', value: '' }] } });
    expect(envOf(pod().containers[0]).NO_PROXY).toBeUndefined();
  });
});

test.each([
  ['--apiserver=https://10.0.0.1'],
  ['--apiserver-host', '10.0.0.1'],
  ['--server=https://10.0.0.1'],
  ['--kube-api-server-url=https://10.0.0.1'],
  ['--k8s-kubeconfig-path=/etc/config'],
  ['-Dkubernetes.master=https://10.0.0.1'],
])('the argument %s is refused', (...args) => {
  expect(synth({ container: { args } })).toThrow(/would not go through the sidecar/);
});

test.each(['--server=vault', '--server-port=80', '--apiserver-qps=50', '--apiserver=', '--kube-api-burst=9'])(
  'the argument %s is not',
  (argument) => expect(synth({ container: { args: [argument] } })).not.toThrow(),
);

test.each([
  { args: ['--leader-elect=false'] },
  { args: ['--enable-leader-election=false'] },
  { args: ['--leader-elect=0'] },
  { args: ['--no-leader-elect'] },
  { args: ['--enable-ha=false'] },
  { command: ['sh', '-c', 'exec manager --disable-ha'] },
  { env: [{ name: 'LEADER_ELECTION_DISABLE', value: 'true' }] },
  { env: [{ name: 'STRIMZI_LEADER_ELECTION_ENABLED', value: 'false' }] },
])('%j is refused only if the ring says that the controller elects', (container) => {
  expect(synth({ container, sidecar: ELECTING })).toThrow(/turn its leader election on, or leave out/);
  expect(synth({ container })).not.toThrow();
});

test('other settings of an election are not', () => {
  const args = [
    '--leader-elect',
    '--leader-election-release-on-cancel=false',
    '--disable-ha=false',
    '--disable-leader-election=false',
    '--alpha=false',
  ];
  expect(synth({ container: { args }, sidecar: ELECTING })).not.toThrow();
});

test('a controller that is known to do harm outside the cluster is refused, unless it is told not to', () => {
  const image = 'example.com:5000/external-dns/external-dns:v0.21.0';
  expect(synth({ container: { image, args: ['--policy=sync'] } })).toThrow(/DNS records: give it --policy=upsert-only/);
  expect(synth({ container: { image, args: ['--policy=upsert-only'] } })).not.toThrow();
  expect(synth({ container: { image: 'example.com/external-dns/operator' } })).not.toThrow();
});

test('external-secrets needs all three of its reconcilers for several namespaces off', () => {
  const flags = ['cluster-external', 'cluster-push', 'push'].map((name) => `--enable-${name}-secret-reconciler=false`);
  const started = (args: string[]) => synth({ container: { image: 'example.com/external-secrets:v2', args } });
  for (const flag of flags)
    expect(started(flags.filter((other) => other !== flag))).toThrow(/processPushSecret to false/);
  expect(started(flags)).not.toThrow();
});

test("source-controller has to advertise its pod's address, and not its Service's", () => {
  const started = (address: string) =>
    synth({ container: { image: 'fluxcd/source-controller', args: [`--storage-adv-addr=${address}`] } });
  expect(started('source-controller.$(RUNTIME_NAMESPACE).svc')).toThrow(/its own artifacts.*status\.podIP/);
  for (const address of ['$(POD_IP):9090', '[$(POD_IP)]:9090']) expect(started(address)).not.toThrow();
});

test("a kube-controller-manager is refused while it would use the control plane's Lease", () => {
  const started = (...args: string[]) =>
    synth({ container: { image: 'example.com/kube-controller-manager:v1', args } });
  expect(started()).toThrow(/own Lease: give it a --leader-elect-resource-name/);
  expect(started('--leader-elect-resource-name=kube-controller-manager')).toThrow(/own Lease/);
  expect(started('--leader-elect-resource-name', 'workloads')).not.toThrow();
  expect(started('--leader-elect=false')).not.toThrow();
});

test('coordinated leader election is refused', () => {
  const args = ['--feature-gates=Other=true,CoordinatedLeaderElection=true'];
  expect(synth({ container: { args } })).toThrow(/only one replica ever leads: turn it off/);
});

test("Istio leaves the sidecar's probes alone, and the ports that it did before", () => {
  const name = 'traffic.sidecar.istio.io/excludeInboundPorts';
  const template = (annotations: object) => {
    const spec = { serviceAccountName: 'operator', containers: [{ name: 'manager', image: 'a' }] };
    return sharded({ spec: { template: { metadata: { labels: LABELS, annotations }, spec } } }).workload().spec
      .template;
  };
  expect([{}, { [name]: '9443' }].map((given) => template(given).metadata.annotations[name])).toEqual([
    '18081',
    '9443,18081',
  ]);
});

test("the first mount with 'serviceaccount' in its path, which Vault's injector copies, has a token before the sidecar runs", () => {
  const pod = sharded().pod();
  const { name } = pod.containers[0].volumeMounts.find(({ mountPath }) => mountPath.includes('serviceaccount'));
  expect(pod.volumes.find((volume) => volume.name === name).projected.sources).toMatchObject([
    { serviceAccountToken: { path: 'token' } },
  ]);
});

describe('a rollout goes on where the extra pod fits nowhere', () => {
  const apartFrom = (matchLabels: object) => ({
    affinity: {
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels }, topologyKey: 'node' }],
      },
    },
  });
  const stating = (maxUnavailable: unknown) => ({ strategy: { rollingUpdate: { maxUnavailable } } });

  test.each<[string, Parts, number]>([
    ['its pods repel each other', { pod: apartFrom(LABELS) }, 1],
    ['they do, and the chart states 2', { pod: apartFrom(LABELS), spec: stating(2) }, 2],
    ['they do, and the chart states 25%', { pod: apartFrom(LABELS), spec: stating('25%') }, 1],
    ['they have a host port', { container: { ports: [{ containerPort: 80, hostPort: 80 }] } }, 1],
    ['they repel only others', { pod: apartFrom({ app: 'other' }) }, 0],
  ])('%s', (_, parts, maxUnavailable) => {
    expect(sharded({ ...parts, sidecar: ELECTING }).workload().spec.strategy.rollingUpdate).toEqual({
      maxSurge: 1,
      maxUnavailable,
    });
  });
});

describe('a ResourceQuota on CPU limits', () => {
  const quota = object('v1', 'ResourceQuota', { spec: { hard: { 'limits.cpu': '4', 'limits.memory': '4Gi' } } });
  const range = object('v1', 'LimitRange', { spec: { limits: [{ type: 'Container', default: { cpu: '1' } }] } });

  test('stops the synth, with the fix', () => {
    expect(synth({ others: [quota] })).toThrow(/ResourceQuota "operator" .* set sidecar.resources.cpu.limit/);
  });

  test('is met by that limit, or by a LimitRange', () => {
    expect(synth({ others: [quota], sidecar: { resources: { cpu: { limit: Cpu.units(1) } } } })).not.toThrow();
    expect(synth({ others: [quota, range] })).not.toThrow();
  });
});

test('a volume that only one node can mount stops the synth', () => {
  const withClaim = (mode: string) => ({
    pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] },
    others: [object('v1', 'PersistentVolumeClaim', { spec: { accessModes: [mode] } }, 'data')],
  });
  expect(synth(withClaim('ReadWriteOnce'))).toThrow(/PersistentVolumeClaim "data" can be mounted on one node only/);
  expect(synth(withClaim('ReadWriteMany'))).not.toThrow();
});

describe("the sidecar's metrics", () => {
  const from = [{ namespaceSelector: { matchLabels: { name: 'monitoring' } } }];
  const policy = (spec: object) =>
    object('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: {}, ...spec } });
  const added = (spec: object) =>
    sharded({ sidecar: { monitoring: {} }, others: [policy(spec)] })
      .all('NetworkPolicy')
      .find(({ metadata }) => metadata.name === 'operator-sidecar')?.spec;

  test('are opened to those whom a NetworkPolicy admits to the pod', () => {
    expect(added({ ingress: [{ from, ports: [{ port: 8080 }] }] })).toEqual({
      podSelector: { matchLabels: LABELS },
      policyTypes: ['Ingress'],
      ingress: [{ from, ports: [{ protocol: 'TCP', port: 18_081 }] }],
    });
  });

  test('get no policy if none isolates the pod, as that one would', () => {
    expect([{ policyTypes: ['Egress'] }, { podSelector: { matchLabels: { app: 'other' } } }].map(added)).toEqual([
      undefined,
      undefined,
    ]);
  });
});
