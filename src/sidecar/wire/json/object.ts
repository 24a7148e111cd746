/** Finds the type and the metadata in objects, rows and events. Keys are case-sensitive, as in client-go. */
import type { ControllerReference, Identity } from '../../../api/roots';
import { type SeenObject, WireError } from '../codec';
import { NO_METADATA, isTable, seenObject, type TypeMeta } from '../objects';
import { Cursor } from './cursor';

export interface JsonObject extends TypeMeta {
  readonly metadata: SeenObject;
  /** The offset of `rows`, or -1. Only a Table's are read: a custom resource can have anything there. */
  readonly rowsAt: number;
}

const NO_OBJECT: JsonObject = { apiVersion: '', kind: '', metadata: NO_METADATA, rowsAt: -1 };

const OBJECT_KEYS = ['apiVersion', 'kind', 'metadata', 'rows'] as const;
const METADATA_KEYS = ['namespace', 'resourceVersion'] as const;
const IDENTITY_KEYS = ['name', 'uid', 'ownerReferences'] as const;
const OWNER_KEYS = ['apiVersion', 'kind', 'name', 'uid', 'controller'] as const;
const EVENT_KEYS = ['type', 'object'] as const;

export function readObject(cursor: Cursor): JsonObject {
  const object = { ...NO_OBJECT };
  cursor.fields(OBJECT_KEYS, (key) => {
    if (key === 'metadata') object.metadata = readMetadata(cursor);
    else if (key === 'rows') {
      object.rowsAt = cursor.at;
      cursor.skip();
    } else object[key] = cursor.string();
  });
  return object;
}

function readMetadata(cursor: Cursor): SeenObject {
  const start = cursor.at;
  const fields = { namespace: '', resourceVersion: '' };
  cursor.fields(METADATA_KEYS, (key) => (fields[key] = cursor.string()));
  return seenObject(fields.namespace, fields.resourceVersion, () => readIdentity(cursor.from(start), fields.namespace));
}

function readIdentity(cursor: Cursor, namespace: string): Identity {
  const identity = { namespace, name: '', uid: '', controller: undefined as ControllerReference | undefined };
  cursor.fields(IDENTITY_KEYS, (key) => {
    if (key === 'ownerReferences') identity.controller = cursor.elements(readController).find(Boolean);
    else identity[key] = cursor.string();
  });
  return identity;
}

function readController(cursor: Cursor): ControllerReference | undefined {
  const owner = { apiVersion: '', kind: '', name: '', uid: '' };
  let controller: ControllerReference | undefined;
  cursor.fields(OWNER_KEYS, (key) => {
    if (key !== 'controller') owner[key] = cursor.string();
    else if (cursor.isTrue()) controller = owner;
  });
  return controller;
}

export function readRow(cursor: Cursor): JsonObject {
  let object = NO_OBJECT;
  cursor.fields(['object'], () => (object = readObject(cursor)));
  return object;
}

export function readEvent(cursor: Cursor): { type: string; object: SeenObject } {
  let type = '';
  let object = NO_OBJECT;
  cursor.fields(EVENT_KEYS, (key) => {
    if (key === 'type') type = cursor.string();
    else object = readObject(cursor);
  });
  if (object === NO_OBJECT) throw new WireError('A watch event has no object.');
  if (!isTable(object) || type === 'BOOKMARK' || type === 'ERROR') return { type, object: object.metadata };

  const [row, ...others] = object.rowsAt < 0 ? [] : new Cursor(cursor.bytes, object.rowsAt).elements(readRow);
  if (!row || others.length > 0) throw new WireError('The Table of a watch event does not have exactly one row.');
  return { type, object: row.metadata };
}
