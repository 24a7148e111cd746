import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { loadsOf } from '../../placement/loads';
import { listSome } from '../../api/validation';
import type { Cluster } from '../cluster';
import { type Definition, format, globalsOf, print, withCluster } from '../command';
import { explainError } from '../errors';
import type { Survey } from '../survey';
import { amount, bar, counted, note, paint, printable, table } from '../terminal';

const WATCH_PAUSE_MS = 1000;
/** Each refresh lists the whole ring, so a large one is refreshed less often. */
const REST_PER_WORK = 5;
const MOVES_SHOWN = 10;
const CLEAR_SCREEN = '\u001b[2J\u001b[H';

export const status = (): Definition => [
  new Command('status')
    .description("show each shard's state and load, the moves under way, and what is stuck")
    .argument('[ring]', 'one ring, in place of all')
    .option('-w, --watch', 'keep showing it as it changes')
    .action((ring: string | undefined, { watch }: { watch?: boolean }, command: Command) =>
      withCluster(command, async (cluster) => {
        if (watch) await keepShowing(cluster, ring, command);
        else print(command, await look(cluster, ring), describeAll);
      }),
    ),
  'shardctl status',
  'shardctl status paas-controller --watch',
  "shardctl status -o json | jq '.rings[].shards'",
];

async function look(cluster: Cluster, name: string | undefined) {
  const rings = [];
  for (const ring of await cluster.rings(name)) rings.push(summarize(await cluster.survey(ring)));
  return { rings };
}

async function keepShowing(cluster: Cluster, ring: string | undefined, command: Command): Promise<never> {
  const { output } = globalsOf(command);
  const separator = { json: '', yaml: '---\n', text: process.stdout.isTTY ? CLEAR_SCREEN : '\n' }[output ?? 'text'];
  for (let shown = ''; ;) {
    const startedAt = performance.now();
    try {
      const text = format(command, await look(cluster, ring), describeAll);
      if (text !== shown) process.stdout.write((shown || separator === CLEAR_SCREEN ? separator : '') + text);
      shown = text;
    } catch (error) {
      if (!shown) throw error;
      note(`warning: ${explainError(error)}`);
    }
    await sleep(Math.max(WATCH_PAUSE_MS, REST_PER_WORK * (performance.now() - startedAt)));
  }
}

export function summarize(survey: Survey) {
  const { name, sharding, status: reported, generation } = survey.ring;
  const byNamespace = sharding.key === 'Namespace';
  const namespaces = byNamespace ? [...survey.namespaces.values()] : [];
  const { shards: loads, imbalance, oversized } = loadsOf(namespaces, survey.membership.ready);
  const leases = survey.membership.leases.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const states = new Map(leases.map(({ name, stateLabel = 'unknown' }) => [name, stateLabel]));
  const names = new Set([...states.keys(), ...(byNamespace ? loads : survey.held).keys()]);
  const isCurrent = reported?.observedGeneration === generation;
  const conditions = (isCurrent && reported?.conditions) || [];
  const unseen = { reason: 'NotObserved', message: 'No sharder has seen this spec: is one running?' };

  return {
    name,
    key: sharding.key,
    placement: byNamespace ? sharding.placement : undefined,
    ready: conditions.some(({ type, status }) => type === 'Ready' && status === 'True'),
    imbalance: byNamespace ? Math.round(imbalance * 1000) / 1000 : undefined,
    shards: [...names].map((shard) => ({
      name: shard,
      state: states.get(shard) ?? 'gone',
      namespaces: byNamespace ? (loads.get(shard)?.namespaces ?? 0) : undefined,
      load: (byNamespace ? loads.get(shard)?.load : survey.held.get(shard)) ?? 0,
    })),
    moves: namespaces
      .filter(
        ({ shard, draining, strays }) => draining || strays > 0 || !shard || !survey.membership.ready.includes(shard),
      )
      .map(({ name, shard, draining }) => {
        const isHome = shard !== undefined && survey.membership.ready.includes(shard);
        return { namespace: name, shard, phase: draining ? 'leaving' : isHome ? 'arriving' : 'homeless' } as const;
      }),
    strays: survey.strays,
    oversized,
    problems: (isCurrent ? conditions.filter(({ status }) => status === 'False') : [unseen]).map(
      ({ reason, message }) => ({ reason, message }),
    ),
  };
}

type Summary = ReturnType<typeof summarize>;

const describeAll = ({ rings }: { rings: Summary[] }) => rings.flatMap((ring) => ['', ...describeRing(ring)]).slice(1);

export function describeRing(ring: Summary): string[] {
  const { shards, moves, oversized, imbalance } = ring;
  const how = ring.placement ? `${ring.placement} by namespace` : 'hashed by object';
  const balance = imbalance === undefined ? '' : `, busiest shard at ${imbalance.toFixed(2)} of the optimum`;
  const most = Math.max(...shards.map(({ load }) => load));
  const rows = shards.map(({ name, state, namespaces, load }) => [
    printable(name),
    paint(state === 'ready' ? 'green' : state === 'expired' || state === 'uncertain' ? 'yellow' : 'red', state),
    String(namespaces ?? '-'),
    amount(load),
    bar(load, most),
  ]);
  const details = [
    ...moves.slice(0, MOVES_SHOWN).map(({ namespace, shard, phase }) => {
      const doing = { leaving: `is leaving ${shard}`, arriving: `is arriving on ${shard}`, homeless: 'needs a shard' };
      return printable(`Namespace ${namespace} ${doing[phase]}.`);
    }),
    ...(moves.length > MOVES_SHOWN ? [`${counted(moves.length - MOVES_SHOWN, 'more namespace')} on the move.`] : []),
    ...(ring.strays > 0 ? [`Without the right shard: ${counted(ring.strays, 'object')}.`] : []),
    ...(oversized.length > 0 ? [`More than a fair share: ${listSome(oversized)}.`] : []),
    ...ring.problems.map(
      ({ reason, message }) => `${paint(reason === 'Moving' ? 'yellow' : 'red', reason)}: ${printable(message)}`,
    ),
  ];
  return [
    `${paint('bold', ring.name)}: ${ring.ready ? paint('green', 'Ready') : paint('red', 'not Ready')}, ${how}${balance}`,
    ...(rows.length > 0 ? table([['SHARD', 'STATE', 'NAMESPACES', 'LOAD'], ...rows]) : []),
    ...details,
  ];
}
