/** The rules for events and lists that hold in every encoding. */
import type { Identity } from '../../api/roots';
import { MAX_OBJECT_BYTES, type SeenObject, WireError, type WireEvent } from './codec';

export interface TypeMeta {
  readonly apiVersion: string;
  readonly kind: string;
}

export const NO_IDENTITY: Identity = { namespace: '', name: '', uid: '', controller: undefined };
export const NO_METADATA: SeenObject = { namespace: '', resourceVersion: '', identity: () => NO_IDENTITY };

/** A field that the object lacks is empty. */
export function seenObject(namespace: string, resourceVersion: string, read: () => Identity): SeenObject {
  let identity: Identity | undefined;
  return { namespace, resourceVersion, identity: () => (identity ??= read()) };
}

export function checkSize(bytes: number): void {
  if (bytes > MAX_OBJECT_BYTES) throw new WireError(`An object is larger than ${MAX_OBJECT_BYTES} bytes.`);
}

export function named(object: SeenObject): SeenObject {
  if (!object.namespace && !object.identity().name) throw new WireError('An object or a row has no metadata.');
  return object;
}

export function eventOf(type: string, object: SeenObject, bytes: Buffer): WireEvent {
  if (type === 'ERROR') return { type, ...NO_METADATA, bytes };
  if (type !== 'ADDED' && type !== 'MODIFIED' && type !== 'DELETED' && type !== 'BOOKMARK') {
    throw new WireError('A watch event has an unknown type.');
  }
  const { namespace, identity } = type === 'BOOKMARK' ? NO_METADATA : named(object);
  if (!object.resourceVersion) throw new WireError('An object has no resourceVersion.');
  return { type, namespace, resourceVersion: object.resourceVersion, identity, bytes };
}

/** Custom resources have the kind `Table` too, so the group decides. */
export const isTable = ({ apiVersion, kind }: TypeMeta): boolean =>
  kind === 'Table' && apiVersion.startsWith('meta.k8s.io/');
