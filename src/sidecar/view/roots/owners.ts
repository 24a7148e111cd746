/** The objects that a view by root remembers: main objects that can be owned, and controlled objects that it has shown. */
import { resourceId } from '../../../api/ring/schema';
import type { ObjectType } from '../../../api/shares/map';
import { type Ancestry, type ObjectTypes, type Owned, type Reference, addressOf, ancestryOf } from '../../../api/roots';
import type { KubeClient, Query } from '../../../kube/client';
import { discover } from '../../../kube/discovery';
import { hasCode } from '../../../kube/errors';
import { listIdentities, readIdentity } from '../../../kube/owners';
import { type Resource, isLater } from '../../../kube/resource';
import type { Context } from '../../context';

export interface Tracked extends Owned {
  owner: Reference | undefined;
  version: Version;
  /** Decided once, for the life of the pod. */
  isShown: boolean | undefined;
  /** While `findDeleted` runs: its list has yet to bring this one. */
  isUnlisted: boolean;
}

/** A small number takes no memory of its own, where a string takes 24 bytes. */
type Version = string | number;
const compact = (version: Version): Version => (/^[1-9]\d{0,8}$/.test(String(version)) ? Number(version) : version);
const isAfter = (version: Version, than: Version): boolean => isLater(String(version), String(than));

type Settled = Exclude<Ancestry<Tracked>, { is: 'Unknown' }>;

/** Past this the oldest are forgotten, and read again when they are needed. */
const MOST_TRACKED = 250_000;
const MOST_GONE = 10_000;
/** A deleted owner keeps its place in chains until the garbage collector has had time for its children. */
const DELETED_OWNER_MS = 60_000;
const READ_TIMEOUT_MS = 5000;

export const untracked = ({ type, key, uid, owner }: Owned, version: Version = ''): Tracked => ({
  type,
  key,
  uid,
  owner,
  version: compact(version),
  isShown: undefined,
  isUnlisted: false,
});

export class Owners {
  /** The latest object of each name. */
  private readonly byKey = new Map<string, Tracked>();
  /** By uid, the objects whose name a later object has taken. */
  private readonly replaced = new Map<string, Tracked>();
  /** With the time of each deletion, oldest first. */
  private readonly deleted = new Map<Tracked, number>();
  private readonly gone = new Set<string>();
  /** These count as gone until the next try, so that they hold up no list or watch. */
  private readonly unreadable = new Set<string>();
  private readonly reads = new Map<string, Promise<void>>();
  /** By namespace, or "" for all. */
  private readonly listings = new Map<string, Promise<void>>();
  private readonly served = new Map<ObjectType, Resource>();
  private readonly client: KubeClient;

  /** @param onNewOwner - for a tracked object whose owner is another than it was */
  constructor(
    private readonly context: Context,
    private readonly types: ObjectTypes,
    private readonly onNewOwner: (object: Tracked) => void,
  ) {
    this.client = context.client.scoped({ timeoutMs: READ_TIMEOUT_MS });
  }

  /** Oldest first. No array, which would be garbage of megabytes every few seconds. */
  *all(): Generator<Tracked> {
    yield* this.replaced.values();
    yield* this.byKey.values();
  }

  get({ key, uid }: Reference): Tracked | undefined {
    const latest = this.byKey.get(key);
    const found = latest?.uid === uid ? latest : this.replaced.get(uid);
    return found?.key === key ? found : undefined;
  }

  /** The object that has this key, unless it has been deleted. A write names no uid. */
  latest(key: string): Tracked | undefined {
    const object = this.byKey.get(key);
    return object && !this.deleted.has(object) ? object : undefined;
  }

  /**
   * Two watches of one resource can be far apart. So the later resourceVersion counts, and not the event that arrived
   * last.
   */
  track(object: Owned, version: Version): Tracked {
    const known = this.get(object);
    if (known && !isAfter(version, known.version)) return known;
    // The owner's own entry stands for the reference, which saves two strings for each child.
    const owner = object.owner && (this.get(object.owner) ?? object.owner);
    if (!known) return this.add(untracked({ ...object, owner }, version));
    const hasNewOwner = known.owner?.uid !== owner?.uid || known.owner?.key !== owner?.key;
    Object.assign(known, { owner, version: compact(version) });
    // A watch with a selector reports a deletion when an object stops matching.
    this.deleted.delete(known);
    if (hasNewOwner) this.onNewOwner(known);
    return known;
  }

  onDeleted(object: Tracked): void {
    if (this.get(object) && !this.deleted.has(object)) this.deleted.set(object, this.context.clock.now());
  }

  isDeleted(object: Tracked): boolean {
    return this.deleted.has(object);
  }

  forget(object: Tracked): void {
    this.replaced.delete(object.uid);
    this.deleted.delete(object);
    if (this.byKey.get(object.key) === object) this.byKey.delete(object.key);
  }

