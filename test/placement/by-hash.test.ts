import fc from 'fast-check';
import { type Hash, HashRing, loadHash } from '../../src/placement/hash-ring';
import { type ShardHealth, isLive } from '../../src/membership/membership';
import { placeByHash } from '../../src/placement/by-hash';

let hash: Hash;
beforeAll(async () => (hash = await loadHash()));

const NAMES = Array.from({ length: 40 }, (_, i) => `team-${i}`);

/** The moves of 40 namespaces that are all on one shard, or on none. */
function moves(health: Record<string, ShardHealth>, from?: string) {
  const shards = {
    ready: Object.keys(health).filter((shard) => health[shard] === 'ready'),
    live: Object.keys(health).filter((shard) => isLive(health[shard])),
    healthOf: (shard: string) => health[shard] ?? 'dead',
  };
  const namespaces = NAMES.map((name) => ({ name, shard: from }));
  const targets = placeByHash(namespaces, shards, hash);
  expect(isLive(shards.healthOf(from ?? '')) ? targets.immediate : targets.handovers).toEqual(new Map());
  return [...targets.immediate, ...targets.handovers];
}

function homesAmong(...shards: string[]) {
  const ring = new HashRing(shards, hash);
  return NAMES.map((name) => [name, ring.shardFor(name)]);
}
const atHomeOn = (shard: string, ...others: string[]) => homesAmong(shard, ...others).filter(([, to]) => to === shard);

test.each([undefined, 'dead', 'taken'])('a namespace whose shard is %s goes at once to a ready one', (from) => {
  const health = { a: 'ready', b: 'ready', c: 'unsure', dead: 'dead', taken: 'taken' } as const;
  expect(moves(health, from)).toEqual(homesAmong('a', 'b'));
});

test('without a ready shard nothing moves', () => expect(moves({ a: 'unsure' }, 'gone')).toEqual([]));

test("a live shard gives up a newcomer's namespaces", () => {
  expect(moves({ a: 'ready', b: 'ready' }, 'a')).toEqual(atHomeOn('b', 'a'));
});

test('an unsure shard keeps what it has', () => expect(moves({ a: 'unsure', b: 'ready' }, 'a')).toEqual([]));

test('a namespace whose home is unsure waits for it, rather than move twice', () => {
  expect(moves({ a: 'ready', b: 'ready', c: 'unsure' }, 'a')).toEqual(atHomeOn('b', 'a', 'c'));
});

test('every move is to another shard, and a ready one', () => {
  const shard = fc.constantFrom(...'abcd');
  const rings = fc.dictionary(shard, fc.constantFrom<ShardHealth>('ready', 'unsure', 'dead', 'taken'));

  const property = fc.property(rings, shard, (health, from) => {
    expect(moves(health, from).filter(([, to]) => to === from || health[to] !== 'ready')).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
