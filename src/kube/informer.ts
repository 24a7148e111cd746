import type { KubeClient, Query } from './client';
import { type KubeObject, type Resource, keyOf } from './resource';
import { childController, onAbort } from '../runtime/signals';
import { type WatchListener, type WatchTiming, listAndWatch } from './watch';

export interface InformerOptions<T> extends Query {
  /** Drops what the cache need not keep. By default that is `managedFields`. */
  readonly trim?: (object: T) => T;
  readonly onError: (error: unknown) => void;
  readonly timing?: WatchTiming;
}

/** `current` is undefined when the object is gone or has left the selector; `previous` when it is new. */
export type ChangeListener<T> = (key: string, current: T | undefined, previous: T | undefined) => void;

/** A cache of objects that a watch keeps current. */
export class Informer<T extends KubeObject> {
  private objects = new Map<string, T>();
  private readonly listeners = new Set<ChangeListener<T>>();
  private listed = false;
  private watching = false;
  private reached = 0;
  private readonly awaitingList: (() => void)[] = [];
  private restart?: AbortController;

  constructor(
    private readonly client: KubeClient,
    private readonly resource: Resource<T>,
    private readonly options: InformerOptions<T>,
  ) {}

  get synced(): boolean {
    return this.listed;
  }

  /** False from a failure until a watch is open again, and once stopped. */
  get connected(): boolean {
    return this.watching;
  }

  /** The resource version that the cache has got to, or 0 before its first list. */
  get version(): number {
    return this.reached;
  }

  get size(): number {
    return this.objects.size;
  }

  get(key: string): T | undefined {
    return this.objects.get(key);
  }

  values(): IterableIterator<T> {
    return this.objects.values();
  }

  onChange(listener: ChangeListener<T>, until?: AbortSignal): void {
    this.listeners.add(listener);
    onAbort(until, () => this.listeners.delete(listener));
  }

  /** Runs until the signal aborts. Resolves once the cache is filled, or on that abort. */
  start(signal: AbortSignal): Promise<void> {
    void this.run(signal);
    return this.nextList(signal);
  }

  /** Resolves once the cache holds a list that began after this call, or when the signal aborts. */
  refresh(signal: AbortSignal): Promise<void> {
    this.startOver();
    return this.nextList(signal);
  }

  /** For a caller with proof that the cache is behind, such as a conflict: a watch can stall unnoticed. */
  relist(): void {
    if (this.watching) this.startOver();
  }

  private startOver(): void {
    this.watching = false;
    this.restart?.abort();
  }

  private nextList(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      this.awaitingList.push(resolve);
      onAbort(signal, resolve);
    });
  }

  private async run(signal: AbortSignal): Promise<void> {
    const { trim = withoutManagedFields, onError, timing, ...query } = this.options;
    const listener: WatchListener<T> = {
      list: async (pages) => {
        const fresh = new Map<string, T>();
        let version = 0;
        for await (const { items, resourceVersion } of pages) {
          for (const object of items) fresh.set(keyOf(object.metadata), trim(object));
          version = Number(resourceVersion);
        }
        this.reached = version;
        this.replace(fresh);
      },
      event: ({ type, object }) => {
        this.reached = Number(object.metadata.resourceVersion);
        this.update(keyOf(object.metadata), type === 'DELETED' ? undefined : trim(object));
      },
      opened: () => (this.watching = true),
      failed: (error) => {
        this.watching = false;
        onError(error);
      },
    };
    while (!signal.aborted) {
      this.restart = childController(signal);
      await listAndWatch(this.client, this.resource, query, listener, this.restart.signal, { timing });
    }
    this.watching = false;
  }

  private update(key: string, current: T | undefined): void {
    const previous = this.objects.get(key);
    if (current) this.objects.set(key, current);
    else this.objects.delete(key);
    this.notify(key, current, previous);
  }

  /** Swaps a list in whole, so that nobody sees half of it, and then reports what it changed. */
  private replace(fresh: Map<string, T>): void {
    const stale = this.objects;
    this.objects = fresh;
    this.listed = true;
    for (const [key, previous] of stale) if (!fresh.has(key)) this.notify(key, undefined, previous);
    for (const [key, current] of fresh) {
      const previous = stale.get(key);
      if (previous?.metadata.resourceVersion !== current.metadata.resourceVersion) this.notify(key, current, previous);
    }
    for (const resolve of this.awaitingList.splice(0)) resolve();
  }

  private notify(key: string, current: T | undefined, previous: T | undefined): void {
    for (const listener of this.listeners) listener(key, current, previous);
  }
}

function withoutManagedFields<T extends KubeObject>(object: T): T {
  const { managedFields: _, ...metadata } = object.metadata as T['metadata'] & { managedFields?: unknown };
  return { ...object, metadata };
}
