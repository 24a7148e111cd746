/**
 * The view of a ring by namespace.
 *
 * Without rules on labels, a namespace's name decides whether it is shown. With such rules, a namespace is decided when
 * its first object passes. A namespace that is shown stays so for the pod's life. A hidden one can join the view, but
 * only while none of its main objects has been hidden.
 */
import pMap from 'p-map';
import { MOST_OUTDATED } from '../../api/reports/sidecar';
import { resourceId } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import { matchesSelector } from '../../api/selector';
import { type Position, type ShardMap, plainPosition, servingShard } from '../../api/shares/map';
import { type ObjectMeta, versionOf } from '../../kube/resource';
import { listen, periodically, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import type { ResourceRequest } from '../request';
import type { SeenObject } from '../wire/codec';
import { CONFIGURATION } from '../settings';
import { Exclusions } from './exclusions';
import { LabelledNamespaces } from './labelled';
import { Relists } from './relists';
import type { Judgement, Sighting, View, ViewOptions } from './view';

interface Hidden {
  /** The resources of which an object was hidden. */
  readonly resources: Set<string>;
  hasMain: boolean;
  /** It is another shard's by its record, so no label of its own can bring it here. */
  readonly isForeign: boolean;
  /** Of the last object that a watch hid. */
  version: bigint;
}

const REVIEW_MS = 2000;
/** client-go backs off if it has to list again and again. */
const BETWEEN_RELISTS_MS = 30_000;
const MOST_REMEMBERED = 20_000;

export class NamespaceView implements View {
  readonly shard: string;
  readonly exclusions = new Exclusions();
  /** Some namespaces that only a restart can bring into view or take out of it. */
  private outdated: string[] = [];
  private readonly map: ShardMap;
  private readonly hasRecords: boolean;
  private readonly labelled: LabelledNamespaces | undefined;
  private readonly resources: ReadonlyMap<string, { readonly main: boolean; readonly relists: Relists }>;
  /** Where every shard sees some controlled resource. */
  private readonly shared: ReadonlySet<string>;
  /** Saves hashing a name for each object. */
  private readonly inShare = new Map<string, boolean>();
  private readonly shown = new Set<string>();
  private readonly hidden = new Map<string, Hidden>();
  private relistedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly options: ViewOptions,
  ) {
    const { settings } = context;
    const { selector = {}, recordsSince } = (this.map = options.map);
    this.shard = options.shard;
    this.hasRecords = recordsSince !== undefined;
    const hasSelector = Object.keys(selector.matchLabels ?? {}).length + (selector.matchExpressions?.length ?? 0) > 0;
    if (hasSelector || this.hasRecords)
      this.labelled = new LabelledNamespaces(context, options.liveMap, this.hasRecords);
    this.resources = new Map(
      ringResources(settings).map((one) => [resourceId(one), { ...one, relists: new Relists() }]),
    );
    const { sharedNamespaces = [], sharedWrites = [] } = settings.sidecar;
    this.shared = new Set([...sharedNamespaces, ...sharedWrites.map(({ namespace }) => namespace)]);
    for (const entry of options.journal.earlier) {
      if (!('namespace' in entry)) continue;
      // What the last sidecar hid is not known, so it may have been a main object.
      if (!entry.isShown)
        this.hidden.set(entry.namespace, { resources: new Set(), hasMain: true, isForeign: false, version: 0n });
      else this.shown.add(entry.namespace);
    }
    for (const name of this.shown) this.hidden.delete(name);
  }

  get mayHaveToRead(): boolean {
    return this.labelled !== undefined;
  }

  get report(): View['report'] {
    const [refusal] = this.labelled?.refusals ?? [];
    const outdated = this.outdated.length > 0 ? this.outdated : undefined;
    return { outdated, refusedRecord: refusal?.join(': ').slice(0, 512) };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { labelled } = this;
    if (!labelled) return;
    await runAll(signal, [
      listen(labelled.namespaces.events, 'change', (name, current) => {
        if (current || this.exclusions.has(name)) return;
        // A deleted Namespace's objects have gone with it. The entry stays if the hidden object belongs to a new
        // Namespace of this name.
        if ((this.hidden.get(name)?.version ?? 0n) <= labelled.namespaces.version) this.hidden.delete(name);
      }),
      labelled,
      periodically(this.context.clock, REVIEW_MS, () => this.review(labelled)),
    ]);
  }

  async whenSynced(signal: AbortSignal): Promise<void> {
    await this.labelled?.whenSynced(signal);
  }

  isMain(resource: string): boolean {
    return this.resources.get(resource)?.main ?? false;
  }

  /**
   * Within one namespace only main objects are filtered, since some
   * controllers watch each namespace by itself. For anything else a larger view is safe, and a false empty one is not.
   */
  relistsOf(resource: string, namespace?: string): Relists | undefined {
    const isOwnConfig = namespace === this.context.settings.namespace && CONFIGURATION.includes(resource);
    const isFiltered = namespace === undefined || (this.isMain(resource) && !isOwnConfig);
    return isFiltered ? this.resources.get(resource)?.relists : undefined;
  }

  owns(namespace: string): boolean {
    return this.labelled ? this.shown.has(namespace) : this.hasByName(namespace);
  }

  keyOf(_: string, { namespace }: Pick<SeenObject, 'namespace'>): string | undefined {
    return this.owns(namespace) ? namespace : undefined;
  }

  async judge({ namespace }: Pick<ResourceRequest, 'namespace'>): Promise<Judgement> {
    if (namespace === undefined) return { refusal: 'ClusterScoped' };
    if (this.isUndecided(undefined, { namespace })) await this.decide('', [{ namespace }], 'Read');
    if (this.owns(namespace)) return { key: namespace };
    // The controller's own namespace has a writer even if the ring's selector leaves it out.
    const isHome = namespace === this.context.settings.namespace;
    const isWriter = isHome && this.hasByName(namespace) && !this.hidden.get(namespace)?.isForeign;
    return isWriter ? {} : { refusal: 'NamespaceNotOwned' };
  }

  shows(resource: string, object: SeenObject, sighting: Sighting): boolean {
    const { namespace } = object;
    if (!namespace) throw new Error(`${resource} is cluster-scoped, and the ring is sharded by namespace`);
    const main = this.isMain(resource);
    if (this.owns(namespace) || (!main && this.isShared(resource, namespace))) return true;
    const hidden = this.hidden.get(namespace);
    if (hidden) {
      hidden.resources.add(resource);
      hidden.hasMain ||= main;
      if (sighting === 'Changed') hidden.version = versionOf(object);
    }
    // A namespace with a hidden main object cannot join the view.
    const staysHidden = this.hasRecords ? hidden?.isForeign && hidden.hasMain : !this.hasByName(namespace);
    if (staysHidden && !this.shared.has(namespace)) this.exclusions.count(namespace);
    return false;
  }

  /** @param resource - of the objects that are about to be shown or hidden; none for a write */
  isUndecided(resource: string | undefined, { namespace }: Pick<SeenObject, 'namespace'>): boolean {
    if (!namespace || !this.labelled || this.shown.has(namespace) || !(this.hasRecords || this.hasByName(namespace)))
      return false;
    const hidden = this.hidden.get(namespace);
    if (!hidden) return true;
    // It may have been labelled a moment ago, and this is its last chance to join.
    const isMain = resource === undefined || this.isMain(resource);
    return isMain && !hidden.hasMain && !hidden.isForeign;
  }

  async decide(_: string, objects: readonly Pick<SeenObject, 'namespace'>[], trust: 'Cache' | 'Read'): Promise<void> {
    const { labelled } = this;
    const names = new Set(objects.map(({ namespace }) => namespace));
    if (labelled) await pMap(names, (name) => this.decideOne(labelled, name, trust), { concurrency: 16 });
  }

  private async decideOne(labelled: LabelledNamespaces, name: string, trust: 'Cache' | 'Read'): Promise<void> {
    const cached = labelled.cached(name);
    const namespace = cached && (trust === 'Cache' || this.selects(cached)) ? cached : await labelled.read(name);
    if (!namespace) return;
    const isSelected = this.selects(namespace);
    const at = isSelected && this.hasRecords ? await labelled.position(namespace) : plainPosition(name);
    if (this.shown.has(name) || this.hidden.get(name)?.hasMain) return;
    if (isSelected && at && this.has(name, at)) {
      this.show(name);
    } else if (!this.hidden.has(name)) {
      this.options.journal.append({ namespace: name, isShown: false });
      this.hidden.set(name, { resources: new Set(), hasMain: false, isForeign: isSelected, version: 0n });
    }
  }

  private show(name: string): void {
    this.options.journal.append({ namespace: name, isShown: true });
    for (const resource of this.hidden.get(name)?.resources ?? []) {
      this.relistsOf(resource)?.require();
      this.relistedAt = this.context.clock.now();
    }
    this.hidden.delete(name);
    this.shown.add(name);
  }

  /** Finds the namespaces whose labels no longer fit what was decided. */
  private async review(labelled: LabelledNamespaces): Promise<void> {
    const leaving = [...this.shown].filter((name) => {
      const namespace = labelled.cached(name);
      return namespace && !this.selects(namespace);
    });
    for (const name of labelled.refusals.keys()) {
      const namespace = labelled.cached(name);
      if (!namespace || !this.selects(namespace)) labelled.refusals.delete(name);
    }
    const joining: string[] = [];
    const mayRelist = this.context.clock.now() - this.relistedAt >= BETWEEN_RELISTS_MS;
    for (const [name, hidden] of [...this.hidden]) {
      const namespace = labelled.cached(name);
      if (!namespace || !this.selects(namespace)) continue;
      const at = this.hasRecords ? await labelled.position(namespace).catch(() => undefined) : plainPosition(name);
      if (!at || !this.has(name, at) || this.hidden.get(name) !== hidden) continue;
      if (hidden.hasMain) joining.push(name);
      else if (mayRelist) this.show(name);
    }
    this.outdated = [...joining, ...leaving].slice(0, MOST_OUTDATED);
  }

  /** A controller expects to see what it writes. */
  private isShared(resource: string, namespace: string): boolean {
    if (!this.shared.has(namespace)) return false;
    const { sharedNamespaces = [], sharedWrites = [] } = this.context.settings.sidecar;
    const isWritten = sharedWrites.some((one) => one.namespace === namespace && resourceId(one) === resource);
    return isWritten || sharedNamespaces.includes(namespace);
  }

  private selects({ labels }: ObjectMeta): boolean {
    return matchesSelector(this.map.selector ?? {}, labels);
  }

  private has(name: string, at: Position): boolean {
    return servingShard(this.map, this.options.hash, name, at) === this.shard;
  }

  private hasByName(name: string): boolean {
    const known = this.inShare.get(name);
    if (known !== undefined) return known;
    if (this.inShare.size >= MOST_REMEMBERED) this.inShare.clear();
    const has = this.has(name, plainPosition(name));
    this.inShare.set(name, has);
    return has;
  }
}
