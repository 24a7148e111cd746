import type { V1Status } from '@kubernetes/client-node';
import { ApiError, parseJson } from './errors';
import { type KubeconfigOptions, loadKubeconfig } from './kubeconfig';
import { skipManagedFields } from './managed-fields';
import { type KubeObject, type ObjectRef, type Resource, apiVersionOf, pathOf } from './resource';
import { type ApiRequest, Transport, readBody } from './transport';

export interface Query {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Asks the server to leave out everything but `metadata`, whose `managedFields` may be missing too. */
  readonly metadataOnly?: boolean;
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly resourceVersion: string;
}

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

/** What applies to every request of one client. */
export interface ClientScope {
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
  /** Runs immediately before each write is sent, and throws to stop it. */
  readonly beforeWrite?: () => void;
}

/** An object to write: any content, and as much of the metadata as the verb needs. */
export interface Manifest {
  readonly metadata?: Partial<KubeObject['metadata']>;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const PAGE_SIZE = 500;
const metadataAs = (kind: string) => `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
const METADATA = metadataAs('PartialObjectMetadata');
const METADATA_LIST = metadataAs('PartialObjectMetadataList');

/** The verbs of the Kubernetes API. */
export class KubeClient {
  static connect(userAgent: string, options?: KubeconfigOptions): KubeClient {
    return new KubeClient(new Transport(loadKubeconfig(options), userAgent), {});
  }

  private constructor(
    private readonly transport: Transport,
    private readonly scope: ClientScope,
  ) {}

  /** A client on the same connections. A signal or timeout replaces this one's; a write guard adds to it. */
  scoped(scope: ClientScope): KubeClient {
    const beforeWrite = () => {
      this.scope.beforeWrite?.();
      scope.beforeWrite?.();
    };
    return new KubeClient(this.transport, { ...this.scope, ...scope, beforeWrite });
  }

  close(): void {
    this.transport.close();
  }

  async request<T>(request: Omit<ApiRequest, 'timeoutMs'>): Promise<T> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS, beforeWrite } = this.scope;
    const beforeSend = request.method === 'GET' ? undefined : beforeWrite;
    const response = await this.transport.open({ ...request, signal, timeoutMs, beforeSend });
    return parse(await readBody(response), request.accept, `the answer to ${request.method} ${request.path}`) as T;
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

  /** Sets labels, and removes those that are null, only if the object is still at this version. */
  patchLabels(
    resource: Resource,
    read: ObjectRef & { readonly resourceVersion: string },
    labels: Readonly<Record<string, string | null>>,
  ): Promise<KubeObject> {
    return this.request({
      method: 'PATCH',
      path: pathOf(resource, read),
      accept: METADATA,
      contentType: 'application/merge-patch+json',
      body: { metadata: { resourceVersion: read.resourceVersion, labels } },
    });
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
    const { namespace, metadataOnly, ...selectors } = query;
    let next: string | undefined;
    do {
      const list = await this.request<{ items: T[] | null; metadata: { resourceVersion: string; continue?: string } }>({
        method: 'GET',
        path: pathOf(resource, { namespace }),
        query: { ...selectors, limit: PAGE_SIZE, continue: next },
        accept: metadataOnly ? METADATA_LIST : undefined,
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
    { namespace, metadataOnly, ...selectors }: Query,
    from: { readonly resourceVersion: string; readonly seconds: number; readonly deadlineMs: number },
    listener: { opened(): void; event(event: WatchEvent<T>): void },
  ): Promise<void> {
    const path = pathOf(resource, { namespace });
    const { resourceVersion, seconds, deadlineMs } = from;
    const accept = metadataOnly ? METADATA : undefined;
    const response = await this.transport.open({
      method: 'GET',
      path,
      query: { ...selectors, watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds: seconds },
      accept,
      timeoutMs: deadlineMs,
      signal: this.scope.signal,
    });
    listener.opened();

    let unfinished = '';
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = (unfinished + chunk).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines.filter(Boolean)) {
        const event = parse(line, accept, `an event of ${path}`) as WatchEvent<T> | { type: 'ERROR'; object: V1Status };
        if (event.type === 'ERROR') throw new ApiError(`WATCH ${path}`, event.object.code ?? 500, event.object);
        listener.event(event);
      }
    }
  }
}

const parse = (json: string, accept: string | undefined, source: string): unknown =>
  parseJson(accept === METADATA || accept === METADATA_LIST ? skipManagedFields(json) : json, source);

const withType = (resource: Resource, object: object): object => ({
  ...object,
  apiVersion: apiVersionOf(resource),
  kind: resource.kind,
});
