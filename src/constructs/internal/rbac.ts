/** Emits roles together with their bindings. */
import type { ApiObject } from 'cdk8s';
import type { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import type { GroupResource } from '../../api/ring/schema';
import { applyAfterNamespace } from './namespace';
import { Kube, type NamespacedName, clusterScoped } from './objects';

export const READ = ['get', 'list', 'watch'];

export const rule = (group: string, resource: string, verbs: string[], names?: string[]): k8s.PolicyRule => ({
  apiGroups: [group],
  resources: [resource],
  resourceNames: names,
  verbs,
});

/** One rule for each API group. */
export function rulesFor(resources: readonly GroupResource[], verbs: string[], subresource = ''): k8s.PolicyRule[] {
  return [...new Set(resources.map(({ group }) => group))].map((group) => ({
    apiGroups: [group],
    resources: resources.filter((other) => other.group === group).map(({ resource }) => resource + subresource),
    verbs,
  }));
}

export interface Grant {
  /** The name of both the role and its binding. */
  readonly name: string;
  readonly account: NamespacedName;
  readonly rules: k8s.PolicyRule[];
}

const RBAC = 'rbac.authorization.k8s.io';

/** Most of a ring's objects are these, and the generated classes would convert each one a second time. */
const add = (scope: Construct, idPrefix: string, kind: string, props: object) =>
  new Kube.ApiObject(scope, idPrefix + kind, { apiVersion: `${RBAC}/v1`, kind, ...props });

const binding = (kind: string, { name, account }: Grant) => ({
  roleRef: { apiGroup: RBAC, kind, name },
  subjects: [{ kind: 'ServiceAccount', namespace: account.namespace, name: account.name }],
});

export function grantClusterWide(scope: Construct, idPrefix: string, grant: Grant): ApiObject[] {
  const metadata = { name: grant.name };
  return [
    add(scope, idPrefix, 'ClusterRole', { metadata, rules: grant.rules }),
    add(scope, idPrefix, 'ClusterRoleBinding', { metadata, ...binding('ClusterRole', grant) }),
  ].map(clusterScoped);
}

/** Returns the Role. */
export function grantInNamespace(scope: Construct, idPrefix: string, namespace: string, grant: Grant): ApiObject {
  const metadata = { name: grant.name, namespace };
  const role = add(scope, idPrefix, 'Role', { metadata, rules: grant.rules });
  add(scope, idPrefix, 'RoleBinding', { metadata, ...binding('Role', grant) });
  applyAfterNamespace(role, namespace);
  return role;
}
