import { join } from 'node:path';
import { App, Chart, Testing } from 'cdk8s';
import * as plus28 from 'cdk8s-plus-28';
import * as plus33 from 'cdk8s-plus-33';
import { Code, ControllerRing, Presets, Sharder, ShardingKey, Workload } from '../../../src';
import { ringSpec } from '../../../src/api/ring/schema';
import { ROOT } from '../../support/build-runtime';
import { scratchFile } from '../../support/scratch';
import { APPS, bundleOf, paas } from '../paas';
import { expectRefusal, warningsOf } from '../refusal';
import { configOf, envOf, object, sharded, vendor, workloadOf } from './fixtures';

const { ApiResource } = plus28;
const resource = (apiGroup: string, resourceType: string) => ApiResource.custom({ apiGroup, resourceType });
const leaderElectionLease = { namespace: 'kube-system', name: 'operator-leader' };

/** What the bindings among these manifests let an account do, as "verbs resource[/name] in namespace". */
function permissionsOf(manifests: any[], account: string): string[] {
  return manifests
    .filter(({ subjects }) => subjects?.some(({ name }: any) => name === account))
    .flatMap(({ roleRef, metadata: { namespace } }) => {
      const { rules } = manifests.find(
        ({ kind, metadata }) =>
          kind === roleRef.kind && metadata.name === roleRef.name && metadata.namespace === namespace,
      );
      return rules.map(({ verbs, resources, resourceNames = [] }: any) =>
        [verbs, [resources, ...resourceNames].join('/'), ...(namespace ? ['in', namespace] : [])].join(' '),
      );
    })
    .sort();
}

const SIDECAR_PERMISSIONS = [
  'get,list,watch configmaps/apps-shard-map in vendor',
  'get,list,watch namespaces',
  'get,list,watch pods in vendor',
  'get,list,watch,create,update leases in vendor',
];

test('the spec has what the sidecars may do, and nothing about their pods', () => {
  const clusterScopedWrites = [resource('cert-manager.io', 'clusterissuers'), resource('*', '*')];
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': 'kube-system' } };
  const { all } = sharded({
    ring: { namespaceSelector },
    sidecar: { leaderElectionLease, sharedNamespaces: ['vendor'], clusterScopedWrites, port: 7443 },
  });
  expect(all('ControllerRing')[0].spec).toEqual({
    resources: [{ group: 'paas.example.com', resource: 'apps' }],
    namespaceSelector,
    members: {
      namespace: 'vendor',
      serviceAccountNames: ['operator'],
      workloads: [{ kind: 'Deployment', name: 'operator' }],
    },
    sharding: { key: 'Namespace', placement: 'Balanced' },
    sidecar: {
      leaderElectionLease,
      sharedNamespaces: ['vendor'],
      clusterScopedWrites: [
        { group: 'cert-manager.io', resource: 'clusterissuers' },
        { group: '*', resource: '*' },
      ],
    },
  });
});

test('an empty sidecar is written too', () => expect(sharded().all('ControllerRing')[0].spec.sidecar).toEqual({}));

test("the sharder gets what it needs for the ring, and a member's account gets only what its sidecar needs", () => {
  const resources = [{ resource: APPS, controls: [ApiResource.SECRETS] }];
  const manifests = sharded({ ring: { resources }, sidecar: { leaderElectionLease } }).all();
  expect(permissionsOf(manifests, 'sharder')).toEqual([
    'create pods/eviction,configmaps in vendor',
    'create,update,delete leases in vendor',
    'get,list,watch,update configmaps/apps-shard-map in vendor',
    'list apps',
    'list,watch deployments/operator in vendor',
    'list,watch,delete pods in vendor',
  ]);
  expect(permissionsOf(manifests, 'operator')).toEqual([
    'create leases in kube-system',
    ...SIDECAR_PERMISSIONS,
    'get,update leases/operator-leader in kube-system',
  ]);
});

