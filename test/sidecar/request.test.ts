import { RequestError } from '../../src/runtime/request-body';
import { namespaceOf, parseRequest, timeoutMsOf } from '../../src/sidecar/request';

const read = (line: string) => parseRequest(...(line.split(' ') as [string, string]));

test.each([
  ['GET /api/v1/pods', 'list - pods - -'],
  ['GET /api/v1/pods/', 'list - pods - -'],
  ['GET /api/v1/%70ods?limit=1', 'list - pods - -'],
  ['HEAD /api/v1/pods', 'list - pods - -'],
  ['GET /api/v1/pods?watch=true', 'watch - pods - -'],
  ['GET /api/v1/pods?watch', 'watch - pods - -'],
  ['GET /api/v1/pods?watch=True', 'watch - pods - -'],
  ['GET /api/v1/pods?watch=False', 'list - pods - -'],
  ['GET /api/v1/pods?watch=0&watch=1', 'list - pods - -'],
  ['GET /api/v1/watch/pods', 'watch - pods - -'],
  ['GET /api/v1/watch/namespaces/shop/pods/web', 'watch shop pods web -'],
  ['GET /api/v1/namespaces/shop/pods/web/log?follow=true', 'get shop pods web log'],
  ['GET /api/v1/namespaces/shop/services/web/proxy/a//../b', 'get shop services web proxy'],
  ['GET /api/v1/namespaces/shop', 'get - namespaces shop -'],
  ['PUT /api/v1/namespaces/shop/finalize', 'update - namespaces shop finalize'],
  ['PATCH /api/v1/namespaces/shop/status', 'patch - namespaces shop status'],
  ['POST /api/v1/namespaces/shop/pods/web/eviction', 'create shop pods web eviction'],
  ['DELETE /apis/apps/v1/namespaces/shop/replicasets', 'deletecollection shop replicasets - -'],
  ['DELETE /apis/apps/v1/namespaces/shop/replicasets/web', 'delete shop replicasets web -'],
  ['PUT /apis/x.io/v1/namespaces/namespaces/namespaces/a', 'update namespaces namespaces a -'],
])('%s is read as the API server reads it', (line, expected) => {
  const { verb, namespace, resource, name, subresource } = read(line)!;
  expect([verb, namespace, resource, name, subresource].map((part) => part ?? '-').join(' ')).toBe(expected);
});

test.each(['/', '/version', '/api', '/api/v1', '/apis/apps', '/apis/apps/v1', '/openapi/v3/apis/apps/v1'])(
  '%s is for no resource',
  (path) => expect(parseRequest('GET', path)).toBeUndefined(),
);

test.each([
  'GET //api/v1/pods',
  'GET /api/v1//pods',
  'GET /api/v1/namespaces/shop/../../pods',
  'GET /api/v1/namespaces/shop/%2e%2e/other/pods',
  'GET /api/v1/pods%',
  'GET https://example.com/api/v1/pods',
  'TRACE /api/v1/pods',
])('%s is refused, as it could be read in two ways', (line) => expect(() => read(line)).toThrow(RequestError));

test.each([
  ['metadata.namespace=shop', 'shop'],
  ['status.phase=Running,metadata.namespace==shop', 'shop'],
  ['metadata.namespace!=shop', undefined],
  ['metadata.namespace=', undefined],
  ['metadata.name!=a\\,metadata.namespace=shop', undefined],
])('a list with the field selector %s is within the namespace %s', (selector, namespace) => {
  expect(namespaceOf(read(`GET /api/v1/pods?fieldSelector=${encodeURIComponent(selector)}`)!)).toBe(namespace);
});

test('a field selector does not make a write namespaced', () => {
  expect(namespaceOf(read('DELETE /api/v1/nodes?fieldSelector=metadata.namespace%3Dshop')!)).toBeUndefined();
});

test.each([
  ['timeout=5s', 5000],
  ['timeout=1.5s', 1500],
  ['timeout=500ms', 500],
  ['timeout=1m0s', 1000],
  ['timeout=0s', undefined],
  ['timeout=soon', undefined],
  ['', undefined],
])("the client's timeout in %j is taken as %s ms", (query, ms) => {
  expect(timeoutMsOf(new URLSearchParams(query))).toBe(ms);
});
