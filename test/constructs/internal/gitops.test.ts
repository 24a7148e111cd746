import { readdirSync } from 'node:fs';
import { App, Chart, Testing } from 'cdk8s';
import { ApiResource, Deployment, EnvValue } from 'cdk8s-plus-28';
import { Construct } from 'constructs';
import { loadAll } from 'js-yaml';
import { Code, ControllerRing, ControllerRingCrd, ShardedController, Sharder, WebhookCertificate } from '../../../src';
import { scratchFolder } from '../../support/scratch';
import { APPS, paas } from '../paas';
import { expectRefusal } from '../refusal';

const code = Code.fromImage('example.com/any:1');
const resources = [{ resource: APPS }];

/** Every optional object that there is. */
function everything(scope: Construct, id: string) {
  const certificate = WebhookCertificate.fromCertManager();
  const extras = { certificate, networkPolicy: {}, confineToLabels: true, monitoring: {} };
  const sharder = new Sharder(scope, `${id}1`, extras);
  const ring = new ControllerRing(scope, `${id}2`, { sharder, name: 'paas', resources });
  const permissions = [undefined, 'web'].map((namespace) => ({
    resources: [ApiResource.PODS],
    verbs: ['get'],
    namespace,
  }));
  const options = { namespace: 'web', autoscaling: { maxReplicas: 3 }, monitoring: {}, permissions };
  new ShardedController(scope, `${id}3`, { ring, code, ...options });
  ring.grantMembership({ namespace: 'web', name: 'helm' });
  return Testing.synth(Chart.of(scope));
}

const objects = everything(Testing.chart(), 'A');
const annotation = ({ metadata }: any, key: string): string => metadata.annotations?.[key] ?? '';
const kindsWith = (key: string, part: string) =>
  [...new Set(objects.filter((object) => annotation(object, key).includes(part)).map(({ kind }) => kind))].sort();
const OPTIONS = 'argocd.argoproj.io/sync-options';

test('nothing changes when the constructs move in the tree', () => {
  expect(everything(new Construct(new Chart(new App(), 'elsewhere'), 'Deeper'), 'B')).toEqual(objects);
});

test('Argo CD goes from foundations over the sharder and the ring to the controller', () => {
  const waves: Record<string, string[]> = {};
  for (const object of objects) {
    (waves[annotation(object, 'argocd.argoproj.io/sync-wave')] ??= []).push(`${object.kind}/${object.metadata.name}`);
  }
  expect(waves).toEqual({
    '-1': [
      'Namespace/sharding-system',
      'CustomResourceDefinition/controllerrings.sharding.timebertt.dev',
      'Namespace/web',
    ],
    '': expect.arrayContaining(['Deployment/sharder', 'Certificate/sharder-webhook']),
    '1': ['ControllerRing/paas'],
    '2': ['Deployment/paas', 'PodDisruptionBudget/paas', 'HorizontalPodAutoscaler/paas'],
  });
});

