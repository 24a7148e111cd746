/** A ring whose shards are pods, each with a Lease of its own name: a label ring, or one that only observes. */
import { RING_LABEL, assignmentOf, isStray, recordOf } from '../api/labels';
import { type SidecarReport, reportOf } from '../api/reports/sidecar';
import type { StoredLease } from '../membership/lease-state';
import { Membership, isLive } from '../membership/membership';
import { Census, type Described } from './census';
import type { RingWithStatus } from './ring';

export interface Shards {
  readonly membership: Membership;
  /** By live shard. A label ring has none. */
  readonly reports: ReadonlyMap<string, SidecarReport>;
}

export function shardsFrom(ring: RingWithStatus, leases: readonly StoredLease[]): Shards {
  const membership = Membership.asLabelled(ring, leases);
  const reports = new Map<string, SidecarReport>();
  for (const { metadata } of ring.kind.observes ? leases : []) {
    const { name, namespace, labels, annotations } = metadata;
    const isMember = labels?.[RING_LABEL] === ring.name && namespace === membership.leaseOf(name)?.namespace;
    const report = isMember && isLive(membership.healthOf(name)) && reportOf(annotations);
    if (report) reports.set(name, report);
  }
  return { membership, reports };
}

/** Its shards and namespaces, with counts of their objects. */
export class Survey extends Census implements Shards {
  readonly membership: Membership;
  readonly reports: Shards['reports'];
  /** By shard, how many main objects carry its label. */
  readonly held = new Map<string, number>();
  /** Objects that are not on a ready shard, or on the wrong one. Those of a namespace in transit do not count. */
  strays = 0;

  constructor(ring: RingWithStatus, leases: readonly StoredLease[], namespaces: readonly Described[]) {
    const { membership, reports } = shardsFrom(ring, leases);
    const ready = leases.filter(({ metadata }) => membership.healthOf(metadata.name) === 'ready');
    const annotations = new Map(ready.map(({ metadata }) => [metadata.name, metadata.annotations]));
    super(ring, namespaces, (namespace) => recordOf(ring.name, namespace), annotations);
    this.membership = membership;
    this.reports = reports;
  }

  override count(described: Described, main: boolean): void {
    const { namespace, labels, ownerReferences } = described;
    const home = this.namespaces.get(namespace ?? '');
    if (namespace && !home) return;
    super.count(described, main);
    if (!this.ring.kind.labelsObjects) return;

    const object = assignmentOf(this.ring.name, labels);
    if (main && object.shard) this.held.set(object.shard, (this.held.get(object.shard) ?? 0) + 1);

    const isUnserved = this.membership.healthOf(object.shard ?? '') !== 'ready';
    if (!this.ring.kind.placesNamespaces) {
      // Whether a controlled object should have a label depends on its owner, so only those with a label are judged.
      if (isUnserved && (main || (object.shard && ownerReferences))) this.strays++;
    } else if (home) {
      if (isStray(object, home)) home.strays++;
      if (!home.draining && (isUnserved || isStray(object, home))) this.strays++;
    }
  }
}
