/** The props that a workload would otherwise need a JSON patch for. */
import { App, Chart, Duration, Size } from 'cdk8s';
import * as plus from 'cdk8s-plus-28';
import * as plus33 from 'cdk8s-plus-33';
import { Code, LogLevel, Sharder, WebhookCertificate } from '../../../src';
import { APPS, paas } from '../paas';
import { expectRefusal } from '../refusal';

const SAFE = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } };
const emptyDir = (chart: any, name: string) => plus.Volume.fromEmptyDir(chart, name, name);

describe.each([
  ['controller', 'paas', 'paas/Controller', 'paas-system'],
  ['sharder', 'sharder', 'system/Sharder', 'sharding-system'],
])('the %s', (kind, name, path, namespace) => {
  const build = (props: any) => paas({ [kind]: props });
  const podOf = (props: any) => build(props).pod(name);

  test.each([
    ['28', plus],
    ['33', plus33],
  ])(
    'takes volumes, variables and init containers of cdk8s-plus %s',
    (_, { ConfigMap, Env, EnvValue, Volume }: any) => {
      const { spec, metadata } = podOf((chart: any) => {
        const settings = ConfigMap.fromConfigMapName(chart, 'Settings', 'settings');
        const cache = Volume.fromEmptyDir(chart, 'Cache', 'cache');
        return {
          env: { REGION: EnvValue.fromValue('eu') },
          envFrom: [Env.fromConfigMap(settings, 'APP_')],
          volumeMounts: [{ path: '/cache', volume: cache, readOnly: true }],
          volumes: [cache, Volume.fromConfigMap(chart, 'Injected', settings)],
          writableTmp: true,
          initContainers: [{ image: 'warm:1', portNumber: 80, volumeMounts: [{ path: '/out', volume: cache }] }],
          imagePullPolicy: plus.ImagePullPolicy.NEVER,
          terminationGracePeriod: Duration.minutes(2),
        };
      });
      const [main] = spec.containers;
      expect(main).toMatchObject({ imagePullPolicy: 'Never', securityContext: SAFE });
      expect(main.env.at(-1)).toEqual({ name: 'REGION', value: 'eu' });
      expect(main.envFrom).toEqual([{ configMapRef: { name: 'settings' }, prefix: 'APP_' }]);
      expect([main.volumeMounts[0], main.volumeMounts.at(-1)]).toEqual([
        { name: 'writable-tmp', mountPath: '/tmp' },
        { name: 'cache', mountPath: '/cache', readOnly: true },
      ]);
      expect(spec.volumes.slice(-3)).toEqual([
        { name: 'writable-tmp', emptyDir: {} },
        { name: 'cache', emptyDir: {} },
        { name: 'configmap-settings', configMap: { name: 'settings' } },
      ]);
      expect(metadata.annotations['cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes']).toBe('writable-tmp');
      expect(spec.terminationGracePeriodSeconds).toBe(120);
      expect(spec.initContainers).toEqual([
        {
          name: 'init-0',
          image: 'warm:1',
          ports: [{ containerPort: 80 }],
          volumeMounts: [{ name: 'cache', mountPath: '/out' }],
          resources: main.resources,
          securityContext: SAFE,
        },
      ]);
    },
  );

  test('overrides keep the other defaults', () => {
    const defaults = podOf({}).spec;
    const { spec } = podOf({
      securityContextOverrides: { fsGroup: 2000, runAsNonRoot: undefined },
      containerSecurityContext: { user: 1000, capabilities: { add: [plus.Capability.NET_BIND_SERVICE] } },
      resourceOverrides: { memory: { request: Size.mebibytes(256) }, cpu: { limit: plus.Cpu.units(2) } },
    });
    expect(spec.securityContext).toEqual({ ...defaults.securityContext, fsGroup: 2000 });
    expect(spec.containers[0].securityContext).toEqual({
      ...SAFE,
      runAsUser: 1000,
      capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
    });
    expect(spec.containers[0].resources).toEqual({
      requests: { cpu: defaults.containers[0].resources.requests.cpu, memory: '256Mi' },
      limits: { cpu: '2', memory: '512Mi' },
    });
  });

  test('an existing service account gets every grant, and no other is emitted', () => {
    const app = build((chart: any) => ({
      serviceAccount: plus.ServiceAccount.fromServiceAccountName(chart, 'Account', 'cloud'),
      ...(kind === 'sharder'
        ? { confineToLabels: true, flowControl: {} }
        : { permissions: [{ resources: [plus.ApiResource.PODS], verbs: ['get'] }] }),
    }));
    expect(app.pod(name).spec.serviceAccountName).toBe('cloud');
    expect(app.get('ServiceAccount', name)).toBeUndefined();
    const subjects = app.all().flatMap((object) => object.subjects ?? object.spec?.rules?.[0].subjects ?? []);
    const accounts = subjects.map((subject) => subject.serviceAccount ?? subject);
    expect(new Set(accounts.filter((each) => each.namespace === namespace).map((each) => each.name))).toEqual(
      new Set(['cloud']),
    );
    expect(JSON.stringify(app.all())).not.toContain(`serviceaccount:${namespace}:${name}`);
    expect(app.get('ControllerRing', 'paas').spec.members.serviceAccountNames).toEqual([
      kind === 'sharder' ? 'paas' : 'cloud',
    ]);
    expectRefusal(() => (app as any)[kind].serviceAccount, path, 'imported by name', 'serviceAccountName');
  });

  test('a service account of the app comes after its Namespace, and before the pods', () => {
    const app = build((chart: any) => ({
      serviceAccount: new plus.ServiceAccount(chart, 'Account', { metadata: { name: 'cloud' } }),
    }));
    const order = app.all().map((object) => `${object.kind}/${object.metadata.name}`);
    const wanted = [`Namespace/${namespace}`, 'ServiceAccount/cloud', `Deployment/${name}`];
    expect(order.filter((each) => wanted.includes(each))).toEqual(wanted);
    expect((app as any)[kind].serviceAccount.name).toBe('cloud');
  });

  test.each<[string, string, (chart: any) => object]>([
    ['volumeMounts[0].volume', 'use a Volume', () => ({ volumeMounts: [{ path: '/a', volume: 'cache' }] })],
    ['path is "a"', 'an absolute path', (chart) => ({ volumeMounts: [{ path: 'a', volume: emptyDir(chart, 'a') }] })],
    [
      'volumeMounts has "/tmp/"',
      'another path',
      (chart) => ({ writableTmp: true, volumeMounts: [{ path: '/tmp/', volume: emptyDir(chart, 'a') }] }),
    ],
    [
      'two volumes called "writable-tmp"',
      'another name',
      (chart) => ({ writableTmp: true, volumes: [emptyDir(chart, 'writable-tmp')] }),
    ],
    ['envFrom[0]', 'Env.fromConfigMap', () => ({ envFrom: [{ configMapRef: { name: 'a' } }] })],
    ['imagePullPolicy is "always"', '"Always"', () => ({ imagePullPolicy: 'always' })],
    ['terminationGracePeriod is 60', 'use a Duration', () => ({ terminationGracePeriod: 60 })],
    ['initContainers[0].image is missing', '', () => ({ initContainers: [{}] })],
    ['the name "a"', 'a new one', () => ({ initContainers: [0, 1].map(() => ({ name: 'a', image: 'a' })) })],
    [
      'has a probe',
      'set restartPolicy',
      () => ({ initContainers: [{ image: 'a', liveness: plus.Probe.fromCommand(['true']) }] }),
    ],
    ['1Gi of memory', 'raise the limit', () => ({ resourceOverrides: { memory: { request: Size.gibibytes(1) } } })],
    ['serviceAccount is "cloud"', 'fromServiceAccountName', () => ({ serviceAccount: 'cloud' })],
    [
      'serviceAccount is in "other"',
      'of that namespace',
      (chart) => ({ serviceAccount: new plus.ServiceAccount(chart, 'A', { metadata: { namespace: 'other' } }) }),
    ],
    [
      'serviceAccount is "default"',
      'use another',
      (chart) => ({ serviceAccount: plus.ServiceAccount.fromServiceAccountName(chart, 'A', 'default') }),
    ],
  ])('is refused: %s', (value, fix, props) => expectRefusal(() => build(props), path, value, fix));
});

