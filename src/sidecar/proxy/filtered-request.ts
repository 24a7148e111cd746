/** Sends a list or a watch of one of the ring's resources on, in a form whose answer can be filtered. */
import type { IncomingMessage } from 'node:http';
import { resourceId } from '../../api/ring/schema';
import { pathOf } from '../../kube/resource';
import type { WatchExchange } from './exchange';
import { StatusError } from './status';

const READABLE = /^(application\/(json|vnd\.kubernetes\.protobuf|\*)|\*\/\*)\s*(;|$)/;
/** For a URL that is too long, or from an aggregated API that knows no such field selector. */
const TERMS_REFUSED = [400, 413, 414, 431];

export async function sendFiltered(exchange: WatchExchange, signal: AbortSignal): Promise<IncomingMessage> {
  const { request, view } = exchange;
  const { exclusions } = view;
  const isFirstPage = !request.query.get('continue');
  if (request.namespace !== undefined) return send(exchange, [], signal);
  const terms =
    request.verb === 'list' ? exclusions.termsForPage(resourceId(request), isFirstPage) : exclusions.terms();
  const response = await send(exchange, terms, signal);
  if (terms.length === 0 || !TERMS_REFUSED.includes(response.statusCode ?? 0)) return response;
  response.resume();
  const plain = await send(exchange, [], signal);
  if (plain.statusCode === 200) exclusions.onRefused(terms.length);
  return plain;
}

function send({ request, headers, upstream }: WatchExchange, terms: readonly string[], signal: AbortSignal) {
  const offered = (headers.accept?.join() ?? '')
    .split(',')
    .map((type) => type.trim())
    .filter(Boolean);
  const accepted = (offered.length > 0 ? offered : ['application/json']).filter((type) => READABLE.test(type));
  if (accepted.length === 0) throw new StatusError(406, 'it can filter only JSON and protobuf: accept one of them');
  const encoding = /\bgzip\b/.test(headers['accept-encoding']?.join() ?? '') ? 'gzip' : 'identity';

  const query = new URLSearchParams(request.query);
  if (request.verb === 'watch') query.set('watch', 'true');
  // A table's rows would not say which namespace they are in.
  if (query.get('includeObject') === 'None') query.set('includeObject', 'Metadata');
  if (terms.length > 0) query.set('fieldSelector', [query.get('fieldSelector'), ...terms].filter(Boolean).join());
  const url = `${pathOf({ ...request, kind: '' }, { namespace: request.namespace })}?${query.toString()}`;
  const forwarded = { ...headers, accept: [accepted.join()], 'accept-encoding': [encoding] };
  return upstream.send({ method: 'GET', url, headers: forwarded }, signal);
}
