import { MUTATIONS } from './mutations';
import { simulator } from './run';

/** A search ends at the first run that fails, which is mostly among the first twenty. */
const MOST_RUNS = 1000;

let runSound: Awaited<ReturnType<typeof simulator>>;
beforeAll(async () => (runSound = await simulator()));

test.each(MUTATIONS)('without $without, a run breaks $breaks', async ({ edits, settings, breaks }) => {
  const runEdited = await simulator(edits);
  const { failures } = await runEdited({ first: 0, count: MOST_RUNS, settings, until: breaks });
  const { seed, violations = [] } = failures.at(-1) ?? {};
  expect(violations.map(({ rule }) => rule)).toContain(breaks);
  expect((await runSound({ first: seed!, count: 1, settings })).failures).toEqual([]);
});