test("a controller's ports, log level and network policy", () => {
  const from = [{ namespaceSelector: { matchLabels: { team: 'edge' } } }];
  const ports = [{ number: 9443, name: 'webhook' }];
  const { get, container } = paas({
    ring: { sidecar: {} },
    controller: {
      ports,
      logLevel: LogLevel.DEBUG,
      terminationGracePeriod: Duration.seconds(45),
      networkPolicy: { portsFrom: from },
    },
  });
  expect(container('paas').ports).toEqual([{ containerPort: 9443, name: 'webhook', protocol: 'TCP' }]);
  expect(container('paas').env).toEqual(
    expect.arrayContaining([
      { name: 'SHARD_LOG_LEVEL', value: 'debug' },
      { name: 'SHARD_TERMINATION_GRACE_SECONDS', value: '45' },
    ]),
  );
  const tcp = (...numbers: number[]) => numbers.map((port) => ({ port, protocol: 'TCP' }));
  expect(get('NetworkPolicy', 'paas').spec.ingress).toEqual([{ from, ports: tcp(9443) }, { ports: tcp(8081, 18081) }]);
});

test('without ports, a network policy opens only the metrics port', () => {
  expect(paas({ controller: { networkPolicy: {} } }).get('NetworkPolicy', 'paas').spec.ingress).toEqual([
    { ports: [{ port: 8081, protocol: 'TCP' }] },
  ]);
});

