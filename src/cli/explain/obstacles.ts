/** What keeps one object from being reconciled, as far as its ring can tell. Nothing here reads or writes. */
import { assignmentOf, recordOf } from '../../api/labels';
import { DEFAULT_POOL } from '../../api/ring/pools';
import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import { type ObjectMeta, controllerOf, keyOf } from '../../kube/resource';
import { type Membership, isLive } from '../../membership/membership';
import { Subsets } from '../../placement/pools';
import type { Leadership } from '../leader';
import { type RingWithStatus, covers, steeringFor } from '../ring';
import { placementReasons, sidecarNotes } from '../sidecar/explain';
import { type Rooted, describeAncestry } from '../sidecar/roots';
import { RingShares } from '../sidecar/shares';
import { verdictOf } from '../status/summary';
import type { Shards } from '../survey';

export interface Facts {
  readonly ring: RingWithStatus;
  readonly resource: ShardedResource;
  readonly object: ObjectMeta;
  /** Undefined for a cluster-scoped object. */
  readonly namespace: ObjectMeta | undefined;
  readonly shards: Shards | RingShares;
  /** In a sidecar ring by object. */
  readonly ancestry?: Rooted;
  readonly leadership: Leadership | undefined;
}

export interface Answer {
  /** The shard that sees the object. */
  readonly shard: string | undefined;
  /** In a sidecar ring, where a shard is not named after its pod. */
  readonly pod?: string;
  readonly podNamespace?: string;
  /** Empty if nothing in the ring keeps that shard from working on it. */
  readonly obstacles: readonly string[];
  readonly notes: readonly string[];
}

export function answerFor(facts: Facts): Answer {
  const { ring, resource, object, namespace, shards } = facts;
  if (namespace && !covers(ring, namespace.labels) && !ring.kind.observes) {
    return {
      shard: undefined,
      obstacles: [`The ring does not cover namespace ${namespace.name}, so no shard works there.`],
      notes: [],
    };
  }
  const answer = shards instanceof RingShares ? answerByMap(shards, facts) : answerByLabels(facts, shards);
  const { problems } = verdictOf(ring, facts.leadership);
  const isBlocked = ring.status?.blocked?.some((one) => one.object === `${resourceId(resource)} ${keyOf(object)}`);
  // A fault of the ring matters here only if the object is waiting for the sharder, or the sharder for it.
  const isRelevant = ({ reason }: { reason: string }) =>
    answer.obstacles.length > 0 ||
    reason === 'NoLeader' ||
    (isBlocked && (reason === 'DrainNotAcknowledged' || reason === 'WriteFailed'));
  const owner = controllerOf(object);
  const notes = [
    !resource.main &&
      !facts.ancestry &&
      `The ring lists ${resourceId(resource)} only as controlled, so it is reconciled through its owner` +
        (owner ? `, ${owner.kind}/${owner.name}.` : ', and it has none.'),
    object.deletionTimestamp !== undefined && 'It is being deleted.',
    ...answer.notes,
    ...problems.filter(isRelevant).map(({ reason, message }) => `${reason}: ${message}`),
  ];
  return { ...answer, notes: notes.filter((note) => typeof note === 'string') };
}

function answerByMap(shares: RingShares, { namespace, ancestry }: Facts): Answer {
  if (ancestry?.is === 'Common') return { shard: 'every shard', obstacles: [], notes: [describeAncestry(ancestry)] };
  const placed = ancestry ? ancestry.is === 'Rooted' && { name: ancestry.root } : namespace;
  if (!placed) {
    const obstacle = ancestry ? describeAncestry(ancestry) : 'A ring by namespace divides only namespaced objects.';
    return { shard: undefined, obstacles: [obstacle], notes: [] };
  }
  const shard = shares.locate(placed)?.shard;
  const obstacle = shares.whyUnserved(placed);
  return {
    shard,
    pod: shares.member(shard)?.pod,
    podNamespace: shares.ring.members?.namespace,
    obstacles: obstacle ? [obstacle] : [],
    notes: ancestry ? [describeAncestry(ancestry), ...placementReasons(shares, placed)] : sidecarNotes(shares, placed),
  };
}

function answerByLabels(facts: Facts, { membership }: Shards): Answer {
  const { ring, object } = facts;
  const shard = ring.kind.observes ? membership.ready[0] : assignmentOf(ring.name, object.labels).shard;
  const obstacles = [...placementObstacles(facts, membership, shard), ...shardObstacles(membership, shard)];
  return { shard, podNamespace: membership.leaseOf(shard ?? '')?.namespace, obstacles, notes: [] };
}

function placementObstacles(facts: Facts, membership: Membership, shard: string | undefined): string[] {
  const { ring, resource, object, namespace } = facts;
  if (membership.ready.length === 0) return ['The ring has no ready shard.'];
  if (ring.kind.observes) return [];
  if (assignmentOf(ring.name, object.labels).draining) {
    return [`It is being drained: ${shard} starts no more reconciles of it, and has yet to acknowledge that.`];
  }
  if (!ring.kind.placesNamespaces || !namespace) {
    return shard === undefined && (resource.main || controllerOf(object))
      ? ['It has no shard label, so no shard sees it.']
      : [];
  }

  const record = recordOf(ring.name, namespace);
  const { pool } = steeringFor(ring, namespace);
  if (!isLive(membership.healthOf(record.shard ?? '')) && !new Subsets(membership).bestFor(pool)) {
    return [`Its namespace belongs to pool ${pool ?? DEFAULT_POOL}, which has no ready shard to use.`];
  }
  if (shard !== undefined) {
    const isStray = shard !== record.shard && record.shard !== undefined && !record.draining;
    return isStray
      ? [`It is labelled for ${shard}, but its namespace is on ${record.shard}, which cannot see it.`]
      : [];
  }
  if (record.draining) return [`Its namespace is being handed over from ${record.shard}, and pauses until that ends.`];
  if (record.shard === undefined) return ['Its namespace has not been given a shard yet.'];
  return [`It has no shard label, so no shard sees it. The sharder has yet to give it ${record.shard}.`];
}

function shardObstacles(membership: Membership, shard: string | undefined): string[] {
  if (shard === undefined || membership.healthOf(shard) === 'ready') return [];
  const state = membership.leaseOf(shard)?.stateLabel ?? 'gone';
  return [
    `Its shard ${shard} is not ready: its Lease is ${state}. It waits for that shard to return, or for a failover.`,
  ];
}
