/** What a shard watches, and why it cannot yet. */
import { shardLabel } from '../../api/labels';
import { resourceId } from '../../api/ring/schema';
import type { KubeClient, Query } from '../../kube/client';
import { hasCode, messageOf } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { type KubeObject, keyOf } from '../../kube/resource';
import { type WatchListener, listAndWatch } from '../../kube/watch';
import { systemClock } from '../../runtime/clock';
import type { Logger } from '../../runtime/log';
import type { Group } from '../../runtime/runnable';
import { anySignal } from '../../runtime/signals';
import { type CacheSpec, type Needs, type Selection, cacheKey, planCaches } from './plan';
import { CacheReader } from './reader';
import { errorFields, withServerMessage } from '../errors';

export interface CachesOptions {
  readonly ring: string;
  readonly shard: string;
  readonly controllers: readonly Needs[];
  readonly log: Logger;
}

interface Cache extends CacheSpec {
  readonly query: Query;
  readonly informer: Informer<KubeObject>;
}

/** With their backoff these take about 15 s, during which the shard holds its Lease and is given namespaces. */
const MOST_FAILED_LISTS = 10;

/** The informers that a shard's controllers need. */
export class Caches {
  readonly reader: CacheReader;
  private readonly caches = new Map<string, Cache>();
  /** Those that are being waited for, each with its latest error. */
  private readonly waiting = new Map<Cache, string>();
  private readonly refusal = new AbortController();
  private readonly log: Logger;

  constructor(
    private readonly client: KubeClient,
    { ring, shard, controllers, log }: CachesOptions,
  ) {
    this.log = log;
    for (const [key, spec] of planCaches(controllers)) {
      const { resource, namespace, metadataOnly } = spec;
      const selectors = [spec.isSharded && `${shardLabel(ring)}=${shard}`, spec.labelSelector].filter(Boolean);
      const query = { namespace, metadataOnly, labelSelector: selectors.length > 0 ? selectors.join() : undefined };
      let failures = 0;
      const onError = (error: unknown) => {
        const isHopeless = hasCode(error, 403, 404) || ++failures >= MOST_FAILED_LISTS;
        if (this.waiting.has(cache) && isHopeless) this.refusal.abort(error);
        this.failed(cache, error);
      };
      const informer = new Informer(client, resource, { ...query, clock: systemClock, onError });
      const cache: Cache = { ...spec, query, informer };
      this.caches.set(key, cache);
    }
    this.reader = new CacheReader(this.all, (error, { metadata }) =>
      log.error({ ...errorFields(error), object: keyOf(metadata) }, 'an index failed'),
    );
  }

  /** Aborts if the server refuses or keeps failing the list that is to fill a cache, although it allowed `probe`. */
  get refused(): AbortSignal {
    return this.refusal.signal;
  }

  /** One line for each cache that is being waited for. */
  get problems(): string[] {
    return [...this.waiting].map(
      ([{ resource }, why]) => `the cache of ${resourceId(resource)} has not synced: ${why}`,
    );
  }

  get all(): Cache[] {
    return [...this.caches.values()];
  }

  of(selection: Selection): Informer<KubeObject> {
    const cache = this.caches.get(cacheKey(selection));
    if (!cache) throw new Error(`this shard does not watch ${resourceId(selection.resource)}`);
    return cache.informer;
  }

  /**
   * Retries until each resource has been listed and watched, or the signal aborts. It keeps nothing, as objects may move
   * until the Lease is held. A new shard has no objects, and one that restarts stops at a page, to renew its Lease soon.
   */
  async probe(stop: AbortSignal): Promise<void> {
    await this.waitForEach(async (cache) => {
      const opened = new AbortController();
      const listener: WatchListener<KubeObject> = {
        list: async (pages) => {
          await pages[Symbol.asyncIterator]().next();
        },
        event: () => undefined,
        opened: () => opened.abort(),
        failed: (error) => this.failed(cache, error),
      };
      const signal = anySignal(stop, opened.signal);
      await listAndWatch(this.client, cache.resource, cache.query, listener, { clock: systemClock, signal });
    });
  }

  /** Starts the watches in the group, and resolves once every cache is filled. Call it only with the Lease. */
  async fill({ signal, start }: Group): Promise<void> {
    await this.waitForEach(({ informer }) => {
      start(informer);
      return informer.whenSynced(signal);
    });
  }

  private async waitForEach(wait: (cache: Cache) => Promise<void>): Promise<void> {
    const waits = this.all.map(async (cache) => {
      this.waiting.set(cache, 'the API server has not answered yet');
      await wait(cache);
      this.waiting.delete(cache);
    });
    await Promise.all(waits);
  }

  private failed(cache: Cache, error: unknown): void {
    const fields = { resource: resourceId(cache.resource), error: messageOf(withServerMessage(error, cache.resource)) };
    const isWaiting = this.waiting.has(cache);
    if (isWaiting) this.waiting.set(cache, fields.error);
    this.log.warn(fields, isWaiting ? 'not ready: a cache cannot sync' : 'a watch failed');
  }
}
