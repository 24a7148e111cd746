import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Testing } from 'cdk8s';
import { dump, load } from 'js-yaml';
import { ControllerRing, Sharder } from '../../../src';
import { COSTLY_FILES } from '../../support/costly-files';
import { scratchFile } from '../../support/scratch';
import { expectRefusal } from '../refusal';

const CLEAN = readFileSync(join(__dirname, 'fixtures/ring.yaml'), 'utf8');
const ring: any = load(CLEAN);
const OTHER = CLEAN.replace('name: website', 'name: blog');
const edited = (from: string, to: string) => CLEAN.replace(from, to);

function read(content: string | Buffer, props: object = {}) {
  const chart = Testing.chart();
  const sharder = Sharder.fromAttributes(chart, 'Sharder', { namespace: 'sharding-system' });
  ControllerRing.fromManifest(chart, 'Ring', { sharder, path: scratchFile('ring.yaml', content), ...props });
  return Testing.synth(chart);
}
const ringIn = (objects: any[]) => objects.find(({ kind }) => kind === 'ControllerRing');

test("a ring keeps its spec, with no sharding added, and the sharder's role follows from it", () => {
  const objects = read(CLEAN);
  expect(ringIn(objects).spec).toEqual(ring.spec);
  expect(ringIn(objects).metadata).toMatchObject(ring.metadata);
  expect(objects[0].rules.map(({ apiGroups, resources }: any) => `${resources}.${apiGroups}`)).toEqual([
    'websites.web.example.com',
    'deployments.apps',
    'configmaps.',
    // It names no members, so its shards' Leases can be anywhere.
    'leases.coordination.k8s.io',
    ...Array(2).fill('mutatingwebhookconfigurations.admissionregistration.k8s.io'),
  ]);
});

const fromKubectl = {
  ...ring,
  metadata: {
    ...ring.metadata,
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(ring) },
    creationTimestamp: new Date(0),
    generation: 3,
    resourceVersion: '17',
    uid: 'a-b',
    managedFields: [{ manager: 'kubectl', fieldsV1: { 'f:spec': {} } }],
  },
  status: { shards: 3, availableShards: 3 },
};

