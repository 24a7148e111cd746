/** What a sidecar needs for its own requests. Those that it forwards have the controller's permissions. */
import type { Construct } from 'constructs';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { shardMapName } from '../../api/shares/map';
import type { NamespacedName } from '../internal/objects';
import { READ, grantClusterWide, grantInNamespace, rule } from '../internal/rbac';

const leases = (verbs: string[], names?: string[]) => rule('coordination.k8s.io', 'leases', verbs, names);

export function grantSidecar(scope: Construct, ring: string, spec: SidecarSpec, account: NamespacedName): void {
  const grant = { name: `sharding:ring:${ring}:sidecar:${account.name}`, account };
  grantClusterWide(scope, 'Sidecar', { ...grant, rules: [rule('', 'namespaces', READ)] });
  grantInNamespace(scope, 'Sidecar', account.namespace, {
    ...grant,
    rules: [
      leases([...READ, 'create', 'update']),
      rule('', 'pods', READ),
      rule('', 'configmaps', READ, [shardMapName(ring)]),
    ],
  });

  const election = spec.leaderElectionLease;
  if (!election || election.namespace === account.namespace) return;
  // RBAC cannot restrict a create to one name.
  const rules = [leases(['get', 'update'], [election.name]), leases(['create'])];
  grantInNamespace(scope, 'LeaderElection', election.namespace, { name: `${grant.name}:election`, account, rules });
}
