import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { recordOf, shardLabel } from '../../api/labels';
import { listSome } from '../../api/validation';
import { loadHash } from '../../placement/hash-ring';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { drainStep, plannedDrain } from '../drain-progress';
import { type WaitOptions, follow, withWaitOptions } from '../follow';
import { unitOf } from '../kinds';
import { warnIfLeaderless, whyLeaderless } from '../leader';
import type { RingWithStatus } from '../ring';
import { type Shard, findShard, setCordon } from '../shards';
import { readShares } from '../sidecar/read';
import { checkHasReceiver, emptyingStep } from '../sidecar/steering';
import { amount, counted, note, printable, table } from '../terminal';
import { type ShardOptions, dryRunSuffix, withShardOptions } from './cordon';

/** The ring names only a few stuck namespaces. Once it names any, the others get this long to show progress. */
const STALLED_MS = 15_000;
/** How long the sharder gets to call a drain off. */
const CALL_OFF_MS = 5000;

export const drain = (): Definition => [
  withWaitOptions(withShardOptions(new Command('drain')), 'the shard is empty')
    .description('cordon a shard and move all its namespaces away, pinned ones too; it stays empty until uncordon')
    .action((called: string, { dryRun, wait, timeout, ...options }: ShardOptions & WaitOptions, command: Command) =>
      withCluster(command, async (cluster) => {
        const found = await findShard(cluster, called, options.ring);
        const { ring, name: shard } = found;
        checkNotPaused(ring);
        const moves = await (ring.kind.hasMap ? shareOf : plannedMoves)(cluster, found, dryRun);
        const names = moves.map(({ namespace }) => namespace);
        const pinned = moves.flatMap(({ namespace, isPinnedHere }) => (isPinnedHere ? namespace : []));
        if (pinned.length > 0)
          note(`These are pinned to ${shard}, and return if it is uncordoned: ${listSome(pinned)}.`);

        if (!dryRun && found.cordon === 'Draining') await endStuckAttempt(cluster, found, names, timeout);
        if (!dryRun) await setCordon(cluster, found, 'Draining');
        if (dryRun || !wait) {
          await warnIfLeaderless(cluster, ring);
        } else {
          const nextStep = (ring.kind.hasMap ? roundSteps : handoverSteps)(cluster, found, new Set(names));
          const advice = `it goes on trying until shardctl uncordon ${shard}`;
          await follow(shard, timeout, nextStep, (step) => `${shard} was not empty in time (${step}): ${advice}`);
        }
        const planned = dryRun ? moves.map(({ namespace, to, weight }) => ({ namespace, to, weight })) : undefined;
        const rows = (planned ?? []).map(({ namespace, to = '-', weight }) => [
          printable(namespace),
          printable(to),
          amount(weight),
        ]);
        print(command, { ring: ring.name, shard, namespaces: names, moves: planned, dryRun }, () => [
          ...(rows.length > 0 ? table([[unitOf(ring.kind).toUpperCase(), 'TO', 'WEIGHT'], ...rows]) : []),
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

async function plannedMoves(cluster: Cluster, { ring, name }: Shard, withWeights = false) {
  const survey = await (withWeights ? cluster.survey(ring) : cluster.surveyNamespaces(ring));
  return plannedDrain(survey, name, await loadHash());
}

/** What would move in a sidecar ring. The sharder chooses the receivers when the round begins. */
async function shareOf(cluster: Cluster, { ring, name }: Shard, withWeights = false) {
  const shares = await readShares(cluster, ring);
  const member = shares.member(name);
  if (member) checkHasReceiver(ring, member);
  if (member?.buckets || member?.namespaces) {
    note(`To empty ${name}, the sharder restarts its pod, and those of the shards that get its share.`);
  }
  const census = shares.census(await cluster.placedBy(ring));
  if (withWeights) await cluster.countObjects(census);
  const heedsPins = ring.sharding.placement === 'Balanced';
  return [...census.namespaces.values()]
    .filter(({ shard }) => shard === name)
    .map(({ name: namespace, weight, pin }) => ({
      namespace,
      to: undefined,
      weight,
      isPinnedHere: heedsPins && pin === name,
    }));
}

/** The steps of a drain in a sidecar ring, until the receivers serve what has moved. */
function roundSteps(cluster: Cluster, { ring: first, name }: Shard, moving: ReadonlySet<string>) {
  return async () => {
    const ring = await cluster.ring(first.name);
    const step = emptyingStep(ring, name);
    if (step === undefined) {
      const [shares, all] = await Promise.all([readShares(cluster, ring), cluster.placedBy(ring)]);
      return all.flatMap((namespace) => (moving.has(namespace.name) && shares.whyUnserved(namespace)) || [])[0];
    }
    if (ring.status?.round?.state !== 'Restarting') checkNotPaused(ring);
    const absence = await whyLeaderless(cluster, ring);
    return absence ? `${step} ${absence}` : step;
  };
}

/**
 * The sharder would retry a stuck namespace only after minutes. A user who drains again has probably fixed the cause.
 */
async function endStuckAttempt(
  cluster: Cluster,
  shard: Shard,
  left: readonly string[],
  timeoutMs: number,
): Promise<void> {
  const { ring } = shard;
  if (drainStep(ring, left).stuck.length === 0) return;
  await setCordon(cluster, shard, 'Cordoned');
  const deadline = performance.now() + Math.min(timeoutMs, CALL_OFF_MS);
  while (drainStep(await cluster.ring(ring.name), left).stuck.length > 0 && performance.now() < deadline)
    await sleep(200);
}

/** The steps of a drain in a label ring. */
function handoverSteps(cluster: Cluster, { ring: first, name: shard }: Shard, moving: Set<string>) {
  let [fewest, progressAt] = [Infinity, performance.now()];
  return async () => {
    const ring = await cluster.ring(first.name);
    const left = (await cluster.namespaces()).flatMap((one) =>
      recordOf(ring.name, one).shard === shard ? one.name : [],
    );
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
}

/** The Namespaces name their new shards a moment before those have everything in them. */
async function arrivalStep(cluster: Cluster, ring: RingWithStatus, drained: string, moved: ReadonlySet<string>) {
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
