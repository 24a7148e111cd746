/** The figures of a run, as `--json` writes them. */
import { isDeepStrictEqual } from 'node:util';
import { median } from '../test/support/statistics';
import type { Contender, Figure, Target } from './scenario';

export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

export interface Verdict extends Target {
  /** Our median, or its ratio. Absent, like `met`, if the other contender did not run. */
  readonly actual?: number;
  readonly met?: boolean;
}

export interface FigureResult extends Omit<Figure, 'targets'> {
  readonly values: Partial<Record<Contender, Spread>>;
  readonly targets: readonly Verdict[];
}

export interface ScenarioResult {
  /** What `--only` calls it. */
  readonly id: string;
  readonly title: string;
  readonly rounds: number;
  readonly figures: Readonly<Record<string, FigureResult>>;
}

export interface Results {
  readonly size: string;
  /** Of this checkout, with `-dirty` if it had changes. */
  readonly commit?: string;
  /** The commit that ran as `baseline`, if one did. */
  readonly baseline?: string;
  readonly machine: Readonly<Record<'cpu' | 'memory' | 'node' | 'kubernetes' | 'etcd', string>>;
  readonly scenarios: readonly ScenarioResult[];
}

/** docs/performance.json: each scenario's figures, from the last run of it that was published. */
export interface Published {
  readonly runs: readonly Results[];
}

/** A run that was cut short can be finished by another of the same commit on the same kind of machine. */
export function withRun({ runs }: Published, run: Results): Published {
  const isReplaced = ({ id }: ScenarioResult) => run.scenarios.some((scenario) => scenario.id === id);
  const isSameSetting = (old: Results) => isDeepStrictEqual({ ...old, scenarios: [] }, { ...run, scenarios: [] });
  const earlier = runs.map((old) => ({ ...old, scenarios: old.scenarios.filter((one) => !isReplaced(one)) }));
  const others = earlier.filter((old) => !isSameSetting(old) && old.scenarios.length > 0);
  const scenarios = [...earlier.filter(isSameSetting), run].flatMap((part) => part.scenarios);
  return { runs: [...others, { ...run, scenarios }] };
}

export type Samples = Partial<Record<Contender, readonly number[]>>;

const rounded = (value: number): number => Number(value.toPrecision(5));

export function summarize({ name, unit, targets }: Figure, samples: Samples): FigureResult {
  const values: FigureResult['values'] = {};
  for (const [contender, all] of Object.entries(samples) as [Contender, number[]][]) {
    if (all.length === 0) continue;
    if (!all.every(Number.isFinite)) throw new Error(`"${name}" came out as ${all} for ${contender}`);
    values[contender] = {
      median: rounded(median(all)),
      min: rounded(Math.min(...all)),
      max: rounded(Math.max(...all)),
    };
  }
  return { name, unit, values, targets: targets.map((target) => judge(target, values)) };
}

function judge(target: Target, values: FigureResult['values']): Verdict {
  const base = target.of ? values[target.of]?.median : 1;
  if (!values.ours || base === undefined) return target;
  const actual = rounded(values.ours.median / base);
  return { ...target, actual, met: target.is === 'at most' ? actual <= target.limit : actual >= target.limit };
}
