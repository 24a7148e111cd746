/** The decisions under the Object key: each main object is hashed by itself, and a controlled one by its owner. */
import { type Assignment, type Labels, assignmentOf, drainLabel, shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { keyOfObject } from '../../api/roots';
import type { LabelChanges } from '../../kube/label-patch';
import { type OwnerReference, groupOf } from '../../kube/resource';
import { type Membership, isLive } from '../../membership/membership';

type KeyedKind = Pick<ShardedResource, 'group' | 'kind' | 'main' | 'namespaced'>;
/** As it is stored, or as an admission request has it. */
type Owner = Pick<OwnerReference, 'apiVersion' | 'kind' | 'name'> & { readonly controller?: boolean | null };

export interface KeyedObject {
  readonly namespace?: string;
  readonly name?: string;
  readonly ownerReferences?: readonly Owner[] | null;
}

/** Undefined for a controlled object without an owner, and for a main object whose name is yet to be generated. */
export function objectKey(
  ring: readonly KeyedKind[],
  { group, kind, main, namespaced }: KeyedKind,
  object: KeyedObject,
): string | undefined {
  const namespace = namespaced ? (object.namespace ?? '') : '';
  if (main) return object.name ? keyOfObject({ group, kind }, namespace, object.name) : undefined;

  const owner = object.ownerReferences?.find(({ controller }) => controller);
  if (!owner) return undefined;
  const ownerGroup = groupOf(owner.apiVersion);
  const isClusterScoped = ring.some(
    (other) => other.group === ownerGroup && other.kind === owner.kind && !other.namespaced,
  );
  return keyOfObject({ group: ownerGroup, kind: owner.kind }, isClusterScoped ? '' : namespace, owner.name);
}

/** Whatever has no shard gets one, on a create or an update. A shard label is never touched. */
export function admitObject(ring: string, labels: Labels | undefined, target: string | undefined): LabelChanges {
  const { shard, draining } = assignmentOf(ring, labels);
  if (shard !== undefined || target === undefined) return {};
  return { [shardLabel(ring)]: target, ...(draining && { [drainLabel(ring)]: null }) };
}

export interface ObjectStep {
  /** The labels to give it. Undefined while there is only waiting to do. */
  readonly write?: Assignment;
  /** The dead shard whose Lease the sharder must hold for that. */
  readonly hold?: string;
}

/** What to do about an object whose key hashes to `target`. Undefined if it is where it belongs. */
export function nextObjectStep(
  { shard, draining, main }: Assignment & { readonly main: boolean },
  target: string | undefined,
  { healthOf, ready, clashes }: Pick<Membership, 'healthOf' | 'ready' | 'clashes'>,
): ObjectStep | undefined {
  if (target === undefined) return {};
  const write = { shard: target, draining: false };
  if (shard === target) return draining ? { write } : undefined;
  if (shard === undefined) return { write };
  if (clashes.length > 0) return {};
  // Without a ready shard no Lease is taken, so that its pod can return.
  if (!isLive(healthOf(shard))) return ready.length > 0 ? { write, hold: shard } : {};
  if (healthOf(target) !== 'ready') return {};
  if (!main) return { write };
  return draining ? {} : { write: { shard, draining: true } };
}
