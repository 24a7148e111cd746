/** What a cluster holds of a sidecar ring `kcm`, whose members are in `system`. */
import { SIDECAR_REPORT_ANNOTATION } from '../../src/api/labels';
import type { SidecarReport } from '../../src/api/reports/sidecar';
import { SIDECAR_RING, claimName } from '../../src/api/shares/leases';
import { BUCKETS, EMPTY_MAP, type ShardMap, type Shares } from '../../src/api/shares/map';

/** The buckets of each space are dealt out in turn. */
export const sharesOf = (spaces: Record<string, (string | undefined)[]>, named = {}): Shares => ({
  buckets: new Map(
    Object.entries(spaces).map(([space, shards]) => [
      space,
      Array.from({ length: BUCKETS }, (_, bucket) => shards[bucket % shards.length]),
    ]),
  ),
  named: new Map(Object.entries(named)),
});

/** Each share is at revision 1. */
export const mapOf = (shards: string[], fields: Partial<ShardMap> = {}): ShardMap => ({
  ...EMPTY_MAP,
  shards: Object.fromEntries(shards.map((name) => [name, { workload: name.replace(/-\d+$/, ''), revision: 1 }])),
  shares: sharesOf({ '': shards }),
  ...fields,
});

export function heldLease(shard: string, report: Partial<SidecarReport> = {}, name = claimName(shard)) {
  const atWork = {
    pod: `pod-of-${shard}`,
    podUid: 'a-uid',
    controller: 'AtWork',
    view: { map: 'uid', revision: 1 },
    refused: {},
  };
  const annotations = { [SIDECAR_REPORT_ANNOTATION]: JSON.stringify({ ...atWork, ...report }) };
  return {
    metadata: { namespace: 'system', name, labels: { [SIDECAR_RING]: 'kcm' }, annotations },
    spec: { holderIdentity: 'a-uid' },
  };
}
