/**
 * The namespaces that a controller may see. They are numbered in the order in which the shard gained them, and the view
 * only grows. So one number says which of them a list or a watch has been shown: all up to that one.
 */
import { resourceId } from '../../api/ring/schema';
import { type RingResource, ringResources } from '../../api/ring/topology';
import { isLater } from '../../kube/resource';
import type { Clock } from '../../runtime/clock';
import { Notifier } from '../../runtime/signals';
import type { Settings } from '../settings';

/** A watch that is further behind than this has expired, so it cannot deliver the namespace's last deletions. */
const REMEMBER_DELETED_MS = 600_000;

export interface GainedNamespace {
  readonly name: string;
  readonly number: number;
  /** If the shard had a namespace of this name before: the resource version by which that one was gone. */
  readonly namesakeDeletedAt: string | undefined;
}

export class View {
  /** A namespace was added, or a resource revealed. */
  readonly changes = new Notifier();
  /** The ring's, by `resourceId`. */
  readonly resources: ReadonlyMap<string, RingResource>;
  private readonly namespaces = new Map<string, GainedNamespace>();
  /** Oldest first. */
  private readonly deleted = new Map<string, { readonly version: string; readonly at: number }>();
  private readonly revealed = new Map<string, number>();
  private readonly shared: ReadonlySet<string>;
  private count = 0;

  constructor(
    private readonly clock: Clock,
    settings: Pick<Settings, 'resources' | 'sidecar'>,
  ) {
    this.resources = new Map(ringResources(settings).map((resource) => [resourceId(resource), resource]));
    this.shared = new Set(settings.sidecar.sharedNamespaces);
  }

  /** The number of the namespace that was gained last, or 0. */
  get latest(): number {
    return this.count;
  }

  get all(): ReadonlyMap<string, GainedNamespace> {
    return this.namespaces;
  }

  add(name: string): void {
    this.namespaces.set(name, { name, number: ++this.count, namesakeDeletedAt: this.deleted.get(name)?.version });
    this.changes.notify();
  }

  /** For a Namespace that no longer exists, and so has no objects. */
  remove(name: string, version: string): void {
    const now = this.clock.now();
    this.namespaces.delete(name);
    this.deleted.delete(name);
    this.deleted.set(name, { version, at: now });
    for (const [old, { at }] of this.deleted) {
      if (now - at < REMEMBER_DELETED_MS) break;
      this.deleted.delete(old);
    }
  }

  /** Whether the shard had the namespace at this version, and it is gone since. Its last deletions may be yet to come. */
  hadAt(namespace: string, version: string): boolean {
    const deleted = this.deleted.get(namespace);
    return !!deleted && !isLater(version, deleted.version);
  }

  /** From which number on the namespace's objects of this resource are shown: 0 for always, Infinity for never. */
  numberOf(resource: string, namespace: string): number {
    if (this.shared.has(namespace) && this.resources.get(resource)?.main === false) return 0;
    return this.namespaces.get(namespace)?.number ?? Infinity;
  }

  /** Lets lists and watches of the resource show the namespaces up to this number. */
  reveal(resource: string, upTo: number): void {
    this.revealed.set(resource, upTo);
    this.changes.notify();
  }

  revealedOf(resource: string): number {
    return this.revealed.get(resource) ?? 0;
  }

  /** The revealed namespaces that a watch which has been shown this many still lacks. */
  missing(resource: string, shown: number): GainedNamespace[] {
    const revealed = this.revealedOf(resource);
    return [...this.namespaces.values()].filter(({ name }) => {
      const number = this.numberOf(resource, name);
      return number > shown && number <= revealed;
    });
  }
}
