/** A JSON patch of labels or annotations that is conditional on those very keys, and not on the object's version. */
import { hasCode } from './errors';
import type { ObjectMeta } from './resource';

/** The labels to set, and as null those to remove. */
export type LabelChanges = Readonly<Record<string, string | null>>;

export type MapField = 'labels' | 'annotations';

/** The map that is to change has at least the keys concerned, and is undefined only if the object has none at all. */
export type LabelledRef = Pick<ObjectMeta, 'namespace' | 'name' | 'uid' | 'resourceVersion' | MapField>;

export const pointerTo = (field: MapField, key: string): string =>
  `/metadata/${field}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;

/** The API server takes a test for null to mean that the key is absent. */
export function labelJsonPatch(read: LabelledRef, field: MapField, changes: LabelChanges): object[] {
  const map = read[field];
  const withoutMap = [
    { op: 'test', path: `/metadata/${field}`, value: null },
    { op: 'add', path: `/metadata/${field}`, value: {} },
  ];
  const operations = Object.entries(changes).flatMap(([key, value]) => {
    const [path, before] = [pointerTo(field, key), map?.[key] ?? null];
    const test = { op: 'test', path, value: before };
    if (value === before) return [test];
    return [test, value === null ? { op: 'remove', path } : { op: 'add', path, value }];
  });
  return [{ op: 'test', path: '/metadata/uid', value: read.uid }, ...(map ? [] : withoutMap), ...operations];
}

/** The server gives no cause for a test that fails. It names a field or a policy for an object that is invalid. */
export const isFailedJsonPatch = (error: unknown): boolean => hasCode(error, 422) && error.summary === 'Invalid';
