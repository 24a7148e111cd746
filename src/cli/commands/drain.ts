import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { shardLabel } from '../../api/labels';
import { listSome } from '../../api/validation';
import { namespaces } from '../../kube/resource';
import type { ObservedLease } from '../../membership/lease-state';
import { loadHash } from '../../placement/hash-ring';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { drainStep, plannedDrain } from '../drain-progress';
import { type WaitOptions, follow, withWaitOptions } from '../follow';
import { warnIfLeaderless, whyLeaderless } from '../leader';
import type { RingWithStatus } from '../survey';
import { amount, counted, note, printable, table } from '../terminal';
import { type ShardOptions, dryRunSuffix, findShard, setCordon, withShardOptions } from './cordon';

/** The ring names only a few stuck namespaces. Once it names any, the others get this long to show progress. */
const STALLED_MS = 15_000;
/** How long the sharder gets to call a drain off. */
const CALL_OFF_MS = 5000;

export const drain = (): Definition => [
  withWaitOptions(withShardOptions(new Command('drain')), 'the shard is empty')
    .description('cordon a shard and move all its namespaces away, pinned ones too; it stays empty until uncordon')
    .action((shard: string, { dryRun, wait, timeout, ...options }: ShardOptions & WaitOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const { ring, lease } = await findShard(cluster, shard, options.ring);
        checkNotPaused(ring);
        const survey = await (dryRun ? cluster.survey(ring) : cluster.surveyNamespaces(ring));
        const moves = plannedDrain(survey, shard, await loadHash());
        const names = moves.map(({ namespace }) => namespace);
        const pinned = moves.flatMap(({ namespace, isPinnedHere }) => (isPinnedHere ? namespace : []));
        if (pinned.length > 0)
          note(`These are pinned to ${shard}, and return if it is uncordoned: ${listSome(pinned)}.`);
        if (ring.kind.hasSidecars && moves.length > 0) note(`To empty it, the sharder evicts pod ${shard}.`);

        if (!dryRun && lease.cordon === 'Draining') await endStuckAttempt(cluster, ring, lease, names, timeout);
        if (!dryRun) await setCordon(cluster, lease, 'Draining');
        if (dryRun || !wait) await warnIfLeaderless(cluster, ring);
        else await followDrain(cluster, ring, shard, new Set(names), timeout);
        const planned = dryRun ? moves.map(({ namespace, to, weight }) => ({ namespace, to, weight })) : undefined;
        const rows = (planned ?? []).map(({ namespace, to = '-', weight }) => [
          namespace,
          printable(to),
          amount(weight),
        ]);
        print(command, { ring: ring.name, shard, namespaces: names, moves: planned, dryRun }, () => [
          ...(rows.length > 0 ? table([['NAMESPACE', 'TO', 'WEIGHT'], ...rows]) : []),
          printable(`shard/${shard} ${wait || dryRun ? 'drained' : 'is being drained'}${dryRunSuffix(dryRun)}`),
        ]);
      }),
    ),
  'shardctl drain paas-controller-2 --dry-run',
  'shardctl drain paas-controller-2 --timeout 10m',
];

function checkNotPaused({ name, pausedSince }: RingWithStatus): void {
  if (pausedSince === undefined) return;
  throw new Error(`ring ${name} is paused, so nothing leaves a live shard: run shardctl resume ${name}`);
}

/** The sharder would try a stuck namespace again only after minutes, and whoever asks again has mended the cause. */
async function endStuckAttempt(
  cluster: Cluster,
  ring: RingWithStatus,
  lease: ObservedLease,
  left: readonly string[],
  timeoutMs: number,
): Promise<void> {
  if (drainStep(ring, left).stuck.length === 0) return;
  await setCordon(cluster, lease, 'Cordoned');
  const deadline = performance.now() + Math.min(timeoutMs, CALL_OFF_MS);
  while (drainStep(await cluster.ring(ring.name), left).stuck.length > 0 && performance.now() < deadline)
    await sleep(200);
}

async function followDrain(
  cluster: Cluster,
  first: RingWithStatus,
  shard: string,
  moving: Set<string>,
  timeoutMs: number,
): Promise<void> {
  const advice = `it goes on trying until shardctl uncordon ${shard}`;
  let [fewest, progressAt] = [Infinity, performance.now()];
  const nextStep = async () => {
    const ring = await cluster.ring(first.name);
    const labelSelector = `${shardLabel(ring.name)}=${shard}`;
    const listed = await cluster.client.list(namespaces, { labelSelector, metadataOnly: true });
    const left = listed.map(({ metadata }) => metadata.name);
    if (left.length === 0) return arrivalStep(cluster, ring, shard, moving);
    for (const name of left) moving.add(name);
    if (left.length < fewest) [fewest, progressAt] = [left.length, performance.now()];

    checkNotPaused(ring);
    const { text, stuck } = drainStep(ring, left);
    if (stuck.length === left.length || (stuck.length > 0 && performance.now() - progressAt > STALLED_MS)) {
      throw new Error(`${shard} cannot be emptied: ${text} The sharder tries again until shardctl uncordon ${shard}`);
    }
    const absence = await whyLeaderless(cluster, ring);
    return absence ? `${text}. ${absence}` : text;
  };
  await follow(shard, timeoutMs, nextStep, (step) => `${shard} was not empty in time (${step}): ${advice}`);
}

/** The Namespaces name their new shards a moment before those have everything in them. */
async function arrivalStep(cluster: Cluster, ring: RingWithStatus, drained: string, moved: ReadonlySet<string>) {
  if (ring.kind.hasSidecars) {
    const { namespaces: all, membership, reports } = await cluster.surveyNamespaces(ring);
    const takers = new Set([...moved].flatMap((name) => all.get(name)?.shard ?? []));
    const given = (taker: string) => [...all.values()].filter(({ shard }) => shard === taker).length;
    const behind = membership.ready.filter(
      (one) => takers.has(one) && (reports.get(one)?.namespaces ?? 0) < given(one),
    );
    return behind.length > 0 ? `waiting for ${listSome(behind)} to serve them` : undefined;
  }
  let unlabelled = 0;
  for (const resource of await cluster.resourcesOf(ring)) {
    // A handover leaves objects without a label for a moment, and a failover with the old one.
    for (const labelSelector of [`${shardLabel(ring.name)}=${drained}`, `!${shardLabel(ring.name)}`]) {
      for await (const { items } of cluster.client.pages(resource, { labelSelector, metadataOnly: true })) {
        unlabelled += items.filter(({ metadata }) => moved.has(metadata.namespace ?? '')).length;
      }
    }
  }
  return unlabelled > 0 ? `${counted(unlabelled, 'object')} to label for their new shards` : undefined;
}
