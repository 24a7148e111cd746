/** The shards that a user can name, in a ring of any kind. */
import { CORDON_ANNOTATION, CORDON_VALUES, type Cordon } from '../api/labels';
import { claimName } from '../api/shares/leases';
import { listSome, quote } from '../api/validation';
import { type ObjectRef, leases } from '../kube/resource';
import type { Cluster } from './cluster';
import { checkIsSteered } from './kinds';
import type { RingWithStatus } from './ring';
import { membersOf } from './sidecar/shares';

export interface Shard {
  readonly ring: RingWithStatus;
  readonly name: string;
  /** In a sidecar ring, the pods that hold it and follow it. */
  readonly pods: readonly (string | undefined)[];
  /** The Lease that has its cordon. */
  readonly lease: ObjectRef;
  readonly cordon: Cordon | undefined;
  readonly isReady: boolean;
}

export async function shardsOf(cluster: Cluster, ring: RingWithStatus): Promise<Shard[]> {
  if (ring.kind.hasMap) {
    return membersOf(ring).map(({ name, pod, follower, cordon }) => {
      const lease = { namespace: ring.members?.namespace, name: claimName(name) };
      // It outlives its pods, so it can be steered in any state.
      return { ring, name, pods: [pod, follower], lease, cordon, isReady: true };
    });
  }
  const { membership } = await cluster.shardsOf(ring);
  const byName = [...new Set(membership.leases.map(({ name }) => name))].sort();
  return byName.map((name) => {
    const lease = { namespace: membership.leaseOf(name)?.namespace, name };
    const isReady = membership.ready.includes(name);
    return { ring, name, pods: [], lease, cordon: membership.cordons.get(name), isReady };
  });
}

/** Those of this name, or else those that have a pod of this name. */
export function shardsCalled(all: readonly Shard[], called: string): Shard[] {
  const named = all.filter(({ name }) => name === called);
  return named.length > 0 ? named : all.filter(({ pods }) => pods.includes(called));
}

export async function findShard(cluster: Cluster, shard: string, wanted: string | undefined): Promise<Shard> {
  const all = (await Promise.all((await cluster.rings(wanted)).map((ring) => shardsOf(cluster, ring)))).flat();
  const matches = shardsCalled(all, shard);
  const [found, another] = matches;
  if (!found) {
    const known = listSome(all.map(({ name }) => name));
    throw new Error(`there is no shard ${quote(shard)}: ${known ? `name one of ${known}` : 'start the controller'}`);
  }
  if (another) {
    const rings = matches.map(({ ring }) => ring.name).join(', ');
    throw new Error(`several rings have a shard ${shard}: choose one of ${rings} with --ring`);
  }
  checkIsSteered(found.ring, 'cordons');
  return found;
}

/** On the Lease, which no GitOps tool manages, and which goes when the shard has gone for good. */
export async function setCordon({ client }: Cluster, { lease }: Shard, state: Cordon | undefined): Promise<void> {
  const annotations = { [CORDON_ANNOTATION]: state ? CORDON_VALUES[state] : null };
  await client.patch(leases, lease, { metadata: { annotations } });
}
