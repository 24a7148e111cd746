/** A ring's summary, for people. */
import { listSome, quote } from '../../api/validation';
import { describeRefusal } from '../sidecar/refusals';
import { describeState } from '../sidecar/shares';
import { describeRound } from '../sidecar/steering';
import { amount, bar, counted, paint, printable, table } from '../terminal';
import type { ShardSummary, Summary } from './summary';

const MOST_SHOWN = 10;

export const describeRing = (ring: Summary): string[] => [
  headline(ring),
  ...shardTable(ring),
  ...poolTable(ring),
  ...namespaceTable(ring),
  ...details(ring),
];

const hasRoots = ({ sidecar, key }: Summary): boolean => sidecar !== undefined && key === 'Object';
const unitOf = (ring: Summary): string => (hasRoots(ring) ? 'Root' : 'Namespace');
const isLeaderless = ({ leader }: Summary): boolean => leader?.isLeading === false;

function headline(ring: Summary): string {
  const { imbalance, pausedSince, placement, sidecar } = ring;
  const readiness = ring.ready ? paint('green', 'Ready') : paint('red', isLeaderless(ring) ? 'no leader' : 'not Ready');
  const placed = placement ? `${placement} by ${ring.key.toLowerCase()}` : 'hashed by object';
  const parts = [
    readiness,
    pausedSince !== undefined && paint('yellow', `paused since ${pausedSince}`),
    sidecar?.observe ? 'observing' : `${sidecar ? 'sidecars, ' : ''}${placed}`,
    ring.weightBy === 'Load' && 'weighed by load',
    imbalance !== undefined && `busiest shard at ${imbalance.toFixed(2)} of the optimum`,
  ];
  return `${paint('bold', ring.name)}: ${parts.filter(Boolean).join(', ')}`;
}

const GOOD_STATES = ['ready', 'AtWork'];
const PASSING_STATES = ['expired', 'uncertain', 'Starting', 'Restarting', 'WaitingForLeader'];

function stateCell(ring: Summary, { state, cordon, namespaces, buckets }: ShardSummary): string {
  const isUnsure = cordon !== undefined || PASSING_STATES.includes(state) || isLeaderless(ring);
  const colour = isUnsure ? 'yellow' : GOOD_STATES.includes(state) ? 'green' : 'red';
  const mark = cordon === 'Draining' && namespaces === 0 && !buckets ? 'drained' : cordon?.toLowerCase();
  return paint(colour, mark ? `${state},${mark}` : state);
}

function shardTable(ring: Summary): string[] {
  const { shards, sidecar } = ring;
  if (shards.length === 0) return [];
  const most = Math.max(...shards.map(({ load }) => load));
  const [hasMap, hasLoad] = [sidecar?.observe === false, !sidecar?.observe];
  const columns: [isShown: boolean, heading: string, cell: (shard: ShardSummary) => string][] = [
    [true, 'SHARD', ({ name }) => printable(name)],
    // Only a leader judges the shards.
    [true, isLeaderless(ring) ? 'LAST STATE' : 'STATE', (shard) => stateCell(ring, shard)],
    [hasMap, 'POD', ({ pod = '-' }) => printable(pod)],
    [shards.some(({ follower }) => follower), 'FOLLOWER', ({ follower = '-' }) => printable(follower)],
    [hasLoad && ring.pools !== undefined, 'POOL', ({ pool = '' }) => printable(pool)],
    [hasMap, 'BUCKETS', ({ buckets }) => String(buckets)],
    [hasLoad && !hasRoots(ring), 'NAMESPACES', ({ namespaces }) => String(namespaces ?? '-')],
    [hasLoad, hasRoots(ring) ? 'ROOTS' : 'LOAD', ({ load }) => amount(load)],
    [hasLoad, '', ({ load }) => bar(load, most)],
  ];
  const shown = columns.filter(([isShown]) => isShown);
  return table([shown.map(([, heading]) => heading), ...shards.map((shard) => shown.map(([, , cell]) => cell(shard)))]);
}

export function poolTable({ pools }: Pick<Summary, 'pools'>): string[] {
  const rows = (pools ?? []).map(({ name, readyShards, namespaces, load, unserved, isFallingBack }) => [
    ...[name, String(readyShards), String(namespaces), amount(load)],
    unserved > 0
      ? paint('red', `${unserved} without a shard`)
      : isFallingBack
        ? paint('yellow', 'on the default pool')
        : '',
  ]);
  return rows.length > 0 ? ['', ...table([['POOL', 'READY SHARDS', 'NAMESPACES', 'LOAD'], ...rows])] : [];
}

function namespaceTable(ring: Summary): string[] {
  const rows = ring.shards.flatMap(({ name: shard, serves = [] }) =>
    serves.map(({ name, weight, pin }) => [
      printable(name),
      printable(shard),
      amount(weight),
      pin === shard ? 'pinned' : '',
    ]),
  );
  return rows.length > 0 ? ['', ...table([[unitOf(ring).toUpperCase(), 'SHARD', 'WEIGHT'], ...rows])] : [];
}

function some(lines: readonly string[], noun: string, rest: string): string[] {
  const more = lines.length - MOST_SHOWN;
  return [
    ...lines.slice(0, MOST_SHOWN).map(printable),
    ...(more > 0 ? [`${counted(more, `more ${noun}`)} ${rest}.`] : []),
  ];
}

function details(ring: Summary): string[] {
  const { shards, round, oversized, strays = 0, refused = [], podsWithoutShard = [] } = ring;
  const moves = ring.moves.map(({ namespace, shard, phase }) => {
    const doing = { leaving: `is leaving ${shard}`, arriving: `is arriving on ${shard}`, homeless: 'needs a shard' };
    return `${unitOf(ring)} ${namespace} ${doing[phase]}.`;
  });
  const pods = podsWithoutShard.map(({ pod, why }) => `Pod ${pod} is not a shard: ${why}.`);
  const pins = ring.lapsedPins.map(
    ({ namespace, pin }) =>
      `The pin of ${namespace} has lapsed: there is no shard ${quote(pin)}. Pin it again, or unpin it.`,
  );
  const causes = shards.map((shard) => shard.message && describeState(shard));
  return [
    ...[...causes, round && describeRound(round, ring.key)].flatMap((line) => (line ? printable(line) : [])),
    ...some(pods, 'pod', 'without a Lease'),
    ...some(moves, unitOf(ring).toLowerCase(), 'on the move'),
    ...some(pins, 'pin', 'lapsed'),
    ...(strays > 0 ? [`Without the right shard: ${counted(strays, 'object')}.`] : []),
    ...(oversized.length > 0 ? [`Oversized: ${listSome(oversized)}.`] : []),
    ...refused.map((refusal) =>
      refusal.lasting ? paint('red', describeRefusal(refusal)) : printable(describeRefusal(refusal)),
    ),
    ...(ring.sidecar?.observe
      ? [`Nothing is placed or refused. For the ring's props, run shardctl suggest ${ring.name}.`]
      : []),
    ...ring.problems.map(
      ({ reason, message }) =>
        `${paint(reason === 'Moving' || reason === 'Paused' ? 'yellow' : 'red', reason)}: ${printable(message)}`,
    ),
  ];
}
