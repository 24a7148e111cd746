/**
 * The view of a ring by object: the objects whose roots are in the shard's share.
 *
 * An object is decided when it first goes by, and its children are decided alike. If its root changes later, as when it
 * is orphaned, neither the old shard nor the new one changes what it shows: the new one has hidden its children, and its
 * controller would make them again. The old one stops writing it, and both ask to be restarted.
 */
import pMap from 'p-map';
import { MOST_OUTDATED } from '../../../api/reports/sidecar';
import { resourceId } from '../../../api/ring/schema';
import { type ObjectType, plainPosition, servingShard } from '../../../api/shares/map';
import { type Identity, ObjectTypes, addressOf } from '../../../api/roots';
import { periodically } from '../../../runtime/runnable';
import { type Context, warnOnError } from '../../context';
import type { ResourceRequest } from '../../request';
import { CONFIGURATION } from '../../settings';
import type { SeenObject } from '../../wire/codec';
import { Exclusions } from '../exclusions';
import { Relists } from '../relists';
import type { Judgement, Sighting, View, ViewOptions } from '../view';
import { MisownedObjects } from './misowned';
import { Owners, type Tracked, untracked } from './owners';
import { RootWrites } from './writes';

const REVIEW_MS = 5000;
const SWEEP_MS = 60_000;
const READS_AT_ONCE = 16;

export class RootView implements View {
  readonly shard: string;
  /** Stays empty, as a root can be in any namespace. */
  readonly exclusions = new Exclusions();
  readonly mayHaveToRead: boolean;
  private readonly types: ObjectTypes;
  private readonly owners: Owners;
  private readonly writes: RootWrites;
  private readonly misowned: MisownedObjects;
  /** Never asks for a relist, because nothing joins this view. */
  private readonly relists = new Relists();
  /** Main objects that have had another owner since they were decided. */
  private readonly reowned = new WeakSet<Tracked>();
  /** The namespaces in which a main object's root has entered or left the share. */
  private outdated: string[] = [];
  /** The controller has listed again, as it does when its watch has missed events. */
  private hasRelisted = false;
  /** An earlier sidecar of this pod has decided objects, and this one cannot know how. */
  private readonly hasForgotten: boolean;
  /**
   * The shards have shares. Until then an unsharded replica may be at work, also on the objects that all shards would
   * see.
   */
  private readonly isInstalled: boolean;

  constructor(
    private readonly context: Context,
    private readonly options: ViewOptions,
    types: readonly ObjectType[],
  ) {
    this.shard = options.shard;
    this.types = new ObjectTypes(types);
    this.owners = new Owners(context, this.types, (object) => this.onNewOwner(object));
    this.misowned = new MisownedObjects(context.clock);
    this.writes = new RootWrites(this.types, this.owners, this.misowned, (root) => this.has(root));
    this.mayHaveToRead = types.some(isOwnableMain);
    this.hasForgotten = this.mayHaveToRead && options.journal.earlier.some((entry) => 'view' in entry);
    this.isInstalled = options.map.shares.buckets.size > 0;
  }

