/** SIMULATION_SEED=123 replays one seed and prints its trace. SIMULATION_SEEDS=20000 runs that many. */
import { simulator } from './run';
import type { Report } from './worker';

const { CI, SIMULATION_SEED, SIMULATION_SEEDS } = process.env;
/** Node keeps a combined AbortSignal for as long as it has a listener, and with it the whole of a finished run. */
const RUNS_PER_PROCESS = 500;

interface Runs {
  readonly sidecars: boolean;
  /** In place of those that a seed draws. */
  readonly settings?: object;
  /** With `CI=true`. Otherwise a sixth of them run. */
  readonly fullCount: number;
  /** The faults, and what they lead to, that the runs have to include. */
  readonly events: readonly string[];
}

export function describeRuns({ sidecars, settings, fullCount, events }: Runs): void {
  const count = Number(SIMULATION_SEEDS ?? (CI === 'true' ? fullCount : fullCount / 6));
  let run: Awaited<ReturnType<typeof simulator>>;
  beforeAll(async () => (run = await simulator()));

  const traceOf = async (seed: number) =>
    (await run({ sidecars, settings, first: seed, count: 1, trace: true }))[0].trace.join('\n');

  if (SIMULATION_SEED) {
    test(`seed ${SIMULATION_SEED} keeps every promise`, async () => {
      const [{ trace, failures }] = await run({
        sidecars,
        settings,
        first: Number(SIMULATION_SEED),
        count: 1,
        trace: true,
      });
      process.stdout.write(`${trace.join('\n')}\n`);
      expect(failures).toEqual([]);
    });
  } else {
    describe(`in ${count} seeded runs`, () => {
      const reports: Report[] = [];
      beforeAll(async () => {
        for (let first = 0; first < count; first += RUNS_PER_PROCESS) {
          reports.push(...(await run({ sidecars, settings, first, count: Math.min(RUNS_PER_PROCESS, count - first) })));
        }
      }, 10_000 * count);

      test('every promise is kept', async () => {
        const failures = reports.flatMap((report) => report.failures);
        const seeds = failures.map(({ seed }) => seed);
        if (seeds.length === 0) return;
        const advice = `Failed: ${seeds.join(', ')}. Replay one with SIMULATION_SEED=${seeds[0]}.`;
        throw new Error(`${await traceOf(seeds[0])}\n\n${JSON.stringify(failures[0])}\n${advice}`);
      });

      (count < fullCount ? test.skip : test).each(events)('one in a hundred or more has: %s', (event) => {
        expect(reports.reduce((sum, { runsWith }) => sum + (runsWith[event] ?? 0), 0)).toBeGreaterThanOrEqual(
          count / 100,
        );
      });
    });

    test('a seed decides the whole run', async () => {
      const [first, again, other] = await Promise.all([1, 1, 2].map(traceOf));
      expect(again).toBe(first);
      expect(other).not.toBe(first);
    });
  }
}
