/** Every way in which cdk8s can write an app holds every object. */
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { App, Chart, YamlOutputType } from 'cdk8s';
import { Code, ControllerRing, ShardedController, Sharder } from '../../../src';
import { cdk8sSynth } from '../../support/cdk8s';
import { scratchFile, scratchFolder } from '../../support/scratch';
import { APPS, bundleOf, paas } from '../paas';
import { warningsOf } from '../refusal';
import { synthesize } from './app';
import { APP, objectsIn, objectsUnder } from './objects';

const written = (yamlOutputType?: YamlOutputType) =>
  objectsUnder(synthesize({ outdir: scratchFolder(), yamlOutputType }));
const expected = written();

test('one file for the app', () => expect(written(YamlOutputType.FILE_PER_APP)).toEqual(expected));

test.each(['FILE_PER_RESOURCE', 'FOLDER_PER_CHART_FILE_PER_RESOURCE'] as const)('%s', (type) => {
  const text = JSON.stringify(written(YamlOutputType[type]));
  // Roles that differ only in their namespace get that in their names.
  expect(JSON.parse(text.replace(/(sharding:controller:paas-system:paas):[\w-]+/g, '$1'))).toEqual(expected);
});

test('standard output', async () => {
  expect(objectsIn((await cdk8sSynth(APP, ['--stdout'])).stdout)).toEqual(expected);
});

test.each([YamlOutputType.FILE_PER_RESOURCE, YamlOutputType.FOLDER_PER_CHART_FILE_PER_RESOURCE])(
  'in output type %d, two objects for one file fail the synth',
  (yamlOutputType) => {
    const { app, chart, sharder, code } = paas({ app: { yamlOutputType, outdir: scratchFolder() } });
    const ring = new ControllerRing(chart, 'Other', { sharder, name: 'other', resources: [{ resource: APPS }] });
    new ShardedController(chart, 'Twin', { ring, code, name: 'paas', namespace: 'other' });
    expect(() => app.synth()).toThrow(
      'paas/Twin/Deployment would overwrite paas/Controller/Deployment in the file Deployment.paas.k8s.yaml: rename one',
    );
  },
);

describe('a Helm chart', () => {
  function ownChart() {
    const chart = scratchFolder();
    scratchFile('Chart.yaml', 'name: own\n', chart);
    mkdirSync(join(chart, 'templates'));
    return { chart, outdir: join(chart, 'templates') };
  }

  test("without a ring has the CRD among its templates, where Helm upgrades it and a second App leaves it, and the user's Chart.yaml is left alone", () => {
    const { chart, outdir } = ownChart();
    const app = new App({ outdir });
    new Sharder(new Chart(app, 'sharder'), 'Sharder');
    app.synth();
    const subchart = join(chart, 'charts/cdk8s-controller-sharding');
    expect(readdirSync(subchart).sort()).toEqual(['Chart.yaml', 'templates']);
    expect(readdirSync(join(subchart, 'templates'))).toContain('controllerrings.sharding.timebertt.dev.yaml');
    paas({ app: { outdir }, sharder: { createCrd: false } }).app.synth();
    expect(readdirSync(join(subchart, 'templates'))).toContain('controllerrings.sharding.timebertt.dev.yaml');
    expect(readFileSync(join(chart, 'Chart.yaml'), 'utf8')).toBe('name: own\n');
  });

  test('that is too large for a release gets a warning with the fix', () => {
    const noise = createHash('shake256', { outputLength: 600 * 1024 })
      .update('seed')
      .digest('base64');
    const controller = { code: bundleOf(`console.log("${noise}")`) };
    const { app } = paas({
      app: { outdir: ownChart().outdir },
      sharder: { code: Code.fromBuiltInSharder() },
      controller,
    });
    expect(warningsOf(() => app.synth())).toEqual([
      expect.stringMatching(/about 1\d{3} KiB, .* 1024: use Code.fromImage/),
    ]);
  });
});
