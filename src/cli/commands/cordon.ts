import { Command } from 'commander';
import { deploymentOf } from '../../membership/pod-names';
import { type Definition, print, withCluster } from '../command';
import { unitOf } from '../kinds';
import { warnIfLeaderless } from '../leader';
import { findShard, setCordon, shardsOf } from '../shards';
import { note, printable } from '../terminal';

export interface ShardOptions {
  readonly ring?: string;
  readonly dryRun?: boolean;
}

export const withShardOptions = (command: Command): Command =>
  command
    .argument('<shard>', "in a sidecar ring, its pod's name will do")
    .option('--ring <name>', 'the ring, if several have a shard of this name')
    .option('--dry-run', 'show what it would do, and change nothing');

export const dryRunSuffix = (dryRun: boolean | undefined): string => (dryRun ? ' (dry run)' : '');

export const cordon = (): Definition => [
  withShardOptions(new Command('cordon'))
    .description('give a shard no more namespaces, but for those that no other shard can take; it keeps what it has')
    .action((called: string, { ring: wanted, dryRun }: ShardOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const found = await findShard(cluster, called, wanted);
        const { ring, name: shard } = found;
        if (!dryRun) await setCordon(cluster, found, 'Cordoned');
        if (found.cordon === 'Draining') note(`This ends the drain of ${shard}.`);
        if (ring.kind.hasMap) {
          note(`${shard} keeps its buckets, so it still gets the new ${unitOf(ring.kind)}s that fall into them.`);
        } else {
          const others = (await shardsOf(cluster, ring)).filter(({ name }) => name !== shard);
          if (!others.some((other) => other.isReady && !other.cordon)) {
            note(`warning: ring ${ring.name} has no other ready shard, so new namespaces still go to a cordoned one`);
          }
          if (deploymentOf(shard)) note(`The cordon ends with pod ${shard}: its replacement has another name.`);
        }
        await warnIfLeaderless(cluster, ring);
        print(command, { ring: ring.name, shard, cordoned: true, dryRun }, () => [
          printable(`shard/${shard} cordoned${dryRunSuffix(dryRun)}`),
        ]);
      }),
    ),
  'shardctl cordon paas-controller-2',
];

export const uncordon = (): Definition => [
  withShardOptions(new Command('uncordon'))
    .description('let a shard that was cordoned or drained have namespaces again')
    .action((called: string, { ring: wanted, dryRun }: ShardOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const found = await findShard(cluster, called, wanted);
        const { ring, name: shard } = found;
        if (!dryRun) await setCordon(cluster, found, undefined);
        print(command, { ring: ring.name, shard, cordoned: false, dryRun }, () => [
          printable(`shard/${shard} ${found.cordon ? '' : 'already '}uncordoned${dryRunSuffix(dryRun)}`),
        ]);
      }),
    ),
  'shardctl uncordon paas-controller-2',
];
