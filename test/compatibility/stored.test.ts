/**
 * The second promise: what users stored with a release opens whole. This file has the rings and the sharder's config.
 * The upgrade tests beside it have the labels, the annotations and the certificate, which only a running release writes.
 */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { RING_RESOURCE, ringSpec } from '../../src/api/ring/schema';
import { readConfig } from '../../src/sharder/config';
import { cluster, onCluster } from '../e2e/support/suite';
import { eventually } from '../support/eventually';
import { DIST } from '../support/install';
import { manifestsIn } from '../support/manifests';
import { RELEASES, abbreviated, buildRelease, runIn } from '../support/releases';
import { scratchFile } from '../support/scratch';

const CRDS = '0000-crds.k8s.yaml';
const PRINT_CONFIG_SCHEMA =
  "JSON.stringify(require('./src/api/sharder-config').sharderConfig.toJSONSchema({ io: 'input' }))";

/** The fields of a schema that none of the values sets. */
function unsetFields(schema: any, values: any[], path = ''): string[] {
  if (values.length === 0) return [path];
  if (schema.items) return unsetFields(schema.items, values.flat(), path);
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const set = values.map((value) => value[name]).filter((value) => value !== undefined);
    return unsetFields(field, set, `${path}.${name}`);
  });
}

for (const commit of Object.values(RELEASES).map(abbreviated)) {
  onCluster(`what was stored with ${commit}`, () => {
    const { rings, config } = load(readFileSync(join(__dirname, `stored/${commit}.yaml`), 'utf8')) as any;
    const apiVersion = `${RING_RESOURCE.group}/v1alpha1`;
    const items = Object.entries(rings).map(([name, spec]) => ({
      apiVersion,
      kind: 'ControllerRing',
      metadata: { name },
      spec,
    }));
    const kubectl = (...args: string[]) =>
      cluster.kubectl([...args, '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    let release: string;
    beforeAll(() => void (release = buildRelease(commit)));

    test("the samples set every field of the release's ring and config", () => {
      const crds: any[] = manifestsIn(join(release, 'dist'))[CRDS];
      const [{ schema }] = crds.find(({ spec }) => spec.names.kind === 'ControllerRing').spec.versions;
      expect(unsetFields(schema.openAPIV3Schema.properties.spec, Object.values(rings))).toEqual([]);
      expect(unsetFields(JSON.parse(runIn(release, ['-p', '-e', PRINT_CONFIG_SCHEMA])), [config])).toEqual([]);
    });

    test("the sharder's config is read as it was written", () => {
      expect(readConfig(scratchFile('config.json', JSON.stringify(config)))).toEqual(config);
    });

    test("under today's CRD the rings are served and parsed whole, and can be restored from a backup", async () => {
      const storedSpecs = async () => {
        const stored = await cluster.client.list<any>(RING_RESOURCE);
        return Object.fromEntries(stored.map(({ metadata, spec }) => [metadata.name, ringSpec.parse(spec)]));
      };
      await cluster.kubectl(['apply', '-f', join(release, 'dist', CRDS)]);
      await eventually(() => kubectl('apply'));
      await cluster.kubectl(['apply', '-f', join(DIST, CRDS)]);
      // So that it serves them by the new schema, which it otherwise takes up a moment later.
      await cluster.controlPlane.killApiServer();
      await cluster.controlPlane.startApiServer();
      expect(await eventually(storedSpecs)).toEqual(rings);

      // An update is excused the rules that it broke before, and a create is not.
      await kubectl('delete');
      await kubectl('create');
      expect(await storedSpecs()).toEqual(rings);
    });
  });
}
