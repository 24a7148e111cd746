/** Results as Markdown, which reads well enough in a terminal. */
import type { FigureResult, Results, ScenarioResult, Spread, Verdict } from './results';
import type { Contender } from './scenario';

const CONTENDERS: Record<Contender, string> = {
  ours: 'Ours',
  baseline: 'Baseline',
  reference: 'Reference',
  bare: 'Bare',
};

export const shown = (value: number): string =>
  value.toLocaleString('en-US', value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

function spreadCell(spread: Spread | undefined): string {
  if (!spread) return '';
  const [median, min, max] = [spread.median, spread.min, spread.max].map(shown);
  return min === max ? median : `${median} (${min}–${max})`;
}

function verdictText({ is, limit, of, actual, met }: Verdict): string {
  const target = `${is === 'at most' ? '≤' : '≥'} ${shown(limit)}${of ? ` × ${of}` : ''}`;
  if (actual === undefined) return `${target}: not run`;
  return `${target}: ${met ? 'met' : 'MISSED'}${of ? `, ${shown(actual)}` : ''}`;
}

/** The contenders that get a column of ratios. */
const COMPARED = ['baseline', 'reference'] as const;

function ratioCell({ values }: FigureResult, contender: Contender): string {
  const [ours, theirs] = [values.ours?.median, values[contender]?.median];
  if (ours === undefined || theirs === undefined) return '';
  // Against the baseline, a count that was 0 and no longer is must not go unnoticed.
  if (theirs === 0) return contender === 'baseline' ? shown(ours === 0 ? 1 : Infinity) : '';
  return shown(ours / theirs);
}

function aligned(rows: string[][]): string {
  const filled = rows[0].map((_, column) => column === 0 || rows.slice(1).some((row) => row[column]));
  const [head, ...body] = rows.map((row) => row.filter((_, column) => filled[column]));
  const widths = head.map((_, column) => Math.max(3, ...[head, ...body].map((row) => row[column].length)));
  const line = (cells: string[]) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}

export function scenarioTable({ title, rounds, figures }: ScenarioResult): string {
  const contenders = Object.keys(CONTENDERS) as Contender[];
  const rows = Object.values(figures).map((figure) => [
    figure.unit ? `${figure.name} (${figure.unit})` : figure.name,
    ...contenders.map((contender) => spreadCell(figure.values[contender])),
    ...COMPARED.map((contender) => ratioCell(figure, contender)),
    figure.targets.map(verdictText).join('; '),
  ]);
  const head = ['', ...Object.values(CONTENDERS), ...COMPARED.map((contender) => `Ours ÷ ${contender}`), 'Target'];
  return `**${title}** (${rounds === 1 ? 'one round' : `${rounds} rounds`})\n\n${aligned([head, ...rows])}`;
}

export function tables({ size, commit, baseline, machine, scenarios }: Results): string {
  const { cpu, memory, node, kubernetes, etcd } = machine;
  const setting = `Size ${size}${commit ? `, commit ${commit}` : ''}, on ${cpu} with ${memory}: Kubernetes ${kubernetes}, etcd ${etcd}, our pods on Node ${node}.`;
  const compared = baseline === undefined ? '' : ` The baseline is commit ${baseline}.`;
  return [setting + compared, ...scenarios.map(scenarioTable)].join('\n\n');
}
