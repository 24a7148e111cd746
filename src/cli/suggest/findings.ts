/** What speaks against a sidecar ring for this controller, and what its user has to know. */
import { otherElectionBy } from '../../api/reports/advice';
import { type GroupResource, resourceId } from '../../api/ring/schema';
import { electsLeader } from '../../api/ring/sidecar';
import { listSome } from '../../api/validation';
import { keyOf } from '../../kube/resource';
import { type Evidence, type ServedUse } from './evidence';
import { type ForeignWrite, type Layout, isCreated, isOwnedBy, isWritten } from './ownership';

/** From the worst to the best. */
export const VERDICTS = ['CannotTell', 'FitsWithChanges', 'Fits'] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface Finding {
  readonly reason: string;
  /** The best verdict that the controller can get with this finding. */
  readonly verdict: Verdict;
  readonly message: string;
}

const named = (resources: readonly GroupResource[]) => listSome(resources.map(resourceId));
const located = (writes: readonly ForeignWrite[]) =>
  listSome(writes.map((one) => `${resourceId(one)} in ${one.namespace}`));

const foundIf = (condition: boolean, reason: string, verdict: Verdict, message: string): Finding[] =>
  condition ? [{ reason, verdict, message }] : [];

export function findingsOf(evidence: Evidence, layout: Layout): Finding[] {
  return [...gapsOf(evidence, layout), ...changesFor(evidence), ...notesOnKey(layout), ...notesOn(evidence, layout)];
}

function gapsOf({ truncated, unread }: Evidence, { reconcilers }: Layout): Finding[] {
  return [
    ...foundIf(
      reconcilers.length === 0,
      'NothingToShard',
      'CannotTell',
      'The controller has watched nothing that a ring could divide. Give it some work, and run this again.',
    ),
    ...foundIf(
      truncated,
      'Truncated',
      'CannotTell',
      'The controller used more resources than a sidecar records. Restart its pod, let it do less, and run this again.',
    ),
    ...unread.toSorted().flatMap((what) => foundIf(true, 'Unread', 'CannotTell', `It cannot read ${what}.`)),
  ];
}

function changesFor({ uses, webhooks, leases }: Evidence): Finding[] {
  const [election] = uses.filter(isWritten).flatMap((use) => otherElectionBy(use) ?? []);
  return [
    ...foundIf(election !== undefined, 'OtherElection', 'FitsWithChanges', `The controller ${election}.`),
    ...foundIf(
      webhooks.length > 0,
      'Webhooks',
      leases.length > 0 ? 'Fits' : 'FitsWithChanges',
      `The controller's pods serve webhooks: ${listSome(webhooks)}. addMember gives them pods of their own, which see ` +
        `everything and never lead.${leases.length > 0 ? '' : ' For that, turn leader election on.'}`,
    ),
  ];
}

function notesOnKey({ byObject, reconcilers }: Layout): Finding[] {
  if (!byObject) return [];
  const shared = reconcilers.filter(({ isShared }) => isShared).map(({ main }) => main);
  const ownerless = reconcilers.flatMap(({ main, controls }) =>
    controls.filter(({ objects = [] }) => !objects.some((one) => isOwnedBy(one, main))),
  );
  const message =
    `The controller is sharded by object, as ${byObject.why}. A shard sees only its own roots and what they own. So ` +
    'this fits unless the controller adopts main objects, or looks up main objects that it does not own.';
  return [
    { reason: byObject.reason, verdict: 'Fits', message },
    ...foundIf(
      shared.length > 0,
      'SharedResources',
      'Fits',
      `There are few ${named(shared)}, so they are taken for what other objects refer to, and every shard will ` +
        'reconcile them. If nothing refers to them, leave shared out.',
    ),
    ...foundIf(
      ownerless.length > 0,
      'NoOwner',
      'Fits',
      `The controller writes ${named(ownerless)} without an owner, so every shard will see them all. If it reconciles ` +
        'them, list them as main resources.',
    ),
  ];
}

function notesOn({ uses, leases, declared, invalid, unserved }: Evidence, layout: Layout): Finding[] {
  const { reconcilers, onlyWatched, central, scattered, clusterScoped } = layout;
  const mains = reconcilers.map(({ main }) => main);
  const isOwned = ({ objects = [] }: ServedUse) => objects.some((one) => uses.some((use) => isOwnedBy(one, use)));
  const orphans = mains.filter((main) => isCreated(main) && !isOwned(main));
  const unknown = [...invalid, ...unserved];
  const noteIf = (condition: boolean, reason: string, message: string) => foundIf(condition, reason, 'Fits', message);
  return [
    ...noteIf(
      onlyWatched.length > 0,
      'OnlyWatched',
      `The controller watches ${named(onlyWatched)} and never wrote any. They are in the ring, or every shard would act ` +
        'on each of their events. Take one out if an object can refer to it in another namespace.',
    ),
    ...noteIf(
      orphans.length > 0,
      'NoOwner',
      `The controller creates ${named(orphans)}, but no ownerReference says for what, so each is listed as a main ` +
        "resource. If it makes them for another resource, move them to that one's controls.",
    ),
    ...noteIf(
      clusterScoped.length > 0,
      'ClusterScopedWrites',
      `Every shard will write ${named(clusterScoped)}, each seeing only its own share. If what it writes there ` +
        'depends on the objects of all shards, it does not fit.',
    ),
    ...noteIf(
      central.length > 0,
      'SharedWrites',
      `Every shard will write ${located(central)}, where the controller has no main object. If it keeps one list of all ` +
        'its objects there, it does not fit.',
    ),
    ...noteIf(
      scattered.length > 0,
      'CrossNamespaceWrites',
      `The controller wrote in several namespaces that have no main object: ${located(scattered)}. ` +
        'crossNamespaceWrites allows that, and gives up the promise of one writer for each namespace.',
    ),
    ...noteIf(
      leases.length === 0,
      'NoLeaderElection',
      'The controller renews no Lease. If it can elect a leader, turn that on: a pod can then stand by in a rollout, ' +
        'and a controller whose pod has lost its shard stops.',
    ),
    ...noteIf(
      leases.length > 0 && !electsLeader(declared) && declared.electsLeader !== false,
      'ElectsLeader',
      `The controller has renewed ${listSome(leases.map(keyOf))} since its start. Leave electsLeader out if that is a ` +
        'heartbeat, or if a replica that does not lead works too.',
    ),
    ...noteIf(
      unknown.length > 0,
      'UnknownNames',
      `The recording names what this cluster does not have, which is left out: ${listSome(unknown)}.`,
    ),
  ];
}
