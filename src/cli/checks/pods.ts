/** Finds the pods that should be shards and are not. They have no Lease, so nothing else shows them. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1PodSpec, V1PodStatus } from '@kubernetes/client-node';
import { SHARD_ENV } from '../../api/labels';
import { listSome } from '../../api/validation';
import { type KubeObject, type Resource, keyOf } from '../../kube/resource';
import type { Membership } from '../../membership/membership';
import { type Cluster, pods } from '../cluster';
import type { RingWithStatus } from '../ring';
import { counted } from '../terminal';

export interface Pod extends KubeObject {
  readonly spec?: V1PodSpec;
  readonly status?: V1PodStatus;
}

/** How long a pod that is starting gets to join. */
const JOIN_MS = 10_000;
const POLL_MS = 1000;

/** `ShardedController` and `addMember` give each shard, or its sidecar, the ring's name. */
export const shouldBeShard = (ring: string, { metadata, spec, status }: Pod): boolean =>
  !metadata.deletionTimestamp &&
  !['Succeeded', 'Failed'].includes(status?.phase ?? '') &&
  [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].some(({ env }) =>
    env?.some(({ name, value }) => name === SHARD_ENV.ring && value === ring),
  );

/** @param readyShards - undefined if the shards are not named after their pods */
export const hasJoined = ({ metadata, status }: Pod, readyShards: readonly string[] | undefined): boolean =>
  (readyShards?.includes(metadata.name) ?? true) &&
  (status?.conditions ?? []).some((condition) => condition.type === 'Ready' && condition.status === 'True');

/** As kubectl would sum the pod up. */
export function whyNotShard({ status }: Pod): string {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const unscheduled = status?.conditions?.find((one) => one.type === 'PodScheduled' && one.status === 'False');
  const waiting = containers.find(({ state }) => state?.waiting)?.state?.waiting;
  const state = unscheduled?.reason ?? waiting?.reason ?? status?.phase ?? 'Pending';
  return state === 'Running' ? 'it runs, but holds no Lease; see its log' : `it is ${state}`;
}

/** The pods that should be shards. A ring that names no members' namespace has them beside its Leases. */
export async function memberPods(cluster: Cluster, ring: RingWithStatus, leases: Membership['leases'] = []) {
  const { members } = ring.spec;
  const found: Pod[] = [];
  for (const namespace of new Set(members ? [members.namespace] : leases.map((lease) => lease.namespace))) {
    for await (const { items } of cluster.client.pages(pods as Resource<Pod>, { namespace })) {
      found.push(...items.filter((pod) => shouldBeShard(ring.name, pod)));
    }
  }
  return found;
}

/** Those pods, and those among them that are not shards. */
export async function podsOf(cluster: Cluster, ring: RingWithStatus, { ready, leases }: Membership) {
  const expected = await memberPods(cluster, ring, leases);
  const haveOwnNames = ready.length > 0 && !expected.some(({ metadata }) => ready.includes(metadata.name));
  const named = haveOwnNames ? undefined : ready;
  return { expected, absent: expected.filter((pod) => !hasJoined(pod, named)) };
}

export async function checkPods(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  const look = async () => {
    const found = await podsOf(cluster, ring, (await cluster.shardsOf(ring)).membership);
    return { ...found, absent: found.absent.map(({ metadata }) => metadata) };
  };
  let { expected, absent } = await look();
  const deadline = performance.now() + JOIN_MS;
  while (absent.length > 0 && performance.now() < deadline) {
    await sleep(POLL_MS);
    // A healthy rollout always has a pod that is starting, but not the same one.
    const suspects = new Set(absent.map(({ uid }) => uid));
    ({ expected, absent } = await look());
    absent = absent.filter(({ uid }) => suspects.has(uid));
  }
  const [first] = absent;
  if (first) {
    const advice = `see kubectl -n ${first.namespace} logs ${first.name}`;
    throw new Error(`not ready, or without a Lease: ${listSome(absent.map(keyOf))}: ${advice}`);
  }
  return expected.length > 0 ? `${counted(expected.length, 'pod')}, none stuck` : `no pod has ${SHARD_ENV.ring} set`;
}
