/** The rules for events and lists that hold in every encoding. */
import { MAX_OBJECT_BYTES, WireError, type WireEvent } from './codec';

export interface TypeMeta {
  readonly apiVersion: string;
  readonly kind: string;
}

/** A field that the object lacks is empty. */
export interface ObjectMeta {
  readonly namespace: string;
  readonly resourceVersion: string;
}

export function checkSize(bytes: number): void {
  if (bytes > MAX_OBJECT_BYTES) throw new WireError(`An object is larger than ${MAX_OBJECT_BYTES} bytes.`);
}

export function namespaceOf({ namespace }: ObjectMeta): string {
  if (!namespace) throw new WireError('An object has no namespace: it is cluster-scoped, or a row without metadata.');
  return namespace;
}

export function eventOf(type: string, object: ObjectMeta, bytes: Buffer): WireEvent {
  if (type === 'ERROR') return { type, namespace: '', resourceVersion: '', bytes };
  if (type !== 'ADDED' && type !== 'MODIFIED' && type !== 'DELETED' && type !== 'BOOKMARK') {
    throw new WireError('A watch event has an unknown type.');
  }
  const namespace = type === 'BOOKMARK' ? '' : namespaceOf(object);
  if (!object.resourceVersion) throw new WireError('An object has no resourceVersion.');
  return { type, namespace, resourceVersion: object.resourceVersion, bytes };
}

/** Custom resources have the kind `Table` too, so the group decides. */
export const isTable = ({ apiVersion, kind }: TypeMeta): boolean =>
  kind === 'Table' && apiVersion.startsWith('meta.k8s.io/');
