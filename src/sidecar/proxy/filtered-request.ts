/** A cluster-wide list or watch of one of the ring's resources, and the requests that the sidecar makes to serve it. */
import { resourceId } from '../../api/ring/schema';
import { pathOf } from '../../kube/resource';
import { type ResourceRequest, isSet } from '../request';
import type { Selection, Subscriptions } from '../view/subscriptions';
import type { WatchRequest } from '../view/watch';
import type { Headers } from './headers';
import { StatusError } from './status';
import type { UpstreamRequest } from './upstream';

const READABLE = /^(application\/(json|vnd\.kubernetes\.protobuf|\*)|\*\/\*)\s*(;|$)/;
/** What says where a list or a watch starts and ends. The other parameters select objects. */
const POSITIONAL = [
  'watch',
  'resourceVersion',
  'resourceVersionMatch',
  'sendInitialEvents',
  'allowWatchBookmarks',
  'timeout',
  'timeoutSeconds',
  'limit',
  'continue',
];

export class FilteredRequest {
  readonly selection: Selection;
  private readonly accepted: readonly string[];
  private readonly query: URLSearchParams;

  constructor(
    private readonly request: ResourceRequest,
    private readonly headers: Headers,
    subscriptions: Subscriptions,
  ) {
    const offered = (headers.accept?.join() ?? '')
      .split(',')
      .map((type) => type.trim())
      .filter(Boolean);
    this.accepted = (offered.length > 0 ? offered : ['application/json']).filter((type) => READABLE.test(type));
    if (this.accepted.length === 0)
      throw new StatusError(406, 'it can filter only JSON and protobuf: accept one of them');

    const query = (this.query = new URLSearchParams(request.query));
    // A table's rows would not say which namespace they are in.
    if (query.get('includeObject') === 'None') query.set('includeObject', 'Metadata');
    const form = /as=(PartialObjectMetadata|Table)/.exec(this.accepted[0] ?? '')?.[1];
    const resource = resourceId(request);
    const key = [resource, form, query.get('labelSelector') ?? '', query.get('fieldSelector') ?? ''];
    this.selection = { resource, key: JSON.stringify(key) };

    // A client lists again from its bookmark, which is older than a gain's list. A server that lags would take objects away.
    const isRelist =
      request.verb === 'list' ? query.get('resourceVersionMatch') !== 'Exact' : isSet(query, 'sendInitialEvents');
    if (isRelist && subscriptions.hasSentLater(this.selection, query.get('resourceVersion') ?? '')) {
      query.delete('resourceVersion');
      if (request.verb === 'list') query.delete('resourceVersionMatch');
    }
  }

  get continueToken(): string {
    return this.query.get('continue') ?? '';
  }

  get watch(): WatchRequest {
    const { query } = this;
    const resourceVersion = query.get('resourceVersion') ?? '';
    const wantsBookmarks = isSet(query, 'allowWatchBookmarks');
    const startsAnywhere = resourceVersion === '' || resourceVersion === '0';
    const from: WatchRequest['from'] = isSet(query, 'sendInitialEvents')
      ? { start: 'StreamingList' }
      : startsAnywhere
        ? { start: query.has('sendInitialEvents') ? 'Now' : 'CurrentState' }
        : { resourceVersion };
    return { ...this.selection, from, wantsBookmarks };
  }

  /** The client's own list. */
  page(): UpstreamRequest {
    return this.upstream(undefined, this.query, this.accepted);
  }

  /** Without a version, the streaming list that the client asked for. */
  watchFrom(resourceVersion: string | undefined): UpstreamRequest {
    const query = new URLSearchParams(this.query);
    query.set('watch', 'true');
    query.set('allowWatchBookmarks', 'true');
    if (resourceVersion !== undefined) {
      for (const name of ['sendInitialEvents', 'resourceVersionMatch']) query.delete(name);
      query.set('resourceVersion', resourceVersion);
    }
    return this.upstream(undefined, query, this.accepted);
  }

  /** A page of a consistent list of what the client's watch selects. */
  listOf(namespace: string | undefined, limit: number, token: string): UpstreamRequest {
    const query = new URLSearchParams(this.query);
    for (const name of POSITIONAL) query.delete(name);
    query.set('limit', `${limit}`);
    if (token) query.set('continue', token);
    const accepted = this.accepted.map((type) =>
      type.replace(/as=PartialObjectMetadata\b/, '$&List').replace(/;\s*stream=watch/, ''),
    );
    return this.upstream(namespace, query, accepted);
  }

  private upstream(
    namespace: string | undefined,
    query: URLSearchParams,
    accepted: readonly string[],
  ): UpstreamRequest {
    const url = `${pathOf({ ...this.request, kind: '' }, { namespace })}?${query.toString()}`;
    const encoding = /\bgzip\b/.test(this.headers['accept-encoding']?.join() ?? '') ? 'gzip' : 'identity';
    return {
      method: 'GET',
      url,
      headers: { ...this.headers, accept: [accepted.join()], 'accept-encoding': [encoding] },
    };
  }
}
