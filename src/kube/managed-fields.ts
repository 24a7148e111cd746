/**
 * A quote after a comma is never part of a string, so users' text cannot pass for the key. The list has no other
 * inside it. One that has, or that has more strings than are worth a place on the matcher's stack, is left alone.
 */
const MANAGED_FIELDS = /,"managedFields":\[[^"[\]]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"[\]]*){0,5000}\]/g;

/**
 * Cuts `managedFields` out of the API server's JSON, which halves the time to parse metadata: they have owners' UIDs
 * as keys, and V8 makes a class of its own for each object with a new key.
 */
export const skipManagedFields = (json: string): string => json.replace(MANAGED_FIELDS, '');
