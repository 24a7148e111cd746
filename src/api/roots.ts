/**
 * A sidecar ring by object hashes each object's root: the topmost of the ring's objects above it, by controller
 * references. The sharder, the sidecars and shardctl all find it here.
 */
import type { ShardedResource } from './ring/resolved';
import { type RingSpec, resourceId } from './ring/schema';
import type { ObjectType } from './shares/map';

/** The most owners that are followed up from an object. */
export const MOST_OWNERS = 32;

/** Sorted, so that the order of a ring's resources moves nothing. */
export function objectTypesOf(spec: RingSpec, served: readonly ShardedResource[]): ObjectType[] {
  const reconcilers = spec.resources.filter(({ shared }) => !shared);
  const types = served.map(({ group, resource, kind, namespaced, main }): ObjectType => {
    const isThis = (other: { group: string; resource: string }) => other.group === group && other.resource === resource;
    const role = !main ? 'Controlled' : reconcilers.some(isThis) ? 'Main' : 'Shared';
    const owners = role === 'Shared' ? [] : reconcilers.filter((one) => one.controlledResources?.some(isThis));
    return { group, resource, kind, namespaced, role, owners: owners.map(resourceId).sort() };
  });
  return types.sort((a, b) => (resourceId(a) < resourceId(b) ? -1 : 1));
}

export interface ControllerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

/** What decides an object's root. */
export interface Identity {
  /** Empty if it is cluster-scoped. */
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly controller: ControllerReference | undefined;
}

export interface Reference {
  readonly type: ObjectType;
  /** What is hashed if it is a root: group/Kind/namespace/name. */
  readonly key: string;
  readonly uid: string;
}

export interface Owned extends Reference {
  readonly owner: Reference | undefined;
}

/** Uses `join`, because V8 would keep the parts of a template literal in memory too. */
export const keyOfObject = (
  { group, kind }: Pick<ObjectType, 'group' | 'kind'>,
  namespace: string,
  name: string,
): string => [group, kind, namespace, name].join('/');

export function addressOf({ key }: Pick<Reference, 'key'>): { kind: string; namespace: string; name: string } {
  const [, kind = '', namespace = '', ...name] = key.split('/');
  return { kind, namespace, name: name.join('/') };
}

/** Such as "ReplicaSet shop/web". */
export function describeKey(key: string): string {
  const { kind, namespace, name } = addressOf({ key });
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

export class ObjectTypes {
  /** Those that can both own and be owned. */
  readonly inTheMiddle: readonly ObjectType[];
  private readonly byResource: ReadonlyMap<string, ObjectType>;

  constructor(readonly all: readonly ObjectType[]) {
    this.byResource = new Map(all.map((type) => [resourceId(type), type]));
    const isOwner = (type: ObjectType) => all.some(({ owners }) => owners.includes(resourceId(type)));
    this.inTheMiddle = all.filter((type) => type.owners.length > 0 && isOwner(type));
  }

  get(resource: string): ObjectType | undefined {
    return this.byResource.get(resource);
  }

  /** The main resource that a reference names, whether or not it is declared to control the object. */
  named({ apiVersion, kind }: ControllerReference): ObjectType | undefined {
    const group = apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
    return this.all.find((type) => type.kind === kind && type.group === group && type.role === 'Main');
  }

  owned(type: ObjectType, { namespace, name, uid, controller }: Identity): Owned {
    const key = keyOfObject(type, namespace, name);
    const above = controller && this.named(controller);
    // Kubernetes knows no namespaced owner of a cluster-scoped object.
    if (!above || !type.owners.includes(resourceId(above)) || (above.namespaced && !namespace)) {
      return { type, key, uid, owner: undefined };
    }
    const ownerKey = keyOfObject(above, above.namespaced ? namespace : '', controller.name);
    return { type, key, uid, owner: { type: above, key: ownerKey, uid: controller.uid } };
  }
}

export type Ancestry<T> = { readonly chain: readonly T[] } & (
  | { readonly is: 'Rooted'; readonly root: string }
  /** Every shard sees it: it is shared, or a controlled object without an owner. */
  | { readonly is: 'Common' }
  /** No shard sees it: it is a main object with more than `MOST_OWNERS` above it. */
  | { readonly is: 'TooDeep' }
  /** That owner has to be read first. */
  | { readonly is: 'Unknown'; readonly lacks: Reference }
);

/**
 * `chain` has the object and the owners that were found, upwards.
 * @param find - an owner by its key and its uid. One that was made again under its name is gone.
 */
export function ancestryOf<T extends Owned>(
  object: T,
  find: (owner: Reference) => T | 'Gone' | undefined,
): Ancestry<T> {
  const chain = [object];
  const { role } = object.type;
  if (role === 'Shared' || (role === 'Controlled' && !object.owner)) return { is: 'Common', chain };
  for (let top = object; ;) {
    const { owner } = top;
    if (!owner) return { is: 'Rooted', root: top.key, chain };
    const again = chain.findIndex(({ key, uid }) => uid === owner.uid && key === owner.key);
    if (again >= 0) {
      // Whichever member of a cycle one starts from, its least key is the same.
      const root = chain.slice(again).reduce((least, { key }) => (key < least ? key : least), owner.key);
      return { is: 'Rooted', root, chain };
    }
    if (chain.length > MOST_OWNERS) return { is: role === 'Main' ? 'TooDeep' : 'Common', chain };
    if (owner.type.owners.length === 0) return { is: 'Rooted', root: owner.key, chain };
    const found = find(owner);
    if (!found) return { is: 'Unknown', lacks: owner, chain };
    if (found === 'Gone') {
      return top.type.role === 'Main' ? { is: 'Rooted', root: owner.key, chain } : { is: 'Common', chain };
    }
    chain.push((top = found));
  }
}
