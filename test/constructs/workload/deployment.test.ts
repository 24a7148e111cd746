import { Size } from 'cdk8s';
import { Cpu } from 'cdk8s-plus-28';
import { LogLevel, ShardedController } from '../../../src';
import { bundleOf, paas } from '../paas';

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
