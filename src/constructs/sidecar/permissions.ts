/** What a sidecar needs for its own requests. Those that it forwards have the controller's permissions. */
import type { Construct } from 'constructs';
import type { SidecarSpec } from '../../api/ring/sidecar';
import type { NamespacedName } from '../internal/objects';
import { READ, grantClusterWide, grantInNamespace, rule } from '../internal/rbac';

const leases = (verbs: string[], names?: string[]) => rule('coordination.k8s.io', 'leases', verbs, names);

export function grantSidecar(scope: Construct, ring: string, spec: SidecarSpec, account: NamespacedName): void {
  const grant = { name: `sharding:ring:${ring}:sidecar:${account.name}`, account };
  grantClusterWide(scope, 'Sidecar', { ...grant, rules: [rule('', 'namespaces', READ)] });
  grantInNamespace(scope, 'Sidecar', account.namespace, { ...grant, rules: [leases(['get', 'create', 'update'])] });

  const election = spec.leaderElectionLease;
  if (!election || election.namespace === account.namespace) return;
  // RBAC cannot restrict a create to one name.
  const rules = [leases(['get', 'update'], [election.name]), leases(['create'])];
  grantInNamespace(scope, 'LeaderElection', election.namespace, { name: `${grant.name}:election`, account, rules });
}

/** Only in the members' namespace. */
export function grantEviction(scope: Construct, ring: string, sharder: NamespacedName, namespace: string): void {
  const rules = [rule('', 'pods/eviction', ['create'])];
  grantInNamespace(scope, 'Eviction', namespace, { name: `sharding:ring:${ring}:sharder`, account: sharder, rules });
}
