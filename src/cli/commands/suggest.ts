import { Command } from 'commander';
import { type Definition, print, withCluster } from '../command';
import type { Verdict } from '../suggest/findings';
import { gather } from '../suggest/gather';
import { suggestionFrom } from '../suggest/suggestion';
import { asTypeScript } from '../suggest/typescript';
import { note } from '../terminal';

const VERDICTS: Record<Verdict, { readonly exitCode: number; readonly words: string; readonly label: string }> = {
  Fits: { exitCode: 0, words: 'The controller fits a sidecar ring.', label: 'note' },
  CannotTell: { exitCode: 1, words: 'It cannot be told yet whether the controller fits.', label: 'missing' },
  FitsWithChanges: { exitCode: 3, words: 'The controller fits a sidecar ring, with these changes.', label: 'change' },
};

export const suggest = (): Definition => [
  new Command('suggest')
    .description('say whether a controller fits a sidecar ring, and print its props, from what its sidecars saw it do')
    .argument('<ring>', 'a sidecar ring, such as one with sidecar: { observe: true }')
    .addHelpText('after', '\nExit codes: 0 it fits, 3 it fits with changes, 1 cannot tell.')
    .action((ring: string, _: object, command: Command) =>
      withCluster(command, async (cluster) => {
        const suggestion = suggestionFrom(await gather(cluster, await cluster.ring(ring)));
        const { exitCode, words } = VERDICTS[suggestion.verdict];
        print(command, { ring, ...suggestion }, asTypeScript);
        note(words);
        for (const { verdict, message } of suggestion.warnings) note(`${VERDICTS[verdict].label}: ${message}`);
        process.exitCode = exitCode;
      }),
    ),
  'shardctl suggest cert-manager',
  "shardctl suggest cert-manager -o json | jq '.verdict, .warnings'",
];
