import { MUTATIONS, type Mutation } from './mutations';
import { simulator } from './run';
import { SIDECAR_MUTATIONS } from './sidecars/mutations';
import type { Job } from './worker';

/** A search ends at the first run that fails. For the rarest fault, that is one in a few hundred. */
const MOST_RUNS = 2000;

describe.each<[string, boolean, readonly Mutation<string, object>[]]>([
  ['a label ring', false, MUTATIONS],
  ['a sidecar ring', true, SIDECAR_MUTATIONS],
])('%s', (_, sidecars, mutations) => {
  const failed: Job[] = [];

  test.each(mutations)('without $without, a run breaks $breaks', async ({ edits, settings, breaks, ...known }) => {
    const runEdited = await simulator(edits);
    const [{ failures }] = await runEdited({ sidecars, first: known.seed, count: MOST_RUNS, settings, until: breaks });
    const { seed, violations = [] } = failures.at(-1) ?? {};
    expect(violations.map(({ rule }) => rule)).toContain(breaks);
    failed.push({ sidecars, first: seed!, count: 1, settings });
    if (seed !== known.seed)
      console.warn(`To save the search, give the mutation without ${known.without} the seed ${seed}.`);
  });

  test('the same runs pass with nothing taken out', async () => {
    const reports = await (await simulator())(...failed);
    expect(reports.map(({ failures }) => failures)).toEqual(failed.map(() => []));
  });
});
