/** Which resources belong in the ring, which of them controls which, and what is written outside them. */
import { otherElectionBy } from '../../api/reports/advice';
import { type GroupResource, resourceId } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import { type Evidence, type SampledObject, type ServedUse, isWatched } from './evidence';

export interface Reconciler {
  readonly main: ServedUse;
  readonly controls: readonly ServedUse[];
  readonly isShared?: boolean;
}

export interface ForeignWrite extends GroupResource {
  readonly namespace: string;
}

export interface Layout {
  /** Set if namespaces would not spread the work. */
  readonly byObject?: { readonly reason: string; readonly why: string };
  /** Owners first. */
  readonly reconcilers: readonly Reconciler[];
  /** In the ring, although the controller has not written them. */
  readonly onlyWatched: readonly ServedUse[];
  /**
   * Writes into namespaces without a main object. `central` has those in the controller's own or in one other, and
   * `scattered` those in several.
   */
  readonly central: readonly ForeignWrite[];
  readonly scattered: readonly ForeignWrite[];
  /** Those that it writes. */
  readonly clusterScoped: readonly ServedUse[];
}

export const isWritten = ({ writeVerbs }: ServedUse): boolean => writeVerbs.length > 0;

export const isCreated = ({ writeVerbs }: ServedUse): boolean => writeVerbs.includes('create');

/** Server-side apply creates with a patch. */
export const mayCreate = ({ writeVerbs }: ServedUse) => writeVerbs.includes('create') || writeVerbs.includes('patch');

export const isOwnedBy = ({ owners }: SampledObject, owner: ServedUse): boolean =>
  owners.some(({ group, kind }) => group === owner.group && kind === owner.kind);

export const isCustom = ({ group }: ServedUse) => group.includes('.') && !group.endsWith('.k8s.io');

export function layoutOf(evidence: Evidence): Layout {
  // Leaves out the objects of another kind of election. Allowing those writes would only hide that the shards wait for
  // each other.
  const uses = evidence.uses.filter((use) => !otherElectionBy(use));
  const watched = uses.filter((use) => use.namespaced && isWatched(use));
  const found = reconcilersOf(watched, ({ watchedEverywhere }) => watchedEverywhere);
  const onlyWatched = watched.filter(
    (use) => !found.some(({ main, controls }) => main === use || controls.includes(use)),
  );
  // A controlled resource can be shared with all shards. It is filtered only where it is watched cluster-wide.
  const [first, ...others] = found;
  const controlled = onlyWatched.filter(({ watchedEverywhere }) => first && watchedEverywhere);
  const reconcilers = [
    ...(first ? [{ main: first.main, controls: [...first.controls, ...controlled] }, ...others] : []),
    ...onlyWatched.filter((use) => !controlled.includes(use)).map((main) => ({ main, controls: [] })),
  ];

  const foreign = foreignWrites({ ...evidence, uses }, reconcilers);
  const abroad = foreign.filter(({ namespace }) => namespace !== evidence.ownNamespace);
  const scattered = new Set(abroad.map(({ namespace }) => namespace)).size > 1 ? abroad : [];
  const central = foreign.filter((write) => !scattered.includes(write));
  const clusterScoped = uses.filter((use) => !use.namespaced && isWritten(use));
  return { reconcilers, onlyWatched, central, scattered, clusterScoped };
}

/** Writes into a namespace that has no main object, and so were made for an object elsewhere. */
function foreignWrites(
  { uses, sampledNamespaces, ownNamespace }: Evidence,
  reconcilers: readonly Reconciler[],
): ForeignWrite[] {
  const controlled = reconcilers.flatMap(({ controls }) => controls);
  const roots = reconcilers.map(({ main }) => main).filter((main) => !controlled.includes(main));
  const occupied = new Set([
    ...reconcilers.flatMap(({ main }) => main.objects ?? []).map(({ namespace }) => namespace),
    // The object that was written there may have been deleted since.
    ...roots.flatMap(({ writtenIn }) => writtenIn),
  ]);
  // If ConfigMaps are a main resource, every namespace has some. So in the controller's own namespace, only an owner
  // shows what a write was for.
  const isForeign = (use: ServedUse, namespace: string) =>
    namespace === ownNamespace && !roots.includes(use)
      ? !occupied.has(namespace) || !use.objects?.some((one) => one.namespace === namespace && one.owners.length > 0)
      : sampledNamespaces.includes(namespace) && !occupied.has(namespace);
  return uses.flatMap((use) =>
    use.writtenIn
      .filter((namespace) => use.namespaced && isForeign(use, namespace))
      .map((namespace) => ({ group: use.group, resource: use.resource, namespace })),
  );
}

/** @param isFiltered - whether the sidecar would filter the controller's reads of a controlled resource */
export function reconcilersOf(watched: readonly ServedUse[], isFiltered: (child: ServedUse) => boolean): Reconciler[] {
  const written = watched.filter(isWritten);
  // An owner that is never written counts if the controller makes its children, or every shard would try to.
  const controls = (owner: ServedUse, child: ServedUse) =>
    owner !== child &&
    isFiltered(child) &&
    (isWritten(owner) || mayCreate(child)) &&
    (child.objects ?? []).some((one) => isOwnedBy(one, owner));

  const reconcilers = watched
    .map((main) => ({ main, controls: written.filter((child) => controls(main, child)) }))
    .filter(({ main, controls: children }) => {
      if (children.length > 0) return true;
      const owners = watched.filter((owner) => controls(owner, main));
      // A custom resource beside its owner's is the controller's own API, and so has a reconciler too.
      const isOwnApi = isCustom(main) && owners.some(({ group }) => group === main.group);
      return isWritten(main) && (owners.length === 0 || isOwnApi);
    });

  const resources = reconcilers.map(({ main, controls: children }) => ({
    ...main,
    controlledResources: [...children],
  }));
  const order = ringResources({ resources }).map(resourceId);
  return reconcilers.sort((a, b) => order.indexOf(resourceId(a.main)) - order.indexOf(resourceId(b.main)));
}
