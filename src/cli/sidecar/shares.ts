/** What a sidecar ring's status, map, records and Leases say. It looks things up, and decides nothing. */
import type { Labels } from '../../api/labels';
import { type SidecarReport, reportOf } from '../../api/reports/sidecar';
import type { ShardStatus } from '../../api/ring/shard-status';
import { addressOf } from '../../api/roots';
import { SIDECAR_RING, claimName, shardOfLease } from '../../api/shares/leases';
import {
  type Hash,
  NO_SHARES,
  type Position,
  type ShardMap,
  bucketOf,
  positionId,
  shardAt,
} from '../../api/shares/map';
import { RECORD_LABEL, namespaceOfRecord, positionByLabels, positionIn } from '../../api/shares/records';
import type { StoredLease } from '../../membership/lease-state';
import { type Unit, poolFinder, spacesOf, unitsOf } from '../../placement/shares/units';
import { Census, type Described } from '../census';
import { unitOf } from '../kinds';
import type { RingWithStatus } from '../ring';

export interface StoredMap extends ShardMap {
  /** Of its ConfigMap. A dump need not have it. */
  readonly uid?: string;
}

/** Where the map has a namespace. */
export interface Location extends Position {
  readonly bucket: number;
  /** The pool that its bucket belongs to, wherever that is now. Undefined for the default pool. */
  readonly pool: string | undefined;
  /** While a round moves the namespace, the shard that it comes from. Undefined if no share has it. */
  readonly shard: string | undefined;
  /** The map gives its key to a shard by name, which overrides the bucket. */
  readonly isNamed: boolean;
  /** Its position is from its record, and not from the labels that it has now. */
  readonly isRecorded: boolean;
  /** Set while a round moves it. */
  readonly move?: { readonly to: string | undefined };
}

const byNumber = new Intl.Collator('en', { numeric: true }).compare;

/** The ring's shards, as the sharder last wrote them into its status. */
export const membersOf = ({ status }: RingWithStatus): ShardStatus[] =>
  (status?.members ?? []).toSorted((a, b) => byNumber(a.name, b.name));

/** The shard's state as a sentence, with its cause. */
export function describeState({ name, state, message }: { name: string; state: string; message?: string }): string {
  return `${name} is ${state}${message ? `: ${message.replace(/\.$/, '')}` : ''}.`;
}

export class RingShares {
  readonly members: readonly ShardStatus[];
  /** By shard, the report of the pod that holds it. */
  readonly reports = new Map<string, SidecarReport>();
  /** By shard, the report of the pod that has reserved it. */
  readonly nextReports = new Map<string, SidecarReport>();
  private readonly claimAnnotations = new Map<string, Labels | undefined>();
  /** By namespace. Undefined for a record that cannot be read. */
  private readonly records = new Map<string, Position | undefined>();

  /** @param map - undefined if the sharder has not written one, or a dump lacks it */
  constructor(
    readonly ring: RingWithStatus,
    readonly map: StoredMap | undefined,
    leases: readonly StoredLease[],
    private readonly hash: Hash,
  ) {
    this.members = membersOf(ring);
    for (const { metadata, spec } of leases.filter((one) => one.metadata.namespace === ring.members?.namespace)) {
      const { name, labels, annotations } = metadata;
      if (labels?.[RECORD_LABEL] === ring.name) this.records.set(namespaceOfRecord(name), positionIn(annotations));
      if (labels?.[SIDECAR_RING] !== ring.name || !spec?.holderIdentity) continue;
      const shard = shardOfLease(name);
      const isClaim = name === claimName(shard);
      const report = reportOf(annotations);
      if (report) (isClaim ? this.reports : this.nextReports).set(shard, report);
      if (isClaim) this.claimAnnotations.set(shard, annotations);
    }
  }

  /** By the map, or else by the status. A dump may have only one of them. */
  get shardNames(): string[] {
    return this.map ? Object.keys(this.map.shards).sort(byNumber) : this.members.map(({ name }) => name);
  }

  member(shard: string | undefined): ShardStatus | undefined {
    return this.members.find(({ name }) => name === shard);
  }

