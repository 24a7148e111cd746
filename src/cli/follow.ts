/** For the commands that ask the sharder for something, and then wait for it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { durationMs } from './command';
import { note } from './terminal';

export interface WaitOptions {
  readonly wait: boolean;
  readonly timeout: number;
}

const POLL_MS = 300;

/** @param until - what `--no-wait` does not wait for */
export const withWaitOptions = (command: Command, until: string): Command =>
  command
    .option('--no-wait', `return before ${until}`)
    .addOption(new Option('--timeout <duration>', 'how long to wait').argParser(durationMs).default(300_000, '5m'));

/**
 * Tells of each new step, until there is none.
 * @param whenLate - the error's message, from the last step
 */
export async function follow(
  subject: string,
  timeoutMs: number,
  nextStep: () => Promise<string | undefined>,
  whenLate: (step: string) => string,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (let told = ''; ;) {
    const startedAt = performance.now();
    const step = await nextStep();
    if (step === undefined) return;
    if (step !== told) note(`${subject}: ${step}`);
    if (performance.now() > deadline) throw new Error(whenLate(step));
    told = step;
    // A step may list every Namespace.
    await sleep(Math.max(POLL_MS, 2 * (performance.now() - startedAt)));
  }
}
