import { createHash } from 'node:crypto';
import { type RingSpec, resourceId } from '../ring/schema';
import { electsLeader } from '../ring/sidecar';
import { ringResources } from '../ring/topology';

/** A digest that is equal for a ring and the sidecars that were synthesized from it, however either was stored. */
export function settingsDigest({ resources, sidecar = {} }: Pick<RingSpec, 'resources' | 'sidecar'>): string {
  const { leaderElectionLease: lease, sharedNamespaces = [], clusterScopedWrites = [], sharedWrites = [] } = sidecar;
  const lists = [
    ringResources({ resources }).map((one) => `${resourceId(one)} ${one.main}`),
    sharedNamespaces,
    sidecar.passedLeases ?? [],
    clusterScopedWrites.map(resourceId),
    sharedWrites.map((one) => `${resourceId(one)} ${one.namespace}`),
  ];
  const settings = [
    ...lists.map((list) => [...new Set(list)].sort()),
    [lease?.namespace, lease?.name, electsLeader(sidecar), sidecar.crossNamespaceWrites ?? false],
  ];
  return createHash('sha256').update(JSON.stringify(settings)).digest('hex').slice(0, 16);
}
