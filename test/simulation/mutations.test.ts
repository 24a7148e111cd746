import { MUTATIONS } from './mutations';
import { simulator } from './run';

/** A search ends at the first run that fails. For the rarest fault, that is one in a few hundred. */
const MOST_RUNS = 2000;

let runSound: Awaited<ReturnType<typeof simulator>>;
beforeAll(async () => (runSound = await simulator()));

test.each(MUTATIONS)('without $without, a run breaks $breaks', async ({ edits, settings, breaks, firstSeed = 0 }) => {
  const runEdited = await simulator(edits);
  const { failures } = await runEdited({ first: firstSeed, count: MOST_RUNS, settings, until: breaks });
  const { seed, violations = [] } = failures.at(-1) ?? {};
  expect(violations.map(({ rule }) => rule)).toContain(breaks);
  expect((await runSound({ first: seed!, count: 1, settings })).failures).toEqual([]);
});
