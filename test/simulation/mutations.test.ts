import { MUTATIONS, type Mutation } from './mutations';
import { simulator } from './run';
import { SIDECAR_MUTATIONS } from './sidecars/mutations';

// Jest cannot load the library that issues certificates, which the default settings' imports lead to.
jest.mock('../../src/runtime/certificate', () => ({}));

/** A search ends at the first run that fails. For the rarest fault, that is one in a few hundred. */
const MOST_RUNS = 2000;

let runSound: Awaited<ReturnType<typeof simulator>>;
beforeAll(async () => (runSound = await simulator()));

describe.each<[string, boolean, readonly Mutation<string, object>[]]>([
  ['a label ring', false, MUTATIONS],
  ['a sidecar ring', true, SIDECAR_MUTATIONS],
])('%s', (_, sidecars, mutations) => {
  test.each(mutations)('without $without, a run breaks $breaks', async ({ edits, settings, breaks, ...known }) => {
    const runEdited = await simulator(edits);
    const { failures } = await runEdited({ sidecars, first: known.seed, count: MOST_RUNS, settings, until: breaks });
    const { seed, violations = [] } = failures.at(-1) ?? {};
    expect(violations.map(({ rule }) => rule)).toContain(breaks);
    expect((await runSound({ sidecars, first: seed!, count: 1, settings })).failures).toEqual([]);
    if (seed !== known.seed)
      console.warn(`To save the search, give the mutation without ${known.without} the seed ${seed}.`);
  });
});
