import fc from 'fast-check';
import { type Identity, MOST_OWNERS, ObjectTypes, type Owned, ancestryOf, objectTypesOf } from '../../src/api/roots';
import { ringResources } from '../../src/api/ring/topology';

const resource = (name: string) => ({ group: 'a.io', resource: `${name.toLowerCase()}s` });
const main = (name: string, ...controls: string[]) => ({
  ...resource(name),
  controlledResources: controls.map(resource),
});
const RESOURCES = [
  main('Tenant', 'App'),
  main('App', 'Job', 'Pod'),
  main('Job', 'Job', 'Pod'),
  { ...main('Issuer', 'Pod'), shared: true },
];

function typesOf(resources = RESOURCES) {
  const served = ringResources({ resources }).map((one) => {
    const kind = one.resource[0].toUpperCase() + one.resource.slice(1, -1);
    return { ...one, version: 'v1', kind, namespaced: kind !== 'Tenant' };
  });
  return objectTypesOf({ resources }, served);
}
const types = new ObjectTypes(typesOf());

/** Such as "Pod p < Job j". Its uid is its name, unless one follows a "#". */
function object(text: string): Owned {
  const [own, controller] = text.split(' < ').map((part) => {
    const [kind, name, uid = name] = part.split(/[ #]/);
    return { apiVersion: 'a.io/v1', kind, name, uid };
  });
  const identity: Identity = { ...own, namespace: own.kind === 'Tenant' ? '' : 'shop', controller };
  return types.owned(types.get(`${own.kind.toLowerCase()}s.a.io`)!, identity);
}

function rootOf(text: string, ...others: string[]): string {
  const all = [text, ...others].map(object);
  const ancestry = ancestryOf(
    all[0],
    (owner) => all.find(({ key, uid }) => key === owner.key && uid === owner.uid) ?? 'Gone',
  );
  return ancestry.is === 'Rooted' ? ancestry.root.replace('a.io/', '') : ancestry.is;
}

test.each([
  ['a main object without an owner', ['App a'], 'App/shop/a'],
  ['the fourth generation', ['Pod p < Job j', 'Job j < App a', 'App a < Tenant t'], 'Tenant//t'],
  ['a main object whose owner is of no kind in the ring', ['App a < Helm h'], 'App/shop/a'],
  ['a main object whose owner is not declared to control it', ['App a < Job j', 'Job j'], 'App/shop/a'],
  ['a main object whose owner is gone', ['Job j < App a'], 'App/shop/a'],
  ['the child of that', ['Pod p < Job j', 'Job j < App a'], 'App/shop/a'],
  ['a main object whose owner was made again', ['Job j < App a', 'App a#2 < Tenant t'], 'App/shop/a'],
  ['a controlled object without an owner', ['Pod p'], 'Common'],
  ['a controlled object whose owner is gone', ['Pod p < Job j'], 'Common'],
  ['a shared object', ['Issuer i'], 'Common'],
  ['the child of a shared object', ['Pod p < Issuer i', 'Issuer i'], 'Common'],
  ['an object that owns itself', ['Job j < Job j'], 'Job/shop/j'],
])('%s', (_, [text, ...others], root) => expect(rootOf(text, ...others)).toBe(root));

test('an owner that cannot be owned is never looked up, and one that can is named', () => {
  expect(ancestryOf(object('App a < Tenant t'), () => undefined).is).toBe('Rooted');
  expect(ancestryOf(object('Job j < App a'), () => undefined)).toMatchObject({
    is: 'Unknown',
    lacks: { key: 'a.io/App/shop/a' },
  });
});

test('a main object past the limit has no shard, and a controlled one has all', () => {
  const chain = Array.from(
    { length: MOST_OWNERS + 2 },
    (_, depth) => `Job ${depth}${depth > 0 ? ` < Job ${depth - 1}` : ''}`,
  );
  const roots = [...chain.slice(-2), `Pod p < Job ${MOST_OWNERS}`].map((text) => rootOf(text, ...chain));
  expect(roots).toEqual(['Job/shop/0', 'TooDeep', 'Common']);
});

test("whoever owns whom, cycles included, an object has its owner's root", () => {
  const owners = fc.array(fc.option(fc.nat(9), { nil: undefined }), { minLength: 1, maxLength: 8 });
  fc.assert(
    fc.property(owners, (all) => {
      const texts = all.map((owner, index) => `Job ${index}${owner === undefined ? '' : ` < Job ${owner}`}`);
      const roots = texts.map((text) => rootOf(text, ...texts));
      return all.every((owner = -1, index) => owner < 0 || owner >= all.length || roots[index] === roots[owner]);
    }),
    { seed: 1 },
  );
});

test("the order of a ring's resources changes nothing in the map", () => {
  expect(typesOf(RESOURCES.toReversed())).toEqual(typesOf());
});
