/** `npm run chaos`: faults in random order on a local cluster, for as long as asked. */
import { parseArgs } from 'node:util';
import { LocalCluster } from '../cluster/cluster';
import { runCommand, unlessStopped, wholeNumber } from '../support/command';
import { UNSEEN_USER, deploy } from '../support/stack';
import { FAULTS } from './faults';
import { Chaos } from './run';

const SHOWN_VIOLATIONS = 10;

async function run(cluster: LocalCluster, seed: number, minutes: number): Promise<void> {
  await deploy(cluster, { env: { WORK_MS: 100 } });
  const chaos = await Chaos.start(cluster, seed);
  const startedAt = performance.now();
  const elapsedMinutes = () => (performance.now() - startedAt) / 60_000;
  for (let deck: string[] = []; elapsedMinutes() < minutes;) {
    if (deck.length === 0) deck = Object.keys(FAULTS);
    const [fault] = deck.splice(chaos.random.between(0, deck.length - 1), 1);
    console.error(`${elapsedMinutes().toFixed(1).padStart(5)} min  ${fault}`);
    await chaos.inject(fault);
  }

  const verdict = Object.entries(await chaos.verdict());
  console.log(`\n${chaos.summary()}\n`);
  for (const [promise, violations] of verdict) {
    console.log(violations.length === 0 ? `held    ${promise}` : `BROKEN  ${promise}, ${violations.length} times`);
    for (const violation of violations.slice(0, SHOWN_VIOLATIONS)) console.log(`        ${violation}`);
  }
  if (verdict.some(([, violations]) => violations.length > 0)) throw new Error(`seed ${seed} broke a promise`);
}

runCommand(async (stop) => {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { seed: text, minutes: text, dir: text } });
  const seed = wholeNumber('--seed', values.seed ?? '1');
  const minutes = wholeNumber('--minutes', values.minutes ?? '5');
  const cluster = await LocalCluster.start({ dir: values.dir, admins: [UNSEEN_USER] });
  await unlessStopped(stop, run(cluster, seed, minutes)).finally(() => cluster.stop());
});
