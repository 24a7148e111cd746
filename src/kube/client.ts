import type { Api, ApiRequest, WatchEvent, WatchStream } from './api';
import { ApiError, isConflict } from './errors';
import { type LabelChanges, type LabelledRef, type MapField, isFailedJsonPatch, labelJsonPatch } from './label-patch';
import { type KubeObject, type ObjectRef, type Resource, apiVersionOf, pathOf } from './resource';

export interface Query {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Asks the server to leave out everything but `metadata`, whose `managedFields` may be missing too. */
  readonly metadataOnly?: boolean;
  /** With `metadataOnly`: drops what is not needed from each item of a list. A watch does not apply it. */
  readonly trim?: ApiRequest['trim'];
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly resourceVersion: string;
}

/** What applies to every request of one client. */
export interface ClientScope {
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
  /** Runs immediately before each write is sent, and throws to stop it. */
  readonly beforeWrite?: () => void;
  readonly isDeferrable?: boolean;
}

/** An object to write: any content, and as much of the metadata as the verb needs. */
export interface Manifest {
  readonly metadata?: Partial<KubeObject['metadata']>;
}

const DEFAULT_TIMEOUT_MS = 30_000;
export const PAGE_SIZE = 500;
const metadataAs = (kind: string) => `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
const METADATA = metadataAs('PartialObjectMetadata');
const METADATA_LIST = metadataAs('PartialObjectMetadataList');

/** The verbs of the Kubernetes API. */
export class KubeClient {
  constructor(
    private readonly api: Api,
    private readonly scope: ClientScope = {},
  ) {}

  /** A client on the same connections. A signal or timeout replaces this one's; a write guard adds to it. */
  scoped(scope: ClientScope): KubeClient {
    const beforeWrite = () => {
      this.scope.beforeWrite?.();
      scope.beforeWrite?.();
    };
    return new KubeClient(this.api, { ...this.scope, ...scope, beforeWrite });
  }

  /** A client whose requests pass through another `Api`, which is returned with it. */
  through<A extends Api>(wrap: (api: Api) => A): [KubeClient, A] {
    const api = wrap(this.api);
    return [new KubeClient(api, this.scope), api];
  }

  close(): void {
    this.api.close();
  }

  request<T>(request: Omit<ApiRequest, 'timeoutMs'>): Promise<T> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS, beforeWrite, isDeferrable } = this.scope;
    const beforeSend = request.method === 'GET' ? undefined : beforeWrite;
    return this.api.request({ ...request, signal, timeoutMs, beforeSend, isDeferrable }) as Promise<T>;
  }

  get<T extends KubeObject>(resource: Resource<T>, ref: ObjectRef): Promise<T> {
    return this.request({ method: 'GET', path: pathOf(resource, ref) });
  }

  create<T extends KubeObject>(
    resource: Resource<T>,
    object: Manifest & object,
    query?: ApiRequest['query'],
  ): Promise<T> {
    const path = pathOf(resource, { namespace: object.metadata?.namespace });
    return this.request({ method: 'POST', path, query, body: withType(resource, object) });
  }

  /** Conditional on `metadata.resourceVersion`, if the object has one. */
  replace<T extends KubeObject>(resource: Resource<T>, object: { metadata: ObjectRef }): Promise<T> {
    return this.request({ method: 'PUT', path: pathOf(resource, object.metadata), body: withType(resource, object) });
  }

  /** A JSON merge patch. */
  patch<T extends KubeObject>(resource: Resource<T>, ref: ObjectRef, body: object, subresource?: string): Promise<T> {
    const path = pathOf(resource, ref, subresource);
    return this.request({ method: 'PATCH', path, contentType: 'application/merge-patch+json', body });
  }

  /**
   * Sets labels or annotations, and removes those that are null. It is a conflict only if the object was replaced, or one
   * of these very keys has changed since the read: an object that is written all the time is never at the version that
   * was read. The JSON patch that this takes costs the API server more, so a merge patch is tried first.
   */
  async patchLabels(
    resource: Resource,
    read: LabelledRef,
    changes: LabelChanges,
    { field = 'labels', dryRun }: { readonly field?: MapField; readonly dryRun?: boolean } = {},
  ): Promise<KubeObject> {
    const query = dryRun ? { dryRun: 'All' } : undefined;
    const send = (contentType: string, body: object) =>
      this.request<KubeObject>({
        method: 'PATCH',
        path: pathOf(resource, read),
        query,
        accept: METADATA,
        contentType,
        body,
      });
    try {
      const metadata = { resourceVersion: read.resourceVersion, [field]: changes };
      return await send('application/merge-patch+json', { metadata });
    } catch (conflict) {
      if (!isConflict(conflict)) throw conflict;
      return send('application/json-patch+json', labelJsonPatch(read, field, changes)).catch((error: unknown) => {
        throw isFailedJsonPatch(error) ? conflict : error;
      });
    }
  }

  /** Server-side apply, taking over any field that another manager holds. */
  apply<T extends KubeObject>(
    resource: Resource<T>,
    object: { metadata: ObjectRef },
    fieldManager: string,
  ): Promise<T> {
    return this.request({
      method: 'PATCH',
      path: pathOf(resource, object.metadata),
      query: { fieldManager, force: true },
      contentType: 'application/apply-patch+yaml',
      body: withType(resource, object),
    });
  }

  /** Conditional on `resourceVersion`, if the reference has one. */
  async delete(resource: Resource, ref: ObjectRef & { readonly resourceVersion?: string }): Promise<void> {
    const body = { preconditions: { resourceVersion: ref.resourceVersion } };
    await this.request({ method: 'DELETE', path: pathOf(resource, ref), body });
  }

  /** One consistent snapshot, a page at a time, so that memory does not grow with its size. */
  async *pages<T extends KubeObject>(resource: Resource<T>, query: Query = {}): AsyncGenerator<Page<T>> {
    const { namespace, metadataOnly, trim, ...selectors } = query;
    let next: string | undefined;
    do {
      const list = await this.request<{ items: T[] | null; metadata: { resourceVersion: string; continue?: string } }>({
        method: 'GET',
        path: pathOf(resource, { namespace }),
        query: { ...selectors, limit: PAGE_SIZE, continue: next },
        ...(metadataOnly && { accept: METADATA_LIST, trim }),
      });
      next = list.metadata.continue;
      yield { items: list.items ?? [], resourceVersion: list.metadata.resourceVersion };
    } while (next);
  }

  async list<T extends KubeObject>(resource: Resource<T>, query?: Query): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(resource, query)) items.push(...page.items);
    return items;
  }

  /** One watch request. The server ends it after `seconds`; if it has not by `deadlineMs`, this throws. */
  async watch<T extends KubeObject>(
    resource: Resource<T>,
    { namespace, metadataOnly, labelSelector, fieldSelector }: Query,
    from: { readonly resourceVersion: string; readonly seconds: number; readonly deadlineMs: number },
    stream: WatchStream<WatchEvent<T>>,
  ): Promise<void> {
    const path = pathOf(resource, { namespace });
    const { resourceVersion, seconds, deadlineMs } = from;
    const request: ApiRequest = {
      method: 'GET',
      path,
      query: {
        labelSelector,
        fieldSelector,
        watch: true,
        allowWatchBookmarks: true,
        resourceVersion,
        timeoutSeconds: seconds,
      },
      accept: metadataOnly ? METADATA : undefined,
      timeoutMs: deadlineMs,
      signal: this.scope.signal,
    };
    await this.api.watch(request, {
      opened: () => stream.opened(),
      event: (event) => {
        if (event.type === 'ERROR') throw new ApiError(`WATCH ${path}`, event.object.code ?? 500, event.object);
        stream.event(event as WatchEvent<T>);
      },
    });
  }
}

const withType = (resource: Resource, object: object): object => ({
  ...object,
  apiVersion: apiVersionOf(resource),
  kind: resource.kind,
});
