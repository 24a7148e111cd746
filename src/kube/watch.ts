import { type Backoff, type Clock, backoffMs } from '../runtime/clock';
import type { WatchEvent } from './api';
import type { KubeClient, Page, Query } from './client';
import { hasCode } from './errors';
import type { KubeObject, Resource } from './resource';

export interface WatchTiming {
  /** The server is asked to end each watch after between this and twice this. */
  readonly seconds: number;
  /** How much longer a watch may stay open before it counts as stalled. */
  readonly graceMs: number;
  readonly backoff: Backoff;
}

export interface WatchListener<T> {
  /** The whole current state, a page at a time. If the pages throw, the list is void and another follows. */
  list(pages: AsyncIterable<Page<T>>): Promise<void>;
  event(event: WatchEvent<T>): void;
  opened?(): void;
  /** For information: the watch recovers by itself. */
  failed(error: unknown): void;
}

const DEFAULT_TIMING: WatchTiming = { seconds: 30, graceMs: 5000, backoff: { initialMs: 100, maxMs: 3000 } };

export interface WatchOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly timing?: WatchTiming;
  /** Where an earlier watch got to, whose query took in all that this one does. It saves the first list. */
  readonly from?: string;
}

/**
 * Lists, then watches, until the signal aborts. It has one request open at a time, and never rejects.
 * Resolves with the version that it got to, if a watch can go on from there.
 */
export async function listAndWatch<T extends KubeObject>(
  unscoped: KubeClient,
  resource: Resource<T>,
  query: Query,
  listener: WatchListener<T>,
  { clock, signal, timing = DEFAULT_TIMING, from }: WatchOptions,
): Promise<string | undefined> {
  const client = unscoped.scoped({ signal });
  let resourceVersion = from;
  let failures = 0;

  async function list(): Promise<string> {
    let listedVersion = '';
    async function* pages() {
      for await (const page of client.pages(resource, query)) {
        listedVersion = page.resourceVersion;
        yield page;
      }
    }
    await listener.list(pages());
    return listedVersion;
  }

  function watch(version: string): Promise<void> {
    const seconds = Math.floor(timing.seconds * (1 + clock.random()));
    const request = { resourceVersion: version, seconds, deadlineMs: seconds * 1000 + timing.graceMs };
    return client.watch(resource, query, request, {
      opened: () => listener.opened?.(),
      event: (event) => {
        resourceVersion = event.object.metadata.resourceVersion;
        if (event.type !== 'BOOKMARK') listener.event(event);
      },
    });
  }

  const stopped = () => signal.aborted;
  while (!stopped()) {
    const startedAt = clock.now();
    try {
      resourceVersion ??= await list();
      await watch(resourceVersion);
    } catch (error) {
      if (stopped()) break;
      // 410: our version is too old. 504: it is too new, as after etcd was restored.
      if (hasCode(error, 410, 504)) resourceVersion = undefined;
      listener.failed(error);
    }
    // Judged by time, as a server can also close watches cleanly and at once.
    const lasted = clock.now() - startedAt >= Math.min(timing.seconds * 1000, timing.backoff.maxMs * 2);
    failures = lasted ? 0 : failures + 1;
    if (!lasted) await clock.sleep(backoffMs(timing.backoff, failures, clock), signal);
  }
  return resourceVersion;
}
