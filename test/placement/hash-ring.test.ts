import fc from 'fast-check';
import { type Hash, HashRing, loadHash } from '../../src/placement/hash-ring';
// Answers computed by the reference sharder's own code.
import vectors from './hash-vectors.json';

let hash: Hash;
beforeAll(async () => (hash = await loadHash()));

test.each(vectors)("a ring of $shards.length gives the reference's answers", ({ shards, expected }) => {
  const ring = new HashRing(shards, hash);
  expect(Object.fromEntries(Object.keys(expected).map((key) => [key, ring.shardFor(key)]))).toEqual(expected);
});

test('an empty ring has no answer', () => expect(new HashRing([], hash).shardFor('team')).toBeUndefined());

test.each([
  [10, 'a'],
  [11, 'b'],
  [20, 'b'],
  [21, 'a'],
])('with tokens at 10 and 20, a key at %i goes to %s', (position, shard) => {
  const byInitial = (text: string) => BigInt({ a: 10, b: 20 }[text[0]] ?? text);
  expect(new HashRing(['a', 'b'], byInitial).shardFor(String(position))).toBe(shard);
});

test('a token that two names share has one owner, in whatever order they come', () => {
  const shards = ['shard-1', 'shard-11'];
  const owners = [shards, shards.toReversed()].map((order) => new HashRing(order, hash).shardFor('shard-110'));
  expect(owners).toEqual(['shard-11', 'shard-11']);
});

test('a new shard takes keys, and moves none between the others', () => {
  const names = fc.uniqueArray(fc.nat(30).map(String), { minLength: 2, maxLength: 8 });
  const keys = Array.from({ length: 300 }, (_, i) => `team-${i}`);

  const property = fc.property(names, ([newcomer, ...others]) => {
    const [before, after] = [new HashRing(others, hash), new HashRing([newcomer, ...others], hash)];
    const moved = keys.filter((key) => before.shardFor(key) !== after.shardFor(key));
    expect(new Set(moved.map((key) => after.shardFor(key)))).toEqual(new Set([newcomer]));
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});
