import type {
  V1APIGroup,
  V1APIGroupList,
  V1APIResourceList,
  V1SelfSubjectAccessReview,
  V1SelfSubjectReview,
} from '@kubernetes/client-node';
import type { NeededResource } from '../api/ring/permissions';
import type { KubeClient } from './client';
import { unlessNotFound } from './errors';
import type { Resource } from './resource';

type GroupResource = Pick<Resource, 'group' | 'resource'>;

export interface ServedResource extends Resource {
  readonly namespaced: boolean;
  /** Only `discoverAll` gives them. */
  readonly shortNames?: readonly string[];
}

/** Where the cluster serves a resource, in its group's preferred version if that has it. */
export async function discover(client: KubeClient, wanted: GroupResource): Promise<ServedResource | undefined> {
  const { group, resource } = wanted;
  const get = <T>(path: string) => unlessNotFound(client.request<T>({ method: 'GET', path }));
  const root = group ? `/apis/${encodeURIComponent(group)}` : '/api';

  for (const version of group ? versionsOf(await get<V1APIGroup>(root)) : ['v1']) {
    const list = await get<V1APIResourceList>(`${root}/${version}`);
    const served = list?.resources.find(({ name }) => name === resource);
    if (served) return { group, version, resource, kind: served.kind, namespaced: served.namespaced };
  }
  return undefined;
}

function versionsOf(group: V1APIGroup | undefined): Set<string> {
  const { preferredVersion, versions = [] } = group ?? {};
  return new Set([...(preferredVersion ? [preferredVersion] : []), ...versions].map(({ version }) => version));
}

/** Every resource that can be listed and patched. A group that does not answer is reported, and left out. */
export async function discoverAll(
  client: KubeClient,
  onError: (group: string, error: unknown) => void,
): Promise<ServedResource[]> {
  const { groups } = await client.request<V1APIGroupList>({ method: 'GET', path: '/apis' });
  const versions = [['', ['v1']] as const, ...groups.map((group) => [group.name, [...versionsOf(group)]] as const)];
  const found = await Promise.all(
    versions.map(async ([group, names]) => {
      const served = new Map<string, ServedResource>();
      for (const version of names) {
        const path = group ? `/apis/${group}/${version}` : `/api/${version}`;
        const list = await client
          .request<V1APIResourceList>({ method: 'GET', path })
          .catch((error: unknown) => onError(`${group}/${version}`, error));
        for (const { name, kind, namespaced, verbs, shortNames } of list?.resources ?? []) {
          if (served.has(name) || !verbs.includes('list') || !verbs.includes('patch')) continue;
          served.set(name, { group, version, resource: name, kind, namespaced, shortNames });
        }
      }
      return [...served.values()];
    }),
  );
  return found.flat();
}

/** Whether this client may use the verb on the resource. */
export async function isAllowed(
  client: KubeClient,
  verb: string,
  { group, resource, subresource, namespace, name }: NeededResource,
): Promise<boolean> {
  const review = await client.request<V1SelfSubjectAccessReview>({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    body: { spec: { resourceAttributes: { verb, group, resource, subresource, namespace, name } } },
  });
  return review.status?.allowed === true;
}

/** The user name that the API server knows this client by. */
export async function whoAmI(client: KubeClient): Promise<string> {
  const review = await client.request<V1SelfSubjectReview>({
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  const username = review.status?.userInfo?.username;
  if (!username) throw new Error('the API server did not say who this client is');
  return username;
}
