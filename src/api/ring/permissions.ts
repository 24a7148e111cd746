/** What the sharder needs for one ring. The ring's RBAC is made from this, and the sharder and shardctl check against it. */
import { webhookConfigurationName } from '../labels';
import { shardMapName } from '../shares/map';
import { type GroupResource, type RingMembers, type RingSpec, resourceId, shardingOf } from './schema';
import { ringResources } from './topology';

/** What a permission is for. Without a namespace, it is needed in all of them. */
export interface NeededResource extends GroupResource {
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

export interface Permission extends NeededResource {
  readonly verbs: readonly string[];
}

/** Such as `secrets`, or `pods/eviction in paas-system`. */
export const neededId = ({ subresource, namespace, ...resource }: NeededResource): string =>
  resourceId(resource) + (subresource ? `/${subresource}` : '') + (namespace ? ` in ${namespace}` : '');

/** As access reviews take them. */
export const verbByVerb = (permissions: readonly Permission[]): (NeededResource & { readonly verb: string })[] =>
  permissions.flatMap(({ verbs, ...resource }) => verbs.map((verb) => ({ ...resource, verb })));

const onEach = (resources: readonly GroupResource[], verbs: string[]): Permission[] =>
  resources.map(({ group, resource }) => ({ group, resource, verbs }));

export const writeLeases = (namespace?: string): Permission => ({
  group: 'coordination.k8s.io',
  resource: 'leases',
  namespace,
  verbs: ['create', 'update', 'delete'],
});

export const RECORD_ON_NAMESPACES: Permission = { group: '', resource: 'namespaces', verbs: ['patch'] };

/** The sharder creates a configuration by server-side apply, for which RBAC can confine `create` to one name. */
export function keepWebhooks(name?: string): Permission[] {
  const configurations = { group: 'admissionregistration.k8s.io', resource: 'mutatingwebhookconfigurations' };
  return [
    { ...configurations, verbs: ['list', 'watch'] },
    { ...configurations, name, verbs: ['get', 'create', 'update', 'patch'] },
  ];
}

/** Beyond what every sharder has, which is to read rings, Namespaces and Leases. */
export function sharderNeeds(ring: string, spec: RingSpec): Permission[] {
  const { members, sidecar } = spec;
  if (!sidecar) {
    return [
      ...onEach(ringResources(spec), ['list', 'patch']),
      ...(shardingOf(spec).key === 'Namespace' ? [RECORD_ON_NAMESPACES] : []),
      writeLeases(members?.namespace),
      ...keepWebhooks(webhookConfigurationName(ring)),
    ];
  }
  if (!members) return [];
  if (sidecar.observe) return [writeLeases(members.namespace)];
  // A namespace weighs as much as its main objects, so no others are listed.
  return [...onEach(spec.resources, ['list']), writeLeases(members.namespace), ...runShards(ring, members)];
}

/** A ring works without these, but only a sweep then finds its strays. */
export const strayWatches = (spec: RingSpec): Permission[] =>
  onEach(spec.sidecar ? [] : ringResources(spec), ['watch']);

function runShards(ring: string, { namespace, workloads = [] }: RingMembers): Permission[] {
  const core = { group: '', namespace };
  return [
    { ...core, resource: 'pods', verbs: ['list', 'watch', 'delete'] },
    { ...core, resource: 'pods', subresource: 'eviction', verbs: ['create'] },
    { ...core, resource: 'configmaps', name: shardMapName(ring), verbs: ['get', 'list', 'watch', 'update'] },
    { ...core, resource: 'configmaps', verbs: ['create'] },
    ...workloads.flatMap(({ kind, name, replicas }) => {
      const workload = { group: 'apps', resource: `${kind.toLowerCase()}s`, namespace, name };
      const scale = { ...workload, subresource: 'scale', verbs: ['patch'] };
      return [{ ...workload, verbs: ['list', 'watch'] }, ...(replicas === undefined ? [] : [scale])];
    }),
  ];
}
