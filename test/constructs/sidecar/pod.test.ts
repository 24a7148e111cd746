import { Duration, JsonPatch, Size } from 'cdk8s';
import { Code, LogLevel, Workload } from '../../../src';
import { sidecarConfig } from '../../../src/api/config/sidecar';
import { collapseBundles } from '../../../src/testing';
import { ACCOUNT_PATH, LABELS, envOf, sharded, vendor, workloadOf } from './fixtures';

const volumeAt = (pod: any, container: any, path: string) => {
  const { name } = container.volumeMounts.find(({ mountPath }: any) => mountPath === path) ?? {};
  return pod.volumes.find((volume: any) => volume.name === name);
};

test('the controller is pointed at a native sidecar, and shares a folder with it', () => {
  const built = sharded({ pod: { initContainers: [{ name: 'migrate', image: 'a' }] } });
  const [pod, sidecar] = [built.pod(), built.sidecar()];
  const [controller] = pod.containers;

  expect(pod.initContainers).toEqual([{ name: 'migrate', image: 'a' }, sidecar]);
  expect(sidecar).toMatchObject({
    name: 'shard-sidecar',
    restartPolicy: 'Always',
    startupProbe: { httpGet: { path: '/startupz', port: 18_081 }, periodSeconds: 1, failureThreshold: 3600 },
    livenessProbe: { httpGet: { path: '/healthz', port: 18_081 } },
    readinessProbe: { httpGet: { path: '/readyz', port: 18_081 }, periodSeconds: 1, failureThreshold: 1 },
  });
  expect(envOf(controller)).toEqual({ KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '18443' });

  const account = volumeAt(pod, controller, ACCOUNT_PATH);
  expect(account.emptyDir).toEqual({});
  expect(volumeAt(pod, sidecar, '/var/run/shard-sidecar/account')).toEqual(account);
  expect(volumeAt(pod, sidecar, ACCOUNT_PATH)).toBeUndefined();
  expect(volumeAt(pod, controller, '/var/run/secrets/shard-sidecar/serviceaccount').projected.sources).toMatchObject([
    { serviceAccountToken: { path: 'token' } },
  ]);
  // It holds the sidecar's private key.
  const state = volumeAt(pod, sidecar, '/var/run/shard-sidecar/state');
  expect(controller.volumeMounts.map(({ name }: any) => name)).not.toContain(state.name);
});

test('the options reach the sidecar', () => {
  const { sidecar, pod } = sharded({
    sidecar: {
      port: 7443,
      healthPort: 7081,
      leaseDuration: Duration.minutes(1),
      logLevel: LogLevel.DEBUG,
      resources: { memory: { request: Size.mebibytes(64) } },
      crossNamespaceWrites: true,
    },
  });
  expect(sidecarConfig.parse(JSON.parse(envOf(sidecar()).SHARD_SIDECAR_CONFIG!))).toEqual({
    version: 2,
    address: '127.0.0.1',
    port: 7443,
    healthPort: 7081,
    servesByName: true,
    leaseDurationSeconds: 60,
    logLevel: 'debug',
    resources: [{ group: 'paas.example.com', resource: 'apps' }],
    sidecar: { crossNamespaceWrites: true },
    container: 'manager',
    workload: { kind: 'Deployment', name: 'operator', selector: 'app=operator', follows: false, minReadySeconds: 0 },
  });
  expect(sidecar().readinessProbe.httpGet.port).toBe(7081);
  expect(sidecar().resources).toEqual({ requests: { cpu: '100m', memory: '64Mi' } });
  expect(envOf(pod().containers[0]).KUBERNETES_SERVICE_PORT).toBe('7443');
});

