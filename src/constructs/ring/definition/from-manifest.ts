/** Reads a ring from a YAML or JSON file. An error speaks of the file's own fields. */
import { readFileSync } from 'node:fs';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { readDocuments } from '../../../api/documents';
import { labelKey, labelValue, ringName } from '../../../api/names';
import { RING_RESOURCE, type RingSpec, ringSpec } from '../../../api/ring';
import { quote, validate } from '../../../api/validation';
import { refuse } from '../../internal/props';
import { type Wording, checkResource, checkRing } from './rules';
import type { RingDefinition } from './from-props';
import { nearest } from '../../internal/spelling';

const { kind: KIND, group: GROUP, version: VERSION } = RING_RESOURCE;

const ignored = (names: string) =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, z.unknown().optional()] as const));

const manifest = z.object({
  apiVersion: z.literal(`${GROUP}/${VERSION}`),
  kind: z.literal(KIND),
  metadata: z.object({
    name: ringName,
    labels: z.record(labelKey, labelValue).optional(),
    annotations: z.record(labelKey, z.string()).optional(),
    // What a cluster adds; and a namespace, which tools stamp on every object and a cluster drops.
    ...ignored(`namespace uid resourceVersion generation creationTimestamp deletionTimestamp selfLink
      deletionGracePeriodSeconds managedFields ownerReferences finalizers`),
  }),
  spec: ringSpec,
  status: z.unknown().optional(),
});

/** Left by the tool that applied the ring last. */
const TRACKING = [
  'kubectl.kubernetes.io/last-applied-configuration',
  'argocd.argoproj.io/tracking-id',
  'kustomize.toolkit.fluxcd.io/name',
  'kustomize.toolkit.fluxcd.io/namespace',
];

type Fields = Record<string, unknown>;
const isFields = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export function ringFromManifest(
  scope: IConstruct,
  path: string,
  name: string | undefined,
  sharderNamespace: string,
): RingDefinition {
  const prefix = `in ${path}, `;
  const words: Wording = {
    field: (field) => {
      if (field === 'controlledResources') return field;
      return field in ringSpec.shape ? `spec.${field}` : `spec.sharding.${field}`;
    },
    resource: ({ group, resource }) => `{group: ${quote(group)}, resource: ${quote(resource)}}`,
    namespaceKey: 'spec.sharding.key: Namespace',
    objectKey: 'spec.sharding.key: Object',
  };
  let ring: z.output<typeof manifest>;
  try {
    const found = tidy(manifest, pick(readDocuments(readBytes(path)).filter(isFields), name), '');
    for (const [where, given] of resourcesOf(found)) checkResource(scope, where, given, words);
    ring = validate(manifest, found);
    checkRing(scope, ring.spec, sharderNamespace, words);
  } catch (error) {
    const problem = (error as Error).message.replace(`${scope.node.path}: `, '');
    refuse(scope, prefix + withQuotingHints(problem));
  }
  const { metadata, spec } = ring;
  return { name: metadata.name, labels: own(metadata.labels), annotations: own(metadata.annotations), spec };
}

const withQuotingHints = (problem: string) =>
  problem
    .replace(/expected string, received (number|boolean)/g, 'put it in quotes')
    .replace(/(is "\d+"): use whole seconds/g, '$1: leave the quotes out');

const own = (entries: Record<string, string> = {}) =>
  Object.fromEntries(Object.entries(entries).filter(([key]) => !TRACKING.includes(key)));

function readBytes(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(`nothing can be read (${code}): give the path of a YAML or JSON file`, { cause: error });
  }
}

function pick(objects: readonly Fields[], name: string | undefined): Fields {
  // Either field will do, so that a mistake in the other is reported and the ring is not passed over.
  const rings = objects.filter(
    ({ kind, apiVersion }) => kind === KIND || (typeof apiVersion === 'string' && apiVersion.includes(GROUP)),
  );
  if (rings.length === 0) throw new Error(`there is no ring: it needs apiVersion ${GROUP}/${VERSION} and kind ${KIND}`);
  const nameOf = ({ metadata }: Fields) => (isFields(metadata) ? metadata.name : undefined);
  const [ring, other] = rings.filter((each) => name === undefined || nameOf(each) === name);
  const names = rings.map((each) => quote(nameOf(each))).join(', ');
  if (!ring) throw new Error(`no ring is called ${quote(name)}: set name to one of ${names}`);
  if (other && nameOf(other) === nameOf(ring)) throw new Error(`ring ${quote(nameOf(ring))} is there twice: keep one`);
  if (other) throw new Error(`there are ${rings.length} rings: set name to one of ${names}`);
  return ring;
}

/** Drops empty fields, as the API server does, and refuses unknown ones, which it would drop too. */
function tidy(schema: z.core.$ZodType, value: unknown, path: string): unknown {
  if (schema instanceof z.ZodOptional) return tidy(schema.unwrap(), value, path);
  if (schema instanceof z.ZodArray && Array.isArray(value)) {
    return value.map((item, index) => tidy(schema.element, item, `${path}[${index}]`));
  }
  if (!(schema instanceof z.ZodObject) || !isFields(value)) return value;

  const shape = new Map(Object.entries<z.core.$ZodType>(schema.shape));
  const tidied: Fields = {};
  for (const [key, field] of Object.entries(value)) {
    const where = path ? `${path}.${key}` : key;
    const fieldSchema = shape.get(key);
    if (!fieldSchema) {
      const known = [...shape.keys()];
      const fix = nearest(key, known) ?? `one of ${known.slice(0, 7).join(', ')}`;
      throw new Error(`${quote(where)} is not a known field: use ${fix}`);
    }
    if (field !== null) tidied[key] = tidy(fieldSchema, field, where);
  }
  return tidied;
}

const loose = z.object({ group: z.string().default(''), resource: z.string() });
const looseRing = z.object({
  spec: z.object({ resources: z.array(loose.extend({ controlledResources: z.array(loose).default([]) })) }),
});

/** Before validation, which could only state the rule where this can state the right form. */
function* resourcesOf(ring: unknown): Generator<[string, RingSpec['resources'][number]]> {
  for (const [index, main] of looseRing.safeParse(ring).data?.spec.resources.entries() ?? []) {
    yield [`spec.resources[${index}]`, main];
    for (const [inner, controlled] of main.controlledResources.entries()) {
      yield [`spec.resources[${index}].controlledResources[${inner}]`, controlled];
    }
  }
}
