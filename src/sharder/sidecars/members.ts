/** A sidecar ring's workloads, and the shards that they call for. */
import type { MemberWorkload, RingMembers } from '../../api/ring/schema';
import { matchesSelector } from '../../api/selector';
import { SIDECAR_RING } from '../../api/shares/leases';
import type { ShardMap } from '../../api/shares/map';
import { type Pod, hasFinished, isEnding, templateOf } from '../../kube/pods';
import { controllerOf } from '../../kube/resource';
import type { StoredWorkload } from './sources';

export interface Member {
  readonly name: string;
  readonly replicas: number;
  /** Why one of its replicas does not get as far as a shard. */
  readonly obstacle?: string;
  /** Of a StatefulSet, whose shards have its pods' names. */
  readonly firstOrdinal?: number;
  /** A StatefulSet that makes no pod while one before it is not ready. */
  readonly isOrdered?: boolean;
  /** If the ring states its count. `isDue` until the sharder has scaled it to that. */
  readonly statedCount?: { readonly workload: MemberWorkload; readonly uid: string; readonly isDue: boolean };
}

export interface Members {
  readonly all: readonly Member[];
  /** The workloads that do not exist. */
  readonly missing: readonly string[];
  /** The pods that run without this sidecar, and the workloads whose template would make more such pods. */
  readonly originals: readonly string[];
}

interface Facts {
  readonly ring: string;
  readonly spec: RingMembers;
  readonly map: ShardMap;
  readonly pods: readonly Pod[];
  readonly stored: (name: string) => StoredWorkload | undefined;
}

export function membersOf({ ring, spec, map, pods, stored }: Facts): Members {
  if (!spec.workloads?.length) return { all: [{ name: ring, replicas: spec.shards ?? 0 }], missing: [], originals: [] };
  const found = spec.workloads.flatMap((workload) => {
    const object = stored(workload.name);
    return object ? { workload, object } : [];
  });
  const originals = found.flatMap(({ workload, object }) => {
    const own = pods.filter((pod) => isOf(pod, object) && !hasFinished(pod) && !hasSidecarOf(ring, pod.metadata));
    const isRolled = hasSidecarOf(ring, object.spec.template.metadata) || object.spec.replicas === 0;
    return own.length > 0 || isRolled
      ? own.map(({ metadata }) => `pod ${metadata.name}`)
      : `${workload.kind} ${workload.name}`;
  });
  const all = found.map(({ workload, object }): Member => {
    const { name, kind, replicas: wanted } = workload;
    const { uid } = object.metadata;
    const { replicas = 1, ordinals, podManagementPolicy } = object.spec;
    // One apply of both a new template and a higher count would scale the unsharded ReplicaSet first.
    const isDue = wanted !== undefined && map.scaled?.[uid] !== wanted && originals.length === 0;
    const statedCount = wanted === undefined ? undefined : { workload, uid, isDue };
    const obstacle = obstacleOf(object, pods);
    const member = { name, obstacle, statedCount, replicas: isDue ? wanted : replicas };
    if (kind === 'Deployment') return member;
    return { ...member, firstOrdinal: ordinals?.start ?? 0, isOrdered: podManagementPolicy !== 'Parallel' };
  });
  const missing = spec.workloads.filter(({ name }) => !stored(name)).map(({ kind, name }) => `${kind} ${name}`);
  return { all, missing, originals };
}

/** What the API server, the scheduler or the kubelet says. */
function obstacleOf(workload: StoredWorkload, pods: readonly Pod[]): string | undefined {
  const failure = workload.status?.conditions?.find(({ type }) => type === 'ReplicaFailure');
  if (failure) return `its pod cannot be created: ${failure.message}`;
  const waiting = pods.find((pod) => isOf(pod, workload) && !isEnding(pod) && pod.status?.phase === 'Pending');
  if (!waiting) return undefined;
  const unscheduled = waiting.status?.conditions?.find(
    ({ type, status }) => type === 'PodScheduled' && status === 'False',
  );
  if (unscheduled) return `pod ${waiting.metadata.name} cannot be scheduled: ${unscheduled.message}`;
  return (
    `pod ${waiting.metadata.name} has not started. If that lasts, see its Events and its sidecar's log: the sidecar ` +
    "has to reach the API server before the pod's containers run, also past a service mesh"
  );
}

export const hasSidecarOf = (ring: string, metadata?: { readonly annotations?: Record<string, string> }): boolean =>
  metadata?.annotations?.[SIDECAR_RING] === ring;

/** A chart's selectors can overlap, so an owner counts for more. */
function isOf(pod: Pod, { metadata: { name }, spec }: StoredWorkload): boolean {
  const owner = controllerOf(pod.metadata)?.name ?? name;
  return matchesSelector(spec.selector, pod.metadata.labels) && [name, `${name}-${templateOf(pod)}`].includes(owner);
}

export const ordinalOf = (shard: string): number => Number(shard.slice(shard.lastIndexOf('-') + 1));

/** Names the shards that a member lacks. A Deployment's shards take the lowest numbers that are free. */
export function shardsToAdd({ name, replicas, firstOrdinal }: Member, map: ShardMap): string[] {
  const existing = Object.keys(map.shards).filter((shard) => map.shards[shard]?.workload === name);
  const absent = Array.from({ length: replicas }, (_, index) => `${name}-${(firstOrdinal ?? 0) + index}`).filter(
    (shard) => !Object.hasOwn(map.shards, shard),
  );
  return firstOrdinal === undefined ? absent.slice(0, Math.max(0, replicas - existing.length)) : absent;
}

/** How many of a member's shards it no longer has a replica for, and which those can be. */
export function surplusOf(member: Member | undefined, shards: readonly { readonly name: string }[]) {
  const { replicas = 0, firstOrdinal } = member ?? {};
  if (firstOrdinal === undefined) return { count: Math.max(0, shards.length - replicas), canBe: () => true };
  const canBe = (shard: string) => ordinalOf(shard) < firstOrdinal || ordinalOf(shard) >= firstOrdinal + replicas;
  return { count: shards.filter(({ name }) => canBe(name)).length, canBe };
}
