/**
 * `npm run bench`: measures the sharder on local clusters. In the same run it measures the commit that `--baseline`
 * names, and the reference if REFERENCE_BIN_DIR has it.
 */
import { execFileSync, spawnSync } from 'node:child_process';
import { accessSync, constants, writeFileSync } from 'node:fs';
import { cpus, networkInterfaces, totalmem } from 'node:os';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';
import { findBinaries, findImageNode } from '../test/cluster/binaries';
import { NO_REFERENCE, REFERENCE_IMAGES } from '../test/reference/install';
import { runCommand, unlessStopped, wholeNumber } from '../test/support/command';
import { abbreviated, resolveCommit } from '../test/support/releases';
import { type Results, type ScenarioResult, summarize } from './results';
import { Rig } from './rig/rig';
import type { Contender, Scenario } from './scenario';
import { busy } from './scenarios/busy';
import { capacity } from './scenarios/capacity';
import { coldStart } from './scenarios/cold-start';
import { creates } from './scenarios/creates';
import { dump } from './scenarios/dump';
import { failover } from './scenarios/failover';
import { footprint } from './scenarios/footprint';
import { neighbours } from './scenarios/neighbours';
import { placement } from './scenarios/place';
import { rollouts } from './scenarios/rollout';
import { scaleOut } from './scenarios/scale-out';
import { shardMemory } from './scenarios/shard-memory';
import { SIDECAR_SCENARIOS } from './scenarios/sidecar';
import { strays } from './scenarios/strays';
import { synth } from './scenarios/synth';
import { SIZES, type Size } from './sizes';
import { shown, tables } from './table';
import { hasSidecars, setBaseline } from './trees';

/** Those without a cluster come first, while this process's heap is small. */
const SCENARIOS: Record<string, (size: Size) => Scenario | Scenario[]> = {
  place: placement,
  synth,
  dump,
  creates,
  failover,
  neighbours,
  busy,
  rollout: rollouts,
  'scale-out': scaleOut,
  'cold-start': coldStart,
  strays,
  capacity,
  'shard-memory': shardMemory,
  footprint,
  ...SIDECAR_SCENARIOS,
};

function readOptions() {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }] as const;
  const { values } = parseArgs({
    options: { full: flag, smoke: flag, json: text, only: text, skip: text, rounds: text, baseline: text },
  });
  if (values.full && values.smoke) throw new Error('choose either --full or --smoke');
  const idsIn = (list: string) =>
    list.split(',').flatMap((id) => (id === 'sidecar' ? Object.keys(SIDECAR_SCENARIOS) : id));
  const named = values.only === undefined ? Object.keys(SCENARIOS) : idsIn(values.only);
  const skipped = values.skip === undefined ? [] : idsIn(values.skip);
  const ids = Object.keys(SCENARIOS).filter((id) => named.includes(id) && !skipped.includes(id));
  const unknown = [...named, ...skipped].find((id) => !Object.hasOwn(SCENARIOS, id));
  if (unknown !== undefined) {
    throw new Error(
      `there is no scenario ${JSON.stringify(unknown)}: choose from sidecar, ${Object.keys(SCENARIOS).join(', ')}`,
    );
  }
  const rounds = values.rounds === undefined ? undefined : wholeNumber('--rounds', values.rounds);
  if (rounds === 0) throw new Error('--rounds is 0: use at least 1');
  // Found out now, and not when the run is over.
  if (values.json !== undefined) accessSync(dirname(values.json), constants.W_OK);
  const size: keyof typeof SIZES = values.full ? 'full' : values.smoke ? 'smoke' : 'quick';
  const baseline = values.baseline === undefined ? undefined : abbreviated(resolveCommit(values.baseline));
  return { size, ids, rounds, baseline, json: values.json };
}

/** As `git describe` marks uncommitted changes. Undefined outside a clone. */
function describeCommit(): string | undefined {
  const args = ['describe', '--always', '--dirty', '--abbrev=7', '--exclude=*'];
  const { status, stdout } = spawnSync('git', args, { cwd: __dirname, encoding: 'utf8' });
  return status === 0 ? stdout.trim() : undefined;
}

