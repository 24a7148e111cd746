/** These fail if cdk8s changes what the workaround relies on. */
import { readdirSync } from 'node:fs';
import { ApiObject, App, Chart } from 'cdk8s';
import { Construct } from 'constructs';
import {
  addInferredChartDependencies,
  beforeSynth,
} from '../../../../src/constructs/internal/workarounds/before-synth';
import { scratchFolder } from '../../../support/scratch';

function addChart(scope: Construct, name: string) {
  const chart = new Chart(scope, name, { disableResourceNameHashes: true });
  return { chart, object: new ApiObject(chart, 'Object', { apiVersion: 'v1', kind: 'Secret', metadata: { name } }) };
}

describe('a dependency that is added in the hook', () => {
  function firstAfterSecond() {
    const app = new App({ outdir: scratchFolder() });
    const [first, second] = [addChart(app, 'first'), addChart(app, 'second')];
    beforeSynth(app, () => first.chart.addDependency(second.chart));
    return app;
  }

  test('orders and numbers the files of synth', () => {
    const app = firstAfterSecond();
    app.synth();
    expect(readdirSync(app.outdir)).toEqual(['0000-second.k8s.yaml', '0001-first.k8s.yaml']);
  });

  test('orders the text of synthYaml', () => {
    expect(
      firstAfterSecond()
        .synthYaml()
        .match(/(?<=name: )\w+/g),
    ).toEqual(['second', 'first']);
  });
});

test('the inferred dependencies between charts are the ones that cdk8s adds, in the same order', () => {
  function dependenciesAfter(infer: (app: App) => unknown) {
    const app = new App();
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((name) => addChart(app, name));
    const nested = addChart(a.chart, 'nested');
    addChart(new Construct(b.chart, 'Group'), 'indirect');
    a.object.addDependency(b.object);
    nested.object.addDependency(d.chart);
    new Construct(c.chart, 'Plain').node.addDependency(d.object, c.object);
    infer(app);
    const charts = app.node.findAll().filter(Chart.isChart);
    return charts.flatMap(({ node }) => node.dependencies.map((other) => `${node.path} > ${other.node.path}`));
  }
  const ours = dependenciesAfter(addInferredChartDependencies);
  expect(ours).toEqual(['a > a/nested', 'a > b', 'a/nested > d', 'c > d']);
  expect(ours).toEqual(dependenciesAfter((app) => app.synthYaml()));
});
