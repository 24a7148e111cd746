/** Reads a ring from a YAML or JSON file. Errors name the fields of the file. */
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { readDocuments } from '../../api/input/documents';
import { INPUT_LIMITS, LimitError, readFileUpTo, refuseLargeRing } from '../../api/input/limits';
import { PAUSED_ANNOTATION } from '../../api/labels';
import { labelKey, labelValue, ringName } from '../../api/names';
import { RING_RESOURCE, type RingSpec, ringSpec } from '../../api/ring/schema';
import { quote, validate } from '../../api/validation';
import { checked, refuse, warn } from '../internal/props';
import { closestMatch } from '../../api/spelling';
import type { SidecarPodOptions } from '../sidecar/props';
import { podOptions } from '../sidecar/sidecar';
import type { RingManifestProps } from './props';
import { type Terms, checkResource, checkRing, depthWarning } from './validation';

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
    // Fields that the API server sets, and a namespace, which tools add to every object and the API server drops.
    ...ignored(`namespace uid resourceVersion generation creationTimestamp deletionTimestamp selfLink
      deletionGracePeriodSeconds managedFields ownerReferences finalizers`),
  }),
  spec: ringSpec,
  status: z.unknown().optional(),
});

/** Labels and annotations of the tool that last applied the ring, and a pause, which every sync would put back. */
const TRACKING = [
  PAUSED_ANNOTATION,
  'kubectl.kubernetes.io/last-applied-configuration',
  'argocd.argoproj.io/tracking-id',
  'kustomize.toolkit.fluxcd.io/name',
  'kustomize.toolkit.fluxcd.io/namespace',
];

type Fields = Record<string, unknown>;
const isFields = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export interface RingDefinition {
  readonly name: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
  readonly spec: RingSpec;
  readonly sidecar?: SidecarPodOptions;
  /** Kept apart from `members` until the members' namespace is known. */
  readonly shards?: number;
}

const TERMS: Terms = {
  field: (field) => {
    if (field === 'controlledResources') return field;
    return field in ringSpec.shape ? `spec.${field}` : `spec.sharding.${field}`;
  },
  resource: ({ group, resource }) => `{group: ${quote(group)}, resource: ${quote(resource)}}`,
  namespaceKey: 'spec.sharding.key: Namespace',
  objectKey: 'spec.sharding.key: Object',
};

export function ringFromManifest(scope: IConstruct, props: RingManifestProps): RingDefinition {
  const path = checked(scope, 'path', z.string(), props.path);
  let ring: z.output<typeof manifest>;
  try {
    const written = findRing(readDocuments(readBytes(path)).filter(isFields), props.name);
    refuseLargeRing(written);
    const found = normalize(manifest, written, '');
    // Before the schema, which states only the rule, while this suggests the right spelling.
    for (const [where, given] of resourcesOf(found)) checkResource(where, given, TERMS);
    ring = validate(manifest, found);
    if (ring.spec.sidecar) ring.spec.sharding = { key: 'Namespace', ...ring.spec.sharding };
    checkRing(ring.spec, props.sharder.namespace, TERMS);
  } catch (error) {
    refuse(scope, `in ${path}, ${withQuotingHints((error as Error).message)}`);
  }
  const { metadata, spec } = ring;
  if (props.sidecar !== undefined) {
    if (!spec.sidecar) refuse(scope, `sidecar is set, but ${path} has a label ring: add "sidecar: {}" to its spec`);
    checked(scope, 'sidecar', podOptions, props.sidecar);
  }
  const warning = depthWarning(spec, TERMS);
  if (warning) warn(scope, warning);
  return {
    name: metadata.name,
    labels: withoutTracking(metadata.labels),
    annotations: withoutTracking(metadata.annotations),
    spec,
    sidecar: props.sidecar,
  };
}

const withQuotingHints = (problem: string) =>
  problem
    .replace(/expected string, received (number|boolean)/g, 'put it in quotes')
    .replace(/(is "\d+"): use whole seconds/g, '$1: leave the quotes out');

const withoutTracking = (entries: Record<string, string> = {}) =>
  Object.fromEntries(Object.entries(entries).filter(([key]) => !TRACKING.includes(key)));

function readBytes(path: string): Buffer {
  try {
    return readFileUpTo(path, INPUT_LIMITS.textBytes);
  } catch (error) {
    if (error instanceof LimitError) throw error;
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(`nothing can be read (${code}): give the path of a YAML or JSON file`, { cause: error });
  }
}

function findRing(objects: readonly Fields[], name: string | undefined): Fields {
  // Matches on either field, so that a typo in the other is reported as such, and not as a missing ring.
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

/** Drops null fields, as the API server does. Refuses unknown fields, which it would drop silently. */
function normalize(schema: z.core.$ZodType, value: unknown, path: string): unknown {
  if (schema instanceof z.ZodOptional) return normalize(schema.unwrap(), value, path);
  if (schema instanceof z.ZodArray && Array.isArray(value)) {
    return value.map((item, index) => normalize(schema.element, item, `${path}[${index}]`));
  }
  if (!(schema instanceof z.ZodObject) || !isFields(value)) return value;

  const shape = new Map(Object.entries<z.core.$ZodType>(schema.shape));
  const normalized: Fields = {};
  for (const [key, field] of Object.entries(value)) {
    const where = path ? `${path}.${key}` : key;
    const fieldSchema = shape.get(key);
    if (!fieldSchema) {
      const known = [...shape.keys()];
      const fix = closestMatch(key, known) ?? `one of ${known.slice(0, 7).join(', ')}`;
      throw new Error(`${quote(where)} is not a known field: use ${fix}`);
    }
    // YAML reads a key with nothing under it as null, which would silently make it a label ring.
    if (field === null && where === 'spec.sidecar') {
      throw new Error(`${quote(where)} is empty: write "sidecar: {}" for a sidecar ring, or leave it out`);
    }
    if (field !== null) normalized[key] = normalize(fieldSchema, field, where);
  }
  return normalized;
}

const loose = z.object({ group: z.string().default(''), resource: z.string() });
const looseRing = z.object({
  spec: z.object({ resources: z.array(loose.extend({ controlledResources: z.array(loose).default([]) })) }),
});

/** Each resource of a ring that has not been validated yet, with its path in the manifest. */
function* resourcesOf(ring: unknown): Generator<[string, RingSpec['resources'][number]]> {
  for (const [index, main] of looseRing.safeParse(ring).data?.spec.resources.entries() ?? []) {
    yield [`spec.resources[${index}]`, main];
    for (const [inner, controlled] of main.controlledResources.entries()) {
      yield [`spec.resources[${index}].controlledResources[${inner}]`, controlled];
    }
  }
}
