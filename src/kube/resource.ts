import type { V1LeaseSpec, V1MutatingWebhook } from '@kubernetes/client-node';

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
  readonly blockOwnerDeletion?: boolean;
}

/** The metadata of a stored object, as it is on the wire: times are strings. */
export interface ObjectMeta {
  readonly name: string;
  readonly generateName?: string;
  readonly namespace?: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation?: number;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly finalizers?: readonly string[];
  readonly ownerReferences?: readonly OwnerReference[];
}

export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: ObjectMeta;
}

/** A kind of object, and where the API serves it. */
export interface Resource<T extends object = KubeObject> {
  /** The API group; "" is the core group. */
  readonly group: string;
  readonly version: string;
  /** The lower-case plural, such as `secrets`. */
  readonly resource: string;
  readonly kind: string;
  /** @default true */
  readonly namespaced?: boolean;
  /** Never set: it lets the compiler infer the type of the objects. */
  readonly objectType?: T;
}

export interface ObjectRef {
  readonly namespace?: string;
  readonly name: string;
}

export const apiVersionOf = ({ group, version }: Pick<Resource, 'group' | 'version'>): string =>
  group ? `${group}/${version}` : version;

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));

export const keyOf = ({ namespace, name }: ObjectRef): string => (namespace ? `${namespace}/${name}` : name);

/**
 * A resource version as an integer, to tell which of two states of one resource is the newer. GKE's have 19 digits,
 * more than a `number` holds. It is 0 for one that is not a number, as an aggregated API may give.
 */
export const versionOf = ({ resourceVersion }: Pick<ObjectMeta, 'resourceVersion'>): bigint =>
  /^\d+$/.test(resourceVersion) ? BigInt(resourceVersion) : 0n;

export const newerOf = (one: bigint, other: bigint): bigint => (one > other ? one : other);

/** Whether one resource version is later than another of the same resource. Exact for any number of digits. */
export const isLater = (version: string, than: string): boolean =>
  version.length === than.length ? version > than : version.length > than.length;

export const controllerOf = (metadata: Pick<ObjectMeta, 'ownerReferences'>): OwnerReference | undefined =>
  metadata.ownerReferences?.find((owner) => owner.controller);

export function pathOf(resource: Resource, { namespace, name }: Partial<ObjectRef>, subresource?: string): string {
  const parts = [
    ...(resource.group ? ['apis', resource.group] : ['api']),
    resource.version,
    ...(namespace ? ['namespaces', namespace] : []),
    resource.resource,
    ...(name === undefined ? [] : [name]),
    ...(subresource ? [subresource] : []),
  ];
  // These would address the collection or its parent, which escaping cannot prevent.
  const unsafe = parts.find((part) => /^\.{0,2}$/.test(part));
  if (unsafe !== undefined) throw new Error(`"${unsafe}" is not a valid name for ${resource.resource}`);
  return `/${parts.map(encodeURIComponent).join('/')}`;
}

export interface Lease extends KubeObject {
  readonly spec?: Omit<V1LeaseSpec, 'acquireTime' | 'renewTime'> & { acquireTime?: string; renewTime?: string };
}

export interface Secret extends KubeObject {
  readonly type?: string;
  /** Values in base64. */
  readonly data?: Readonly<Record<string, string>>;
  /** Values in plain text; for writing only. */
  readonly stringData?: Readonly<Record<string, string>>;
}

export interface ConfigMap extends KubeObject {
  readonly data?: Readonly<Record<string, string>>;
  readonly binaryData?: Readonly<Record<string, string>>;
}

export interface WebhookConfiguration extends KubeObject {
  readonly webhooks?: V1MutatingWebhook[];
}

const core = (resource: string, kind: string) => ({ group: '', version: 'v1', resource, kind });

export const configMaps: Resource<ConfigMap> = core('configmaps', 'ConfigMap');
export const events: Resource = core('events', 'Event');
export const namespaces: Resource = core('namespaces', 'Namespace');
export const secrets: Resource<Secret> = core('secrets', 'Secret');
export const leases: Resource<Lease> = {
  group: 'coordination.k8s.io',
  version: 'v1',
  resource: 'leases',
  kind: 'Lease',
};
export const webhookConfigurations: Resource<WebhookConfiguration> = {
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  resource: 'mutatingwebhookconfigurations',
  kind: 'MutatingWebhookConfiguration',
};

/** The names of some kinds, such as Roles, may hold what a field selector takes for syntax. */
export const nameIs = (name: string): string => `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
