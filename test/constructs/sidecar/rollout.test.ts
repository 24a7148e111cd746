import { Duration, JsonPatch } from 'cdk8s';
import * as plus28 from 'cdk8s-plus-28';
import * as plus33 from 'cdk8s-plus-33';
import { Presets, Workload } from '../../../src';
import { matchesSelector, parseSelector } from '../../../src/api/selector';
import { paas } from '../paas';
import { type Parts, configOf, sharded, vendor } from './fixtures';

const ELECTS = { electsLeader: true };
const LEASE = { leaderElectionLease: { namespace: 'vendor', name: 'leader' } };
const RECREATE = { type: 'Recreate' };
const rolling = (maxSurge: unknown, maxUnavailable: unknown) => ({
  type: 'RollingUpdate',
  rollingUpdate: { maxSurge, maxUnavailable },
});

function patched(parts: Parts, ...patches: JsonPatch[]) {
  const built = sharded(parts);
  Workload.find(built.include).apiObject.addJsonPatch(...patches);
  return built;
}

describe('the strategy', () => {
  test.each<[string, object, object | undefined, object, boolean]>([
    ['does not elect', {}, undefined, rolling(0, 1), false],
    ['does not elect, and states a surge', { electsLeader: false }, rolling(2, 2), rolling(0, 1), false],
    ['does not elect, and says Recreate', {}, RECREATE, RECREATE, false],
    ['elects', ELECTS, undefined, rolling(1, 0), true],
    ['has an election Lease', LEASE, undefined, rolling(1, 0), true],
    ['has a preset', Presets.certManager().sidecar, undefined, rolling(1, 0), true],
    ['elects, and says Recreate', LEASE, RECREATE, RECREATE, false],
    ['elects, and lets a pod be unavailable', ELECTS, rolling(3, 1), rolling(1, 1), true],
    ['elects, and lets a percentage be unavailable', ELECTS, rolling('25%', '25%'), rolling(1, '25%'), true],
    ['elects, and lets 0% be unavailable', ELECTS, rolling(1, '0%'), rolling(1, 0), true],
  ])('of a member that %s', (_, sidecar, strategy, expected, follows) => {
    const { spec } = sharded({ sidecar, spec: { strategy } }).workload();
    expect(spec.strategy).toEqual(expected);
    expect(configOf(spec.template).workload?.follows).toBe(follows);
  });

  test.each<[object, object, boolean]>([
    [ELECTS, RECREATE, false],
    [ELECTS, rolling(0, 1), false],
    [ELECTS, rolling('0%', 1), false],
    [ELECTS, { type: 'RollingUpdate' }, true],
    [{}, rolling(1, 0), false],
  ])("under %j is a patch's %j, by which the sidecar goes", (sidecar, strategy, follows) => {
    const { spec } = patched({ sidecar }, JsonPatch.replace('/spec/strategy', strategy)).workload();
    expect(spec.strategy).toEqual(strategy);
    expect(configOf(spec.template).workload?.follows).toBe(follows);
  });

  test('of a StatefulSet stays, and none of its pods follows', () => {
    const { spec } = sharded({ kind: 'StatefulSet', sidecar: ELECTS }).workload();
    expect(spec.strategy).toBeUndefined();
    expect(configOf(spec.template).workload).toMatchObject({ kind: 'StatefulSet', follows: false });
  });

  test.each([
    [{}, rolling(0, 1), false],
    [ELECTS, rolling(1, 0), true],
  ])('of a ShardedController under %j', (sidecar, expected, follows) => {
    const controller = { replicas: 3, minReady: Duration.minutes(1) };
    const { get } = paas({ ring: { sidecar }, controller });
    const { spec } = get('Deployment', 'paas');
    expect(spec).toMatchObject({ replicas: 3, strategy: expected });
    expect(configOf(spec.template)).toMatchObject({
      container: 'controller',
      workload: { follows, minReadySeconds: 60 },
    });
    expect(get('ControllerRing', 'paas').spec.members.workloads).toEqual([{ kind: 'Deployment', name: 'paas' }]);
  });

  describe.each([
    ['28', plus28],
    ['33', plus33 as unknown as typeof plus28],
  ])('of a Deployment of cdk8s-plus %s that elects', (_, { Deployment, DeploymentStrategy, PercentOrAbsolute }) => {
    test.each([
      ['its default', undefined, rolling(1, 0)],
      ['Recreate', DeploymentStrategy.recreate(), RECREATE],
      [
        'maxUnavailable',
        DeploymentStrategy.rollingUpdate({ maxUnavailable: PercentOrAbsolute.absolute(1) }),
        rolling(1, 1),
      ],
      [
        'a percentage',
        DeploymentStrategy.rollingUpdate({ maxUnavailable: PercentOrAbsolute.percent(50) }),
        rolling(1, '50%'),
      ],
    ])('with %s', (_, strategy, expected) => {
      const { chart, ring, workload } = vendor({ sidecar: ELECTS });
      const metadata = { name: 'own', namespace: 'vendor' };
      ring.addMember(new Deployment(chart, 'Own', { metadata, containers: [{ image: 'a' }], strategy }));
      expect(workload('own').spec.strategy).toEqual(expected);
    });
  });
});

