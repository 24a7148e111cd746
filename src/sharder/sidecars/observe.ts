/** Turns the caches into the values that a step reads. */
import { noteOf } from '../../api/reports/sharder-note';
import { reportOf } from '../../api/reports/sidecar';
import type { ShardLeases } from '../leases/shard-leases';
import type { CoveredNamespaces } from '../planning/covered-namespaces';
import type { Labeller } from './labeller';
import type { NamespaceRecords } from './records';
import type { SeenNamespace, SeenShard } from './state';

export function seenNamespaces(
  records: NamespaceRecords,
  covered: CoveredNamespaces,
  labeller: Pick<Labeller, 'isStuck' | 'isSlow'>,
): Map<string, SeenNamespace> {
  const namespaces = new Map<string, SeenNamespace>();
  for (const [name, { shard, label, movingTo, formerShard }] of records.all) {
    const isCovered = covered.all.has(name);
    if (!isCovered && (shard ?? movingTo) === undefined) continue;
    const { weight, pin, group, pool } = covered.all.get(name) ?? {};
    const record = { name, shard, label, movingTo, formerShard };
    const [isStuck, isSlow] = [labeller.isStuck(name), labeller.isSlow(name)];
    namespaces.set(name, Object.assign(record, { weight, pin, group, pool, isCovered, isStuck, isSlow }));
  }
  return namespaces;
}

export function seenShards(leases: ShardLeases): Map<string, SeenShard> {
  const { membership } = leases;
  const shards = new Map<string, SeenShard>();
  for (const lease of membership.leases) {
    const annotations = leases.annotationsOf(lease);
    const [report, note] = [reportOf(annotations), noteOf(annotations)];
    shards.set(lease.name, { report, note, renewedAt: lease.changedAt, isRejoining: membership.isRejoining(lease) });
  }
  return shards;
}