test('the ring names each member, and the sharder may scale only those whose count the ring has', () => {
  const { ring, include, all } = sharded({ others: [workloadOf({ kind: 'StatefulSet' }, 'second')] });
  ring.addMember(Workload.find(include, 'second'), { replicas: 3 });
  const { members, sharding } = all('ControllerRing')[0].spec;
  expect(members.workloads).toEqual([
    { kind: 'Deployment', name: 'operator' },
    { kind: 'StatefulSet', name: 'second', replicas: 3 },
  ]);
  expect(sharding).not.toHaveProperty('rejoinSeconds');
  expect(permissionsOf(all(), 'sharder').filter((each) => /deployments|statefulsets/.test(each))).toEqual([
    'list,watch deployments/operator in vendor',
    'list,watch statefulsets/second in vendor',
    'patch statefulsets/scale/second in vendor',
  ]);
});

test('two members of one name are refused', () => {
  const { ring, chart, all } = sharded();
  const metadata = { name: 'operator', namespace: 'vendor' };
  ring.addMember(new plus28.StatefulSet(chart, 'Own', { metadata, containers: [{ image: 'a', portNumber: 80 }] }));
  expect(all).toThrow(/^vendor\/Ring: two members are called "operator".*rename one/);
});

describe('a ring whose pods join through grantMembership', () => {
  const account = { namespace: 'vendor', name: 'operator' };

  test('has the number of shards that it is given', () => {
    const { ring, all } = vendor({ sidecar: { shards: 3 } });
    ring.grantMembership(account);
    expect(warningsOf(all)).toEqual([]);
    const { members, sidecar } = all('ControllerRing')[0].spec;
    expect(members).toEqual({ namespace: 'vendor', serviceAccountNames: ['operator'], shards: 3 });
    expect(sidecar).toEqual({});
  });

  test('is warned without that number', () => {
    const { ring, all } = vendor();
    ring.grantMembership(account);
    expect(warningsOf(all)).toEqual([expect.stringMatching(/names no workload.*sidecar\.shards/)]);
  });

  test('is warned without an account', () => {
    expect(warningsOf(vendor({ sidecar: { shards: 3 } }).all)).toEqual([expect.stringMatching(/to grantMembership$/)]);
  });
});

test('permissions are applied before the ring, and the ring before a member that comes first in the chart', () => {
  const kinds = sharded({ sidecar: { leaderElectionLease } })
    .all()
    .map(({ kind }) => kind);
  expect(kinds.slice(-2)).toEqual(['ControllerRing', 'Deployment']);
  expect(kinds.filter((kind) => kind.includes('Role'))).toHaveLength(10);
});

test("observe runs one replica, needs no resources, and gives the sharder only its members' Leases", () => {
  const spec = { replicas: 2, strategy: { type: 'Recreate' } };
  const { all, workload } = sharded({ ring: { resources: [] }, sidecar: { observe: true }, spec });
  expect(workload().spec).toMatchObject({ ...spec, replicas: 1 });
  expect(ringSpec.parse(all('ControllerRing')[0].spec)).toMatchObject({ resources: [], sidecar: { observe: true } });
  expect(permissionsOf(all(), 'sharder')).toEqual(['create,update,delete leases in vendor']);
});

test('an observing pod counts as an unsharded replica, and its ring names no workload', () => {
  const { all, workload } = sharded({ sidecar: { observe: true } });
  const { template } = workload().spec;
  expect(template.metadata.annotations).not.toHaveProperty(['alpha.sharding.timebertt.dev/sidecar-ring']);
  expect(configOf(template).workload).toBeUndefined();
  expect(all('ControllerRing')[0].spec.members).toEqual({ namespace: 'vendor', serviceAccountNames: ['operator'] });
});

