import { Command } from 'commander';
import { PAUSED_ANNOTATION, recordOf } from '../../api/labels';
import { RING_RESOURCE } from '../../api/ring/schema';
import type { Cluster } from '../cluster';
import { type Definition, print, withCluster } from '../command';
import { type WaitOptions, follow, withWaitOptions } from '../follow';
import { checkIsSteered } from '../kinds';
import { warnIfLeaderless } from '../leader';
import { counted } from '../terminal';
import { dryRunSuffix } from './cordon';

interface Options extends WaitOptions {
  readonly dryRun?: boolean;
}

export const pause = (): Definition => [
  commandFor(true, 'the handovers under way have ended').description(
    'stop moving namespaces off live shards; failovers and new namespaces go on',
  ),
  'shardctl pause paas-controller',
];

export const resume = (): Definition => [
  commandFor(false, 'the sharder has seen it').description('let a paused ring move namespaces again'),
  'shardctl resume paas-controller',
];

function commandFor(paused: boolean, until: string): Command {
  return withWaitOptions(new Command(paused ? 'pause' : 'resume'), until)
    .argument('[ring]', 'needed if there are several')
    .option('--dry-run', 'show what it would do, and change nothing')
    .action((wanted: string | undefined, { dryRun, wait, timeout }: Options, command: Command) =>
      withCluster(command, async (cluster) => {
        const ring = await cluster.ring(wanted, 'as the argument');
        const { name } = ring;
        if (paused) checkIsSteered(ring, 'pauses');
        const isAlready = paused === (ring.pausedSince !== undefined);
        // An annotation that no manifest has is left alone by kubectl apply, Argo CD and Flux.
        const annotations = { [PAUSED_ANNOTATION]: paused ? new Date().toISOString().replace(/\.\d+/, '') : null };
        if (!dryRun && !isAlready) await cluster.client.patch(RING_RESOURCE, { name }, { metadata: { annotations } });
        const isHeeded = !(await warnIfLeaderless(cluster, ring));
        if (wait && !dryRun && isHeeded) {
          const whenLate = (step: string) =>
            `still ${step}: the annotation stays as you set it; see shardctl status ${name}`;
          await follow(name, timeout, () => nextStep(cluster, name, paused), whenLate);
        }
        print(command, { ring: name, paused, dryRun }, () => [
          `controllerring/${name} ${isAlready ? 'already ' : ''}${paused ? 'paused' : 'resumed'}${dryRunSuffix(dryRun)}`,
        ]);
      }),
    );
}

async function nextStep(cluster: Cluster, name: string, paused: boolean): Promise<string | undefined> {
  const { status, kind } = await cluster.ring(name);
  const allowed = status?.conditions?.find(({ type }) => type === 'HandoversAllowed');
  if (allowed?.status !== (paused ? 'False' : 'True')) return 'waiting for the sharder to see it';
  if (!paused) return undefined;
  if (kind.hasMap) return status?.round?.state === 'Restarting' ? 'waiting for the round under way to end' : undefined;
  const inTransit = (await cluster.namespaces()).filter((namespace) => recordOf(name, namespace).draining);
  return inTransit.length > 0 ? `waiting for ${counted(inTransit.length, 'handover')} to end` : undefined;
}
