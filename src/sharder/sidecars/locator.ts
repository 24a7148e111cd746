import type { ResolvedRing } from '../../api/ring/resolved';
import {
  type Hash,
  type ShardMap,
  bucketOf,
  plainPosition,
  positionId,
  servingShard,
  shardAt,
} from '../../api/shares/map';
import { positionByLabels, positionIn, recordName } from '../../api/shares/records';
import type { ObjectMeta } from '../../kube/resource';
import { poolFinder } from '../../placement/shares/units';
import type { Location } from '../planning/covered-namespaces';
import type { Sources } from './sources';
import type { RingNamespace } from './step';

/** Looks namespaces up in one revision of the map. */
export class Locator {
  private readonly pools = new Map<string, (bucket: number) => string | undefined>();

  constructor(
    private readonly ring: ResolvedRing,
    private readonly hash: Hash,
    readonly map: ShardMap,
    private readonly sources: Sources,
  ) {}

  /** A namespace without a record is in no view yet, so its labels decide. */
  positionsOf({ name, labels }: ObjectMeta): Pick<RingNamespace, 'at' | 'wanted' | 'hasUnreadableRecord'> {
    const { map, ring, sources } = this;
    if (map.recordsSince === undefined) return { at: plainPosition(name), wanted: undefined };
    const wanted = positionByLabels(map.rules, name, labels);
    const record = sources.record(recordName(ring.name, name));
    const at = positionIn(record?.metadata.annotations);
    if (!at) return { at: wanted, wanted: undefined, hasUnreadableRecord: record !== undefined };
    return { at, wanted: positionId(at) === positionId(wanted) ? undefined : wanted };
  }

  locate(namespace: ObjectMeta): Location {
    const { map, hash, ring, pools } = this;
    const { at, wanted = at } = this.positionsOf(namespace);
    const shard = shardAt(map.shares, hash, at);
    if (!pools.has(wanted.space)) pools.set(wanted.space, poolFinder(ring.pools, wanted.space));
    const pool = pools.get(wanted.space)?.(bucketOf(hash, wanted.key));
    return { shard, draining: shard !== servingShard(map, hash, namespace.name, at), pool };
  }
}
