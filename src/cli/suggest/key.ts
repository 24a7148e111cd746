/** Whether namespaces would spread a controller's work, and the ring by object where they would not. */
import { otherElectionBy } from '../../api/reports/advice';
import { resourceId } from '../../api/ring/schema';
import { listSome } from '../../api/validation';
import { type Evidence, type ServedUse, unique } from './evidence';
import {
  type Layout,
  type Reconciler,
  isCreated,
  isCustom,
  isOwnedBy,
  isWritten,
  layoutOf,
  mayCreate,
  reconcilersOf,
} from './ownership';

/** Fewer main objects than this say little about where later ones will be. */
const FEWEST_TO_JUDGE = 20;
/**
 * A resource with less than this fraction of the busiest resource's objects is probably one that other objects refer
 * to.
 */
const REFERRED_TO = 0.1;

const countOf = ({ counts }: ServedUse) => [...(counts?.values() ?? [])].reduce((sum, count) => sum + count, 0);
const topmost = (reconcilers: readonly Reconciler[]) =>
  reconcilers.filter(({ main }) => !reconcilers.some(({ controls }) => controls.includes(main)));

export function bestLayout(evidence: Evidence): Layout {
  const layout = layoutOf(evidence);
  const single = singleNamespace(evidence, layout);
  const roots = clusterScopedRoots(evidence, layout, single === undefined);
  const byObject =
    roots.length > 0
      ? {
          reason: 'ClusterScopedRoot',
          why: `its work comes from ${listSome(roots.map(resourceId))}, which is cluster-scoped`,
        }
      : (single ?? busyNamespace(layout));
  return byObject ? { ...layoutByObject(evidence, roots), byObject } : layout;
}

function clusterScopedRoots({ uses, ownNamespace }: Evidence, { reconcilers }: Layout, mayGuess: boolean): ServedUse[] {
  const watched = uses.filter((use) => !use.namespaced && use.watchedEverywhere);
  const children = uses.flatMap(({ objects = [] }) => objects).filter(({ namespace }) => namespace !== ownNamespace);
  const owners = watched.filter(
    (root) => (isWritten(root) || root.group.includes('.')) && children.some((one) => isOwnedBy(one, root)),
  );
  // Without ownerReferences, the sign of a cluster-scoped root is that the controller creates every namespaced resource
  // itself.
  const makesAll = mayGuess && uses.some(isWritten) && reconcilers.every(({ main }) => isCreated(main));
  const given = watched.filter((use) => !isCreated(use));
  return owners.length > 0 || !makesAll ? owners : given.some(isCustom) ? given.filter(isCustom) : given;
}

function singleNamespace({ uses }: Evidence, { reconcilers }: Layout): Layout['byObject'] {
  const [only, ...others] = unique(uses.filter(isWritten).flatMap(({ watchedIn }) => watchedIn));
  if (reconcilers.length > 0 || only === undefined || others.length > 0) return undefined;
  return { reason: 'SingleNamespace', why: `it watches only the namespace ${only}` };
}

function busyNamespace({ reconcilers }: Layout): Layout['byObject'] {
  const [busiest] = topmost(reconcilers)
    .map(({ main }) => main)
    .filter((main) => isWritten(main) && !isCreated(main))
    .sort((a, b) => countOf(b) - countOf(a));
  const total = busiest ? countOf(busiest) : 0;
  const [namespace, count] = [...(busiest?.counts ?? [])].find(([, one]) => one > total / 2) ?? [];
  if (!busiest || total < FEWEST_TO_JUDGE || namespace === undefined) return undefined;
  return {
    reason: 'BusyNamespace',
    why: `${count} of its ${total} ${resourceId(busiest)} are in the namespace ${namespace}`,
  };
}

/** What is only watched stays out of the ring: an object can refer to any of it, so every shard needs all. */
function layoutByObject(evidence: Evidence, roots: readonly ServedUse[]): Layout {
  const uses = evidence.uses.filter((use) => !otherElectionBy(use));
  const isBelowRoot = ({ objects = [] }: ServedUse) => objects.some((one) => uses.some((use) => isOwnedBy(one, use)));
  const watched = uses.filter((use) =>
    use.namespaced
      ? use.watchedEverywhere || use.watchedIn.length > 0
      : roots.includes(use) || (use.watchedEverywhere && isBelowRoot(use)),
  );
  const found = reconcilersOf(watched, () => true);
  const all = [...roots.filter((root) => !found.some(({ main }) => main === root)).map(childless), ...found];

  // If the controller creates a resource without an owner, it cannot be a main resource: its objects would be hidden
  // from the shard that made them.
  const isMade = ({ main, controls }: Reconciler) =>
    controls.length === 0 && !roots.includes(main) && (isCustom(main) ? isCreated(main) : mayCreate(main));
  const made = topmost(all).filter(isMade);
  const kept = made.length < all.length ? all.filter((one) => !made.includes(one)) : all;
  const ownerless = all.filter((one) => !kept.includes(one)).map(({ main }) => main);

  const most = Math.max(...topmost(kept).map(({ main }) => countOf(main)));
  const isReferredTo = (one: Reconciler) =>
    topmost(kept).includes(one) && one.controls.length === 0 && countOf(one.main) < REFERRED_TO * most;
  const first = kept.find((one) => !isReferredTo(one));
  const reconcilers = kept.map((one) => ({
    main: one.main,
    controls: one === first ? [...one.controls, ...ownerless] : one.controls,
    isShared: isReferredTo(one),
  }));
  const isInRing = (use: ServedUse) => reconcilers.some(({ main, controls }) => main === use || controls.includes(use));
  const clusterScoped = uses.filter((use) => !use.namespaced && isWritten(use) && !isInRing(use));
  return { reconcilers, onlyWatched: [], central: [], scattered: [], clusterScoped };
}

const childless = (main: ServedUse): Reconciler => ({ main, controls: [] });