function describeMachine(): Results['machine'] {
  const binaries = findBinaries();
  const versionOf = (program: string) =>
    /\d+\.\d+\.\d+/.exec(execFileSync(program, ['--version'], { encoding: 'utf8' }))?.[0] ?? 'unknown';
  return {
    cpu: `${cpus().length} cores of ${cpus()[0].model.trim()}`,
    memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    node: versionOf(findImageNode()),
    kubernetes: versionOf(binaries['kube-apiserver']),
    etcd: versionOf(binaries.etcd),
  };
}

/** The reference's webhook listens on every address, so all of it runs again where loopback is the only one. */
function confineToLoopback(): void {
  if (Object.keys(networkInterfaces()).every((name) => name === 'lo')) return;
  const inside = ['sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...process.argv];
  const { status, error } = spawnSync('unshare', ['-Urn', ...inside], { stdio: 'inherit' });
  if (error) throw new Error(`the reference needs a network namespace, and unshare failed: ${error.message}`);
  process.exit(status ?? 1);
}

async function run(id: string, scenario: Scenario, rounds: number, withBaseline: boolean): Promise<ScenarioResult> {
  const contenders = scenario.contenders
    .filter((contender) => contender !== 'reference' || !NO_REFERENCE)
    .flatMap((contender): Contender[] => (contender === 'ours' && withBaseline ? ['ours', 'baseline'] : [contender]));
  const trials: { contender: Contender; values: Partial<Record<string, number>> }[] = [];
  console.error(scenario.title);
  for (let round = 1; round <= rounds; round++) {
    // The order alternates, so that a drift in the machine's speed favours no contender.
    for (const contender of round % 2 ? contenders : contenders.toReversed()) {
      const values = await scenario.measure(contender);
      trials.push({ contender, values });
      const seen = Object.entries(values).flatMap(([key, value]) =>
        value === undefined ? [] : `${key} ${shown(value)}`,
      );
      console.error(
        `${(process.uptime() / 60).toFixed(1).padStart(5)} min  ${round}/${rounds} ${contender}: ${seen.join(', ')}`,
      );
    }
  }
  const samplesOf = (key: string, of: Contender) =>
    trials.flatMap(({ contender, values }) => (contender === of ? (values[key] ?? []) : []));
  const figures = Object.entries(scenario.figures).map(([key, figure]) => {
    const samples = Object.fromEntries(contenders.map((contender) => [contender, samplesOf(key, contender)]));
    return [key, summarize(figure, samples)];
  });
  return { id, title: scenario.title, rounds, figures: Object.fromEntries(figures) };
}

runCommand(async (stop) => {
  const { size, ids, rounds, baseline, json } = readOptions();
  const scenarios: ScenarioResult[] = [];
  const results = { size, commit: describeCommit(), baseline, machine: describeMachine(), scenarios };
  if (!NO_REFERENCE) {
    accessSync(REFERENCE_IMAGES['reference/sharder'][0], constants.X_OK);
    confineToLoopback();
  }
  if (baseline !== undefined) setBaseline(baseline);
  let kept: string | undefined;
  for (const id of ids) {
    for (const scenario of [SCENARIOS[id](SIZES[size])].flat()) {
      if (scenario.keeps !== kept) await Rig.stopKept();
      kept = scenario.keeps;
      const withBaseline =
        baseline !== undefined && !scenario.withoutBaseline && (!(id in SIDECAR_SCENARIOS) || hasSidecars('baseline'));
      const result = run(id, scenario, rounds ?? scenario.rounds ?? SIZES[size].rounds, withBaseline);
      scenarios.push(await unlessStopped(stop, result));
      // After each, so that a run that is cut short loses little.
      if (json !== undefined) writeFileSync(json, `${JSON.stringify(results, undefined, 2)}\n`);
    }
  }
  await Rig.stopKept();
  console.log(`\n${tables(results)}`);
});
