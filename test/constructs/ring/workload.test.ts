import { ApiObject, Chart, Include, JsonPatch, Testing } from 'cdk8s';
import { Deployment, k8s } from 'cdk8s-plus-28';
import { Workload } from '../../../src';
import { scratchFile } from '../../support/scratch';
import { expectRefusal } from '../refusal';
import { LABELS, envOf, object, sharded, vendor, workloadOf } from '../sidecar/fixtures';

const SURGE = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
const leaderElectionLease = { namespace: 'vendor', name: 'leader' };

describe('in a label ring', () => {
  const sidecar = null;

  test('a Deployment gets its replicas, and a rollout that moves each namespace once', () => {
    const { workload, all } = sharded({ sidecar, spec: { strategy: { type: 'Recreate' } }, member: { replicas: 3 } });
    expect(workload().spec.replicas).toBe(3);
    expect(workload().spec.strategy).toEqual(SURGE);
    expect(all('ControllerRing')[0].spec.members).toEqual({
      namespace: 'vendor',
      serviceAccountNames: ['operator'],
      workloads: [{ kind: 'Deployment', name: 'operator' }],
    });
    expect(all('ServiceAccount')).toHaveLength(1);
  });

  test('a maxUnavailable that the Deployment states is replaced', () => {
    const spec = { strategy: { rollingUpdate: { maxUnavailable: 1 } } };
    expect(sharded({ sidecar, spec }).workload().spec.strategy).toEqual(SURGE);
  });

  test('a StatefulSet keeps its replicas, and its pods keep their namespaces while they are replaced', () => {
    const { workload, all } = sharded({ sidecar, kind: 'StatefulSet', spec: { replicas: 2 } });
    expect(workload().spec.replicas).toBe(2);
    expect(workload().spec).not.toHaveProperty('strategy');
    expect(all('ControllerRing')[0].spec.sharding.rejoinSeconds).toBe(60);
  });
});

test.each([
  ['label', null],
  ['sidecar', { leaderElectionLease }],
])("in a %s ring the user's patches win", (_, sidecar) => {
  const { include, ring, workload, all } = vendor({ sidecar, spec: { strategy: { rollingUpdate: {} } } });
  const member = Workload.find(include);
  member.apiObject.addJsonPatch(
    JsonPatch.add('/spec/strategy/rollingUpdate/maxSurge', 2),
    JsonPatch.replace('/metadata/namespace', 'patched'),
    JsonPatch.replace('/spec/template/spec/serviceAccountName', 'mine'),
  );
  ring.addMember(member);
  expect(workload().spec.strategy.rollingUpdate).toEqual({ maxSurge: 2, maxUnavailable: 0 });
  expect(all('ControllerRing')[0].spec.members).toEqual({
    namespace: 'patched',
    serviceAccountNames: ['mine'],
    workloads: [{ kind: 'Deployment', name: 'operator' }],
  });
});

test('in a label ring the controller gets the SHARD_* variables, and an account if it has none', () => {
  const containers = ['proxy', 'manager'].map((name) => ({ name, image: 'a' }));
  const { include, ring, pod, all } = vendor({
    sidecar: null,
    others: [workloadOf({ pod: { containers, serviceAccountName: undefined } }, 'own')],
  });
  ring.addMember(Workload.find(include, 'own'), { container: 'manager' });
  expect(pod('own')).toEqual({
    serviceAccountName: 'own',
    containers: [containers[0], { ...containers[1], env: expect.any(Array) }],
  });
  expect(Object.keys(envOf(pod('own').containers[1]))).toEqual(['SHARD_RING', 'SHARD_NAME', 'SHARD_LEASE_NAMESPACE']);
  expect(all('ServiceAccount').map(({ metadata }) => metadata.name)).toEqual(['operator', 'own']);
});

test("a manifest without a namespace is in its chart's, and its Include lists nothing new", () => {
  const { app, ring } = vendor();
  const chart = new Chart(app, 'helm', { namespace: 'tools' });
  const url = scratchFile('chart.json', JSON.stringify({ ...workloadOf({}), metadata: { name: 'operator' } }));
  const include = new Include(chart, 'Include', { url });
  ring.addMember(Workload.fromApiObject(include.apiObjects[0]!));
  expect(include.apiObjects).toHaveLength(1);
  const namespaced = Testing.synth(chart).filter(({ kind }) => !kind.startsWith('Cluster'));
  expect(new Set(namespaced.map(({ metadata }) => metadata.namespace))).toEqual(new Set(['tools']));
});

test("the sidecar's fields survive a generated class", () => {
  const { chart, ring, pod, workload } = vendor();
  const { spec } = workloadOf({}) as any;
  const metadata = { name: 'typed', namespace: 'vendor' };
  ring.addMember(Workload.fromApiObject(new k8s.KubeDeployment(chart, 'Typed', { metadata, spec })));
  expect(workload('typed').spec.strategy.rollingUpdate).toEqual({ maxSurge: 0, maxUnavailable: 1 });
  expect(pod('typed').initContainers).toMatchObject([{ restartPolicy: 'Always', startupProbe: { periodSeconds: 1 } }]);
});

test('one object is one member, however it is wrapped', () => {
  const { chart, include, ring } = sharded();
  expectRefusal(() => ring.addMember(Workload.find(include)), 'vendor/Include/.*', 'a member already', 'one ring');

  const plus = new Deployment(chart, 'Plus', { metadata: { namespace: 'vendor' }, containers: [{ image: 'a' }] });
  ring.addMember(plus);
  const again = () => ring.addMember(Workload.fromApiObject(ApiObject.of(plus)));
  expectRefusal(again, 'vendor/Plus/.*', 'a member already', 'one ring');
});

test('what is not exactly one workload is refused, with the names that there are', () => {
  const elsewhere = { ...workloadOf({}), metadata: { name: 'operator', namespace: 'other', labels: LABELS } };
  const kruise = object('apps.kruise.io/v1beta1', 'StatefulSet', {}, 'kruise');
  const { include, ring } = vendor({ others: [workloadOf({}, 'webhook'), elsewhere, kruise] });
  const path = 'vendor/Include';
  expectRefusal(() => Workload.find(include), path, 'has 3 workloads', '"operator", "webhook"');
  expectRefusal(() => Workload.find(include, 'kruise'), path, 'is called "kruise"', '"webhook"');
  expectRefusal(() => Workload.find(include, 'operator'), path, 'two workloads', 'fromApiObject');
  expectRefusal(() => Workload.find(ring), 'vendor/Ring', 'no Deployment or StatefulSet', 'document of its own');
  expectRefusal(
    () => Workload.fromApiObject(include.apiObjects[0]!),
    `${path}/.*`,
    'not a Deployment',
    'Workload.find',
  );
  expectRefusal(() => ring.addMember(include.apiObjects[1] as any), 'vendor/Ring', path, 'Workload.fromApiObject');
  expect(() => Workload.fromApiObject(undefined as any)).toThrow('got undefined: pass an ApiObject');
});