describe("the sidecar's security context", () => {
  const restricted = { runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

  test.each([[undefined], [{ runAsUser: 0 }], [{ runAsUser: 1000 }]])('is its own under a pod with %j', (context) => {
    const { sidecar, pod } = sharded({ pod: { securityContext: context } });
    const seccompProfile = { type: 'RuntimeDefault' };
    expect(sidecar().securityContext).toMatchObject({ ...restricted, runAsUser: 65_532, seccompProfile });
    expect(pod().securityContext).toEqual({ ...context, sysctls: [expect.anything()] });
  });

  test('can leave the user to the platform', () => {
    const { securityContext } = sharded({ sidecar: { securityContext: {} } }).sidecar();
    expect(securityContext).toMatchObject(restricted);
    expect(Object.keys(securityContext).filter((key) => /^runAs(User|Group)/.test(key))).toEqual([]);
  });

  test.each([
    ['Localhost', undefined],
    ['Unconfined', 'RuntimeDefault'],
  ])("under the pod's seccomp profile %s has %s", (type, own) => {
    const { sidecar } = sharded({ pod: { securityContext: { seccompProfile: { type } } } });
    expect(sidecar().securityContext.seccompProfile?.type).toBe(own);
  });
});

test("no volume takes the name of one of the pod's", () => {
  const names = ['bundle', 'shard-sidecar-account', 'shard-sidecar-account-2', 'shard-sidecar-bundle'];
  const volumes = names.map((name) => ({ name, secret: { secretName: name } }));
  const built = sharded({ pod: { volumes } });
  const pod = built.pod();
  expect(pod.volumes.slice(0, 4)).toEqual(volumes);
  expect(new Set(pod.volumes.map(({ name }: any) => name)).size).toBe(8);
  expect(volumeAt(pod, pod.containers[0], ACCOUNT_PATH)).toEqual({ name: 'shard-sidecar-account-3', emptyDir: {} });
  expect(volumeAt(pod, built.sidecar(), '/opt/bundle')).toHaveProperty('projected');
});

test.each([ACCOUNT_PATH, `${ACCOUNT_PATH}/`, ACCOUNT_PATH.replace('/var', '')])(
  'a token that the pod itself mounts at %s serves both containers',
  (mountPath) => {
    const sources = [{ serviceAccountToken: { path: 'token' } }, { configMap: { name: 'kube-root-ca.crt' } }];
    const own = { name: 'own', projected: { sources } };
    const built = sharded({
      pod: { automountServiceAccountToken: false, volumes: [own] },
      container: { volumeMounts: [{ name: 'own', mountPath, readOnly: true }] },
    });
    const pod = built.pod();
    expect(pod.automountServiceAccountToken).toBe(false);
    expect(volumeAt(pod, built.sidecar(), ACCOUNT_PATH)).toEqual(own);
    expect(pod.containers[0].volumeMounts).toEqual([
      { name: 'own', mountPath: '/var/run/secrets/shard-sidecar/serviceaccount', readOnly: true },
      { name: 'shard-sidecar-account', mountPath: ACCOUNT_PATH, readOnly: true },
      { name: 'shard-sidecar-account', mountPath: '/etc/hosts', subPath: 'hosts', readOnly: true },
    ]);
  },
);

test("the API server's address, if the controller was given one, goes to the sidecar", () => {
  const host = { name: 'KUBERNETES_SERVICE_HOST', valueFrom: { configMapKeyRef: { name: 'api', key: 'host' } } };
  const port = { name: 'KUBERNETES_SERVICE_PORT', value: '6443' };
  const { pod, sidecar } = sharded({ container: { env: [host, { name: 'MODE', value: '0o12' }, port] } });
  expect(sidecar().env).toEqual(expect.arrayContaining([host, port]));
  expect(pod().containers[0].env.map(({ value }: any) => value)).toEqual(['127.0.0.1', '18443', '0o12']);
});

test("the pod's other containers and its unknown fields stay as they are", () => {
  const containers = [
    { name: 'metrics', image: 'a', args: ['--kubeconfig=/etc/config'] },
    { name: 'manager', image: 'b', restartPolicyRules: [{ action: 'Restart' }], args: ['0o12'] },
  ];
  const { pod, app } = sharded({ pod: { containers, hostUsers: false }, member: { container: 'manager' } });
  expect(pod()).toMatchObject({ containers, hostUsers: false });
  expect(pod().containers[0]).toEqual(containers[0]);
  expect(app.synthYaml()).toContain('- "0o12"');
});

test.each([
  [undefined, 35],
  [10, 15],
])('a grace period of %s s becomes %d s, however often it is rendered', (given, expected) => {
  const { pod } = sharded({ pod: { terminationGracePeriodSeconds: given } });
  expect([pod(), pod()].map((each) => each.terminationGracePeriodSeconds)).toEqual([expected, expected]);
});

test("the cluster autoscaler may discard the sidecar's volumes, and those that it could before", () => {
  const key = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';
  const { include, workload } = sharded();
  const patch = JsonPatch.add('/spec/template/metadata/annotations', { [key]: 'cache' });
  Workload.find(include).apiObject.addJsonPatch(patch);
  expect(workload().spec.template.metadata).toEqual({
    labels: LABELS,
    annotations: {
      [key]: 'cache,shard-sidecar-account,shard-sidecar-state',
      'alpha.sharding.timebertt.dev/sidecar-ring': 'apps',
      'traffic.sidecar.istio.io/excludeInboundPorts': '18081',
    },
  });
});

test('an image runs /app/sidecar.js, and needs no bundle', () => {
  const { sidecar, all } = sharded({ sidecar: { code: Code.fromImage('example.com/sharding:1') } });
  expect(sidecar()).toMatchObject({ image: 'example.com/sharding:1', command: ['node', '/app/sidecar.js'] });
  expect(all('ConfigMap')).toEqual([]);
});

test('two members share one bundle, which is applied before both, and which a snapshot shows as one line', () => {
  const built = vendor({ ring: { name: 'apps.example.com' }, others: [workloadOf({}, 'second')] });
  for (const name of ['second', 'operator']) built.ring.addMember(Workload.find(built.include, name));
  const parts = built.all('ConfigMap').map(({ metadata }) => ({ configMap: { name: metadata.name } }));
  for (const name of ['second', 'operator']) expect(built.pod(name).volumes.at(-1).projected.sources).toEqual(parts);
  const kinds = built.all().map(({ kind }) => kind);
  expect(kinds.lastIndexOf('ConfigMap')).toBeLessThan(kinds.indexOf('Deployment'));

  const hash = envOf(built.sidecar()).BUNDLE_SHA256!;
  for (const snapshot of [JSON.stringify(collapseBundles(built.all())), collapseBundles(built.app.synthYaml())]) {
    expect(snapshot.split(hash.slice(0, 10))).toHaveLength(2);
    expect(snapshot).toMatch(/<bundle \w{10}, \d+ KiB in \d parts?>/);
    expect(snapshot).toContain('apps.example.com-sidecar-bundle-<hash>');
  }
});

test("a PodMonitor selects the member's pods, and the sidecar's port", () => {
  const { all, sidecar } = sharded({ sidecar: { monitoring: { labels: { release: 'prometheus' } } } });
  expect(all('PodMonitor')).toMatchObject([
    {
      metadata: { name: 'operator-sidecar', namespace: 'vendor', labels: { release: 'prometheus' } },
      spec: { selector: { matchLabels: LABELS }, podMetricsEndpoints: [{ port: 'shard-sidecar', path: '/metrics' }] },
    },
  ]);
  expect(sidecar().ports).toEqual([{ name: 'shard-sidecar', containerPort: 18_081 }]);
});