test('a Service and a NetworkPolicy of cdk8s-plus select a controller', () => {
  const { chart, controller, get } = paas();
  new plus.Service(chart, 'Service', { metadata: { name: 'own' }, selector: controller, ports: [{ port: 443 }] });
  new plus.NetworkPolicy(chart, 'Egress', { metadata: { name: 'own' }, selector: controller });
  const { selector } = get('Deployment', 'paas').spec;
  expect(get('Service', 'own').spec.selector).toEqual(selector.matchLabels);
  expect(get('NetworkPolicy', 'own').spec.podSelector).toEqual(selector);
});

test.each([
  ['paas/Controller', 'ports has 8081', 'leave it out', { controller: { monitoring: {}, ports: [{ number: 8081 }] } }],
  [
    'paas/Controller',
    'name is "http_metrics"',
    '15',
    { controller: { ports: [{ number: 80, name: 'http_metrics' }] } },
  ],
  ['paas/Controller', 'logLevel is "verbose"', '"debug"', { controller: { logLevel: 'verbose' } }],
  ['system/Sharder', 'is 5 s', 'raise the grace period', { sharder: { terminationGracePeriod: Duration.seconds(5) } }],
  ['system/Sharder', 'POD_NAME', 'leave it out', { sharder: { env: { POD_NAME: { value: '' } } } }],
])('%s is refused: %s', (path, value, fix, props) => expectRefusal(() => paas(props), path, value, fix));

test("the sharder's NODE_OPTIONS can be added to", () => {
  const { env } = paas({ sharder: { env: { NODE_OPTIONS: plus.EnvValue.fromValue('--trace-gc') } } }).container(
    'sharder',
  );
  expect(env.filter(({ name }: any) => name === 'NODE_OPTIONS')).toEqual([
    { name: 'NODE_OPTIONS', value: expect.stringMatching(/^--max-semi.* --trace-gc$/) },
  ]);
});

test("an init container's fieldRef has its apiVersion, as server-side apply needs", () => {
  const initContainers = [{ image: 'a', envVariables: { IP: plus.EnvValue.fromFieldRef(plus.EnvFieldPaths.POD_IP) } }];
  const [{ env }] = paas({ controller: { initContainers } }).pod('paas').spec.initContainers;
  expect(env).toEqual([{ name: 'IP', valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: 'status.podIP' } } }]);
});

