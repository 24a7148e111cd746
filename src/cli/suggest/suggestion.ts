/** From the evidence to a ring's props, and to warnings about what may not fit. Nothing here reads or writes. */
import { type GroupResource, type RingSpec, resourceId } from '../../api/ring/schema';
import { type SidecarSpec, electsLeader } from '../../api/ring/sidecar';
import { listSome } from '../../api/validation';
import { keyOf } from '../../kube/resource';
import { type Evidence, type ServedUse, unique } from './evidence';
import { type Reconciler, isOwnedBy, isWritten, reconcilersOf } from './ownership';

export interface Warning {
  readonly reason: string;
  readonly message: string;
}

/** `resources` and `sidecar` are as in a ring's spec. */
export interface Suggestion {
  readonly resources: RingSpec['resources'];
  readonly sidecar: SidecarSpec;
  readonly warnings: readonly Warning[];
}

const MAX_SHARED_NAMESPACES = 64;

const bare = ({ group, resource }: GroupResource): GroupResource => ({ group, resource });
const named = (resources: readonly GroupResource[]) => listSome(resources.map(resourceId));
const unlessEmpty = <T>(items: T[]) => (items.length > 0 ? items : undefined);

export function suggestionFrom(evidence: Evidence): Suggestion {
  const reconcilers = reconcilersOf(evidence.uses);
  const clusterScoped = evidence.uses.filter((use) => !use.namespaced && isWritten(use));
  const foreign = foreignWrites(evidence, reconcilers);
  const [leaderElectionLease] = evidence.leases;
  const isImplied = evidence.electsLeader === electsLeader({ leaderElectionLease });
  return {
    resources: reconcilers.map(({ main, controls }) => ({
      ...bare(main),
      controlledResources: unlessEmpty(controls.map(bare)),
    })),
    sidecar: {
      leaderElectionLease,
      electsLeader: isImplied ? undefined : evidence.electsLeader,
      sharedNamespaces: unlessEmpty(sharedNamespaces(evidence, reconcilers)),
      clusterScopedWrites: unlessEmpty(clusterScoped.map(bare)),
      crossNamespaceWrites: foreign.length > 0 || undefined,
    },
    warnings: [
      ...aboutRecord(evidence),
      ...aboutResources(evidence, reconcilers),
      ...aboutWrites(clusterScoped, foreign),
      ...aboutPods(evidence),
    ],
  };
}

/** Every shard reconciles the cluster-scoped resources, and so has to see what the controller keeps for them. */
function sharedNamespaces({ uses, ownNamespace }: Evidence, reconcilers: readonly Reconciler[]): string[] {
  const reconciled = uses.filter((use) => !use.namespaced && use.watchedEverywhere);
  const inRing = unique(reconcilers.flatMap(({ main, controls }) => [main, ...controls]));
  const children = inRing
    .flatMap(({ objects = [] }) => objects)
    .filter((one) => reconciled.some((use) => isOwnedBy(one, use)));
  // Without ownerReferences, the custom is the controller's own namespace, as with a ClusterIssuer's Secret.
  const usesOwn =
    reconciled.some(isWritten) &&
    reconcilers.some(({ controls }) =>
      controls.some(({ objects }) => objects?.some((one) => one.namespace === ownNamespace)),
    );
  const namespaces = [...(usesOwn ? [ownNamespace] : []), ...children.map(({ namespace }) => namespace)];
  return unique(namespaces).sort().slice(0, MAX_SHARED_NAMESPACES);
}

/** Writes into a namespace that has no main object, and so were made for an object elsewhere. */
function foreignWrites({ uses, sampledNamespaces }: Evidence, reconcilers: readonly Reconciler[]): string[] {
  if (reconcilers.length === 0 || reconcilers.some(({ main }) => !main.objects)) return [];
  const controlled = reconcilers.flatMap(({ controls }) => controls);
  const occupied = new Set(
    reconcilers.flatMap(({ main }) => [
      ...(main.objects ?? []).map(({ namespace }) => namespace),
      // The object that was written there may have been deleted since.
      ...(controlled.includes(main) ? [] : main.writtenIn),
    ]),
  );
  return uses.flatMap((use) =>
    use.writtenIn
      .filter((namespace) => use.namespaced && sampledNamespaces.includes(namespace) && !occupied.has(namespace))
      .map((namespace) => `${resourceId(use)} in ${namespace}`),
  );
}

