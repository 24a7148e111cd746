/**
 * Edits an ApiObject that the user created, and that we therefore cannot subclass.
 *
 * `addJsonPatch` is not enough for that. A patch cannot reach a container that is added later, it overwrites the
 * patches that the user has added already, and one that inserts into a list shifts the indexes of those that follow.
 */
import type { ApiObject, JsonPatch } from 'cdk8s';

/** Adds a patch ahead of the user's own, so that theirs win. cdk8s keeps them in a private field. */
export function prependJsonPatch(object: ApiObject, patch: JsonPatch): void {
  (object as unknown as { patches: JsonPatch[] }).patches.unshift(patch);
}

/** An IntOrString for a patch. A generated class applies patches before it unwraps these, and drops a bare number. */
export const intOrString = (object: ApiObject, value: number | string): unknown =>
  'GVK' in object.constructor ? { value } : value;

/** Calls `edit` on each rendered manifest. The user's patches are in it by then, and `edit` must not undo them. */
export function afterRender(object: ApiObject, edit: (manifest: unknown) => void): void {
  const render = object.toJson.bind(object) as () => unknown;
  object.toJson = () => {
    const manifest = render();
    edit(manifest);
    return manifest;
  };
}