test('a service account without a namespace is not taken for one beside the pods', () => {
  const chart = new Chart(new App(), 'bare');
  const build = () => new Sharder(chart, 'Sharder', { serviceAccount: new plus.ServiceAccount(chart, 'Account') });
  expectRefusal(build, 'bare/Sharder', 'serviceAccount is in "default"', 'of that namespace');
});

describe('an unknown prop', () => {
  test.each<[string, string, string, object]>([
    ['paas/Controller', 'replica', 'use replicas', { controller: { replica: 3 } }],
    [
      'paas/Controller',
      'terminationGracePeriodSeconds',
      'use terminationGracePeriod',
      { controller: { terminationGracePeriodSeconds: 3 } },
    ],
    ['paas/Controller', 'serviceAccountName', 'use serviceAccount', { controller: { serviceAccountName: 'a' } }],
    ['paas/Controller', 'flavour', 'leave it out', { controller: { flavour: 'a' } }],
    [
      'paas/Controller',
      'code.comand',
      'use command',
      { controller: { code: Code.fromImage('a', { comand: [] } as any) } },
    ],
    [
      'paas/Controller',
      'securityContextOverrides.fsGrup',
      'use fsGroup',
      { controller: { securityContextOverrides: { fsGrup: 1 } } },
    ],
    [
      'paas/Controller',
      'containerSecurityContext.runAsUser',
      'use user',
      { controller: { containerSecurityContext: { runAsUser: 1 } } },
    ],
    ['paas/Controller', 'tolerations[1].efect', 'use effect', { controller: { tolerations: [{}, { efect: 'a' }] } }],
    [
      'paas/Controller',
      'affinity.nodeAffinity.required',
      'leave it out',
      { controller: { affinity: { nodeAffinity: { required: {} } } } },
    ],
    [
      'paas/Controller',
      'initContainers[0].comand',
      'use command',
      { controller: { initContainers: [{ image: 'a', comand: [] }] } },
    ],
    ['paas/Ring', 'settleTimeout', 'use settleTime', { ring: { settleTimeout: Duration.seconds(1) } }],
    ['system/Sharder', 'loglevel', 'use logLevel', { sharder: { loglevel: 'debug' } }],
    [
      'system/Sharder',
      'certificate.validty',
      'use validity',
      { sharder: { certificate: WebhookCertificate.builtIn({ validty: 1 } as any) } },
    ],
    ['paas/Ring', 'namespaceSelecter', 'use namespaceSelector', { ring: { namespaceSelecter: {} } }],
  ])('%s refuses %s', (path, prop, fix, props) => {
    expect(() => paas(props).all()).toThrow(`${path}: ${prop} is not a known prop: ${fix}`);
  });

  test.each([
    ['sidecar.electLeader', 'electsLeader', { ring: { sidecar: { electLeader: true } } }],
    ['namespaceSelector.matchLabel', 'matchLabels', { ring: { namespaceSelector: { matchLabel: { a: 'b' } } } }],
    ['resources[0].control', 'controls', { ring: { resources: [{ resource: APPS, control: [] }] } }],
    ['pool.fallbak', 'fallback', { controller: { pool: { percent: 5, fallbak: false } } }],
    ['autoscaling.minReplica', 'minReplicas', { controller: { autoscaling: { maxReplicas: 3, minReplica: 2 } } }],
    ['networkPolicy.metricFrom', 'metricsFrom', { sharder: { networkPolicy: { metricFrom: [] } } }],
    ['monitoring.label', 'labels', { sharder: { monitoring: { label: {} } } }],
    ['resources.cpu.requests', 'request', { controller: { resources: { cpu: { requests: 1 } } } }],
  ])('inside another, as %s, is refused too', (prop, nearest, props: any) => {
    expect(() => paas(props).all()).toThrow(`${prop} is not a known field: use ${nearest}`);
  });

  test('of an imported sharder is refused, and one that is undefined is not', () => {
    const { chart } = paas();
    const imported = (id: string, serviceAccount?: string) => () =>
      Sharder.fromAttributes(chart, id, { namespace: 'a', serviceAccount } as any);
    expect(imported('Other', 'b')).toThrow(/^paas\/Other: .* use serviceAccountName$/);
    expect(imported('Third')).not.toThrow();
  });
});
