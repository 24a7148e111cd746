/** What a view by object does that no seeded run of the simulation judges. */
import { NO_SHARES, type ObjectType, type ShardMap } from '../../../src/api/shares/map';
import { ApiError } from '../../../src/kube/errors';
import { identityOf } from '../../../src/kube/owners';
import { parseRequest } from '../../../src/sidecar/request';
import { VirtualClock } from '../../support/virtual-clock';
import { OWN, Ring, type RingPod } from '../ring';

const type = (kind: string, role: ObjectType['role'], ...owners: string[]): ObjectType => ({
  ...{ group: '', resource: `${kind.toLowerCase()}s`, kind, namespaced: true, role, owners },
});
const objectTypes = [
  type('App', 'Main'),
  type('Secret', 'Main', 'apps'),
  type('ConfigMap', 'Controlled', 'secrets'),
  type('Service', 'Shared'),
];

const FORBIDDEN = new ApiError('GET /api/v1/secrets', 403);

let clock: VirtualClock;
let ring: Ring;
let pod: RingPod;

async function start(map: Partial<ShardMap> = {}): Promise<void> {
  clock = new VirtualClock();
  ring = new Ring(clock, { version: 2, objectTypes, ...map });
  pod = ring.startSidecar();
  await clock.advance(1000);
}

const ownedBy = (kind: string, { metadata: { name, uid } }: any) => [
  { apiVersion: 'v1', kind, name, uid, controller: true },
];
const app = (name: string) => ownedBy('App', { metadata: { name, uid: name } });
const create = (resource: string, name: string, ownerReferences?: object[]) =>
  ring.store.create(resource, { metadata: { namespace: 'shop', name, ownerReferences } });
const setOwner = (resource: string, { metadata }: any, ownerReferences: object[] | null) =>
  ring.store.patch(resource, metadata, { metadata: { ownerReferences } });
const seen = ({ metadata }: any) => ({ ...metadata, identity: () => identityOf(metadata) });

async function shows(resource: string, ...objects: any[]): Promise<boolean[]> {
  const { view } = pod;
  const all = objects.map(seen);
  await view!.decide(
    resource,
    all.filter((one) => view!.isUndecided(resource, one)),
    'Read',
  );
  return all.map((one) => view!.shows(resource, one, 'Changed'));
}

const refusalOf = async (line: string) =>
  (await pod.view!.judge(parseRequest(...(line.split(' ') as [string, string]))!, () => undefined)).refusal;

test('many children of unknown owners cost one list, and not a read each', async () => {
  await start();
  const owners = Array.from({ length: 40 }, (_, index) =>
    create('secrets', `s${index}`, app(index % 2 ? 'other' : 'web')),
  );
  const children = owners.map((owner, index) => create('configmaps', `c${index}`, ownedBy('Secret', owner)));
  const request = jest.spyOn(pod.api, 'request');
  expect(await shows('configmaps', ...children)).toEqual(children.map((_, index) => index % 2 === 0));
  expect(request.mock.calls.filter(([{ path }]) => path.endsWith('/secrets'))).toHaveLength(1);
});

test("a controlled object that another shard's owner adopts is still shown, and no longer written", async () => {
  await start();
  const stray = create('configmaps', 'stray');
  const patch = 'PATCH /api/v1/namespaces/shop/configmaps/stray';
  expect([await shows('configmaps', stray), await refusalOf(patch)]).toEqual([[true], undefined]);
  const adopted = setOwner('configmaps', stray, ownedBy('Secret', create('secrets', 'theirs', app('other'))));
  expect([await shows('configmaps', adopted), await refusalOf(patch)]).toEqual([[true], 'ObjectNotOwned']);
});

test('an adopted main object is reported for 20 minutes, and an earlier version of it undoes nothing', async () => {
  await start();
  const orphan = create('secrets', 'orphan');
  for (const state of [orphan, setOwner('secrets', orphan, app('other')), orphan]) await shows('secrets', state);
  await clock.advance(15_000);
  expect(ring.report()).toMatchObject({
    outdated: [`${OWN}/shop`],
    misowned: { reason: 'ObjectAdopted', object: 'Secret shop/orphan' },
  });
  await clock.advance(1_200_000);
  expect(ring.report().misowned).toBeUndefined();
});

