/** What a user can do about what the sidecars report. The ring's conditions and shardctl both say it. */
import { type GroupResource, resourceId } from '../ring/schema';
import { MOST_OWNERS } from '../roots';
import type { RefusalReason } from './sidecar';

/** Refusals that are caused by props that do not fit the controller, and so do not end by themselves. */
export const MISFIT_REFUSALS: readonly string[] = [
  'NamespaceNotOwned',
  'ClusterScoped',
  'ObjectNotOwned',
  'NotInRing',
  'OwnersTooDeep',
] satisfies RefusalReason[];

const REFUSALS: Record<RefusalReason, string> = {
  NoLease: "The sidecar did not hold its shard. If the count rises, see the sidecar's log.",
  NotLeading:
    "The ring did not hold the controller's election Lease. If the count rises, stop the unsharded controller.",
  NamespaceNotOwned:
    'If the controller reconciles a resource that the ring lacks, add that to resources. If every shard has to write ' +
    'this resource in this namespace, add both to sidecar.sharedWrites. "shardctl suggest" tells which.',
  ClusterScoped: 'If all shards would write the same, add the resource to sidecar.clusterScopedWrites.',
  ObjectNotOwned:
    "The object's root is another shard's. If the controller has to write objects that it does not own, set " +
    'sidecar.crossNamespaceWrites.',
  NotInRing: 'The controller reconciles a resource that the ring lacks: add that to resources.',
  OwnersTooDeep: `A ring by object follows up to ${MOST_OWNERS} owners: shard this controller by namespace.`,
};

/** A reason is any text that a pod wrote, such as `constructor`. */
export const adviceOnRefusal = (reason: string): string =>
  Object.hasOwn(REFUSALS, reason) ? REFUSALS[reason as RefusalReason] : "See the sidecar's log.";

const KOPF = 'elects its leader by kopf peering, so its shards would pause each other: run it with --standalone';
const OTHER_ELECTIONS = new Map([
  ...['kopf.dev', 'zalando.org'].flatMap((group) =>
    ['clusterkopfpeerings', 'kopfpeerings'].map((resource) => [`${resource}.${group}`, KOPF] as const),
  ),
  [
    'leasecandidates.coordination.k8s.io',
    'uses coordinated leader election, in which the API server picks one replica: turn the feature gate ' +
      'CoordinatedLeaderElection off in the controller',
  ],
]);

/** Describes how the controller elects by writing this resource, if that is a way for which no sidecar can answer. */
export const otherElectionBy = (written: GroupResource): string | undefined => OTHER_ELECTIONS.get(resourceId(written));

export const NOT_CALLING =
  'has sent its sidecar no request: have it use its in-cluster config, with no kubeconfig and no address of its own, ' +
  'and add 127.0.0.1 to NO_PROXY if it uses a proxy';