const warnIf = (condition: boolean, reason: string, message: string): Warning[] =>
  condition ? [{ reason, message }] : [];

function aboutRecord({ truncated, invalid, unserved, unread }: Evidence): Warning[] {
  const ignored = [...invalid, ...unserved];
  return [
    ...warnIf(
      truncated,
      'Truncated',
      "The controller used more resources than the sidecar records, so some are missing here. Compare with the controller's RBAC.",
    ),
    ...warnIf(
      ignored.length > 0,
      'UnknownNames',
      `The record names what this cluster does not have, which is left out: ${listSome(ignored)}.`,
    ),
    ...unread
      .toSorted()
      .map((what) => ({ reason: 'Unread', message: `This is incomplete, as it cannot read ${what}.` })),
  ];
}

function aboutResources({ uses }: Evidence, reconcilers: readonly Reconciler[]): Warning[] {
  const namespaced = uses.filter((use) => use.namespaced);
  const confined = namespaced.filter((use) => !use.watchedEverywhere && use.watchedIn.length > 0);
  const isConfined = confined.length > 0 && !namespaced.some((use) => use.watchedEverywhere);
  const confinedWritten = confined.filter(isWritten);
  const controlled = reconcilers.flatMap(({ controls }) => controls);
  const orphans = reconcilers
    .map(({ main }) => main)
    .filter((main) => main.writeVerbs.includes('create') && !controlled.includes(main));
  const unfiltered = isConfined ? confined : confinedWritten;
  return [
    ...warnIf(
      unfiltered.length > 0,
      'SingleNamespaces',
      `The controller watches ${named(unfiltered)} only in single namespaces (${listSome(unique(unfiltered.flatMap((use) => use.watchedIn)))}). ` +
        'A sidecar filters only cluster-wide watches, so every shard would see the same objects. If it reconciles them, have it watch all namespaces.',
    ),
    ...warnIf(
      reconcilers.length === 0 && !isConfined,
      'NothingToShard',
      'The controller has written no namespaced resource that it watches cluster-wide. Give it some work, and run this again.',
    ),
    ...warnIf(
      orphans.length > 0,
      'NoOwner',
      `The controller creates ${named(orphans)}, but no ownerReference says for what, so each is listed as a main resource. ` +
        "If it makes them for another resource, move them to that one's controls, or a new shard may make them again.",
    ),
  ];
}

function aboutWrites(clusterScoped: readonly ServedUse[], foreign: readonly string[]): Warning[] {
  return [
    ...warnIf(
      clusterScoped.length > 0,
      'ClusterScopedWrites',
      `The controller writes cluster-scoped resources: ${named(clusterScoped)}. Every shard will write them, each seeing only its own namespaces. ` +
        'If what it writes depends on objects in all namespaces, it does not fit a sidecar ring.',
    ),
    ...warnIf(
      foreign.length > 0,
      'CrossNamespaceWrites',
      `The controller wrote where it has no main object: ${listSome(foreign)}. crossNamespaceWrites allows that, ` +
        'and gives up the promise of one writer for each namespace.',
    ),
  ];
}

function aboutPods({ webhooks, leases }: Evidence): Warning[] {
  return [
    ...warnIf(
      webhooks.length > 0,
      'Webhooks',
      `The controller's pods serve webhooks: ${listSome(webhooks)}. One that reads the controller's cache would see a single shard's namespaces. ` +
        'Run the webhooks as a workload of their own, outside the ring.',
    ),
    ...warnIf(
      leases.length === 0,
      'NoLeaderElection',
      'The controller has updated no Lease. Turn its leader election on: without it, no pod can stand by in a ' +
        'rollout, and nothing stops a controller whose pod has lost its shard.',
    ),
    ...warnIf(
      leases.length > 1,
      'SeveralLeases',
      `The controller updated several Leases: ${listSome(leases.map(keyOf))}. Check that leaderElectionLease is the one for its leader election.`,
    ),
  ];
}
