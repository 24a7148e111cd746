import { type FenceFacts, type Write, isFenced, refusalOf as refusalGiven } from '../../src/sidecar/fence';
import { parseRequest } from '../../src/sidecar/request';

const read = (line: string) => parseRequest(...(line.split(' ') as [string, string]))!;
const facts: FenceFacts = { holdsLease: true, ringLeads: true, hasYetToLead: false, byView: undefined };
/** In a view that has the namespace "own". */
function refusalOf(write: Write, spec: object, given: FenceFacts) {
  const { namespace } = write;
  const byView = namespace === undefined ? 'ClusterScoped' : namespace === 'own' ? undefined : 'NamespaceNotOwned';
  return refusalGiven(write, spec, { ...given, byView });
}
const podsIn = (namespace: string) => read(`POST /api/v1/namespaces/${namespace}/pods`);

test.each([
  'GET /api/v1/pods',
  'POST /api/v1/namespaces/shop/events',
  'POST /api/v1/namespaces/shop/serviceaccounts/vault/token',
  'PATCH /apis/events.k8s.io/v1/namespaces/shop/events/one',
  'POST /apis/authentication.k8s.io/v1/tokenreviews',
  'POST /apis/authorization.k8s.io/v1/namespaces/shop/localsubjectaccessreviews',
  'POST /api/v1/namespaces/shop/pods/web/exec?command=ls',
  'PATCH /apis/apps/v1/namespaces/shop/deployments/web?dryRun=All',
])('%s passes', (line) => expect(isFenced(read(line))).toBe(false));

test.each([
  'DELETE /api/v1/namespaces/shop/pods',
  'PUT /apis/apps/v1/namespaces/shop/deployments/web/scale',
  'POST /api/v1/namespaces/shop/pods/web/eviction',
  'POST /apis/example.com/v1/namespaces/shop/events',
  'POST /apis/example.com/v1/namespaces/shop/jobs/one/exec',
  'DELETE /api/v1/namespaces/shop/pods/web?dryRun=All',
  'POST /api/v1/namespaces/shop/services/web/proxy/orders?dryRun=All',
  'POST /api/v1/namespaces/shop/pods?dryRun=',
])('%s is fenced', (line) => expect(isFenced(read(line))).toBe(true));

test.each([
  ['own', undefined],
  ['other', 'NamespaceNotOwned'],
])('a write into the namespace %s is refused with %s, and never with crossNamespaceWrites', (namespace, reason) => {
  expect(refusalOf(podsIn(namespace), {}, facts)).toBe(reason);
  expect(refusalOf(podsIn(namespace), { crossNamespaceWrites: true }, facts)).toBeUndefined();
});

test('a cluster-scoped write, to a Namespace too, needs its resource listed', () => {
  const write = read('PUT /api/v1/namespaces/own/finalize');
  const given = (group: string, resource: string) =>
    refusalOf(write, { crossNamespaceWrites: true, clusterScopedWrites: [{ group, resource }] }, facts);
  expect([given('', 'namespaces'), given('', '*'), given('*', '*')]).toEqual([undefined, undefined, undefined]);
  expect([given('', 'nodes'), given('apps', '*')]).toEqual(['ClusterScoped', 'ClusterScoped']);
});

const SHARED = { sharedWrites: [{ group: '', resource: 'secrets', namespace: 'system' }] };
const KEY = read('POST /api/v1/namespaces/system/secrets');

test('a shared write allows one resource in one namespace', () => {
  const writes = [KEY, podsIn('system'), read('POST /api/v1/namespaces/other/secrets')];
  expect(writes.map((write) => refusalOf(write, SHARED, facts))).toEqual([
    undefined,
    'NamespaceNotOwned',
    'NamespaceNotOwned',
  ]);
});

test('a replica that has yet to lead may write only what every shard may', () => {
  const follower = { ...facts, holdsLease: false, hasYetToLead: true };
  expect([KEY, podsIn('own')].map((write) => refusalOf(write, SHARED, follower))).toEqual([undefined, 'NoLease']);
});

test('nothing is written without both Leases', () => {
  const spec = { crossNamespaceWrites: true, clusterScopedWrites: [{ group: '*', resource: '*' }] };
  for (const write of [podsIn('own'), podsIn('other'), read('POST /api/v1/nodes')]) {
    expect(refusalOf(write, spec, { ...facts, holdsLease: false })).toBe('NoLease');
    expect(refusalOf(write, spec, { ...facts, ringLeads: false })).toBe('NotLeading');
  }
});

test("crossNamespaceWrites lets another shard's object pass, and no other refusal of a ring by object", () => {
  const reasons = ['ObjectNotOwned', 'NotInRing', 'OwnersTooDeep'] as const;
  const refusals = reasons.map((byView) =>
    refusalGiven(podsIn('own'), { crossNamespaceWrites: true }, { ...facts, byView }),
  );
  expect(refusals).toEqual([undefined, 'NotInRing', 'OwnersTooDeep']);
});
