/** Which resources belong in the ring, and which of them controls which. */
import { resourceId } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import type { SampledObject, ServedUse } from './evidence';

export interface Reconciler {
  readonly main: ServedUse;
  readonly controls: readonly ServedUse[];
}

export const isWritten = ({ writeVerbs }: ServedUse): boolean => writeVerbs.length > 0;

/** Server-side apply creates with a patch. */
const mayCreate = ({ writeVerbs }: ServedUse) => writeVerbs.includes('create') || writeVerbs.includes('patch');

export const isOwnedBy = ({ owners }: SampledObject, owner: ServedUse): boolean =>
  owners.some(({ group, kind }) => group === owner.group && kind === owner.kind);

const isCustom = ({ group }: ServedUse) => group.includes('.') && !group.endsWith('.k8s.io');

/** Owners first. A resource that the controller only looks things up in is left out, so every shard sees all of it. */
export function reconcilersOf(uses: readonly ServedUse[]): Reconciler[] {
  const watched = uses.filter(({ namespaced, watchedEverywhere }) => namespaced && watchedEverywhere);
  const written = watched.filter(isWritten);
  // An owner that is never written counts if the controller makes its children, or every shard would try to.
  const controls = (owner: ServedUse, child: ServedUse) =>
    owner !== child &&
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