test.each([
  ['a byte-order mark and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['comments', `# Ours\n${CLEAN.replaceAll('\n', ' # note\n')}`],
  ['other documents', `---\napiVersion: v1\nkind: Namespace\n---\n---\n\ufeff${CLEAN}---\n`],
  ['JSON', JSON.stringify(ring, undefined, '\t')],
  ["kubectl's output", dump(fromKubectl)],
  ['a List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [fromKubectl], metadata: {} })],
  ['empty fields', `${CLEAN}  sharding:\n  members:\nstatus:\n`],
  ['a merge key', edited('- group: apps', '- <<: { group: apps }')],
])('a file with %s gives the same manifests', (_, content) => {
  expect(read(content)).toEqual(read(CLEAN));
});

test('a file in Latin-1 is refused, and its text is not read as another', () => {
  const annotated = edited('  labels:', '  annotations: { owner: café }\n  labels:');
  expect(ringIn(read(annotated)).metadata.annotations.owner).toBe('café');
  expect(() => read(Buffer.from(annotated, 'latin1'))).toThrow(/ring.yaml, the file is not valid UTF-8, .*Latin-1/);
});

test('a label that looks like a date stays text', () => {
  expect(ringIn(read(edited('project', '2024-01-01'))).spec.namespaceSelector.matchLabels.role).toBe('2024-01-01');
});

test('one of several rings is taken by name', () => {
  expect(read(`${OTHER}---\n${CLEAN}`, { name: 'website' })).toEqual(read(CLEAN));
});

test('members in the file get their roles, and reading our own output changes nothing', () => {
  const objects = read(`${CLEAN}  members: { namespace: web, serviceAccountNames: [helm] }\n  sharding: {}\n`);
  expect(objects.findLast(({ kind }) => kind === 'RoleBinding').subjects).toMatchObject([
    { namespace: 'web', name: 'helm' },
  ]);
  expect(read(objects.map((object) => dump(object)).join('---\n'))).toEqual(objects);
});

test("the file's own sync options are added to ours", () => {
  const annotations = '  annotations: { argocd.argoproj.io/sync-options: "Prune=confirm, Replace=true" }\n';
  expect(ringIn(read(edited('  labels:', `${annotations}  labels:`))).metadata.annotations).toMatchObject({
    'argocd.argoproj.io/sync-options': 'Prune=confirm,Delete=false,SkipDryRunOnMissingResource=true,Replace=true',
  });
});

const DEPLOYMENTS = 'use {group: "apps", resource: "deployments"}';

test.each([
  ['resources[0].controledResources', 'use controlledResources', edited('controlled', 'controled')],
  ['namespaceSelector.matchlabels', 'use matchLabels', edited('matchLabels', 'matchlabels')],
  ['spec.sharding.settle', 'use one of key, placement', `${CLEAN}  sharding: { settle: 3 }`],
  ['metadata.lables', 'use labels', edited('labels', 'lables')],
  ['resource: "Deployment"', DEPLOYMENTS, edited('deployments', 'Deployment')],
  ['resource: "deployment"', DEPLOYMENTS, edited('deployments', 'deployment')],
  ['resource: "deployments.apps"', DEPLOYMENTS, edited('deployments', 'deployments.apps')],
  ['group: "apps/v1"', DEPLOYMENTS, edited('group: apps', 'group: apps/v1')],
  ['group: "extensions"', DEPLOYMENTS, edited('group: apps', 'group: extensions')],
  ['group: "v1"', 'use {group: "", resource: "configmaps"}', edited("''", 'v1')],
  ['group: "core"', 'use {group: "", resource: "configmaps"}', edited("''", 'core')],
  ['resource: "Policy"', 'resource: "policies"', edited('websites', 'Policy')],
  ['resource: "cm"', 'kubectl api-resources', edited('configmaps', 'cm')],
  ['matchLabels.role is true', 'put it in quotes', edited('project', 'true')],
  ['kind is "ControlerRing"', '"ControllerRing"', edited('ControllerRing', 'ControlerRing')],
  ['apiVersion is "sharding.timebertt.dev/v1"', 'v1alpha1', edited('v1alpha1', 'v1')],
  ['spec.sharding.quietSeconds is 3', 'spec.sharding.key', `${CLEAN}  sharding: { key: Object, quietSeconds: 3 }`],
  ['spec.resources has nodes', 'key: Object', `${edited('configmaps', 'nodes')}  sharding: {}`],
  ['line 4', 'not valid YAML', edited('  name', '\tname')],
  ['line 4 has a no-break space', 'replace it', edited('  name', '\u00a0 name')],
  ['quietSeconds is "3"', 'leave the quotes out', `${CLEAN}  sharding: { quietSeconds: "3" }`],
  ['line 2 is a comment', 'remove it', JSON.stringify(ring).replace('{', '{\n  // Ours\n')],
  ['there is no ring', 'kind ControllerRing', ''],
  ['there are 2 rings', 'set name to one of "website", "blog"', `${CLEAN}---\n${OTHER}`],
  ['"website" is there twice', 'keep one', `${CLEAN}---\n${CLEAN}`],
])('a file is refused: %s, %s', (value, fix, content) => {
  expectRefusal(() => read(content), 'test/Ring', value, fix);
});

test.each([
  ['in missing.yaml, nothing can be read (ENOENT)', 'give the path', { path: 'missing.yaml' }],
  ['no ring is called "blog"', 'one of "website"', { name: 'blog' }],
])('its props are refused: %s', (value, fix, props) => {
  expectRefusal(() => read(CLEAN, props), 'test/Ring', value, fix);
});

test.each([
  ...COSTLY_FILES,
  ['too many bytes', 'larger than the limit of 16 MiB', CLEAN.padEnd(16 * 2 ** 20 + 1)],
  ['a huge ring', 'limit of 20,000 values', JSON.stringify({ ...ring, spec: { resources: Array(20_000).fill(1) } })],
])('a file with %s is refused: %s', (_, cause, content) => {
  expect(() => read(content)).toThrow(cause);
});

test('of thousands of bad values, the first few are named', () => {
  const content = JSON.stringify({ ...ring, spec: { resources: Array(5000).fill(1) } });
  expect(() => read(content)).toThrow(/resources\[19\] is 1: [^;]*; and 4980 more$/);
});
