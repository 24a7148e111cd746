/** Reads what decides the roots of objects. It only lists, as a controller may list what it watches, and need not get it. */
import { type Identity, type Reference, addressOf } from '../api/roots';
import type { KubeClient, Query } from './client';
import { type ObjectMeta, type Resource, controllerOf, nameIs } from './resource';

/** An owner reference can have any text for a name, and no object has a longer one. */
const LONGEST_NAME = 253;

export interface Versioned extends Identity {
  readonly resourceVersion: string;
}

export const identityOf = (metadata: Pick<ObjectMeta, 'namespace' | 'name' | 'uid' | 'ownerReferences'>): Identity => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
  uid: metadata.uid,
  controller: controllerOf(metadata),
});

export async function* listIdentities(
  client: KubeClient,
  resource: Resource,
  query: Pick<Query, 'namespace' | 'labelSelector' | 'fieldSelector'> = {},
): AsyncGenerator<Versioned> {
  const trim: Query['trim'] = ({ metadata: { namespace, name, uid, resourceVersion, ownerReferences } }) => ({
    metadata: { namespace, name, uid, resourceVersion, ownerReferences },
  });
  for await (const { items } of client.pages(resource, { ...query, metadataOnly: true, trim })) {
    for (const { metadata } of items) yield { ...identityOf(metadata), resourceVersion: metadata.resourceVersion };
  }
}

/** The object that has this key now, whatever its uid. */
export async function readIdentity(
  client: KubeClient,
  resource: Resource,
  key: Pick<Reference, 'key'>,
): Promise<Versioned | undefined> {
  const { namespace, name } = addressOf(key);
  if (name.length > LONGEST_NAME || !/^[!-~]+$/.test(name)) return undefined;
  const fieldSelector = nameIs(name);
  for await (const found of listIdentities(client, resource, { namespace, fieldSelector })) return found;
  return undefined;
}
