import { APP, objectsIn, objectsUnder } from '../constructs/output/objects';
import { HELM_FORMAT, HELM_VERSIONS, cdk8sSynth, helm } from '../support/cdk8s';

let expected: any[];
let folder: string;

beforeAll(async () => {
  expected = objectsUnder((await cdk8sSynth(APP)).folder);
  expect(JSON.stringify(expected)).toContain('{{ $labels.controllerring }}');
  const output = await cdk8sSynth(APP, HELM_FORMAT);
  expect(output.stderr).not.toContain('warning');
  folder = output.folder;
});

test.each(HELM_VERSIONS)('a chart renders under Helm %d, with the alerts and the dashboard intact', async (major) => {
  expect(objectsIn((await helm(major, 'template', 'paas', folder, '--include-crds')).stdout)).toEqual(expected);
  await helm(major, 'lint', folder);
});
