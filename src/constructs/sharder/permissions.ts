/** The sharder's own RBAC. It may write only its own objects: each ring grants it more. */
import type { ApiObject } from 'cdk8s';
import type { Construct } from 'constructs';
import { LEADER_LEASE } from '../../api/labels';
import { RECORD_ON_NAMESPACES, keepWebhooks, writeLeases } from '../../api/ring/permissions';
import { RING_RESOURCE } from '../../api/ring/schema';
import type { NamespacedName } from '../internal/objects';
import { READ, addRole, bindRole, grantClusterWide, grantInNamespace, rule, rulesOf } from '../internal/rbac';
import type { BoundCertificate } from './webhook-certificate';

const CERTIFICATE_ROLE = 'sharding:sharder:certificate';

const leases = (verbs: string[], names?: string[]) => rule('coordination.k8s.io', 'leases', verbs, names);

export function grantSharder(scope: Construct, account: NamespacedName, certificate: BoundCertificate['config']): void {
  grantClusterWide(scope, '', {
    name: 'sharding:sharder:runtime',
    account,
    rules: [
      rule(RING_RESOURCE.group, RING_RESOURCE.resource, ['list', 'watch']),
      rule(RING_RESOURCE.group, `${RING_RESOURCE.resource}/status`, ['patch']),
      rule('', 'namespaces', READ),
      leases(READ),
    ],
  });
  // RBAC cannot restrict a plain create to one name.
  const election = [leases(['update'], [LEADER_LEASE]), leases(['create'])];
  grantInNamespace(scope, 'Leader', account.namespace, { name: 'sharding:sharder:leader', account, rules: election });
  // Where Kubernetes keeps the Events of cluster-scoped objects.
  const events = [rule('', 'events', ['create'])];
  grantInNamespace(scope, 'Events', 'default', { name: 'sharding:sharder:events', account, rules: events });

  const secret = (...verbs: string[]) => rule('', 'secrets', ['list', 'watch', ...verbs], [certificate.secretName]);
  const rules = certificate.external ? [secret()] : [secret('update'), rule('', 'secrets', ['create'])];
  addRole(scope, '', { name: CERTIFICATE_ROLE, namespace: account.namespace }, rules);
}

/** Only the sharder knows its certificate's Secret, so it has the Role, and each label ring has a binding. */
export const grantCertificate = (scope: Construct, name: string, account: NamespacedName): ApiObject =>
  bindRole(scope, 'Certificate', { name, namespace: account.namespace }, CERTIFICATE_ROLE, account);

/** What any label ring needs, apart from access to its resources. */
export function grantForAnyRing(scope: Construct, account: NamespacedName): void {
  const name = 'sharding:sharder:any-ring';
  const rules = rulesOf([RECORD_ON_NAMESPACES, writeLeases(), ...keepWebhooks()]);
  grantClusterWide(scope, 'AnyRing', { name, account, rules });
  grantCertificate(scope, name, account);
}
