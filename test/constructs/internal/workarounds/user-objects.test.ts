/** These fail if cdk8s changes what the workaround relies on. */
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ApiObject, App, Chart, JsonPatch, YamlOutputType } from 'cdk8s';
import { load } from 'js-yaml';
import { afterRender, prependJsonPatch } from '../../../../src/constructs/internal/workarounds/user-objects';
import { scratchFolder } from '../../../support/scratch';

test.each(['FILE_PER_APP', 'FILE_PER_CHART', 'FILE_PER_RESOURCE', 'FOLDER_PER_CHART_FILE_PER_RESOURCE'] as const)(
  "with %s, our patch comes before the user's and our edit after it",
  (type) => {
    const app = new App({ outdir: scratchFolder(), yamlOutputType: YamlOutputType[type] });
    const object = new ApiObject(new Chart(app, 'chart'), 'Object', { apiVersion: 'v1', kind: 'Any', steps: [] });
    object.addJsonPatch(JsonPatch.add('/steps/-', 'user'));
    afterRender(object, (manifest: any) => manifest.steps.push('edit'));
    prependJsonPatch(object, JsonPatch.add('/steps/-', 'patch'));
    app.synth();

    const file = readdirSync(app.outdir, { recursive: true, encoding: 'utf8' }).find((name) => name.endsWith('.yaml'));
    expect(load(readFileSync(join(app.outdir, file!), 'utf8'))).toMatchObject({ steps: ['patch', 'user', 'edit'] });
  },
);
