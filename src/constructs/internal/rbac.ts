/** Emits roles together with their bindings. */
import type { ApiObject } from 'cdk8s';
import type { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import type { Permission } from '../../api/ring/permissions';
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

/** As few rules as grant exactly these, wherever their namespace is. */
export function rulesOf(permissions: readonly Permission[]): k8s.PolicyRule[] {
  const byTarget = new Map<string, Permission>();
  for (const one of permissions) {
    const target = [one.group, one.resource, one.subresource, one.name].join(' ');
    byTarget.set(target, { ...one, verbs: [...new Set([...(byTarget.get(target)?.verbs ?? []), ...one.verbs])] });
  }
  const rules = new Map<string, k8s.PolicyRule>();
  for (const { group, resource, subresource, name, verbs } of byTarget.values()) {
    const key = [group, name, verbs].join(' ');
    const resources = [...(rules.get(key)?.resources ?? []), subresource ? `${resource}/${subresource}` : resource];
    rules.set(key, { ...rule(group, '', [...verbs], name === undefined ? undefined : [name]), resources });
  }
  return [...rules.values()];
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

const binding = (kind: string, name: string, account: NamespacedName) => ({
  roleRef: { apiGroup: RBAC, kind, name },
  subjects: [{ kind: 'ServiceAccount', namespace: account.namespace, name: account.name }],
});

export function grantClusterWide(scope: Construct, idPrefix: string, { name, account, rules }: Grant): ApiObject[] {
  const metadata = { name };
  return [
    add(scope, idPrefix, 'ClusterRole', { metadata, rules }),
    add(scope, idPrefix, 'ClusterRoleBinding', { metadata, ...binding('ClusterRole', name, account) }),
  ].map(clusterScoped);
}

export function addRole(
  scope: Construct,
  idPrefix: string,
  metadata: NamespacedName,
  rules: Grant['rules'],
): ApiObject {
  const role = add(scope, idPrefix, 'Role', { metadata, rules });
  applyAfterNamespace(role, metadata.namespace);
  return role;
}

export function bindRole(
  scope: Construct,
  idPrefix: string,
  metadata: NamespacedName,
  role: string,
  account: NamespacedName,
): ApiObject {
  const roleBinding = add(scope, idPrefix, 'RoleBinding', { metadata, ...binding('Role', role, account) });
  applyAfterNamespace(roleBinding, metadata.namespace);
  return roleBinding;
}

/** Returns the Role. */
export function grantInNamespace(scope: Construct, idPrefix: string, namespace: string, grant: Grant): ApiObject {
  const metadata = { name: grant.name, namespace };
  const role = addRole(scope, idPrefix, metadata, grant.rules);
  bindRole(scope, idPrefix, metadata, grant.name, grant.account);
  return role;
}