  /** Undefined without a map, and if the namespace's record cannot be read. */
  locate({ name, labels }: Pick<Described, 'name' | 'labels'>): Location | undefined {
    const { map, hash } = this;
    if (!map) return undefined;
    const isRecorded = map.recordsSince !== undefined && this.records.has(name);
    const at = isRecorded ? this.records.get(name) : positionByLabels(map.rules, name, labels);
    if (!at) return undefined;

    const { shares, round } = map;
    const shard = shardAt(shares, hash, at);
    const nextAt = round && Object.hasOwn(round.records, name) ? round.records[name] : undefined;
    const to = round ? shardAt(round.next, hash, nextAt ?? at) : shard;
    const move = nextAt || to !== shard ? { to } : undefined;
    const isNamed = shares.named.has(positionId(at));
    return { ...at, bucket: bucketOf(hash, at.key), pool: this.poolAt(at), shard, isNamed, isRecorded, move };
  }

  /** Why the shard does not serve the share that the map gives it. Undefined if it does. */
  whyNotServing(shard: string): string | undefined {
    const member = this.member(shard);
    if (member && member.state !== 'AtWork') return describeState(member);
    // The status is written a moment after the map, so only the claim shows that the pod has this very share.
    const { view, controller } = this.reports.get(shard) ?? {};
    const isCurrent = view?.map === this.map?.uid && view?.revision === this.map?.shards[shard]?.revision;
    return view && isCurrent && controller === 'AtWork' ? undefined : `No pod of ${shard} is at work on its share yet.`;
  }

  /** Why no controller works in a namespace that the ring covers. Undefined if one does. */
  whyUnserved(namespace: Pick<Described, 'name' | 'labels'>): string | undefined {
    if (!this.map) return "The sharder has not written the ring's shard map yet.";
    const location = this.locate(namespace);
    if (!location) return "The namespace's placement record cannot be read, and the sharder has yet to mend it.";
    const { shard, move } = location;
    const unit = unitOf(this.ring.kind);
    if (move) return `A round moves the ${unit} from ${shard ?? 'no shard'} to ${move.to ?? 'no shard'}.`;
    if (shard === undefined) return `No shard has the ${unit}'s bucket.`;
    const { outdated } = this.reports.get(shard) ?? {};
    if (this.ring.kind.placesRoots && outdated?.includes(`${shard}/${addressOf({ key: namespace.name }).namespace}`)) {
      return `An object in this namespace has a new root, so the pod of ${shard} waits to restart.`;
    }
    if (outdated?.includes(namespace.name)) {
      return `The namespace joined the ring after the pod of ${shard} started, so it waits for that pod to restart.`;
    }
    return this.whyNotServing(shard);
  }

  /** These namespaces as the map places them, without weights so far. */
  census(namespaces: readonly Described[]): Census {
    const placementOf = (namespace: Described) => {
      const { shard, move } = this.locate(namespace) ?? {};
      return { shard, draining: move !== undefined, pool: this.poolAt(this.positionOf(namespace)) };
    };
    return new Census(this.ring, namespaces, placementOf, this.claimAnnotations);
  }

  /** The buckets and named keys, with the weights and pins of the census. */
  units(census: Census, described: readonly Described[]): Unit[] {
    const namespaces = described.flatMap((namespace) => {
      const counted = census.namespaces.get(namespace.name);
      return counted ? { ...counted, at: this.positionOf(namespace) } : [];
    });
    const shards = this.shardNames.map((name) => ({ name }));
    const { map, ring, hash } = this;
    return unitsOf({ shares: map?.shares ?? NO_SHARES, pools: ring.pools, namespaces, shards, hash });
  }

  /** Without a map, the position that the ring's spec would give it. */
  private positionOf(namespace: Described): Position {
    const { pools, sharding } = this.ring;
    const rules = { spaces: spacesOf(pools), groupByLabel: sharding.groupByLabel };
    return this.locate(namespace) ?? positionByLabels(rules, namespace.name, namespace.labels);
  }

  private poolAt({ space, key }: Position): string | undefined {
    return poolFinder(this.ring.pools, space)(bucketOf(this.hash, key));
  }
}
