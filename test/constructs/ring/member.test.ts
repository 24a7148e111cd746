import { ApiObject, Chart, Duration, JsonPatch, Testing } from 'cdk8s';
import * as plus28 from 'cdk8s-plus-28';
import * as plus33 from 'cdk8s-plus-33';
import { ControllerRing, ShardingKey } from '../../../src';
import { APPS, paas } from '../paas';
import { expectRefusal } from '../refusal';

const containers = [{ image: 'example.com/own:1', portNumber: 8080 }];
const own = { metadata: { name: 'own' }, containers };
const sharding = ({ get }: ReturnType<typeof paas>) => get('ControllerRing', 'paas').spec.sharding;

describe.each([
  ['28', plus28],
  ['33', plus33 as unknown as typeof plus28],
])('a workload of cdk8s-plus %s', (_, plus) => {
  test.each(['Deployment', 'StatefulSet'] as const)('becomes a shard: %s', (kind) => {
    const app = paas();
    const workload = new plus[kind](app.chart, 'Own', own);
    app.ring.addMember(workload);
    workload.addContainer({ name: 'late', image: 'a', envVariables: { ID: plus.EnvValue.fromValue('$(SHARD_NAME)') } });

    const env = app.container('paas').env;
    expect(app.get(kind, 'own').spec.template.spec).toMatchObject({
      serviceAccountName: 'own',
      automountServiceAccountToken: true,
      containers: [{ env }, { env: [...env, { name: 'ID' }] }],
    });
    expect(app.get('ServiceAccount', 'own').metadata.namespace).toBe('paas-system');
    expect(app.get('ControllerRing', 'paas').spec.members.serviceAccountNames).toEqual(['own', 'paas']);
    for (const role of ['Role', 'ClusterRole']) {
      expect(app.get(role, 'sharding:ring:paas:shard:own').rules).toEqual(
        app.get(role, 'sharding:ring:paas:shard:paas').rules,
      );
      expect(app.get(`${role}Binding`, 'sharding:ring:paas:shard:own').subjects).toEqual([
        { kind: 'ServiceAccount', namespace: 'paas-system', name: 'own' },
      ]);
    }
    expect(sharding(app).rejoinSeconds).toBe(kind === 'StatefulSet' ? 60 : undefined);
  });

  describe.each(['before', 'after'])('with a JSON patch from %s addMember', (when) => {
    let warn: jest.SpyInstance;
    beforeEach(() => (warn = jest.spyOn(console, 'warn').mockImplementation()));
    afterEach(() => warn.mockRestore());

    function patched(patch: JsonPatch) {
      const app = paas();
      const envVariables = { MODE: plus.EnvValue.fromValue('slow') };
      const workload = new plus.Deployment(app.chart, 'Own', { ...own, containers: [{ image: 'a', envVariables }] });
      if (when === 'after') app.ring.addMember(workload);
      ApiObject.of(workload).addJsonPatch(patch);
      if (when === 'before') app.ring.addMember(workload);
      return app;
    }
    const POD = '/spec/template/spec';

    test('keeps the patched service account', () => {
      const { ring, pod } = patched(JsonPatch.add(`${POD}/serviceAccountName`, 'mine'));
      ring.grantMembership({ namespace: 'paas-system', name: 'mine' });
      expect(pod('own').spec.serviceAccountName).toBe('mine');
      expect(warn).not.toHaveBeenCalled();
    });

    test('warns once if that account is not a member', () => {
      const { app, pod } = patched(JsonPatch.add(`${POD}/serviceAccountName`, 'mine'));
      app.synthYaml();
      expect(pod('own').spec.serviceAccountName).toBe('mine');
      expect(warn.mock.calls).toEqual([[expect.stringMatching(/^paas\/Own: warning: .*"mine".*grantMembership$/)]]);
    });

    test('keeps the token turned off', () => {
      const { pod } = patched(JsonPatch.replace(`${POD}/automountServiceAccountToken`, false));
      expect(pod('own').spec.automountServiceAccountToken).toBe(false);
    });

    test("applies an index to the container's own variables", () => {
      const { container } = patched(JsonPatch.replace(`${POD}/containers/0/env/0/value`, 'fast'));
      expect(container('own').env).toEqual([...container('paas').env, { name: 'MODE', value: 'fast' }]);
    });

    test('makes a shard of a pod spec that was replaced whole', () => {
      const { pod, container } = patched(JsonPatch.replace(POD, { containers: [{ name: 'new', image: 'b' }] }));
      expect(pod('own').spec).toEqual({
        serviceAccountName: 'own',
        automountServiceAccountToken: true,
        containers: [{ name: 'new', image: 'b', env: container('paas').env }],
      });
    });
  });

  test('keeps the service account that it has', () => {
    const { chart, ring, pod, get, all } = paas();
    const serviceAccount = new plus.ServiceAccount(chart, 'Account', { metadata: { name: 'mine' } });
    ring.addMember(new plus.Deployment(chart, 'Own', { ...own, serviceAccount }));
    expect(pod('own').spec).toMatchObject({ serviceAccountName: 'mine', automountServiceAccountToken: true });
    expect(get('ControllerRing', 'paas').spec.members.serviceAccountNames).toEqual(['mine', 'paas']);
    expect(all('ServiceAccount').map(({ metadata }) => metadata.name)).toEqual(['sharder', 'paas', 'mine']);
  });
});

