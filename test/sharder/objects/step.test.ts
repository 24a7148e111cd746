import { drainLabel, shardLabel } from '../../../src/api/labels';
import { admitObject, nextObjectStep, objectKey } from '../../../src/sharder/objects/step';

const APP = { group: 'paas.example.com', kind: 'App', main: true, namespaced: true };
const TENANT = { group: 'paas.example.com', kind: 'Tenant', main: true, namespaced: false };
const SECRET = { group: '', kind: 'Secret', main: false, namespaced: true };

const ownedBy = (kind, controller = true) => [{ apiVersion: 'paas.example.com/v1', kind, name: 'boss', controller }];

test.each([
  [
    'a main object, even with an owner',
    APP,
    { name: 'web', ownerReferences: ownedBy('App') },
    'paas.example.com/App/team/web',
  ],
  ['a cluster-scoped one', TENANT, { name: 'acme' }, 'paas.example.com/Tenant//acme'],
  ['a controlled object', SECRET, { ownerReferences: ownedBy('App') }, 'paas.example.com/App/team/boss'],
  [
    'the child of a cluster-scoped one',
    SECRET,
    { ownerReferences: ownedBy('Tenant') },
    'paas.example.com/Tenant//boss',
  ],
  ['one whose owner is not its controller', SECRET, { name: 'a', ownerReferences: ownedBy('App', false) }, undefined],
  ['a main object without a name yet', APP, {}, undefined],
])('the key of %s', (_, kind, object, key) => {
  expect(objectKey([APP, TENANT, SECRET], kind, { namespace: 'team', ...object })).toBe(key);
});

test('admission gives a shard to what has none, and drops a drain label that it came with', () => {
  expect(admitObject('r', { [drainLabel('r')]: '' }, 'a')).toEqual({ [shardLabel('r')]: 'a', [drainLabel('r')]: null });
  expect(admitObject('r', { [shardLabel('r')]: 'b' }, 'a')).toEqual({});
  expect(admitObject('r', {}, undefined)).toEqual({});
});

describe('an object that hashes to "home"', () => {
  const WAIT = {};
  const label = { write: { shard: 'home', draining: false } };
  const move = (
    shard,
    { main = true, draining = false, home = 'ready', ready = ['home'], clashes = [] as unknown[] } = {},
  ) =>
    nextObjectStep({ shard, draining, main }, 'home', {
      ready,
      clashes,
      healthOf: (name): any => (name === 'home' ? home : name),
    });

  test('stays there', () => expect(move('home')).toBeUndefined());
  test('loses a drain label that is no longer meant', () => expect(move('home', { draining: true })).toEqual(label));
  test('is labelled if it has no shard', () => expect(move(undefined)).toEqual(label));
  test('is moved directly if it is controlled', () => expect(move('ready', { main: false })).toEqual(label));
  test('leaves a dead shard behind its Lease', () => expect(move('dead')).toEqual({ ...label, hold: 'dead' }));

  test.each(['ready', 'unsure'])('is drained, once, from a shard that is %s', (shard) => {
    expect(move(shard)).toEqual({ write: { shard, draining: true } });
    expect(move(shard, { draining: true })).toEqual(WAIT);
  });

  test('waits while names clash, while its home is unsure, and while no shard could take it from a dead one', () => {
    expect(move('dead', { clashes: [[]] })).toEqual(WAIT);
    expect(move('ready', { home: 'unsure' })).toEqual(WAIT);
    expect(move('dead', { home: 'unsure', ready: [] })).toEqual(WAIT);
  });
});
