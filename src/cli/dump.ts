/** Surveys a ring from what `kubectl get -o yaml` or `-o json` printed. */
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import * as z from 'zod';
import { readDocuments } from '../api/documents';
import { NAMESPACE_NAME_LABEL } from '../api/labels';
import { ringName } from '../api/names';
import { type GroupResource, RING_RESOURCE, resourceId } from '../api/ring';
import { quote, validate } from '../api/validation';
import { messageOf } from '../kube/errors';
import { groupOf, keyOf } from '../kube/resource';
import { type Described, Survey, parseRing } from './survey';
import { note } from './terminal';

/** Read as text, as somebody who edits the file will write a weight without quotes. */
const scalar = z.union([z.string(), z.number(), z.boolean()], 'use text').transform(String);
const texts = z
  .record(
    z.string(),
    scalar.nullable().transform((value) => value ?? ''),
  )
  .nullish();

const dumped = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z
    .object({ name: scalar, namespace: scalar.optional(), labels: texts, annotations: texts })
    .transform(({ labels, annotations, ...ref }) => ({ ...ref, labels: labels ?? {}, annotations: annotations ?? {} })),
  spec: z.unknown().optional(),
});

type Dumped = z.output<typeof dumped>;

const leaseSpec = z.object({ holderIdentity: z.string().optional() }).optional().catch(undefined);

async function readObjects(file: string): Promise<Dumped[]> {
  const source = file === '-' ? 'standard input' : file;
  try {
    const documents = readDocuments(await (file === '-' ? buffer(process.stdin) : readFile(file)));
    if (documents.length === 0) throw new Error('it holds no objects');
    return documents.map((document, index) => {
      const { data, error } = dumped.safeParse(document);
      // Not `validate`, which would quote the values: these may be Secrets.
      if (error)
        throw new Error(
          `object ${index + 1} has no proper ${error.issues[0]?.path.slice(0, 2).join('.') || 'content'}`,
        );
      return data;
    });
  } catch (error) {
    const advice = 'give the output of kubectl get -o yaml or -o json';
    throw new Error(`cannot read ${source}: ${messageOf(error)}: ${advice}`, { cause: error });
  }
}

/** A file does not say which resource a kind is served as, so this goes by the rules of English. */
function isOfResource({ apiVersion, kind }: Dumped, { group, resource }: GroupResource): boolean {
  const singular = kind.toLowerCase();
  const plurals = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies')];
  return groupOf(apiVersion) === group && plurals.includes(resource);
}

const NAMESPACES = { group: '', resource: 'namespaces' };
const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };

export async function surveyFiles(files: readonly string[], name: string, sharderNamespace: string): Promise<Survey> {
  validate(ringName, name, 'ring');
  const unique = new Map<string, Dumped>();
  for (const file of files) {
    for (const object of await readObjects(file)) {
      unique.set(`${groupOf(object.apiVersion)}/${object.kind}/${keyOf(object.metadata)}`, object);
    }
  }
  const objects = [...unique.values()];
  const all = (resource: GroupResource) => objects.filter((object) => isOfResource(object, resource));

  const rings = all(RING_RESOURCE);
  const stored = rings.find(({ metadata }) => metadata.name === name);
  if (!stored && rings.length > 0) {
    throw new Error(
      `the input has no ring ${name}: use one of ${rings.map(({ metadata }) => metadata.name).join(', ')}`,
    );
  }
  if (!stored) note(`The input has no ControllerRing, so every namespaced object in it counts as a main object.`);
  const ring = parseRing(
    stored ?? { metadata: { name }, spec: { resources: [LEASES], sharding: {} } },
    sharderNamespace,
  );
  const work = stored
    ? ring.spec.resources.flatMap((resource) => {
        if (all(resource).length === 0) note(`warning: the input has no ${resourceId(resource)}, so none are counted`);
        return all(resource);
      })
    : objects.filter((object) => object.metadata.namespace && !isOfResource(object, LEASES));
  const used = new Set([...work, ...rings, ...all(NAMESPACES), ...all(LEASES)]);
  const ignored = new Set(objects.filter((object) => !used.has(object)).map(({ kind }) => quote(kind)));
  if (ignored.size > 0) note(`These kinds are not main resources, and weigh nothing: ${[...ignored].join(', ')}.`);

  const namespaces = namespacesOf(all(NAMESPACES), work);
  if (ring.spec.namespaceSelector && namespaces.length > all(NAMESPACES).length) {
    note("warning: the input lacks Namespaces, so the ring's selector sees no labels on them; add them to kubectl get");
  }
  const leases = all(LEASES).map(({ metadata, spec }) => ({ metadata, spec: leaseSpec.parse(spec) }));
  const survey = new Survey(ring, leases, namespaces);
  for (const { metadata } of work) survey.count(metadata, true);
  if (survey.namespaces.size > 0) return survey;
  throw new Error('the input has no namespace that the ring covers: use kubectl get namespaces,RESOURCE -A -o json');
}

/** Those that the input has, and those that its objects are in. Sorted, so that the order of the input is no matter. */
function namespacesOf(listed: readonly Dumped[], objects: readonly Dumped[]): Described[] {
  const byName = new Map<string, Described>();
  for (const { metadata } of objects)
    if (metadata.namespace) byName.set(metadata.namespace, { name: metadata.namespace });
  for (const { metadata } of listed) byName.set(metadata.name, metadata);
  return [...byName.values()]
    .map((namespace) => ({ ...namespace, labels: { ...namespace.labels, [NAMESPACE_NAME_LABEL]: namespace.name } }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
