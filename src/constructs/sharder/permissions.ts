/** Who may do what. Everything about sharded resources follows from the ring. */
import type { k8s } from 'cdk8s-plus-28';
import { RING_RESOURCE, type RingSpec, resourceId } from '../../api/ring';
import { ringResources } from '../../api/topology';
import { READ, rule, rulesFor } from '../internal/rbac';

const COORDINATION = 'coordination.k8s.io';
const WITHOUT_STATUS = ['configmaps', 'secrets', 'serviceaccounts'];

export const sharderClusterRules = (): k8s.PolicyRule[] => [
  rule(RING_RESOURCE.group, RING_RESOURCE.resource, ['list', 'watch']),
  rule(RING_RESOURCE.group, `${RING_RESOURCE.resource}/status`, ['patch']),
  rule('', 'namespaces', [...READ, 'patch']),
  rule('', 'events', ['create']),
  rule(COORDINATION, 'leases', [...READ, 'create', 'update', 'delete']),
  rule('admissionregistration.k8s.io', 'mutatingwebhookconfigurations', [...READ, 'create', 'update']),
];

export function sharderHomeRules(certificateSecret: string, external: boolean): k8s.PolicyRule[] {
  if (external) return [rule('', 'secrets', ['list', 'watch'], [certificateSecret])];
  return [
    rule('', 'secrets', ['list', 'watch', 'update'], [certificateSecret]),
    // RBAC cannot confine a create to one name.
    rule('', 'secrets', ['create']),
  ];
}

export const sharderRingRules = (spec: RingSpec): k8s.PolicyRule[] =>
  rulesFor(ringResources(spec), ['list', 'watch', 'patch']);

/** A shard updates what it reconciles, and creates and deletes only what it controls. */
export function shardClusterRules(spec: RingSpec): k8s.PolicyRule[] {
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
    // Where owner references are policed, this is what lets a child block its owner's deletion.
    ...rulesFor(main, ['update'], '/finalizers'),
  ];
}

export const shardHomeRules = (): k8s.PolicyRule[] => [
  rule(COORDINATION, 'leases', ['get', 'create', 'update']),
  // client-go's leader election records one.
  rule('', 'events', ['create', 'patch']),
];
