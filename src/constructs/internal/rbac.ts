import { ApiObject } from 'cdk8s';
import type { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import type { GroupResource } from '../../api/ring';
import { claimed, clusterScoped } from './objects';
import { comesAfter } from './apply-order';

export interface Account {
  readonly namespace: string;
  readonly name: string;
}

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

const RBAC = 'rbac.authorization.k8s.io';

/** Not the generated classes, which render everything twice: most of a ring's objects are these. */
const add = (scope: Construct, id: string, kind: string, props: object) =>
  new ApiObject(scope, id + kind, { apiVersion: `${RBAC}/v1`, kind, ...props });

function binding(kind: string, role: string, { namespace, name }: Account) {
  return {
    roleRef: { apiGroup: RBAC, kind, name: role },
    subjects: [{ kind: 'ServiceAccount', namespace, name }],
  };
}

export function grantEverywhere(
  scope: Construct,
  id: string,
  name: string,
  to: Account,
  rules: k8s.PolicyRule[],
): void {
  const metadata = { name };
  clusterScoped(add(scope, id, 'ClusterRole', { metadata, rules }));
  const props = { metadata, ...binding('ClusterRole', name, to) };
  clusterScoped(add(scope, id, 'ClusterRoleBinding', props));
}

export function grantIn(scope: Construct, id: string, role: Account, to: Account, rules: k8s.PolicyRule[]): void {
  const object = add(scope, id, 'Role', { metadata: role, rules });
  add(scope, id, 'RoleBinding', { metadata: role, ...binding('Role', role.name, to) });
  comesAfter(object, () => claimed(scope, `Namespace/${role.namespace}`));
}

export function grantAtHome(scope: Construct, id: string, name: string, to: Account, rules: k8s.PolicyRule[]): void {
  grantIn(scope, id, { name, namespace: to.namespace }, to, rules);
}
