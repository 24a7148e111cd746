/** Runs seeds in a process of its own, where nothing of Jest's slows them down. Reads Jobs, and prints their Reports. */
import { setImmediate } from 'node:timers/promises';
import { loadHash } from '../../src/placement/hash-ring';
import '../support/later-optimization';
import { simulateSidecars } from './sidecars/simulation';
import { simulate } from './simulation';

interface Violation {
  readonly rule: string;
  readonly detail: string;
}

export interface Job {
  /** Runs a sidecar ring, and not a label ring. */
  readonly sidecars?: boolean;
  readonly first: number;
  readonly count: number;
  readonly settings?: object;
  /** Ends the job at the first run that breaks this rule. */
  readonly until?: string;
  readonly trace?: boolean;
}

export interface Report {
  readonly failures: { seed: number; violations: readonly Violation[] }[];
  /** How many runs had each fault or event. */
  readonly runsWith: Record<string, number>;
  readonly trace: string[];
}

const crashes: Violation[] = [];
process.on('unhandledRejection', (error: any) => crashes.push({ rule: 'No crash', detail: error.stack }));

async function work({ sidecars, first, count, settings, until, trace }: Job): Promise<Report> {
  const hash = await loadHash();
  const report: Report = { failures: [], runsWith: {}, trace: [] };
  for (let seed = first; seed < first + count; seed++) {
    const outcome = await (sidecars ? simulateSidecars : simulate)(seed, {
      hash,
      settings,
      trace: trace ? report.trace : undefined,
    });
    // Node reports unhandled rejections only between turns of its event loop.
    await setImmediate();
    const violations = [...outcome.violations, ...crashes.splice(0)];
    if (violations.length > 0) report.failures.push({ seed, violations });
    for (const event of outcome.happened) report.runsWith[event] = (report.runsWith[event] ?? 0) + 1;
    if (violations.some(({ rule }) => rule === until)) break;
  }
  return report;
}

async function main(jobs: Job[]): Promise<void> {
  const reports = [];
  for (const job of jobs) reports.push(await work(job));
  console.log(JSON.stringify(reports));
}

void main(JSON.parse(process.argv[2]));
