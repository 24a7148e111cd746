/** From a ring as it is stored to one that the sharder can serve, or the reason why it cannot. */
import type { Fault } from '../../api/ring/conditions';
import { type ResolvedRing, type ShardedResource, resolveRing } from '../../api/ring/resolved';
import { RING_RESOURCE, type RingSpec, type StoredRing, resourceId, ringSpec } from '../../api/ring/schema';
import { type RingResource, ringResources } from '../../api/ring/topology';
import { listSome, validate } from '../../api/validation';
import type { KubeClient } from '../../kube/client';
import { discover } from '../../kube/discovery';
import { messageOf } from '../../kube/errors';
import type { Resource } from '../../kube/resource';
import type { Context } from '../context';

export const controllerRings: Resource<StoredRing> = RING_RESOURCE;

/** A ring with its resources looked up. */
export interface ServedRing extends ResolvedRing {
  readonly uid: string;
  readonly generation: number;
  /** Those that can be sharded, owners first. With no fault, that is all of them. */
  readonly resources: readonly ShardedResource[];
  readonly fault: Fault<'Ready'> | undefined;
}

const DISCOVERY_TIMEOUT_MS = 5000;

export async function lookUpRing({ client, config }: Context, stored: StoredRing): Promise<ServedRing> {
  const { name, uid, generation } = stored.metadata;
  const { spec, fault } = parseSpec(stored.spec);
  const ring = { ...resolveRing(name, spec, config.namespace, stored.status), uid, generation };
  if (fault) return { ...ring, resources: [], fault };

  const discovery = client.scoped({ timeoutMs: DISCOVERY_TIMEOUT_MS });
  const results = await Promise.all(ringResources(spec).map((resource) => lookUpResource(discovery, ring, resource)));
  const faults = results.filter((result) => 'reason' in result);
  const messages = faults.map(({ message }) => message);
  return {
    ...ring,
    resources: results.filter((result) => 'kind' in result),
    fault: faults[0] && { reason: faults[0].reason, message: listSome(messages, ' ') },
  };
}

function parseSpec(stored: unknown): { spec: RingSpec; fault?: Fault<'Ready'> } {
  try {
    return { spec: validate(ringSpec, stored, 'spec') };
  } catch (error) {
    return { spec: { resources: [] }, fault: { reason: 'InvalidSpec', message: messageOf(error) } };
  }
}

async function lookUpResource(
  client: KubeClient,
  { sharding }: ResolvedRing,
  resource: RingResource,
): Promise<ShardedResource | Fault<'Ready'>> {
  const id = resourceId(resource);
  let served;
  try {
    served = await discover(client, resource);
  } catch (error) {
    return { reason: 'DiscoveryFailed', message: `Cannot look up ${id}: ${messageOf(error)}.` };
  }
  if (!served) {
    const message = `The cluster does not serve ${id}: install its CRD, or correct the name. Helm leaves a chart's crds/ folder out, unless helmFlags has --include-crds.`;
    return { reason: 'UnknownResource', message };
  }
  if (!served.namespaced && sharding.key === 'Namespace') {
    const message = `${id} is cluster-scoped, so it cannot be sharded by namespace: leave it out, or use key Object.`;
    return { reason: 'ClusterScopedResource', message };
  }
  return { ...resource, ...served };
}
