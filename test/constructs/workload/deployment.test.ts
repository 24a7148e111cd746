import { Duration, Size } from 'cdk8s';
import { ApiResource, Cpu, EnvValue, Probe } from 'cdk8s-plus-28';
import { ringSpec } from '../../../src/api/ring';
import { readConfig } from '../../../src/sharder/config';
import { Code, LogLevel, ShardedController, WebhookCertificate } from '../../../src';
import { scratchFile } from '../../support/scratch';
import { paas } from '../paas';

const bundleOf = (source: string) => Code.fromBundle(scratchFile('main.ts', source));

describe('the pod template', () => {
  test("changes with the sharder's config, and not with its replicas", () => {
    const template = (sharder: object) => paas({ sharder }).pod('sharder');
    expect(template({ logLevel: LogLevel.DEBUG })).not.toEqual(template({}));
    expect(template({ replicas: 5 })).toEqual(template({}));
  });

  test('changes with the bundle, and not with where its source is', () => {
    const template = (source: string) => paas({ controller: { code: bundleOf(source) } }).pod('paas');
    expect(template('console.log(1)')).not.toEqual(template('console.log(2)'));
    expect(template('console.log(1)')).toEqual(template('console.log(1)'));
  });

  test('takes placement and labels as given', () => {
    const scheduling = { nodeSelector: { pool: 'a' }, tolerations: [{ key: 'a' }], priorityClassName: 'high' };
    const controller = { ...scheduling, imagePullSecrets: ['pull'], podLabels: { a: 'b' }, podAnnotations: { c: 'd' } };
    expect(paas({ controller }).pod('paas')).toMatchObject({
      metadata: { labels: { a: 'b', 'app.kubernetes.io/name': 'paas' }, annotations: { c: 'd' } },
      spec: { ...scheduling, imagePullSecrets: [{ name: 'pull' }] },
    });
  });
});

test("the runtime reads the sharder's props back from its config", () => {
  const sharder = {
    namespace: 'infra',
    logLevel: LogLevel.WARN,
    leaseDuration: Duration.seconds(30),
    sweepInterval: Duration.minutes(1),
    maxConcurrentWrites: 8,
    certificate: WebhookCertificate.builtIn({ validity: Duration.days(1) }),
    shutdownDelay: Duration.seconds(0),
  };
  const [{ data }] = paas({ sharder }).all('ConfigMap');
  expect(readConfig(scratchFile('config.json', data['config.json']))).toMatchObject({
    namespace: 'infra',
    logLevel: 'warn',
    leaseDurationSeconds: 30,
    sweepSeconds: 60,
    maxConcurrentWrites: 8,
    certificate: { validitySeconds: 86_400 },
    shutdownDelaySeconds: 0,
  });
});

test("the runtime reads the ring's props back from its spec", () => {
  const namespaceSelector = {
    matchLabels: { a: 'b' },
    matchExpressions: [{ key: 'c', operator: 'In', values: ['d'] }],
  };
  const ring = {
    namespaceSelector,
    resources: [{ resource: ApiResource.DEPLOYMENTS }],
    settleTime: Duration.seconds(0),
    quietPeriod: Duration.millis(3000),
    drainTimeout: Duration.minutes(2),
    rejoinTime: Duration.seconds(20),
  };
  expect(ringSpec.parse(paas({ ring }).get('ControllerRing', 'paas').spec)).toMatchObject({
    namespaceSelector,
    resources: [{ group: 'apps', resource: 'deployments' }],
    sharding: { key: 'Namespace', settleSeconds: 0, quietSeconds: 3, drainTimeoutSeconds: 120, rejoinSeconds: 20 },
  });
});

test("a controller's variables come after the three of a shard, so that they can refer to them", () => {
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

test.each([
  [{ cpu: { request: Cpu.millis(2000), limit: Cpu.units(2.007) } }, { cpu: '2' }, { cpu: '2007m' }],
  [{ memory: { request: Size.mebibytes(1024), limit: Size.gibibytes(1.5) } }, { memory: '1Gi' }, { memory: '1536Mi' }],
  [{ cpu: undefined, ephemeralStorage: { limit: Size.kibibytes(1) } }, {}, { 'ephemeral-storage': '1Ki' }],
])('resources are canonical, and replace only their own defaults (%#)', (resources, requests, limits) => {
  expect(paas({ controller: { resources } }).container('paas').resources).toEqual({
    requests: { cpu: '100m', memory: '128Mi', ...requests },
    limits: { memory: '512Mi', ...limits },
  });
});

test('the CRD, a Namespace and a disruption budget can each be left out', () => {
  const { all } = paas({ sharder: { createCrd: false, createNamespace: false, maxDisrupted: 0 } });
  const names = (kind: string) => all(kind).map(({ metadata }) => metadata.name);
  expect(['CustomResourceDefinition', 'Namespace', 'PodDisruptionBudget'].map(names)).toEqual([
    [],
    ['paas-system'],
    ['paas'],
  ]);
});

test('a shared Namespace is emitted once, and a built-in one never', () => {
  const { all, chart, ring, code } = paas({ sharder: { namespace: 'kube-system' } });
  new ShardedController(chart, 'Canary', { ring, code, name: 'canary' });
  expect(all('Namespace').map(({ metadata }) => metadata.name)).toEqual(['paas-system']);
});
