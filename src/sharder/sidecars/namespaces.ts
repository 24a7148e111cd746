/** The namespaces of a sidecar ring, weighed by their main objects and their reported load. */
import type { ShardedResource } from '../../api/ring/resolved';
import { EMPTY_MAP, type ShardMap } from '../../api/shares/map';
import { namespaceOfRecord } from '../../api/shares/records';
import type { ObjectMeta } from '../../kube/resource';
import { type Loads, loadsOf } from '../../placement/loads';
import type { PlannedNamespace } from '../../placement/plan';
import type { Fleet } from '../../placement/pools';
import { listen, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import type { ListFailures } from '../labels/sweeper';
import { type CoveredNamespace, CoveredNamespaces } from '../planning/covered-namespaces';
import { MeasuredLoad, type Reporter } from '../planning/measured-load';
import { ObjectCounts } from '../planning/object-counts';
import { warnOfWhatCannotBeHonoured } from '../planning/warnings';
import type { ShardingOptions } from '../ring-kind';
import type { Contents } from './contents';
import { Locator } from './locator';
import type { Sources } from './sources';

export interface NamespaceHooks {
  readonly sources: Sources;
  readonly reporters: () => readonly Reporter[];
  /** Something has changed that a step reads. */
  readonly onNews: () => void;
  readonly onNewNamespace: () => void;
}

export class NamespaceContents implements Contents {
  private readonly covered: CoveredNamespaces;
  private readonly counts: ObjectCounts;
  private readonly load: MeasuredLoad;
  private locator: Locator;

  constructor(
    { clock, client }: Context,
    private readonly options: ShardingOptions,
    private readonly hooks: NamespaceHooks,
  ) {
    const { ring, namespaces, events, hash } = options;
    const { sources, reporters, onNews } = hooks;
    const main = ring.resources.filter((resource) => resource.main);
    const locate = (namespace: ObjectMeta) => this.locator.locate(namespace);
    this.locator = new Locator(ring, hash, EMPTY_MAP, sources);
    this.covered = new CoveredNamespaces(clock, ring, namespaces, (name) => this.onNamespace(name), locate);
    this.counts = new ObjectCounts(client, main, this.covered);
    this.load = new MeasuredLoad(clock, { ring, events, reporters }, this.covered, onNews);
  }

  get hasCounts(): boolean {
    return this.covered.hasCounts;
  }

  run(signal: AbortSignal): Promise<void> {
    const { covered, hooks } = this;
    this.syncAll();
    return runAll(signal, [
      listen(this.options.namespaces.events, 'change', (name, _, previous) => {
        const wasCovered = covered.all.has(name);
        covered.sync(name);
        if (previous) hooks.onNews();
        if (!wasCovered && covered.all.has(name)) hooks.onNewNamespace();
      }),
      listen(hooks.sources.records.events, 'change', (_, now, before) => {
        covered.sync(namespaceOfRecord((now ?? before)?.metadata.name ?? ''));
        hooks.onNews();
      }),
      this.load,
    ]);
  }

  onMap(map: ShardMap): void {
    this.locator = new Locator(this.options.ring, this.options.hash, map, this.hooks.sources);
    this.syncAll();
  }

  count(resources: readonly ShardedResource[], startedAt: number): Promise<ListFailures> {
    return this.counts.sweep(resources, startedAt);
  }

  placed(): CoveredNamespace[] {
    return [...this.covered.all.values()];
  }

  forStep(): ReturnType<Contents['forStep']> {
    const all = this.placed();
    return {
      namespaces: all.flatMap(({ name, weight, pin }) => {
        const metadata = this.options.namespaces.get(name)?.metadata;
        return metadata ? { name, weight, pin, ...this.locator.positionsOf(metadata) } : [];
      }),
      isMeasuring: this.load.isWarmingUp,
      load: all.reduce((sum, { load }) => sum + load, 0),
    };
  }

  sizeOf(own: readonly PlannedNamespace[]): ReturnType<Contents['sizeOf']> {
    return { namespaces: own.length };
  }

  loads(fleet: Fleet): Loads {
    return loadsOf(this.placed(), fleet.live, fleet);
  }

  warn(fleet: Fleet): void {
    warnOfWhatCannotBeHonoured(this.options.events, this.options.ring, fleet, this.covered);
  }

  /** A new namespace is in some share already, so without a weight or a pin it can wait for the next regular step. */
  private onNamespace(name: string): void {
    const { weight, pin } = this.covered.all.get(name) ?? {};
    if ((weight ?? pin) !== undefined) this.hooks.onNews();
  }

  private syncAll(): void {
    for (const { metadata } of this.options.namespaces.values()) this.covered.sync(metadata.name);
  }
}
