/** The RBAC rules that follow from a ring's resources, for the sharder and for the shards. */
import type { k8s } from 'cdk8s-plus-28';
import { RING_RESOURCE, type RingSpec, resourceId } from '../../api/ring/schema';
import { ringResources, sharderNeeds } from '../../api/ring/topology';
import { shardMapName } from '../../api/shares/map';
import { READ, rule, rulesFor } from '../internal/rbac';

const WITHOUT_STATUS = ['configmaps', 'secrets', 'serviceaccounts'];

/** In a sidecar ring the sharder only counts the main objects. Its own ClusterRole has the Leases. */
export function sharderRingRules(ring: string, spec: RingSpec): k8s.PolicyRule[] {
  if (!spec.sidecar) return rulesFor(ringResources(spec), ['list', 'watch', 'patch']);
  const listed = (sharderNeeds(ring, spec).list ?? []).filter(({ namespace }) => namespace === undefined);
  return rulesFor(listed, ['list']);
}

/** What the sharder needs in the namespace of a sidecar ring's members, as one rule for each resource or object. */
export function sharderMemberRules(ring: string, spec: RingSpec): k8s.PolicyRule[] {
  const rules = new Map<string, k8s.PolicyRule>();
  for (const [verb, needs] of Object.entries(sharderNeeds(ring, spec))) {
    for (const { group, resource, subresource, namespace, name } of needs) {
      if (namespace === undefined) continue;
      const path = subresource ? `${resource}/${subresource}` : resource;
      const key = [group, path, name].join(' ');
      // It also reads the map uncached.
      const first = name === shardMapName(ring) && resource === 'configmaps' ? ['get'] : [];
      const verbs = new Set([...(rules.get(key)?.verbs ?? first), verb]);
      rules.set(key, rule(group, path, [...verbs], name === undefined ? undefined : [name]));
    }
  }
  return [...rules.values()];
}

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
