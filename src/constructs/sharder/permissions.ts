/** The RBAC rules that the sharder needs whatever its rings are. Each ring grants it more. */
import type { k8s } from 'cdk8s-plus-28';
import { RING_RESOURCE } from '../../api/ring/schema';
import { READ, rule } from '../internal/rbac';

export const sharderClusterRules = (): k8s.PolicyRule[] => [
  rule(RING_RESOURCE.group, RING_RESOURCE.resource, ['list', 'watch']),
  rule(RING_RESOURCE.group, `${RING_RESOURCE.resource}/status`, ['patch']),
  rule('', 'namespaces', [...READ, 'patch']),
  rule('', 'events', ['create']),
  rule('coordination.k8s.io', 'leases', [...READ, 'create', 'update', 'delete']),
  rule('admissionregistration.k8s.io', 'mutatingwebhookconfigurations', [...READ, 'create', 'update']),
];

export function sharderNamespaceRules(certificateSecret: string, external: boolean): k8s.PolicyRule[] {
  if (external) return [rule('', 'secrets', ['list', 'watch'], [certificateSecret])];
  return [
    rule('', 'secrets', ['list', 'watch', 'update'], [certificateSecret]),
    // RBAC cannot restrict a create to one name.
    rule('', 'secrets', ['create']),
  ];
}
