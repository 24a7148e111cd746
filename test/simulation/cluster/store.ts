import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../../../src/kube/errors';
import { keyOf } from '../../../src/kube/resource';

export interface Change {
  /** The lower-case plural. */
  readonly resource: string;
  readonly current: any;
  readonly previous: any;
  readonly version: number;
}

export const refusal = (code: number, reason: string) => new ApiError('REQUEST', code, { reason });

/** What etcd holds. Objects are never changed in place, so a reader may keep one. */
export class Store {
  version = 0;
  readonly history: Change[] = [];
  readonly listeners = new Set<(change: Change) => void>();
  private readonly objects = new Map<string, Map<string, any>>();

  get(resource: string, ref: { namespace?: string; name: string }): any {
    return this.objects.get(resource)?.get(keyOf(ref));
  }

  list(resource: string): any[] {
    return [...(this.objects.get(resource)?.values() ?? [])];
  }

  create(resource: string, object: any): any {
    const { generateName, name = `${generateName}${this.version}` } = object.metadata;
    const metadata = { ...object.metadata, name, uid: `${name}#${this.version + 1}` };
    if (this.get(resource, metadata)) throw refusal(409, 'AlreadyExists');
    return this.commit(resource, { ...object, metadata }, undefined);
  }

  /** Conditional, if the object has a resource version. */
  replace(resource: string, object: any): any {
    const previous = this.unchanged(resource, object.metadata);
    const { uid, resourceVersion } = previous.metadata;
    const current = { ...object, metadata: { ...object.metadata, uid, resourceVersion } };
    return isDeepStrictEqual(current, previous) ? previous : this.commit(resource, current, previous);
  }

  /** A JSON merge patch. */
  patch(resource: string, ref: { namespace?: string; name: string }, patch: object): any {
    return this.replace(resource, merged(this.unchanged(resource, { ...ref, resourceVersion: undefined }), patch));
  }

  delete(resource: string, ref: { namespace?: string; name: string; resourceVersion?: string }): void {
    this.commit(resource, undefined, this.unchanged(resource, ref));
  }

  private unchanged(resource: string, ref: any): any {
    const stored = this.get(resource, ref);
    if (!stored) throw refusal(404, 'NotFound');
    if (ref.resourceVersion && ref.resourceVersion !== stored.metadata.resourceVersion) throw refusal(409, 'Conflict');
    return stored;
  }

  private commit(resource: string, object: any, previous: any): any {
    const version = ++this.version;
    const current = object && { ...object, metadata: { ...object.metadata, resourceVersion: String(version) } };
    const all = this.objects.get(resource) ?? new Map();
    this.objects.set(resource, all);
    if (current) all.set(keyOf(current.metadata), current);
    else all.delete(keyOf(previous.metadata));
    const change = { resource, current, previous, version };
    this.history.push(change);
    for (const listener of this.listeners) listener(change);
    return current;
  }
}

export function merged(target: any, patch: any): any {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const key in patch) {
    if (patch[key] === null) delete result[key];
    else if (patch[key] !== undefined) result[key] = merged(result[key], patch[key]);
  }
  return result;
}
