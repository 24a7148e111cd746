import { join } from 'node:path';
import { App, Chart, Testing } from 'cdk8s';
import * as plus28 from 'cdk8s-plus-28';
import * as plus33 from 'cdk8s-plus-33';
import { Code, ControllerRing, Presets, Sharder } from '../../../src';
import { ringSpec } from '../../../src/api/ring/schema';
import { ROOT } from '../../support/build-runtime';
import { scratchFile } from '../../support/scratch';
import { APPS, bundleOf, paas } from '../paas';
import { expectRefusal } from '../refusal';
import { envOf, object, sharded, vendor } from './fixtures';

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
    members: { namespace: 'vendor', serviceAccountNames: ['operator'] },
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

test("the sharder can count and evict, and a member's account gets only what its sidecar needs", () => {
  const resources = [{ resource: APPS, controls: [ApiResource.SECRETS] }];
  const manifests = sharded({ ring: { resources }, sidecar: { leaderElectionLease } }).all();
  expect(permissionsOf(manifests, 'sharder')).toEqual(['create pods/eviction in vendor', 'list apps']);
  expect(permissionsOf(manifests, 'operator')).toEqual([
    'create leases in kube-system',
    'get,create,update leases in vendor',
    'get,list,watch namespaces',
    'get,update leases/operator-leader in kube-system',
  ]);
});

test('permissions are applied before the ring, and the ring before a member that comes first in the chart', () => {
  const kinds = sharded({ sidecar: { leaderElectionLease } })
    .all()
    .map(({ kind }) => kind);
  expect(kinds.slice(-2)).toEqual(['ControllerRing', 'Deployment']);
  expect(kinds.filter((kind) => kind.includes('Role'))).toHaveLength(10);
});

test('observe runs one replica, needs no resources, and gives the sharder nothing', () => {
  const spec = { replicas: 2, strategy: { type: 'Recreate' } };
  const { all, workload } = sharded({ ring: { resources: [] }, sidecar: { observe: true }, spec });
  expect(workload().spec).toMatchObject({ ...spec, replicas: 1 });
  expect(ringSpec.parse(all('ControllerRing')[0].spec)).toMatchObject({ resources: [], sidecar: { observe: true } });
  expect(permissionsOf(all(), 'sharder')).toEqual([]);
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

  test('is warned if it was written for a label ring', () => {
    const warn = jest.spyOn(console, 'warn').mockImplementation();
    paas({ ring: { sidecar: {} }, controller: { code: bundleOf('console.log(2)') } });
    paas({ ring: { sidecar: {} }, controller: { code: Code.fromBundle(join(ROOT, 'src/example/controller.ts')) } });
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/^paas\/Controller: warning: .*use a label ring$/)]]);
    warn.mockRestore();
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
    expect(workload('own').spec.replicas).toBe(4);
    expect(workload('own').spec.strategy?.rollingUpdate.maxUnavailable).toBe(kind === 'Deployment' ? 0 : undefined);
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
    expect(permissionsOf(all(), 'mine')).toEqual(['get,create,update leases in vendor', 'get,list,watch namespaces']);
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
    const members = { namespace: 'vendor', serviceAccountNames: ['operator'] };
    const { spec, all } = read({ sidecar: { crossNamespaceWrites: true }, members });
    const sharding = { key: 'Namespace' };
    expect(spec()).toEqual({ resources, members, sharding, sidecar: { crossNamespaceWrites: true } });
    expect(read(spec()).spec()).toEqual(spec());
    expect(permissionsOf(all(), 'sharder')).toContain('create pods/eviction in vendor');
    expect(permissionsOf(all(), 'operator')).toContain('get,list,watch namespaces');
  });

  test("takes the options for the sidecar's pods", () => {
    const { chart, ring, all } = read({ sidecar: {} }, { port: 7443 });
    ring.addMember(new plus28.Deployment(chart, 'Own', { metadata: { namespace: 'a' }, containers: [{ image: 'a' }] }));
    expect(envOf(all('Deployment').at(-1).spec.template.spec.containers[0]).KUBERNETES_SERVICE_PORT).toBe('7443');
  });

  test.each<[string, string, object, object?]>([
    ['key is "Object"', 'leave it out', { sidecar: {}, sharding: { key: 'Object' } }],
    ['spec.sharding.quietSeconds is 5 s', 'leave it out', { sidecar: {}, sharding: { quietSeconds: 5 } }],
    ['"spec.sidecar.observ"', 'use observe', { sidecar: { observ: true } }],
    ['"spec.sidecar" is empty', 'write "sidecar: {}"', { sidecar: null }],
    ['has a label ring', 'add "sidecar: {}"', {}, {}],
    ['sidecar.observe', 'not a known field', { sidecar: {} }, { observe: true }],
  ])('refuses: %s', (value, fix, spec, sidecar = undefined) =>
    expectRefusal(() => read(spec, sidecar), 'vendor/File', value, fix),
  );
});

test.each(['certManager', 'fluxKustomizeController', 'kubeControllerManager'] as const)(
  'Presets.%s makes a valid ring, and passes the options for pods on',
  (name) => {
    const { all, sidecar } = sharded({ ring: Presets[name]({ healthPort: 7081 }) });
    expect(ringSpec.parse(all('ControllerRing')[0].spec).sidecar).toHaveProperty('leaderElectionLease');
    expect(sidecar().ports[0].containerPort).toBe(7081);
  },
);

test('the sidecar is no code for a sharder', () => {
  const build = () =>
    Testing.synth(Chart.of(new Sharder(new Chart(new App(), 'a'), 'S', { code: Code.fromBuiltInSidecar() })));
  expectRefusal(build, 'a/S', 'code is the sidecar', 'fromBuiltInSharder');
});