test('its dry run skips every kind whose CRD may be missing', () => {
  const custom = objects.filter(({ apiVersion }) => /\..*\//.test(apiVersion) && !apiVersion.includes('.k8s.io/'));
  expect(kindsWith(OPTIONS, 'SkipDryRunOnMissingResource=true')).toEqual(
    [...new Set(custom.map(({ kind }) => kind))].sort(),
  );
});

test('neither tool prunes a Namespace, the CRD or a ring', () => {
  const kept = ['ControllerRing', 'CustomResourceDefinition', 'Namespace'];
  expect(kindsWith(OPTIONS, 'Prune=false,Delete=false')).toEqual(kept);
  expect(kindsWith('kustomize.toolkit.fluxcd.io/prune', 'disabled')).toEqual(kept);
});

test('what old pods mount is pruned only after the rollout', () => {
  const immutable = objects.filter((object) => object.immutable);
  expect(immutable.length).toBeGreaterThan(1);
  expect(objects.filter((object) => annotation(object, OPTIONS) === 'PruneLast=true')).toEqual(immutable);
});

test('nothing holds up an uninstall, is written by the runtime too, or would be substituted by Flux', () => {
  expect(objects.filter(({ metadata, status }) => metadata.finalizers ?? status)).toEqual([]);
  expect(objects.filter(({ kind }) => /^(Secret|Lease|.*WebhookConfiguration)$/.test(kind))).toEqual([]);
  expect(JSON.stringify(objects)).not.toContain('${');
});

describe('the order', () => {
  function files(ids: string[], build: (charts: Record<string, Chart>) => void) {
    const app = new App({ outdir: scratchFolder() });
    const chart = (id: string) => new Chart(app, id, { namespace: id, disableResourceNameHashes: true });
    build(Object.fromEntries(ids.map((id) => [id, chart(id)])));
    app.synth();
    return readdirSync(app.outdir).map((name) => /^\d{4}-(\w+)/.exec(name)?.[1]);
  }
  function addRing(chart: Chart, sharder: Sharder, controllerChart = chart) {
    const ring = new ControllerRing(chart, 'Ring', { sharder, name: chart.node.id, resources });
    new ShardedController(controllerChart, 'Controller', { ring, code });
  }

  test('of files follows what needs what, however the charts were made', () => {
    const order = files(['pods', 'b', 'a', 'system', 'crds'], ({ pods, a, b, system, crds }) => {
      const sharder = new Sharder(system, 'Sharder', { code, createCrd: false });
      addRing(a, sharder, pods);
      addRing(b, sharder);
      new ControllerRingCrd(crds, 'Crd');
    });
    expect(order).toEqual(['crds', 'system', 'a', 'pods', 'b']);
  });

  test("holds when the app's own dependencies shift a chart", () => {
    const order = files(['system', 'a', 'b', 'last'], ({ system, a, b, last }) => {
      const sharder = new Sharder(system, 'Sharder', { code });
      for (const chart of [a, b]) addRing(chart, sharder);
      new Construct(last, 'Any').node.addDependency(a.node.findChild('Ring'));
    });
    expect(order).toEqual(['system', 'b', 'a', 'last']);
  });

  test("is no cycle when a controller is in the sharder's chart", () => {
    const order = files(['a', 'system'], ({ a, system }) => addRing(a, new Sharder(system, 'S', { code }), system));
    expect(order).toEqual(['system', 'a']);
  });

  test('costs one dependency between charts, not one for each ring', () => {
    files(['system', 'a', 'b', 'c'], ({ system, ...teams }) => {
      const sharder = new Sharder(system, 'Sharder', { code });
      for (const chart of Object.values(teams)) addRing(chart, sharder);
      system.toJson();
      expect(Object.values(teams).map(({ node }) => node.dependencies.length)).toEqual([1, 0, 0]);
    });
  });

  test("of objects holds when the app's own dependencies shift a construct", () => {
    const { chart, ring, code } = paas();
    new ShardedController(chart, 'Canary', { ring, code, name: 'canary' });
    new Deployment(chart, 'Last', { containers: [{ image: 'a' }] }).node.addDependency(
      chart.node.findChild('Controller'),
    );
    const kinds = Testing.synth(chart).map(({ kind }) => kind);
    expect(kinds.indexOf('Namespace')).toBeLessThan(kinds.indexOf('ServiceAccount'));
  });

  test('of objects puts a Namespace first, also one that is shared or is made later', () => {
    const { chart, ring } = paas();
    new ShardedController(chart, 'Canary', { ring, code, name: 'canary' });
    ring.grantMembership({ namespace: 'paas-system', name: 'helm' });
    const relevant = Testing.synth(chart).filter(({ kind, metadata }) => kind === 'Namespace' || metadata.namespace);
    expect(relevant[0].kind).toBe('Namespace');
  });
});

describe('text', () => {
  const NUMERIC = ['0o12', '0O12', '-0o7', '0X1F', '0B1', '1e_3', '1e3_', '0_x1', '010', 'no', '2001-01-01'];

  test('that Kubernetes would read as something else is quoted wherever it is', () => {
    const { app, chart, ring } = paas({
      sharder: { namespace: '0o7' },
      ring: { name: '0o12', namespaceSelector: { matchLabels: { tier: '0X1F' } } },
      controller: { args: NUMERIC, env: { MODE: EnvValue.fromValue('0o12') } },
    });
    ring.grantMembership({ namespace: 'paas-system', name: '0o1' });
    ring.addMember(new Deployment(chart, 'Own', { containers: [{ image: 'a' }] }));
    const yaml = app.synthYaml();

    for (const text of NUMERIC) expect(yaml).toContain(`- "${text}"\n`);
    expect(yaml).not.toMatch(/[:-] 0[oX]\w+$/m);
    expect(JSON.parse(JSON.stringify(app.charts.flatMap((each) => each.toJson())))).toEqual(loadAll(yaml));
  });

  test.each([
    ['the key "0o12"', 'start it with a letter', { podLabels: { '0o12': 'a' } }],
    ['U+2028', 'remove it', { args: ['a\u2028b'] }],
  ])('that cannot be quoted is refused: %s', (value, fix, controller) => {
    expectRefusal(() => paas({ controller }).all(), 'paas/Controller/Deployment', value, fix);
  });
});
