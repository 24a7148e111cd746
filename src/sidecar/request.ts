/** What a request asks of the API server, read from its method and URL as the API server reads them. */
import type { GroupResource } from '../api/ring/schema';
import { RequestError } from '../runtime/request-body';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';

export interface ResourceRequest extends GroupResource {
  readonly verb: Verb;
  readonly version: string;
  /** Undefined for a cluster-scoped resource, a Namespace included, and for a list or watch of all namespaces. */
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly subresource: string | undefined;
  readonly query: URLSearchParams;
}

const WRITES: Readonly<Record<string, Verb | undefined>> = { POST: 'create', PUT: 'update', PATCH: 'patch' };
const READS = ['GET', 'HEAD', 'OPTIONS'];
/** After `/namespaces/NAME`, these are parts of the Namespace, and not resources in it. */
const NAMESPACE_SUBRESOURCES = ['status', 'finalize'];

/** Undefined for a request that is not for a resource, such as discovery or `/version`. */
export function parseRequest(method: string, url: string): ResourceRequest | undefined {
  const queryAt = url.includes('?') ? url.indexOf('?') : url.length;
  const [root, ...rest] = segmentsOf(url.slice(0, queryAt));
  if (root !== 'api' && root !== 'apis') return undefined;
  const [group = '', version = '', ...afterVersion] = root === 'api' ? ['', ...rest] : rest;
  const hasWatchPrefix = afterVersion[0] === 'watch';
  const parts = afterVersion.slice(hasWatchPrefix ? 1 : 0);
  const isInNamespace =
    parts[0] === 'namespaces' && parts.length > 2 && !NAMESPACE_SUBRESOURCES.includes(parts[2] ?? '');
  const [resource, name, subresource] = parts.slice(isInNamespace ? 2 : 0);
  if (resource === undefined) return undefined;

  const query = new URLSearchParams(url.slice(queryAt));
  const read = hasWatchPrefix || (!name && isSet(query, 'watch')) ? 'watch' : name ? 'get' : 'list';
  const verb = READS.includes(method) ? read : writeVerb(method, name);
  return { verb, group, version, resource, namespace: isInNamespace ? parts[1] : undefined, name, subresource, query };
}

/** Refuses a path that the API server might read in another way than we do. */
function segmentsOf(path: string): string[] {
  let segments;
  try {
    segments = decodeURIComponent(path).replace(/\/$/, '').split('/');
  } catch {
    throw new RequestError(400, 'the path is not valid percent-encoding');
  }
  // What follows a proxy subresource is the proxied server's to read.
  const ours = segments.slice(1, segments.indexOf('proxy', 5) + 1 || undefined);
  if (segments[0] !== '' || ours.some((segment) => /^\.{0,2}$/.test(segment))) {
    throw new RequestError(400, 'the path must start with "/", and have no empty, "." or ".." segment');
  }
  return segments.slice(1);
}

function writeVerb(method: string, name: string | undefined): Verb {
  const verb = method === 'DELETE' ? (name ? 'delete' : 'deletecollection') : WRITES[method];
  if (!verb) throw new RequestError(400, 'the method is not one of the Kubernetes API');
  return verb;
}

/** The API server takes any value for true, except these two. */
export const isSet = (query: URLSearchParams, name: string): boolean => !/^(0|false)$/i.test(query.get(name) ?? '0');

/** client-go sends its timeout along. Only the first number is read, so `1m0s` comes out too short, and none too long. */
export function timeoutMsOf(query: URLSearchParams): number | undefined {
  const text = query.get('timeout') ?? '';
  return parseFloat(text) * (text.endsWith('ms') ? 1 : 1000) || undefined;
}

export const isWrite = ({ verb }: ResourceRequest): boolean => verb !== 'get' && verb !== 'list' && verb !== 'watch';

/** The one namespace that a request is for, by its path or by its field selector. */
export function namespaceOf(request: ResourceRequest): string | undefined {
  if (request.namespace !== undefined || isWrite(request)) return request.namespace;
  // A comma in a value is escaped.
  const terms = request.query.get('fieldSelector')?.replace(/\\./g, '_').split(',') ?? [];
  return terms.map((term) => /^metadata\.namespace==?([a-z0-9-]+)$/.exec(term)?.[1]).find(Boolean);
}