  /** Call it every few seconds. */
  prune(): void {
    const before = this.context.clock.now() - DELETED_OWNER_MS;
    for (const [object, at] of this.deleted) if (at <= before) this.forget(object);
    for (const object of this.all()) {
      if (this.byKey.size + this.replaced.size <= MOST_TRACKED) break;
      this.forget(object);
    }
    for (const id of this.gone) if (this.gone.size > MOST_GONE) this.gone.delete(id);
    this.unreadable.clear();
  }

  ancestry(object: Tracked): Ancestry<Tracked> {
    return ancestryOf(object, this.find);
  }

  /** Reads the owners that no list or watch has shown yet. */
  async settle(object: Tracked): Promise<Settled> {
    for (;;) {
      const ancestry = this.ancestry(object);
      if (ancestry.is !== 'Unknown') return ancestry;
      await once(this.reads, idOf(ancestry.lacks), () => this.readOwner(ancestry.lacks)).finally(() =>
        this.reads.delete(idOf(ancestry.lacks)),
      );
    }
  }

  /**
   * A controller lists its resources side by side, so children come before their owners. One list of the owners then
   * stands in for a read of each.
   */
  async listOwners(namespace: string): Promise<void> {
    const list = (scope: string) => once(this.listings, scope, () => this.listOwnersIn(scope));
    // A controller that watches one namespace may list no more than that.
    await list('').catch((error: unknown) => {
      if (isUnreadable(error)) return list(namespace).catch(() => undefined);
      this.listings.delete('');
      throw error;
    });
  }

  /** Finds the owners whose deletion no watch has reported. */
  async findDeleted(): Promise<void> {
    const namespaces = new Set<string>();
    for (const object of this.all()) {
      object.isUnlisted = this.types.inTheMiddle.includes(object.type);
      if (object.isUnlisted) namespaces.add(addressOf(object).namespace);
    }
    await this.listOwnersIn('').catch(async (error: unknown) => {
      if (!isUnreadable(error)) throw error;
      for (const namespace of namespaces) await this.listOwnersIn(namespace);
    });
    for (const object of this.all()) if (object.isUnlisted) this.onDeleted(object);
  }

  /** The object that has this key now. */
  async read({ type, key }: Pick<Reference, 'type' | 'key'>): Promise<Tracked | undefined> {
    const found = await readIdentity(this.client, await this.resourceOf(type), { key });
    return found && untracked(this.types.owned(type, found), found.resourceVersion);
  }

  /** A deletion that falls between a broken watch and the next list is never seen. */
  async exists(object: Reference): Promise<boolean> {
    return (await this.read(object))?.uid === object.uid;
  }

  async *list(type: ObjectType, query: Query): AsyncGenerator<Tracked> {
    for await (const found of listIdentities(this.context.client, await this.resourceOf(type), query)) {
      yield untracked(this.types.owned(type, found), found.resourceVersion);
    }
  }

  private readonly find = (owner: Reference): Tracked | 'Gone' | undefined => {
    const isGone = () => this.gone.has(idOf(owner)) || this.unreadable.has(idOf(owner));
    return this.get(owner) ?? (isGone() ? 'Gone' : undefined);
  };

  private add(object: Tracked): Tracked {
    const other = this.byKey.get(object.key);
    const [earlier, later] = other && isAfter(other.version, object.version) ? [object, other] : [other, object];
    if (earlier) this.replaced.set(earlier.uid, earlier);
    this.byKey.set(later.key, later);
    return object;
  }

  private async readOwner(owner: Reference): Promise<void> {
    try {
      const found = await this.read(owner);
      if (found?.uid === owner.uid) this.track(found, found.version);
      else this.gone.add(idOf(owner));
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      this.unreadable.add(idOf(owner));
    }
  }

  private async listOwnersIn(namespace: string): Promise<void> {
    for (const type of this.types.inTheMiddle) {
      const query = { namespace: type.namespaced ? namespace : undefined };
      for await (const object of this.list(type, query)) this.track(object, object.version).isUnlisted = false;
    }
  }

  private async resourceOf(type: ObjectType): Promise<Resource> {
    const served = this.served.get(type) ?? (await discover(this.client, type));
    if (!served) throw new NotServed(`the cluster does not serve ${resourceId(type)}`);
    this.served.set(type, served);
    return served;
  }
}

class NotServed extends Error {}

const isUnreadable = (error: unknown): boolean => error instanceof NotServed || hasCode(error, 403, 404);

const idOf = ({ key, uid }: Reference): string => `${uid} ${key}`;

function once(started: Map<string, Promise<void>>, key: string, start: () => Promise<void>): Promise<void> {
  const promise = started.get(key) ?? start();
  started.set(key, promise);
  return promise;
}