test('an object that was deleted unseen asks for no restart', async () => {
  await start();
  const owned = create('secrets', 'owned', app('other'));
  for (const state of [owned, setOwner('secrets', owned, null)]) expect(await shows('secrets', state)).toEqual([false]);
  ring.store.delete('secrets', { namespace: 'shop', name: 'owned' });
  await clock.advance(15_000);
  expect(ring.report().outdated).toBeUndefined();
});

test('a server-side apply may create a root of another shard, and not change one', async () => {
  await start();
  const apply = 'PATCH /api/v1/namespaces/shop/apps/other';
  expect(await refusalOf(apply)).toBeUndefined();
  create('apps', 'other');
  expect(await refusalOf(apply)).toBe('ObjectNotOwned');
});

test('a shared resource is neither filtered nor fenced, once the shards have shares', async () => {
  const write = 'PUT /api/v1/namespaces/shop/services/web/status';
  await start();
  expect([pod.view!.relistsOf('services'), await refusalOf(write)]).toEqual([undefined, undefined]);
  await start({ shares: NO_SHARES });
  expect([await shows('services', create('services', 'web')), await refusalOf(write)]).toEqual([
    [false],
    'ObjectNotOwned',
  ]);
});

test('a sidecar that has restarted asks for a new pod', async () => {
  await start();
  pod.kill();
  ring.startSidecar();
  await clock.advance(10_000);
  expect(ring.report().outdated).toEqual([`${OWN}/*`]);
});

test('an owner that may not be read holds up no other object, and is read again later', async () => {
  await start({ objectTypes: objectTypes.with(2, type('ConfigMap', 'Main', 'secrets')) });
  const child = create('configmaps', 'child', ownedBy('Secret', create('secrets', 'middle', app('other'))));
  const request = pod.api.request.bind(pod.api);
  const spy = jest
    .spyOn(pod.api, 'request')
    .mockImplementation((one) => (one.path.endsWith('/secrets') ? Promise.reject(FORBIDDEN) : request(one)));
  expect(await shows('configmaps', child, create('configmaps', 'root'))).toEqual([true, true]);
  spy.mockRestore();
  await clock.advance(15_000);
  expect(ring.report().outdated).toEqual([`${OWN}/shop`]);
});

test.each([
  ['every namespace', undefined],
  ['one namespace', '/api/v1/secrets'],
])('a list finds the deletion of an owner that the watch has missed, with a role for %s', async (_, forbidden) => {
  await start({ objectTypes: objectTypes.with(2, type('ConfigMap', 'Main', 'secrets')) });
  const request = pod.api.request.bind(pod.api);
  jest
    .spyOn(pod.api, 'request')
    .mockImplementation((one) => (one.path === forbidden ? Promise.reject(FORBIDDEN) : request(one)));
  const child = create('configmaps', 'child', ownedBy('Secret', create('secrets', 'other', app('web'))));
  expect(await shows('configmaps', child)).toEqual([true]);
  ring.store.delete('secrets', { namespace: 'shop', name: 'other' });
  pod.view!.shows('configmaps', seen(child), 'Listed');
  await clock.advance(135_000);
  expect(ring.report().outdated).toEqual([`${OWN}/shop`]);
});

test('a controller that creates a main object which is hidden from it does not fit', async () => {
  await start();
  expect(await shows('secrets', create('secrets', 'other'))).toEqual([false]);
  const body = identityOf({ name: 'other', uid: '', ownerReferences: app('web') });
  await pod.view!.judge(parseRequest('POST', '/api/v1/namespaces/shop/secrets')!, () => body);
  await clock.advance(15_000);
  expect(ring.report().misowned).toEqual({ reason: 'ObjectHidden', object: 'Secret shop/other' });
});

test("in the controller's own namespace, only a main resource's Secrets and ConfigMaps are filtered", async () => {
  await start();
  const isFiltered = (resource: string) => pod.view!.relistsOf(resource, 'system') !== undefined;
  expect([isFiltered('secrets'), isFiltered('configmaps')]).toEqual([true, false]);
});