describe('a ShardedController', () => {
  test("gets the sidecar, and keeps the ring's permissions", () => {
    const { all, pod, get } = paas({ ring: { sidecar: {} }, controller: { code: bundleOf('console.log(1)') } });
    const { initContainers, containers, volumes } = pod('paas').spec;
    expect(initContainers).toMatchObject([{ name: 'shard-sidecar', restartPolicy: 'Always' }]);
    expect(envOf(containers[0])).toMatchObject({ KUBERNETES_SERVICE_HOST: '127.0.0.1', SHARD_RING: 'paas' });
    expect(envOf(containers[0]).BUNDLE_SHA256).not.toBe(envOf(initContainers[0]).BUNDLE_SHA256);
    expect(volumes.filter(({ name }: any) => name.endsWith('bundle'))).toHaveLength(2);
    expect(containers[0].readinessProbe).toBeUndefined();
    expect(get('Deployment', 'paas').spec.minReadySeconds).toBeUndefined();
    expect(permissionsOf(all(), 'paas')).toEqual(
      expect.arrayContaining([...permissionsOf(paas().all(), 'paas'), 'get,list,watch namespaces']),
    );
  });

  test('runs once while it is observed', () => {
    const ring = { sidecar: { observe: true } };
    expect(paas({ ring }).get('Deployment', 'paas').spec.replicas).toBe(1);
    expectRefusal(
      () => paas({ ring, controller: { replicas: 2 } }),
      'paas/Controller',
      'observe',
      'leave replicas out',
    );
    const controller = { autoscaling: { maxReplicas: 3 } };
    expectRefusal(() => paas({ ring, controller }), 'paas/Controller', 'autoscaling is set', 'leave it out');
  });

  test('is refused if it was written for a label ring', () => {
    const running = (code: Code) => () => paas({ ring: { sidecar: {} }, controller: { code } });
    expect(running(bundleOf('console.log(2)'))).not.toThrow();
    expect(running(Code.fromBundle(join(ROOT, 'src/example/controller.ts')))).toThrow(/use a label ring$/);
  });
});

describe.each([
  ['28', plus28],
  ['33', plus33 as unknown as typeof plus28],
])('a workload of cdk8s-plus %s', (_, plus) => {
  const own = { metadata: { name: 'own', namespace: 'vendor' }, containers: [{ image: 'a', portNumber: 8080 }] };

  test.each(['Deployment', 'StatefulSet'] as const)('gets the sidecar, a token and an account: %s', (kind) => {
    const { chart, ring, all, workload } = vendor({ kind });
    ring.addMember(new plus[kind](chart, 'Own', own), { replicas: 4 });
    expect(workload('own').spec.replicas).toBeUndefined();
    expect(all('ControllerRing')[0].spec.members.workloads).toEqual([{ kind, name: 'own', replicas: 4 }]);
    expect(workload('own').spec.strategy?.rollingUpdate.maxUnavailable).toBe(kind === 'Deployment' ? 1 : undefined);
    expect(workload('own').spec.template.spec).toMatchObject({
      serviceAccountName: 'own',
      automountServiceAccountToken: true,
      initContainers: [{ name: 'shard-sidecar', restartPolicy: 'Always' }],
    });
    expect(permissionsOf(all(), 'own')).toContain('get,list,watch,update,patch apps');
  });

  test('may not bring the default account', () => {
    const { chart, ring } = vendor();
    const serviceAccount = plus.ServiceAccount.fromServiceAccountName(chart, 'Account', 'default');
    const build = () => ring.addMember(new plus.Deployment(chart, 'Own', { ...own, serviceAccount }));
    expectRefusal(build, 'vendor/Own', '"default" service account', 'set serviceAccountName');
  });

  test('that brings its account keeps its permissions as they are', () => {
    const { chart, ring, all } = vendor();
    const serviceAccount = plus.ServiceAccount.fromServiceAccountName(chart, 'Account', 'mine');
    ring.addMember(new plus.Deployment(chart, 'Own', { ...own, serviceAccount }));
    expect(permissionsOf(all(), 'mine')).toEqual(SIDECAR_PERMISSIONS);
  });
});

