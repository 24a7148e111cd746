import { Command } from 'commander';
import { CORDON_ANNOTATION, CORDON_VALUES, type Cordon } from '../../api/labels';
import { listSome, quote } from '../../api/validation';
import { leases } from '../../kube/resource';
import type { ObservedLease } from '../../membership/lease-state';
import type { Membership } from '../../membership/membership';
import { deploymentOf } from '../../membership/pod-names';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { checkPlacesNamespaces } from '../kinds';
import { warnIfLeaderless } from '../leader';
import type { RingWithStatus } from '../survey';
import { note, printable } from '../terminal';

export interface ShardOptions {
  readonly ring?: string;
  readonly dryRun?: boolean;
}

export interface FoundShard {
  readonly ring: RingWithStatus;
  readonly membership: Membership;
  readonly lease: ObservedLease;
}

export const withShardOptions = (command: Command): Command =>
  command
    .argument('<shard>')
    .option('--ring <name>', 'the ring, if several have a shard of this name')
    .option('--dry-run', 'show what it would do, and change nothing');

export const dryRunSuffix = (dryRun: boolean | undefined): string => (dryRun ? ' (dry run)' : '');

export const cordon = (): Definition => [
  withShardOptions(new Command('cordon'))
    .description('give a shard no more namespaces, but for those that no other shard can take; it keeps what it has')
    .action((shard: string, { ring: wanted, dryRun }: ShardOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const found = await findShard(cluster, shard, wanted);
        const { ring, membership, lease } = found;
        if (!dryRun) await setCordon(cluster, lease, 'Cordoned');
        if (lease.cordon === 'Draining') note(`This ends the drain of ${shard}.`);
        if (membership.ready.every((other) => other === shard || membership.cordons.has(other))) {
          note(`warning: ring ${ring.name} has no other ready shard, so new namespaces still go to a cordoned one`);
        }
        if (deploymentOf(shard)) note(`The cordon ends with pod ${shard}: its replacement has another name.`);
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
    .action((shard: string, { ring: wanted, dryRun }: ShardOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const { ring, lease } = await findShard(cluster, shard, wanted);
        if (!dryRun) await setCordon(cluster, lease, undefined);
        print(command, { ring: ring.name, shard, cordoned: false, dryRun }, () => [
          printable(`shard/${shard} ${lease.cordon ? '' : 'already '}uncordoned${dryRunSuffix(dryRun)}`),
        ]);
      }),
    ),
  'shardctl uncordon paas-controller-2',
];

export async function findShard(cluster: Cluster, shard: string, wanted: string | undefined): Promise<FoundShard> {
  const lookIn = async (ring: RingWithStatus) => ({ ring, membership: (await cluster.shardsOf(ring)).membership });
  const all = await Promise.all((await cluster.rings(wanted)).map(lookIn));
  const matches = all.flatMap((one) => {
    const lease = one.membership.leaseOf(shard);
    return lease ? { ...one, lease } : [];
  });
  const [found, another] = matches;
  if (!found) {
    const known = listSome(all.flatMap(({ membership }) => membership.leases.map(({ name }) => name)));
    throw new Error(`there is no shard ${quote(shard)}: ${known ? `name one of ${known}` : 'start the controller'}`);
  }
  if (another) {
    const rings = matches.map(({ ring }) => ring.name).join(', ');
    throw new Error(`several rings have a shard ${shard}: choose one of ${rings} with --ring`);
  }
  checkPlacesNamespaces(found.ring, 'cordons');
  return found;
}

/** On the Lease, which no GitOps tool manages, and which goes when the shard has gone for good. */
export async function setCordon({ client }: Cluster, lease: ObservedLease, state: Cordon | undefined): Promise<void> {
  const annotations = { [CORDON_ANNOTATION]: state ? CORDON_VALUES[state] : null };
  await client.patch(leases, lease, { metadata: { annotations } });
}
