/** Which writes a sidecar lets through. */
import { resourceId } from '../api/ring/schema';
import { ANY, type SidecarSpec } from '../api/ring/sidecar';
import type { RefusalReason } from '../api/reports/sidecar';
import { MOST_OWNERS } from '../api/roots';
import { type ResourceRequest, isWrite } from './request';

export type Write = Pick<ResourceRequest, 'verb' | 'group' | 'resource' | 'namespace'>;

export interface FenceFacts {
  readonly holdsLease: boolean;
  /** No unsharded replica has one of the controller's election Leases. */
  readonly ringLeads: boolean;
  /** The ring says that the controller elects a leader, and this pod's has never led. */
  readonly hasYetToLead: boolean;
  /** Why the view would refuse the write. */
  readonly byView: RefusalReason | undefined;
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
  const isAllowed = isEveryShards(write, spec);
  // As any second replica, it may have a certificate or a CRD to write before it asks to lead.
  if (isAllowed && facts.hasYetToLead) return undefined;
  if (!facts.holdsLease) return 'NoLease';
  if (!facts.ringLeads) return 'NotLeading';
  const isForeign = facts.byView === 'NamespaceNotOwned' || facts.byView === 'ObjectNotOwned';
  return isAllowed || (isForeign && spec.crossNamespaceWrites) ? undefined : facts.byView;
}

function isEveryShards(write: Write, { clusterScopedWrites = [], sharedWrites = [] }: SidecarSpec): boolean {
  const listed = write.namespace
    ? sharedWrites.filter((one) => one.namespace === write.namespace)
    : clusterScopedWrites;
  return listed.some(
    ({ group, resource }) => [ANY, write.group].includes(group) && [ANY, write.resource].includes(resource),
  );
}

/** Such as "create pods in shop". */
export const describeWrite = (write: Write): string =>
  `${write.verb} ${resourceId(write)}${write.namespace === undefined ? '' : ` in ${write.namespace}`}`;

export const EXPLANATIONS: Readonly<Record<RefusalReason, string>> = {
  NoLease: 'this pod does not hold its shard',
  NotLeading: "the ring does not hold the controller's leader-election Lease",
  NamespaceNotOwned: "the namespace is not this shard's, and the resource not in the ring's sidecar.sharedWrites",
  ClusterScoped: "the resource is cluster-scoped, and not in the ring's sidecar.clusterScopedWrites",
  ObjectNotOwned: "the object's root is not this shard's",
  NotInRing: 'the resource is not in the ring, so every shard would write this status',
  OwnersTooDeep: `the object has more than ${MOST_OWNERS} owners above it`,
};