  get report(): View['report'] {
    // The sharder's backoff is kept for each of these strings. They name the shard, so that the old shard and the new
    // one do not wait for each other.
    const outdated = (this.hasForgotten ? ['*'] : this.outdated).map((namespace) => `${this.shard}/${namespace}`);
    return {
      outdated: outdated.length > 0 ? outdated.slice(0, MOST_OUTDATED) : undefined,
      misowned: this.misowned.report,
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    const onError = warnOnError(this.context, 'cannot read an owner');
    await Promise.all([
      periodically(clock, REVIEW_MS, () => this.review().catch(onError)).run(signal),
      periodically(clock, SWEEP_MS, () => this.sweep().catch(onError)).run(signal),
    ]);
  }

  whenSynced(): Promise<void> {
    return Promise.resolve();
  }

  isMain(resource: string): boolean {
    return this.types.get(resource)?.role === 'Main';
  }

  relistsOf(resource: string, namespace?: string): Relists | undefined {
    const type = this.types.get(resource);
    const isOwnConfig = namespace === this.context.settings.namespace && CONFIGURATION.includes(resource);
    if (!type || (isOwnConfig && type.role !== 'Main')) return undefined;
    return type.role === 'Shared' && this.isInstalled ? undefined : this.relists;
  }

  isUndecided(resource: string, object: SeenObject): boolean {
    const seen = this.note(resource, object);
    return seen.isShown === undefined && this.owners.ancestry(seen).is === 'Unknown';
  }

  async decide(resource: string, objects: readonly SeenObject[], trust: 'Cache' | 'Read'): Promise<void> {
    const [first] = objects;
    if (first && (trust === 'Cache' || objects.length > READS_AT_ONCE)) await this.owners.listOwners(first.namespace);
    await pMap(objects, (object) => this.owners.settle(this.note(resource, object)), { concurrency: READS_AT_ONCE });
  }

  shows(resource: string, object: SeenObject, sighting: Sighting): boolean {
    if (!this.isInstalled) return false;
    let seen = this.note(resource, object);
    if (seen.type.role === 'Main') this.checkDeclared(seen, object.identity());
    if (sighting === 'Listed' && seen.type.role === 'Main' && seen.isShown !== undefined) this.hasRelisted = true;
    const isShown = seen.isShown ?? this.decideFirst(seen);
    if (isShown && seen.isShown === undefined && seen.type.role === 'Controlled') {
      seen = this.owners.track(seen, object.resourceVersion);
      seen.isShown = true;
    }
    if (sighting === 'Deleted') {
      this.owners.onDeleted(seen);
      this.misowned.remove(seen);
    }
    return isShown;
  }

  keyOf(resource: string, object: SeenObject): string | undefined {
    const ancestry = this.owners.ancestry(this.note(resource, object));
    return ancestry.is === 'Rooted' && this.has(ancestry.root) ? ancestry.root : undefined;
  }

  async judge(write: ResourceRequest, created: () => Identity | undefined): Promise<Judgement> {
    const type = this.types.get(resourceId(write));
    if (!type && write.namespace === undefined) return { refusal: 'ClusterScoped' };
    if (!this.isInstalled) return { refusal: 'ObjectNotOwned' };
    // Every shard sees a resource that is not in the ring, so every shard would reconcile the same object.
    if (!type) return write.subresource === 'status' ? { refusal: 'NotInRing' } : {};
    return type.role === 'Shared' ? {} : this.writes.judge(type, write, created);
  }

  private has(root: string): boolean {
    return servingShard(this.options.map, this.options.hash, root, plainPosition(root)) === this.shard;
  }

  /** The object as it is tracked, or else as it was seen. */
  private note(resource: string, object: SeenObject): Tracked {
    const type = this.types.get(resource);
    if (!type) throw new Error(`${resource} is not in the ring`);
    const owned = this.types.owned(type, object.identity());
    const isTracked = isOwnableMain(type) || this.owners.get(owned) !== undefined;
    return isTracked ? this.owners.track(owned, object.resourceVersion) : untracked(owned);
  }

  private decideFirst(object: Tracked): boolean {
    const ancestry = this.owners.ancestry(object);
    if (ancestry.is === 'Common') return true;
    if (ancestry.is === 'TooDeep') {
      this.misowned.add(object, 'OwnersTooDeep');
      object.isShown = false;
      return false;
    }
    const inherited = ancestry.chain.find(({ isShown }) => isShown !== undefined)?.isShown;
    const isShown = inherited ?? (ancestry.is === 'Rooted' ? this.has(ancestry.root) : undefined);
    if (isShown === undefined) throw new Error('the owner of an object has not been read');
    for (const one of ancestry.chain) {
      if (isOwnableMain(one.type)) one.isShown ??= isShown;
    }
    return isShown;
  }

  /** The owner's shard does not see such an object, and may make it again and again. */
  private checkDeclared(object: Tracked, { controller }: Identity): void {
    const owner = controller && this.types.named(controller);
    if (owner && !object.type.owners.includes(resourceId(owner))) this.misowned.add(object, 'OwnerNotDeclared');
    else this.misowned.remove(object, 'OwnerNotDeclared');
  }

  private onNewOwner(object: Tracked): void {
    if (object.type.role !== 'Main' || object.isShown === undefined) return;
    this.reowned.add(object);
    if (object.owner) this.misowned.add(object, 'ObjectAdopted');
  }

  /** Finds the main objects whose roots are no longer those that they were decided by. */
  private async review(): Promise<void> {
    const { owners, misowned } = this;
    owners.prune();
    await misowned.prune(owners);
    const outdated = new Set<string>();
    for (const object of owners.all()) {
      if (!this.mayHaveNewRoot(object)) continue;
      const { namespace } = addressOf(object);
      if (outdated.has(namespace)) continue;
      const ancestry = await owners.settle(object);
      if (ancestry.is !== 'TooDeep') misowned.remove(object, 'OwnersTooDeep');
      if ((ancestry.is === 'Rooted' && this.has(ancestry.root)) === object.isShown) continue;
      this.reowned.add(object);
      if (await owners.exists(object)) outdated.add(namespace);
      else owners.forget(object);
    }
    this.outdated = [...outdated];
  }

  private async sweep(): Promise<void> {
    if (!this.hasRelisted) return;
    this.hasRelisted = false;
    await this.owners.findDeleted().catch((error: unknown) => {
      this.hasRelisted = true;
      throw error;
    });
  }

  private mayHaveNewRoot(object: Tracked): boolean {
    const { type, owner, isShown } = object;
    if (type.role !== 'Main' || isShown === undefined || this.owners.isDeleted(object)) return false;
    const hasLostOwner = owner !== undefined && isOwnableMain(owner.type) && !this.owners.get(owner);
    return hasLostOwner || this.reowned.has(object) || this.misowned.has(object);
  }
}

const isOwnableMain = ({ role, owners }: ObjectType): boolean => role === 'Main' && owners.length > 0;
