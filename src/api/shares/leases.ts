/** The two Leases of a sidecar ring's shard. A pod reserves the shard with one, and then claims it with the other. */
import { DOMAIN } from '../labels';

/**
 * A label on both Leases, and an annotation on each pod whose sidecar follows the shard map. Its value is the ring's
 * name.
 */
export const SIDECAR_RING = `${DOMAIN}/sidecar-ring`;

/** Its holder is the uid of the pod that may lead and write. It also has the shard's cordon and its load. */
export const claimName = (shard: string): string => `shard.${shard}`;
/** Its holder is the uid of the pod that is next. */
export const reservationName = (shard: string): string => `next.${shard}`;

export const shardOfLease = (name: string): string => name.slice(name.indexOf('.') + 1);