describe('the count of replicas', () => {
  const places = ({ all, workload }: ReturnType<typeof sharded>) => ({
    ring: all('ControllerRing')[0].spec.members.workloads?.[0].replicas,
    workload: workload().spec.replicas,
  });
  const three = { spec: { replicas: 1 }, member: { replicas: 3 } };

  test.each<[string, Parts, object]>([
    ['goes into the ring, if the controller does not elect', three, { ring: 3 }],
    ['of a StatefulSet does too', { ...three, kind: 'StatefulSet' }, { ring: 3 }],
    [
      'stays in the workload, if the controller elects',
      { ...three, sidecar: ELECTS, container: { args: ['--leader-elect'] } },
      { workload: 3 },
    ],
    ['goes into the ring, if only the ring says that it elects', { ...three, sidecar: ELECTS }, { ring: 3 }],
    ['stays if it is 1', { member: { replicas: 1 } }, { workload: 1 }],
    ['stays if it is 0', { member: { replicas: 0 } }, { workload: 0 }],
    ["stays if it is the chart's own", { spec: { replicas: 2 } }, { workload: 2 }],
    ['stays in a label ring', { ...three, sidecar: null }, { workload: 3 }],
  ])('%s', (_, parts, expected) => expect(places(sharded(parts))).toEqual(expected));

  test.each([
    [5, { ring: 5 }],
    [0, { workload: 0 }],
  ])("is a patch's %d", (replicas, expected) => {
    expect(places(patched(three, JsonPatch.replace('/spec/replicas', replicas)))).toEqual(expected);
  });
});

test('the ring and the sidecar go by the workload as it is patched', () => {
  const selector = {
    matchLabels: { app: 'operator' },
    matchExpressions: [
      { key: 'tier', operator: 'In', values: ['a', 'b'] },
      { key: 'track', operator: 'NotIn', values: ['canary'] },
      { key: 'example.com/owner', operator: 'Exists' },
      { key: 'job', operator: 'DoesNotExist' },
    ],
  };
  const { all, workload } = patched(
    {},
    JsonPatch.replace('/metadata/name', 'renamed'),
    JsonPatch.replace('/spec/selector', selector),
    JsonPatch.add('/spec/minReadySeconds', 20),
    JsonPatch.replace('/spec/template/spec/containers/0/name', 'main'),
  );
  const config = configOf(workload('renamed').spec.template);
  expect(config.container).toBe('main');
  expect(config.workload).toEqual({
    kind: 'Deployment',
    name: 'renamed',
    selector: 'app=operator,tier in (a,b),track notin (canary),example.com/owner,!job',
    follows: false,
    minReadySeconds: 20,
  });
  const labels = { app: 'operator', tier: 'b', 'example.com/owner': 'me' };
  expect(matchesSelector(parseSelector(config.workload!.selector), labels)).toBe(true);
  expect(all('ControllerRing')[0].spec.members.workloads).toEqual([{ kind: 'Deployment', name: 'renamed' }]);
});

test('the autoscaler scales in slowly in a sidecar ring, and at its own pace in a label ring', () => {
  const behavior = (sidecar?: object) =>
    paas({ ring: { sidecar }, controller: { autoscaling: { maxReplicas: 5 } } }).get('HorizontalPodAutoscaler', 'paas')
      .spec.behavior;
  expect(behavior({})).toEqual({
    scaleDown: { stabilizationWindowSeconds: 1800, policies: [{ type: 'Pods', value: 1, periodSeconds: 600 }] },
  });
  expect(behavior()).toBeUndefined();
});
