/** Which writes a sidecar lets through. A write is refused and never held: it may have been decided on a partial cache. */
import { resourceId } from '../api/ring/schema';
import { ANY, type SidecarSpec } from '../api/ring/sidecar';
import type { RefusalReason } from '../api/reports/sidecar';
import { type ResourceRequest, isWrite } from './request';

export type Write = Pick<ResourceRequest, 'verb' | 'group' | 'resource' | 'namespace'>;

/** `Unconfirmed`: the controller has the namespace, but the Namespace no longer names this shard. */
export type Ownership = 'Served' | 'Gaining' | 'Unconfirmed' | 'NotOwned';

export interface FenceFacts {
  readonly holdsLease: boolean;
  /** The controller's real leader-election Lease is the ring's, or the ring names none. */
  readonly ringLeads: boolean;
  /** A gain has no other resource that the controller must read first. */
  readonly hasOneResource: boolean;
  readonly ownershipOf: (namespace: string) => Ownership;
}

const EVENTS = ['events', 'events.events.k8s.io'];
const REVIEW_GROUPS = ['authentication.k8s.io', 'authorization.k8s.io'];
const STORING_NOTHING = ['pods/exec', 'pods/attach', 'pods/portforward', 'serviceaccounts/token'];

/** False for reads, and for what changes nothing that a controller owns: Events, reviews, dry runs, tokens, exec. */
export function isFenced(request: ResourceRequest): boolean {
  const { verb, group, subresource = '', query } = request;
  const id = resourceId(request);
  if (!isWrite(request) || EVENTS.includes(id) || REVIEW_GROUPS.includes(group)) return false;
  if (STORING_NOTHING.includes(`${id}/${subresource}`)) return false;
  // A delete that has a body takes its options from there, and a proxied server knows of no dry run.
  const obeysDryRun = !verb.startsWith('delete') && subresource !== 'proxy';
  return !(obeysDryRun && query.get('dryRun') === 'All');
}

export function refusalOf(write: Write, spec: SidecarSpec, facts: FenceFacts): RefusalReason | undefined {
  if (!facts.holdsLease) return 'NoLease';
  if (!facts.ringLeads) return 'NotLeading';
  if (write.namespace === undefined) {
    const isListed = spec.clusterScopedWrites?.some(
      ({ group, resource }) => [ANY, write.group].includes(group) && [ANY, write.resource].includes(resource),
    );
    return isListed ? undefined : 'ClusterScoped';
  }
  switch (facts.ownershipOf(write.namespace)) {
    case 'Served':
      return undefined;
    case 'Gaining':
      // It could write there before the gain too. A refusal would only cost a retry, which in Flux can be hours away.
      if (spec.crossNamespaceWrites && facts.hasOneResource) return undefined;
      return 'NamespaceGaining';
    case 'Unconfirmed':
      return 'NamespaceNotOwned';
    case 'NotOwned':
      return spec.crossNamespaceWrites ? undefined : 'NamespaceNotOwned';
  }
}

/** Such as "create pods in shop". */
export const describeWrite = (write: Write): string =>
  `${write.verb} ${resourceId(write)}${write.namespace === undefined ? '' : ` in ${write.namespace}`}`;

export const EXPLANATIONS: Readonly<Record<RefusalReason, string>> = {
  NoLease: 'the shard does not hold its Lease',
  NotLeading: "the ring does not hold the controller's leader-election Lease",
  NamespaceGaining: 'the controller has not yet read all of the namespace, which is new to this shard',
  NamespaceNotOwned: "the namespace is not this shard's",
  ClusterScoped: "the resource is cluster-scoped, and not in the ring's sidecar.clusterScopedWrites",
};
