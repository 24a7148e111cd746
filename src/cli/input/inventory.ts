/** What `plan` keeps of a dump: rings, Namespaces, Leases and shard maps, and of other objects the names and their owners' kinds. */
import * as z from 'zod';
import { INPUT_LIMITS, LimitError } from '../../api/input/limits';
import { DOMAIN } from '../../api/labels';
import { type GroupResource, RING_RESOURCE, ringStatus } from '../../api/ring/schema';
import { shardMapName } from '../../api/shares/map';
import { groupOf, keyOf } from '../../kube/resource';

/** Read as text, as somebody who edits the file will write a weight without quotes. */
const scalar = z.union([z.string(), z.number(), z.boolean()], 'use text').transform(String);
const texts = z
  .record(
    z.string(),
    scalar.nullable().transform((value) => value ?? ''),
  )
  .nullish();

const reference = z.object({ name: scalar, namespace: scalar.optional() });
const owner = z.object({ apiVersion: z.string(), kind: z.string(), controller: z.boolean().optional() });
const identified = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: reference.extend({ ownerReferences: z.array(owner).optional().catch(undefined) }),
});
const described = z.object({
  metadata: reference.extend({ labels: texts, annotations: texts }).transform(({ labels, annotations, ...ref }) => ({
    ...ref,
    labels: labels ?? {},
    annotations: Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => key.includes(DOMAIN))),
  })),
  spec: z.unknown().optional(),
  status: ringStatus.optional().catch(undefined),
});
const withData = z.object({ data: texts });

export type Dumped = z.output<typeof described>;

export const NAMESPACES = { group: '', resource: 'namespaces' };
export const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };

/** The objects of one kind, by `keyOf`. */
export interface Kind {
  readonly group: string;
  readonly kind: string;
  /** The namespace of each. */
  readonly homes: Map<string, string | undefined>;
  /** The kind of its controller, for each that has one. */
  readonly controllers: Map<string, Kind>;
  /** Only for rings, Namespaces and Leases. */
  readonly objects?: Map<string, Dumped>;
}

/** A file does not say which resource a kind is served as, so this goes by the rules of English. */
export function isOfResource({ group, kind }: Pick<Kind, 'group' | 'kind'>, resource: GroupResource): boolean {
  const singular = kind.toLowerCase();
  const plurals = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies')];
  return group === resource.group && plurals.includes(resource.resource);
}

/** An object that comes twice counts once, as the later one. */
export class Inventory {
  /** The data of each ConfigMap that is named like a shard map, by `keyOf`. */
  readonly shardMaps = new Map<string, Record<string, string>>();
  private readonly byId = new Map<string, Kind>();
  private readonly namespaceNames = new Map<string, string>();
  private size = 0;

  get kinds(): Kind[] {
    return [...this.byId.values()].filter(({ homes }) => homes.size > 0);
  }

  kindsOf(resource: GroupResource): Kind[] {
    return this.kinds.filter((kind) => isOfResource(kind, resource));
  }

  objectsOf(resource: GroupResource): Dumped[] {
    return this.kindsOf(resource).flatMap(({ objects }) => [...(objects?.values() ?? [])]);
  }

  /** All that it keeps is cloned: a parser's strings are slices, each of which holds on to the whole text. */
  add(document: unknown, position: number): void {
    if (++this.size > INPUT_LIMITS.dumpObjects) {
      throw new LimitError(
        `there are more than the limit of ${INPUT_LIMITS.dumpObjects.toLocaleString('en-US')} objects`,
      );
    }
    const { apiVersion, kind, metadata } = parse(identified, document, position);
    const { homes, controllers, objects } = this.kindFor(groupOf(apiVersion), kind);
    const key = structuredClone(keyOf(metadata));
    homes.set(key, metadata.namespace ? this.shared(metadata.namespace) : undefined);
    const controller = metadata.ownerReferences?.find((one) => one.controller);
    if (controller) controllers.set(key, this.kindFor(groupOf(controller.apiVersion), controller.kind));
    objects?.set(key, structuredClone(parse(described, document, position)));
    if (kind === 'ConfigMap' && metadata.name.endsWith(shardMapName(''))) {
      this.shardMaps.set(key, structuredClone(parse(withData, document, position).data ?? {}));
    }
  }

  private kindFor(group: string, kind: string): Kind {
    const id = `${group}/${kind}`;
    const known = this.byId.get(id);
    if (known) return known;
    const isKept = [RING_RESOURCE, NAMESPACES, LEASES].some((resource) => isOfResource({ group, kind }, resource));
    const added: Kind = structuredClone({
      group,
      kind,
      homes: new Map(),
      controllers: new Map(),
      objects: isKept ? new Map() : undefined,
    });
    this.byId.set(structuredClone(id), added);
    return added;
  }

  private shared(namespace: string): string {
    const name = this.namespaceNames.get(namespace) ?? structuredClone(namespace);
    this.namespaceNames.set(name, name);
    return name;
  }
}

/** Not `validate`, which would quote the values: these may be Secrets. */
function parse<T>(schema: z.ZodType<T>, document: unknown, position: number): T {
  const { data, error } = schema.safeParse(document);
  if (!error) return data;
  throw new Error(`object ${position} has no proper ${error.issues[0]?.path.slice(0, 2).join('.') || 'content'}`);
}
