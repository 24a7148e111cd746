import type { Fault } from '../../api/conditions';
import { type GroupResource, resourceId } from '../../api/ring';
import { sharderNeeds } from '../../api/topology';
import { listSome } from '../../api/validation';
import type { KubeClient } from '../../kube/client';
import { isAllowed } from '../../kube/discovery';
import type { Ring } from './catalog';

export interface Access {
  readonly fault: Fault<'Ready'> | undefined;
  /** Resources that may not be watched. The ring works all the same. */
  readonly unwatched: readonly string[];
}

export async function checkAccess(client: KubeClient, ring: Ring): Promise<Access> {
  const forbidden = async (verb: string, resources: readonly GroupResource[]) => {
    const allowed = await Promise.all(resources.map((resource) => isAllowed(client, verb, resource)));
    return resources.filter((_, index) => !allowed[index]).map(resourceId);
  };
  const lacking = Object.entries(sharderNeeds(ring.resources, ring.sharding)).map(async ([verb, resources]) =>
    (await forbidden(verb, resources)).map((id) => `${verb} ${id}`),
  );
  const [unwatched, ...byVerb] = await Promise.all([forbidden('watch', ring.resources), ...lacking]);
  const missing = byVerb.flat();
  const message = `The sharder may not ${listSome(missing)}. Grant that to its service account in a ClusterRole.`;
  return { fault: missing.length > 0 ? { reason: 'MissingPermissions', message } : undefined, unwatched };
}