describe('fromManifest', () => {
  const resources = [{ group: 'paas.example.com', resource: 'apps' }];
  function read(spec: object, sidecar?: any) {
    const { chart, sharder, all } = vendor();
    const manifest = object(
      'sharding.timebertt.dev/v1alpha1',
      'ControllerRing',
      { spec: { resources, ...spec } },
      'file',
    );
    const path = scratchFile('ring.json', JSON.stringify(manifest));
    const ring = ControllerRing.fromManifest(chart, 'File', { sharder, path, sidecar });
    return { chart, ring, all, spec: () => all('ControllerRing').at(-1).spec };
  }

  test('writes the key, and grants what members need', () => {
    const members = { namespace: 'vendor', serviceAccountNames: ['operator'], shards: 2 };
    const { spec, all } = read({ sidecar: { crossNamespaceWrites: true }, members });
    const sharding = { key: 'Namespace' };
    expect(spec()).toEqual({ resources, members, sharding, sidecar: { crossNamespaceWrites: true } });
    expect(read(spec()).spec()).toEqual(spec());
    expect(permissionsOf(all(), 'sharder')).toContain('create pods/eviction,configmaps in vendor');
    expect(permissionsOf(all(), 'operator')).toContain('get,list,watch namespaces');
  });

  test('keeps its workloads and their counts, and gains those that are added', () => {
    const workloads = [
      { kind: 'StatefulSet', name: 'elsewhere' },
      { kind: 'Deployment', name: 'known', replicas: 4 },
    ];
    const { chart, ring, spec } = read({ sidecar: {}, members: { namespace: 'vendor', workloads } });
    expect(spec().members).toEqual({ namespace: 'vendor', workloads });
    for (const name of ['new', 'known']) {
      const metadata = { name, namespace: 'vendor' };
      ring.addMember(new plus28.Deployment(chart, name, { metadata, containers: [{ image: 'a' }] }));
    }
    expect(spec().members.workloads).toEqual([...workloads, { kind: 'Deployment', name: 'new' }]);
  });

  test("takes the options for the sidecar's pods", () => {
    const { chart, ring, all } = read({ sidecar: {} }, { port: 7443 });
    ring.addMember(new plus28.Deployment(chart, 'Own', { metadata: { namespace: 'a' }, containers: [{ image: 'a' }] }));
    expect(envOf(all('Deployment').at(-1).spec.template.spec.containers[0]).KUBERNETES_SERVICE_PORT).toBe('7443');
  });

  test.each<[string, string, object, object?]>([
    ['spec.namespaceSelector', 'leave it out', { sidecar: {}, sharding: { key: 'Object' }, namespaceSelector: {} }],
    ['spec.sharding.quietSeconds is 5 s', 'leave it out', { sidecar: {}, sharding: { quietSeconds: 5 } }],
    ['spec.sidecar.electsLeader is false', 'leave one out', { sidecar: { electsLeader: false, leaderElectionLease } }],
    ['"spec.sidecar.observ"', 'use observe', { sidecar: { observ: true } }],
    ['"spec.sidecar" is empty', 'write "sidecar: {}"', { sidecar: null }],
    ['has a label ring', 'add "sidecar: {}"', {}, {}],
    ['sidecar.observe', 'not a known field', { sidecar: {} }, { observe: true }],
  ])('refuses: %s', (value, fix, spec, sidecar = undefined) =>
    expectRefusal(() => read(spec, sidecar), 'vendor/File', value, fix),
  );
});

const PRESETS = Object.getOwnPropertyNames(Presets).filter((name) => typeof Presets[name] === 'function');

test.each(PRESETS)('Presets.%s makes a valid ring, and passes the options for pods on', (name) => {
  const own: any = name === 'kubeControllerManager' && { leaderElectionName: 'workloads' };
  const preset = Presets[name]({ healthPort: 7081, ...own });
  const { all, sidecar } = sharded({ ring: preset });
  expect(ringSpec.parse(all('ControllerRing')[0].spec).resources).toHaveLength(preset.resources.length);
  expect(sidecar().ports[0].containerPort).toBe(7081);
});

test("by object, cert-manager's Issuers are shared, and the ring names its member", () => {
  const { spec } = sharded({ ring: Presets.certManager({ key: ShardingKey.OBJECT }) }).all('ControllerRing')[0];
  expect(spec).toMatchObject({ sharding: { key: 'Object' }, members: { workloads: [{ name: 'operator' }] } });
  expect(spec.resources.filter(({ shared }) => shared)).toEqual([
    { group: 'cert-manager.io', resource: 'issuers', shared: true },
  ]);
});

test("no ring names the control plane's Lease", () => {
  expect(() => (Presets.kubeControllerManager as any)()).toThrow(/needs leaderElectionName/);
  const rings = [
    Presets.kubeControllerManager({ leaderElectionName: 'kube-controller-manager' }),
    { sidecar: { leaderElectionLease: { namespace: 'kube-system', name: 'kube-scheduler' } } },
  ];
  for (const ring of rings) expect(() => sharded({ ring })).toThrow(/would stop the control plane's own: give/);
});

test('the sidecar is no code for a sharder', () => {
  const build = () =>
    Testing.synth(Chart.of(new Sharder(new Chart(new App(), 'a'), 'S', { code: Code.fromBuiltInSidecar() })));
  expectRefusal(build, 'a/S', 'code is the sidecar', 'fromBuiltInSharder');
});
