import { type Candidate, targetsOf } from '../../src/placement/shares/targets';
import { Random } from '../support/random';

const OLD = ['a', 'b', 'c'];
const shards = [...OLD, 'new'].map((name): Candidate => ({
  name,
  pool: undefined,
  cordon: undefined,
  role: 'Receives',
}));

/** The first `filled` have a namespace each. */
const bucketsOf = (length: number, filled: number, fieldsOf: (bucket: number) => object): any[] =>
  Array.from({ length }, (_, bucket) => ({
    ...{ name: `${bucket}`, space: '', bucket, namespaces: bucket < filled ? [`team-${bucket}`] : [] },
    ...fieldsOf(bucket),
  }));

test('in a scale-out only the new shard gets work, and it gives none back, however the weights change', () => {
  for (let seed = 0; seed < 30; seed++) {
    const random = new Random(seed);
    const units = bucketsOf(1200, 18, (bucket) => ({ shard: OLD[bucket % 3], weight: 0 }));
    const donors: string[] = [];
    while (donors.length < OLD.length) {
      for (const unit of units.slice(0, 18)) unit.weight = random.between(1, 3);
      const { moves } = targetsOf({ units, shards, pools: [], hash: undefined });
      const open = [...moves].filter(([{ shard }]) => !donors.includes(shard!));
      const donor = open[0][0].shard!;
      donors.push(donor);
      for (const [unit, { to }] of open.filter(([{ shard }]) => shard === donor)) {
        expect([seed, to]).toEqual([seed, 'new']);
        Object.assign(unit, { shard: to });
      }
    }
    expect([seed, donors.sort()]).toEqual([seed, OLD]);
    expect(units.filter(({ shard, weight }) => shard === 'new' && weight > 0).length).toBeGreaterThan(1);
  }
});

test('three busy namespaces leave their shard in one round, and nothing comes back', () => {
  for (let seed = 0; seed < 30; seed++) {
    const random = new Random(seed);
    const units = bucketsOf(300, 30, (bucket) => ({
      shard: bucket < 3 ? 'c' : OLD[bucket < 30 ? random.between(0, 2) : bucket % 3],
      weight: bucket < 3 ? random.between(340, 380) : bucket < 30 ? random.between(8, 12) : 0,
    }));
    const { moves } = targetsOf({ units, shards: shards.slice(0, 3), pools: [], hash: undefined });
    const loadOf = (shard: string) =>
      units
        .filter((unit) => (moves.get(unit)?.to ?? unit.shard) === shard)
        .reduce((sum, { weight }) => sum + weight, 0);
    const loads = OLD.map(loadOf);
    expect([seed, ...new Set([...moves.keys()].map(({ shard }) => shard))]).toEqual([seed, 'c']);
    expect(Math.max(...loads) / (loads.reduce((sum, load) => sum + load) / 3)).toBeLessThan(1.15);
  }
});

test('a scale-out relieves the busiest shard if one new shard can, in whichever order the donors give', () => {
  for (let seed = 0; seed < 200; seed++) {
    const random = new Random(seed);
    const before = OLD.map(() => random.between(1, 6));
    const owners = OLD.flatMap((shard, index) => Array(before[index]).fill(shard));
    const units = bucketsOf(300, owners.length, (bucket) => ({
      shard: owners[bucket] ?? OLD[bucket % 3],
      weight: Number(bucket < owners.length),
    }));
    for (const donor of OLD.map((_, index) => OLD[(index + seed) % 3])) {
      const { moves } = targetsOf({ units, shards, pools: [], hash: undefined });
      for (const [unit, { to }] of moves) if (unit.shard === donor) Object.assign(unit, { shard: to });
    }
    const loads = shards.map(({ name }) => units.filter(({ shard, weight }) => shard === name && weight > 0).length);
    const above = (most: number) => before.reduce((sum, load) => sum + Math.max(0, load - most), 0);
    const best = [1, 2, 3, 4, 5, 6].find((most) => above(most) <= most);
    // Whole namespaces do not always divide well, so it may end one above the best.
    const allowed = Math.min(best! + 1, Math.max(best!, Math.max(...before) - 1));
    expect([before, Math.max(...loads) <= allowed]).toEqual([before, true]);
  }
});
