import { type WeighedNamespace, place } from '../../src/placement/balanced';
import { numbered } from '../../test/support/paas';
import { median } from '../../test/support/statistics';
import { millisecondsOf, shuffled } from '../rig/load';
import { type Scenario, atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';
import { importFrom } from '../trees';

const REPEATS = 5;

const placeOn = (ready: string[], namespaces: WeighedNamespace[]) =>
  place(namespaces, { ready, healthOf: (shard) => (ready.includes(shard) ? 'ready' : 'dead') });

/** Of an install, a ring at rest, a lost shard, an added one and twice as many, under even and under Zipf weights. */
async function slowestCaseMs(namespaces: number, shardCount: number): Promise<number> {
  const shards = numbered('shard', shardCount);
  const times: number[] = [];
  for (const weightOf of [(rank: number) => 10 + (rank % 90), (rank: number) => Math.ceil(1e6 / (rank + 1))]) {
    const unplaced = shuffled(
      numbered('team', namespaces).map((name, rank) => ({ name, shard: undefined, weight: weightOf(rank) })),
    );
    const { immediate } = placeOn(shards, unplaced);
    const placed = unplaced.map(({ name, weight }) => ({ name, shard: immediate.get(name), weight }));
    const cases: [string[], WeighedNamespace[]][] = [
      [shards, unplaced],
      [shards, placed],
      [shards.slice(0, -1), placed],
      [numbered('shard', shardCount + 1), placed],
      [numbered('shard', shardCount * 2), placed],
    ];
    for (const [ready, input] of cases) {
      const repeats: number[] = [];
      while (repeats.length < REPEATS) repeats.push(await millisecondsOf(() => placeOn(ready, input)));
      times.push(median(repeats));
    }
  }
  return Math.max(...times);
}

/** Placement is not public API, so the baseline is timed by its own copy of this file. */
const measureBaseline = (size: Size) =>
  importFrom<{ placement: typeof placement }>('baseline', 'bench/scenarios/place.ts').placement(size).measure('ours');

export function placement(size: Size): Scenario {
  const { namespaces, shards } = size.place;
  return scenario({
    title: 'Balanced placement, in its slowest case',
    contenders: ['ours'],
    figures: {
      base: figure(`${count(namespaces)} namespaces on ${count(shards)} shards`, 'ms', atMost(50)),
      tenfold: figure(`${count(10 * namespaces)} on ${count(10 * shards)}`, 'ms'),
      growth: figure('growth of the time for each namespace', '×', atMost(2)),
    },
    async measure(contender) {
      if (contender === 'baseline') return measureBaseline(size);
      const base = await slowestCaseMs(namespaces, shards);
      const tenfold = await slowestCaseMs(10 * namespaces, 10 * shards);
      return { base, tenfold, growth: tenfold / base / 10 };
    },
  });
}
