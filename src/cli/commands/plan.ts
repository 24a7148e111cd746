import { Command } from 'commander';
import { type Hash, loadHash } from '../../placement/hash-ring';
import { DEFAULT_POOL } from '../../api/ring/pools';
import { poolOfShard } from '../../membership/pod-names';
import { poolStatesOf } from '../../placement/pool-states';
import type { Fleet } from '../../placement/pools';
import { listSome, quote } from '../../api/validation';
import type { Cluster } from '../cluster';
import { type Definition, globalsOf, print, shardCount, withCluster } from '../command';
import { readDump } from '../dump';
import { type Forecast, forecast } from '../forecast';
import { type Present, presentByLabels, presentByMap } from '../present';
import type { RingWithStatus } from '../ring';
import { readShares } from '../sidecar/read';
import { poolTable } from '../status/text';
import { amount, bar, counted, note, paint, printable, table } from '../terminal';

interface Options {
  readonly shards: number;
  readonly from?: number;
  readonly pool?: string;
  readonly filename?: string[];
}

export const plan = (): Definition => [
  new Command('plan')
    .description('show the balance and the moves that scaling would bring, Hash beside Balanced; it changes nothing')
    .argument('<ring>')
    .requiredOption('--shards <count>', 'how many shards there would be', shardCount)
    .option('--from <count>', 'start from a fresh placement on this many shards', shardCount)
    .option('--pool <name>', 'the pool that is scaled, in place of the default one')
    .option(
      '-f, --filename <file>',
      'read the output of kubectl get -o yaml or -o json, and no cluster; repeat it, or give - for standard input',
      (file, files: string[] | undefined) => [...(files ?? []), file],
    )
    .action(async (ring: string, options: Options, command: Command) => {
      const { filename } = options;
      const present = filename
        ? await readDump(filename, ring, globalsOf(command).sharderNamespace)
        : await withCluster(command, async (cluster) => readPresent(cluster, await cluster.ring(ring)));
      print(command, planFor(present, options, await loadHash()), describe);
    }),
  'shardctl plan paas-controller --shards 5',
  'kubectl get namespaces,apps,secrets -A -o json | shardctl plan paas-controller --from 3 --shards 5 -f -',
];

async function readPresent(cluster: Cluster, ring: RingWithStatus): Promise<Present> {
  const present = ring.kind.hasMap
    ? presentByMap(await readShares(cluster, ring), await cluster.placedBy(ring))
    : presentByLabels(await cluster.surveyNamespaces(ring));
  await cluster.countObjects(present.census);
  return present;
}

/** Each pool is balanced by itself, so one is planned at a time. */
function planFor(
  { census, ready, cordoned, units: unitsOf }: Present,
  { shards: to, from: stated, pool: wanted }: Options,
  hash: Hash,
) {
  const { ring } = census;
  const { placesNamespaces, placesRoots } = ring.kind;
  const pool = wanted === DEFAULT_POOL ? undefined : wanted;
  if (pool !== undefined && !ring.pools.some(({ name }) => name === pool)) {
    const known = ring.pools.map(({ name }) => name).join(', ');
    throw new Error(
      `ring ${ring.name} has no pool ${quote(pool)}: ${known ? `use one of ${known}` : 'leave --pool out'}`,
    );
  }
  const all = [...census.namespaces.values()].map((one) =>
    placesNamespaces || placesRoots ? one : { ...one, shard: undefined },
  );
  const poolOf = ({ pin, pool: own }: { pin?: string; pool?: string }) =>
    pin !== undefined && ready?.includes(pin) ? poolOfShard(ring.pools, pin) : own;
  const namespaces = all.filter((namespace) => poolOf(namespace) === pool);
  if (cordoned.length > 0) note(`This takes cordoned shards for uncordoned: ${listSome(cordoned)}.`);
  const recorded = [...new Set(namespaces.flatMap(({ shard }) => shard ?? []))].sort();
  const known = ready ?? recorded;
  const shards = known.filter((shard) => poolOfShard(ring.pools, shard) === pool);
  const from = stated ?? (recorded.length === 0 && shards.length > 0 ? shards.length : undefined);
  const fleet = {
    ready: known,
    live: known,
    healthOf: (shard: string) => (known.includes(shard) ? 'ready' : 'dead'),
    pools: ring.pools,
  } satisfies Fleet;
  // A dump may have no shards in it, which does not mean that the cluster has none.
  const pools = poolStatesOf(all, fleet).map((state) => (known.length > 0 ? state : { ...state, unserved: 0 }));
  const units = unitsOf?.().flatMap((unit) => (poolOf(unit) === pool ? { ...unit, pool: undefined } : []));
  const outsidePools = ring.members?.workloads?.find(({ name }) => !ring.pools.some((one) => one.name === name));
  const workload = pool ?? outsidePools?.name ?? ring.name;
  return {
    ring: ring.name,
    ...(placesRoots && { key: ring.sharding.key }),
    ...forecast({ workload, namespaces, shards, from, to, units }, hash),
    ...(ring.pools.length > 0 && { pool: pool ?? DEFAULT_POOL, pools }),
  };
}

function describe({
  ring,
  key,
  pool,
  pools,
  from,
  to,
  namespaces,
  weight,
  hash,
  balanced,
}: ReturnType<typeof planFor>): string[] {
  const both = (title: string, cell: (outcome: Forecast['hash']) => string) => [title, cell(hash), cell(balanced)];
  const unit = key ? 'root' : 'namespace';
  const most = Math.max(...[...hash.shards, ...balanced.shards].map(({ load }) => load));
  const loadOn = (index: number) => (outcome: Forecast['hash']) => {
    const { load = 0 } = outcome.shards[index] ?? {};
    return `${amount(load).padStart(amount(most).length)} ${bar(load, most)}`;
  };
  const scaling = from > 0 ? `from ${from} to ${counted(to, 'shard')}` : `on ${counted(to, 'shard')}`;
  return [
    `${paint('bold', ring)}${pool ? `, pool ${pool}` : ''}: ${counted(namespaces, unit)} of weight ${amount(weight)}, ${scaling}`,
    '',
    ...table([
      ['', 'HASH', 'BALANCED'],
      both('busiest / optimum', ({ imbalance }) => imbalance.toFixed(2)),
      both('idle shards', ({ idleShards }) => String(idleShards)),
      both(`${unit}s moved`, ({ moves }) => String(moves.length)),
      both(
        'weight moved',
        ({ movedWeight }) => `${amount(movedWeight)} (${Math.round((100 * movedWeight) / weight) || 0}%)`,
      ),
      ...(balanced.evictions ? [both('pod restarts', ({ restarts }) => String(restarts))] : []),
      [],
      ...hash.shards.map(({ name }, index) => both(printable(name), loadOn(index))),
    ]),
    '',
    ...(balanced.oversized.length > 0 ? [printable(`Oversized: ${listSome(balanced.oversized)}.`)] : []),
    "Hash depends on the shards' names, so with other names its figures will differ.",
    ...poolTable({ pools }),
  ];
}
