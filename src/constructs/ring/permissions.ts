/** The RBAC rules that follow from a ring's resources, for the sharder and for the shards. */
import type { k8s } from 'cdk8s-plus-28';
import { sharderNeeds, strayWatches } from '../../api/ring/permissions';
import { RING_RESOURCE, type RingSpec, resourceId } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import { READ, rule, rulesFor, rulesOf } from '../internal/rbac';

const WITHOUT_STATUS = ['configmaps', 'secrets', 'serviceaccounts'];

export const sharderRules = (ring: string, spec: RingSpec, where: 'Cluster' | 'Members'): k8s.PolicyRule[] =>
  rulesOf(
    [...sharderNeeds(ring, spec), ...strayWatches(spec)].filter(
      ({ namespace }) => (namespace === undefined) === (where === 'Cluster'),
    ),
  );

/** A shard updates what it reconciles, and creates and deletes only what it controls. */
export function shardClusterRules(ring: string, spec: RingSpec): k8s.PolicyRule[] {
  const all = ringResources(spec);
  const controlledIds = new Set(
    spec.resources.flatMap(({ controlledResources = [] }) => controlledResources.map(resourceId)),
  );
  const main = all.filter((resource) => resource.main);
  const withStatus = main.filter((resource) => !WITHOUT_STATUS.includes(resourceId(resource)));
  return [
    ...rulesFor(all, [...READ, 'update', 'patch']),
    ...rulesFor(
      all.filter((resource) => controlledIds.has(resourceId(resource))),
      ['create', 'delete'],
    ),
    ...rulesFor(withStatus, ['get', 'update', 'patch'], '/status'),
    // The OwnerReferencesPermissionEnforcement admission plugin requires this for blockOwnerDeletion.
    ...rulesFor(main, ['update'], '/finalizers'),
    // Events are in the namespaces of their objects.
    rule('', 'events', ['create', 'patch']),
    // `./shard` compares its controllers with the ring.
    rule(RING_RESOURCE.group, RING_RESOURCE.resource, ['get'], [ring]),
  ];
}

export const shardNamespaceRules = (): k8s.PolicyRule[] => [
  rule('coordination.k8s.io', 'leases', ['get', 'create', 'update']),
  // client-go's leader election records Events.
  rule('', 'events', ['create', 'patch']),
];
