import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chart, ratiosOf } from '../../bench/chart';
import { withFigures } from '../../bench/page';
import { type Results, summarize, withRun } from '../../bench/results';
import { writesIn } from '../../bench/rig/meters';
import { atLeast, atMost, figure } from '../../bench/scenario';
import { scenarioTable } from '../../bench/table';
import { ROOT } from '../support/build-runtime';

const time = figure('time', 's', atMost(0.7, 'reference'), atMost(1.2, 'bare'), atLeast(7));

test('a target is judged by the medians, and not at all without its contender', () => {
  const { values, targets } = summarize(time, { ours: [100, 6, 5], reference: [10, 10, 1], bare: [] });
  expect(values).toEqual({ ours: { median: 6, min: 5, max: 100 }, reference: { median: 10, min: 1, max: 10 } });
  expect(targets.map(({ actual, met }) => [actual, met])).toEqual([
    [0.6, true],
    [undefined, undefined],
    [6, false],
  ]);
});

test('a measurement that came to nothing is an error', () => {
  expect(() => summarize(time, { ours: [1, NaN] })).toThrow('"time" came out as 1,NaN for ours');
});

test('a table has the spread, the ratio and each verdict, and no empty column', () => {
  const figures = { time: summarize(time, { ours: [1200, 6, 5], reference: [8] }) };
  expect(scenarioTable({ id: 'x', title: 'Title', rounds: 3, figures }).split('\n')).toEqual([
    '**Title** (3 rounds)',
    '',
    '|          | Ours        | Reference | Ours ÷ reference | Target                                                              |',
    '| -------- | ----------- | --------- | ---------------- | ------------------------------------------------------------------- |',
    '| time (s) | 6 (5–1,200) | 8         | 0.75             | ≤ 0.7 × reference: MISSED, 0.75; ≤ 1.2 × bare: not run; ≥ 7: MISSED |',
  ]);
});

test('every figure has its ratio to the baseline, also where the baseline measured 0', () => {
  const compared = (name: string, ours: number, baseline: number) =>
    summarize(figure(name, ''), { ours: [ours], baseline: [baseline] });
  const figures = { a: compared('time', 6, 8), b: compared('same', 0, 0), c: compared('more', 2, 0) };
  expect(scenarioTable({ id: 'x', title: 'Title', rounds: 1, figures }).split('\n').slice(2)).toEqual([
    '|      | Ours | Baseline | Ours ÷ baseline |',
    '| ---- | ---- | -------- | --------------- |',
    '| time | 6    | 8        | 0.75            |',
    '| same | 0    | 0        | 1               |',
    '| more | 2    | 0        | ∞               |',
  ]);
});

test('writes are counted whatever the answer, but not reads, dry runs or reviews', () => {
  const line = (verb: string, resource: string, value: string, code = 200, dryRun = '') =>
    `apiserver_request_total{code="${code}",dry_run="${dryRun}",resource="${resource}",verb="${verb}"} ${value}`;
  const metrics = [
    line('PATCH', 'secrets', '1e+06'),
    line('PATCH', 'configmaps', '2', 409),
    line('PATCH', 'namespaces', '30'),
    line('PUT', 'leases', '400'),
    line('POST', 'events', '5000', 201),
    line('LIST', 'secrets', '7'),
    line('POST', 'secrets', '7', 201, 'All'),
    line('POST', 'selfsubjectaccessreviews', '7', 201),
  ];
  expect(writesIn(metrics.join('\n'))).toEqual({ objects: 1_000_002, namespaces: 30, allButLeases: 1_005_032 });
});

const run = (commit: string, ...ids: string[]): Results => ({
  size: 'full',
  commit,
  machine: { cpu: `the CPU of ${commit}`, memory: '', node: '', kubernetes: '', etcd: '' },
  scenarios: ids.map((id) => ({ id, title: id, rounds: 1, figures: { time: summarize(time, { ours: [1] }) } })),
});

test('publishing a run replaces its own scenarios, and keeps the others with their machine and commit', () => {
  const published = withRun({ runs: [run('a', 'x', 'y', 'y'), run('b', 'z')] }, run('c', 'y', 'z', 'new'));
  expect(published.runs).toEqual([run('a', 'x'), run('c', 'y', 'z', 'new')]);
  expect(withFigures('<!-- figures -->\n\n<!-- end of figures -->', published)).toMatch(
    /commit a, on the CPU of a[^]*\*\*x\*\*[^]*commit c, on the CPU of c[^]*\*\*new\*\*/,
  );
});

test('runs of one commit on one kind of machine are published as one', () => {
  const elsewhere = { ...run('a', 'z'), machine: run('b').machine };
  const { runs } = withRun({ runs: [run('a', 'x', 'y'), elsewhere] }, run('a', 'y', 'new'));
  expect(runs).toEqual([elsewhere, run('a', 'x', 'y', 'new')]);
});

test('the performance page and its chart are those of docs/performance.json', () => {
  const read = (extension: string) => readFileSync(join(ROOT, `docs/performance.${extension}`), 'utf8');
  const results = JSON.parse(read('json'));
  expect(ratiosOf(results).length).toBeGreaterThan(5);
  expect(read('md')).toBe(withFigures(read('md'), results));
  expect(read('svg')).toBe(chart(results));
});
