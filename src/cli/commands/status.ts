import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { quote } from '../../api/validation';
import { hasCode } from '../../kube/errors';
import { memberPods, podsOf } from '../checks/pods';
import type { Cluster } from '../cluster';
import { type Definition, format, globalsOf, print, withCluster } from '../command';
import { explainError } from '../errors';
import { type Leadership, leadershipIn } from '../leader';
import type { RingWithStatus } from '../ring';
import { readShares } from '../sidecar/read';
import { summarizeSidecars } from '../sidecar/summary';
import { type Summary, type Surroundings, summarize } from '../status/summary';
import { describeRing } from '../status/text';
import { note } from '../terminal';

interface Options {
  readonly watch?: boolean;
  readonly namespaces?: boolean;
  readonly shard?: string;
}

const WATCH_PAUSE_MS = 1000;
/** Each refresh lists the whole ring, so a large one is refreshed less often. */
const REST_PER_WORK = 5;
const CLEAR_SCREEN = '\u001b[2J\u001b[H';

export const status = (): Definition => [
  new Command('status')
    .description("show each shard's state and load, the moves under way, and what is stuck")
    .argument('[ring]', 'one ring, in place of all')
    .option('-w, --watch', 'keep showing it as it changes')
    .option('--namespaces', "list every shard's namespaces or roots")
    .option('--shard <name>', "list this shard's namespaces or roots")
    .action((ring: string | undefined, options: Options, command: Command) =>
      withCluster(command, async (cluster) => {
        const lookAgain = () => look(cluster, ring, options);
        if (options.watch) await keepShowing(lookAgain, command);
        else print(command, await lookAgain(), describeAll);
      }),
    ),
  'shardctl status',
  'shardctl status paas-controller --watch',
  'shardctl status --shard paas-controller-2',
  "shardctl status -o json | jq '.rings[].shards'",
];

async function look(cluster: Cluster, name: string | undefined, { namespaces = false, shard: wanted }: Options) {
  const leaderships = new Map<string, Leadership | undefined>();
  const rings: Summary[] = [];
  for (const ring of await cluster.rings(name)) {
    const { sharderNamespace: home } = ring;
    if (!leaderships.has(home)) leaderships.set(home, await leadershipIn(cluster, home));
    const isListed = (shard: string) => namespaces || shard === wanted;
    rings.push(await summaryOf(cluster, ring, { leadership: leaderships.get(home), isListed }));
  }
  if (wanted !== undefined && !rings.some(({ shards }) => shards.some((shard) => shard.name === wanted))) {
    throw new Error(`there is no shard ${quote(wanted)}: see shardctl status`);
  }
  return { rings };
}

async function summaryOf(cluster: Cluster, ring: RingWithStatus, surroundings: Surroundings): Promise<Summary> {
  const unlessForbidden = (error: unknown) => {
    if (hasCode(error, 403)) return undefined;
    throw error;
  };
  if (ring.kind.hasMap) {
    const [shares, pods] = await Promise.all([
      readShares(cluster, ring),
      memberPods(cluster, ring).catch(unlessForbidden),
    ]);
    const census = await cluster.countObjects(shares.census(await cluster.placedBy(ring)));
    return summarizeSidecars(shares, census, { ...surroundings, pods });
  }
  const survey = await cluster.survey(ring);
  const pods = await podsOf(cluster, ring, survey.membership).catch(unlessForbidden);
  return summarize(survey, { ...surroundings, pods: pods?.absent });
}

const describeAll = ({ rings }: { rings: Summary[] }) => rings.flatMap((ring) => ['', ...describeRing(ring)]).slice(1);

async function keepShowing(lookAgain: () => Promise<{ rings: Summary[] }>, command: Command): Promise<never> {
  const { output } = globalsOf(command);
  const separator = { json: '', yaml: '---\n', text: process.stdout.isTTY ? CLEAR_SCREEN : '\n' }[output ?? 'text'];
  for (let shown = ''; ;) {
    const startedAt = performance.now();
    try {
      const text = format(command, await lookAgain(), describeAll);
      if (text !== shown) process.stdout.write((shown || separator === CLEAR_SCREEN ? separator : '') + text);
      shown = text;
    } catch (error) {
      if (!shown) throw error;
      note(`warning: ${explainError(error)}`);
    }
    await sleep(Math.max(WATCH_PAUSE_MS, REST_PER_WORK * (performance.now() - startedAt)));
  }
}