test.each([
  [{ rejoinTime: Duration.seconds(0) }, 0],
  [{ key: ShardingKey.OBJECT, resources: [{ resource: APPS }] }, undefined],
])('a StatefulSet overrides neither an explicit rejoin time nor the Object key (%#)', (ring, rejoinSeconds) => {
  const app = paas({ ring });
  app.ring.addMember(new plus28.StatefulSet(app.chart, 'Own', own));
  expect(sharding(app).rejoinSeconds).toBe(rejoinSeconds);
});

test("a member's account and roles are in its own chart, the account before it", () => {
  const { app, ring } = paas();
  const chart = new Chart(app, 'own', { namespace: 'paas-system' });
  ring.addMember(new plus28.Deployment(chart, 'Own', own));
  expect(Testing.synth(chart).map(({ kind }) => kind)).toEqual([
    'ServiceAccount',
    'Deployment',
    'ClusterRole',
    'ClusterRoleBinding',
    'Role',
    'RoleBinding',
  ]);
});

test("an unnamed workload's account and roles take the name that cdk8s derives from its path", () => {
  const accounts = ['Here', 'There'].map((id) => {
    const { chart, ring, get } = paas();
    const workload = new plus28.Deployment(chart, id, { containers });
    ring.addMember(workload);
    return get('RoleBinding', `sharding:ring:paas:shard:${workload.name}`).subjects[0].name;
  });
  expect(accounts).toEqual([expect.stringMatching(/^paas-here-/), expect.stringMatching(/^paas-there-/)]);
});

const envVariables = { SHARD_RING: plus28.EnvValue.fromValue('other') };

test.each([
  ['minReady is 15 s, but the ring settles in 15 s', 'lower minReady', { minReady: Duration.seconds(15) }],
  ['env sets SHARD_RING', 'leave it out', { containers: [{ image: 'a', envVariables }] }],
  ['namespace is "web"', 'use one for all', { metadata: { namespace: 'web' } }],
])('a member is refused: %s', (value, fix, props) => {
  const { chart, ring, all } = paas();
  const build = () => [ring.addMember(new plus28.Deployment(chart, 'Own', { ...own, ...props })), all()];
  expectRefusal(build, 'paas/Own(/ShardMember)?', value, fix);
});

test('addMember refuses another kind, a workload without a namespace, and a member of another ring', () => {
  const { app, chart, sharder, ring } = paas();
  const job: any = new plus28.Job(chart, 'Job', own);
  expectRefusal(() => ring.addMember(job), 'paas/Ring', '"paas/Job"', 'pass a Deployment or StatefulSet');

  const bare = new plus28.Deployment(new Chart(app, 'bare'), 'Own', own);
  expectRefusal(() => ring.addMember(bare), 'bare/Own', 'namespace is not known', 'set it in its metadata');

  const twice = new plus28.Deployment(chart, 'Own', own);
  ring.addMember(twice);
  const other = new ControllerRing(chart, 'Other', { sharder, name: 'other', resources: [{ resource: APPS }] });
  expectRefusal(() => other.addMember(twice), 'paas/Own', 'a member already', 'one ring');
});
