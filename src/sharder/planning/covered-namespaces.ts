import { type Assignment, recordOf } from '../../api/labels';
import type { ResolvedRing } from '../../api/ring/resolved';
import { matchesSelector } from '../../api/selector';
import { type ObjectMeta, newerOf, versionOf } from '../../kube/resource';
import type { PlannedNamespace } from '../../placement/plan';
import { type Steering, steeringIn } from '../../placement/steering';
import type { Clock } from '../../runtime/clock';
import type { NamespaceCache } from '../watermark/namespace-cache';

export interface CoveredNamespace extends PlannedNamespace, Steering {
  /** Its main objects at the last sweep. */
  readonly counted: number | undefined;
  /** All of the ring's objects in it then, the controlled ones too. */
  readonly total: number;
  /** What the work that is reported for it weighs. */
  readonly load: number;
  /** When it was last seen to change shards. */
  readonly movedAt: number;
  /** Until this time a new namespace is assumed to be filling up, so finding it empty says nothing of its weight. */
  readonly newUntil: number;
  /** Set while this comes from a read or a write that the watch has yet to deliver. */
  readonly aheadOfCache: { readonly version: bigint; readonly since: number } | undefined;
}

export type Location = Assignment & Pick<Steering, 'pool'>;

/** A watch that has not delivered a version after this long is not going to: etcd was restored. */
const LONGEST_LAG_MS = 120_000;
const NEW_FOR_MS = 60_000;

/**
 * The namespaces that a ring covers, each with its shard and its weight. The cache of Namespaces says which there are.
 * A reconcile's own read or write only bridges the time until the watch delivers it, so a late answer can lose none.
 */
export class CoveredNamespaces {
  private readonly entries = new Map<string, CoveredNamespace>();
  private sweptAt: number | undefined;

  /**
   * @param onChange - told whether only the namespace's record has changed, or something else that placement reads
   * @param locate - where a namespace is, if not where it records
   */
  constructor(
    private readonly clock: Clock,
    private readonly ring: ResolvedRing,
    private readonly cache: NamespaceCache,
    private readonly onChange: (name: string, what: 'record' | 'other') => void,
    private readonly locate = (namespace: ObjectMeta): Location => recordOf(ring.name, namespace),
  ) {}

  get all(): ReadonlyMap<string, CoveredNamespace> {
    return this.entries;
  }

  /** Whether a sweep has counted the main objects. */
  get hasCounts(): boolean {
    return this.sweptAt !== undefined;
  }

  /** When the last such sweep began. */
  get countedAt(): number {
    return this.sweptAt ?? -Infinity;
  }

  /** Takes the namespace as the cache has it, unless a read has shown a newer version. */
  sync(name: string): void {
    const ahead = this.entries.get(name)?.aheadOfCache;
    if (ahead && ahead.version > this.cache.version && this.clock.now() - ahead.since < LONGEST_LAG_MS) return;
    const cached = this.cache.get(name)?.metadata;
    if (cached && matchesSelector(this.ring.namespaceSelector, cached.labels)) this.set(cached, undefined);
    else if (this.entries.delete(name)) this.onChange(name, 'other');
  }

  /** Takes a covered Namespace that was just read or written, unless the cache has got further. */
  noteRead(namespace: ObjectMeta): void {
    const version = versionOf(namespace);
    const known = newerOf(this.cache.version, this.entries.get(namespace.name)?.aheadOfCache?.version ?? 0n);
    if (version > known) this.set(namespace, { version, since: this.clock.now() });
  }

  /** Takes the number of objects in each namespace from a sweep. */
  setCounts(countOf: (namespace: string) => { main: number; total: number }, sweptAt: number): void {
    for (const entry of this.entries.values()) {
      const { main, total } = countOf(entry.name);
      const counted = main > 0 || entry.newUntil <= sweptAt ? main : undefined;
      if (counted !== entry.counted || total !== entry.total) this.update({ ...entry, counted, total });
    }
    this.sweptAt = sweptAt;
  }

  setLoads(loadOf: (namespace: CoveredNamespace) => number): void {
    for (const entry of this.entries.values()) {
      const load = loadOf(entry);
      if (load !== entry.load) this.update({ ...entry, load });
    }
  }

  private set(namespace: ObjectMeta, aheadOfCache: CoveredNamespace['aheadOfCache']): void {
    const { name } = namespace;
    const before = this.entries.get(name);
    const now = this.clock.now();
    const record = this.locate(namespace);
    const { newUntil = this.hasCounts ? now + NEW_FOR_MS : 0, counted, total = 0, load = 0 } = before ?? {};
    const movedAt = before && before.shard !== record.shard ? now : (before?.movedAt ?? -Infinity);
    const kept = { name, counted, total, load, newUntil, movedAt };
    this.update({ ...kept, aheadOfCache, ...steeringIn(this.ring, namespace), ...record });
  }

  private update(facts: Omit<CoveredNamespace, 'weight' | 'objects'>): void {
    const before = this.entries.get(facts.name);
    const { statedWeight, counted, load } = facts;
    const objects = counted ?? 0;
    const after = { ...facts, weight: statedWeight ?? (load > 0 ? objects + load : counted), objects };
    this.entries.set(facts.name, after);
    const differsIn = (...fields: (keyof CoveredNamespace)[]) => fields.some((key) => before?.[key] !== after[key]);
    if (!before || differsIn('weight', 'pin', 'group', 'pool', 'overlapsWith', 'badWeight'))
      this.onChange(facts.name, 'other');
    else if (differsIn('shard', 'draining')) this.onChange(facts.name, 'record');
  }
}
