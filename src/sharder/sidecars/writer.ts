/** All that the sharder writes for a sidecar ring, but for evictions and records. Each write is conditional on what was read. */
import pMap from 'p-map';
import { CORDON_ANNOTATION } from '../../api/labels';
import type { MemberWorkload } from '../../api/ring/schema';
import { SIDECAR_RING, claimName, reservationName, shardOfLease } from '../../api/shares/leases';
import { EMPTY_MAP, type ShardMap, mapData, parseMap, shardMapName } from '../../api/shares/map';
import { isConflict, unlessNotFound } from '../../kube/errors';
import { releasedSpec } from '../../kube/lease';
import { type ConfigMap, type Lease, apiVersionOf, configMaps, leases } from '../../kube/resource';
import type { Context } from '../context';
import { type ServedRing, controllerRings } from '../rings/served-ring';
import { hasCurrentView } from './shards';
import { resourceOf } from './sources';

export interface StoredMap {
  readonly map: ShardMap;
  readonly mapUid: string;
  readonly object: ConfigMap;
}

/** Whether no pod can be working on what the map's round moves, or on what no shard has. */
export function haveDonorsGone(claims: readonly Lease[], stored: Pick<StoredMap, 'map' | 'mapUid'>): boolean {
  const { map } = stored;
  const donors = Object.keys(map.round?.donors ?? {});
  const isClear = (lease: Lease) => {
    const shard = shardOfLease(lease.metadata.name);
    if (!lease.spec?.holderIdentity || hasCurrentView(lease, shard, stored)) return true;
    // Only a donor's earlier view can exceed its share, unless the view is of another map, or the shares were emptied
    // since.
    return !donors.includes(shard) && map.shares.buckets.size > 0;
  };
  // The holder of a Lease that was deleted may not have noticed.
  const exists = (shard: string) => claims.some(({ metadata }) => metadata.name === claimName(shard));
  return claims.every(isClear) && donors.every(exists);
}

export const isClaim = ({ metadata: { name } }: Lease): boolean => name === claimName(shardOfLease(name));

export class RingWriter {
  private stored: StoredMap | undefined;

  constructor(
    private readonly context: Context,
    private readonly ring: ServedRing,
    private readonly namespace: string,
  ) {}

  /** Reads the map again if the watch shows another version than ours. Creates an empty map if there is none. */
  async map(watched: ConfigMap | undefined): Promise<StoredMap> {
    if (this.stored && this.stored.object.metadata.resourceVersion === watched?.metadata.resourceVersion)
      return this.stored;
    const { client, log } = this.context;
    const ref = { namespace: this.namespace, name: shardMapName(this.ring.name) };
    const { name, uid } = this.ring;
    const ownerReferences = [{ apiVersion: apiVersionOf(controllerRings), kind: controllerRings.kind, name, uid }];
    const empty = { metadata: { ...ref, ownerReferences }, data: mapData(EMPTY_MAP) };
    const object = (await unlessNotFound(client.get(configMaps, ref))) ?? (await client.create(configMaps, empty));
    if (object.metadata.resourceVersion === this.stored?.object.metadata.resourceVersion) return this.stored;
    try {
      return (this.stored = { map: parseMap(object.data), mapUid: object.metadata.uid, object });
    } catch (error) {
      log.error({ ...ref }, 'cannot read the shard map');
      throw new Error(`ConfigMap ${ref.namespace}/${ref.name} cannot be read: delete it, and every shard restarts`, {
        cause: error,
      });
    }
  }

  async write({ object, map: before, mapUid }: StoredMap, map: ShardMap): Promise<void> {
    const added = Object.keys(map.shards).filter((shard) => !Object.hasOwn(before.shards, shard));
    await pMap(added, (shard) => this.createClaim(shard), { concurrency: 8 });
    const changed = { ...object, data: mapData(map) };
    // If the answer is lost, the map has to be read again.
    this.stored = undefined;
    const written = await this.context.client.replace(configMaps, changed);
    this.stored = { map: parseMap(written.data), mapUid, object: written };
    for (const shard of Object.keys(before.shards).filter((name) => !Object.hasOwn(map.shards, name))) {
      for (const name of [claimName(shard), reservationName(shard)]) {
        await unlessNotFound(this.context.client.delete(leases, { namespace: this.namespace, name }));
      }
    }
  }

  /**
   * A pod that claims a shard after this read checks its view against a map that already has the round's first step.
   */
  async readDonors(stored: StoredMap): Promise<'Gone' | 'Left'> {
    const query = { namespace: this.namespace, labelSelector: `${SIDECAR_RING}=${this.ring.name}` };
    const claims = (await this.context.client.list(leases, query)).filter(isClaim);
    return haveDonorsGone(claims, stored) ? 'Gone' : 'Left';
  }

  /** It takes over the cordon of a Lease that has the shard's own name, as a StatefulSet's pod stored it. */
  async createClaim(shard: string): Promise<void> {
    const { client } = this.context;
    const { namespace } = this;
    const namesake = await unlessNotFound(client.get(leases, { namespace, name: shard }));
    const cordon = namesake?.metadata.annotations?.[CORDON_ANNOTATION];
    const annotations = cordon === undefined ? undefined : { [CORDON_ANNOTATION]: cordon };
    const metadata = { namespace, name: claimName(shard), labels: { [SIDECAR_RING]: this.ring.name }, annotations };
    await client.create(leases, { metadata }).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  }

  /** For a Lease that has run out. If its pod comes back, it finds that it has lost the shard. */
  async release(lease: Lease): Promise<void> {
    const released = { ...lease, spec: releasedSpec(lease.spec, this.context.clock.date()) };
    await this.context.client.replace(leases, released);
  }

  async scale(workload: MemberWorkload): Promise<void> {
    const { name, replicas } = workload;
    await this.context.client.patch(
      resourceOf(workload),
      { namespace: this.namespace, name },
      { spec: { replicas } },
      'scale',
    );
  }
}
