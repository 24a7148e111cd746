/** Finds the type, namespace and version in objects, rows and events. Keys are case-sensitive, as in client-go. */
import { WireError } from '../codec';
import { isTable, type ObjectMeta, type TypeMeta } from '../objects';
import { Cursor } from './cursor';

export interface JsonObject extends TypeMeta, ObjectMeta {
  /** The offset of `rows`, or -1. Only a Table's are read: a custom resource can have anything there. */
  readonly rowsAt: number;
}

const NO_OBJECT: JsonObject = { apiVersion: '', kind: '', namespace: '', resourceVersion: '', rowsAt: -1 };

const OBJECT_KEYS = ['apiVersion', 'kind', 'metadata', 'rows'] as const;
const METADATA_KEYS = ['namespace', 'resourceVersion'] as const;
const EVENT_KEYS = ['type', 'object'] as const;

export function readObject(cursor: Cursor): JsonObject {
  const object = { ...NO_OBJECT };
  cursor.fields(OBJECT_KEYS, (key) => {
    if (key === 'metadata') cursor.fields(METADATA_KEYS, (field) => (object[field] = cursor.string()));
    else if (key === 'rows') {
      object.rowsAt = cursor.at;
      cursor.skip();
    } else object[key] = cursor.string();
  });
  return object;
}

export function readRow(cursor: Cursor): JsonObject {
  let object = NO_OBJECT;
  cursor.fields(['object'], () => (object = readObject(cursor)));
  return object;
}

export function readEvent(cursor: Cursor): { type: string; object: ObjectMeta } {
  let type = '';
  let object = NO_OBJECT;
  cursor.fields(EVENT_KEYS, (key) => {
    if (key === 'type') type = cursor.string();
    else object = readObject(cursor);
  });
  if (object === NO_OBJECT) throw new WireError('A watch event has no object.');
  if (!isTable(object) || type === 'BOOKMARK' || type === 'ERROR') return { type, object };

  const [row, ...others] = object.rowsAt < 0 ? [] : new Cursor(cursor.bytes, object.rowsAt).elements(readRow);
  if (!row || others.length > 0) throw new WireError('The Table of a watch event does not have exactly one row.');
  return { type, object: row };
}
