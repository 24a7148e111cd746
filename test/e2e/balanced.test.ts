import { Duration } from 'cdk8s';
import { pinAnnotation, weightAnnotation } from '../../src/api/labels';
import { SHARDER_METRICS, SHARD_METRICS } from '../../src/api/metrics';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { HashRing, loadHash } from '../../src/placement/hash-ring';
import { namespaces } from '../../src/kube/resource';
import { namespaceOverlaps, unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import { MONITORED_LABEL_RING_METRICS, isOfSidecarRing } from '../constructs/monitoring/monitored-metrics';
import { eventually } from '../support/eventually';
import * as paas from '../support/paas';
import { allReconciles } from '../support/records';
import { SHARD_NAMESPACE, deploy, leader, restart } from '../support/stack';
import { scrape } from './support/scrape';
import { cluster, onCluster } from './support/suite';

const FOUR = paas.numbered('first', 4);
const SMALL = paas.numbered('small', 26);
const ALL = [...FOUR, ...SMALL];

const annotate = (name: string, annotations: object) =>
  cluster.client.patch(namespaces, { name }, { metadata: { annotations } });
const setSharding = (sharding: object) =>
  cluster.client.patch(RING_RESOURCE, { name: paas.RING }, { spec: { sharding } });

onCluster('Balanced placement', () => {
  let history: Change[];
  const movesSince = (from: number) =>
    history
      .slice(from)
      .filter(({ kind, shard, previous }) => kind === 'Namespace' && previous && previous.shard !== shard);

  beforeAll(async () => {
    await deploy(cluster, { ring: { groupByLabel: 'tenant', settleTime: Duration.seconds(1) } });
    history = await recordHistory(cluster);
  });

  afterEach(() => {
    expect(namespaceOverlaps(allReconciles(cluster))).toEqual([]);
    expect(unsafeMoves(history, ['App', 'Secret'])).toEqual([]);
  });

  test('4 namespaces with work leave none of 3 shards idle, from the start', async () => {
    await paas.converged(cluster, ['default']);
    for (const name of FOUR) {
      await paas.createNamespaces(cluster, [name]);
      await paas.createApps(cluster, [name]);
      await paas.chainsAtRest(cluster, [name]);
    }
    const firstHomes = movesSince(0).filter(({ name, previous }) => FOUR.includes(name) && !previous!.shard);
    expect(new Set(firstHomes.map(({ shard }) => shard)).size).toBe(3);
    expect(new Set(Object.values(await paas.converged(cluster, FOUR))).size).toBe(3);
  });

  test('a rolling update moves each namespace once, and drains nothing', async () => {
    await paas.createNamespaces(cluster, SMALL);
    await paas.createApps(cluster, SMALL);
    await paas.chainsAtRest(cluster, ALL);
    await paas.converged(cluster, ALL);
    await setSharding({ settleSeconds: 15 });
    await paas.converged(cluster, ALL);

    const from = history.length;
    const old = cluster.pods(SHARD_NAMESPACE);
    await restart(cluster);
    await Promise.all(old.map(({ ended }) => ended));
    await paas.converged(cluster, ALL);
    expect(
      movesSince(from)
        .map(({ name }) => name)
        .filter((name) => ALL.includes(name))
        .sort(),
    ).toEqual(ALL.toSorted());
    expect(history.slice(from).filter(({ draining }) => draining)).toEqual([]);
    await setSharding({ settleSeconds: 1 });
  });

  test('a pin to an absent shard and a weight that is no number are ignored, with Events', async () => {
    const from = history.length;
    await annotate('small-0', { [pinAnnotation(paas.RING)]: 'nobody' });
    await annotate('small-1', { [weightAnnotation(paas.RING)]: 'heavy' });
    expect(await paas.warningEvents(cluster, 'PinIgnored')).toEqual([expect.stringMatching(/small-0.*"nobody"/)]);
    expect(await paas.warningEvents(cluster, 'WeightIgnored')).toEqual([expect.stringMatching(/small-1.*"heavy"/)]);
    await paas.converged(cluster, ALL);
    expect(movesSince(from)).toEqual([]);
  });

  test('one huge namespace gets a shard to itself and is reported, and the small ones go elsewhere', async () => {
    await paas.createNamespaces(cluster, ['huge']);
    await paas.createApps(cluster, ['huge'], paas.numbered('app', 50));
    await eventually(async () => {
      const { huge, ...small } = await paas.placements(cluster, ['huge', ...ALL]);
      expect(Object.values(small)).not.toContain(huge);
    });
    expect(await paas.warningEvents(cluster, 'NamespaceOversized')).toEqual([
      expect.stringContaining('Namespace huge '),
    ]);
    expect(await scrape(await leader(cluster))).toMatch(/^controller_sharding_oversized_namespaces\{.*\} 1$/m);
  });

  test('namespaces with the same value of the label gather on one shard', async () => {
    const homes = await paas.converged(cluster, SMALL);
    const pair = ['small-2', SMALL.findLast((name) => homes[name] !== homes['small-2'])!];
    await cluster.kubectl(['label', 'namespace', ...pair, 'tenant=acme']);
    await eventually(async () => expect(new Set(Object.values(await paas.placements(cluster, pair))).size).toBe(1));
  });

  test('a live ring switches to Hash, and back', async () => {
    await setSharding({ placement: 'Hash' });
    const ring = new HashRing(await paas.readyShards(cluster), await loadHash());
    const hashed = Object.fromEntries(ALL.map((name) => [name, ring.shardFor(name)]));
    await eventually(async () => expect(await paas.chainsAtRest(cluster, ALL)).toEqual(hashed));

    await setSharding({ placement: 'Balanced' });
    await eventually(async () => {
      const { huge, ...small } = await paas.chainsAtRest(cluster, ['huge', ...ALL]);
      expect(Object.values(small)).not.toContain(huge);
    });
  });

  test('every metric, and all that a rule or panel names, is served; none names a namespace of the ring, and the counters agree with the labels', async () => {
    const pods = [await leader(cluster), ...cluster.pods('sharding-system'), ...cluster.pods(SHARD_NAMESPACE)];
    await paas.converged(cluster, ALL);
    const texts = await Promise.all(pods.map(scrape));
    const served = new Set(texts.join('').match(/^controller_sharding_\w+/gm));
    const specs = [...Object.values(SHARDER_METRICS), ...Object.values(SHARD_METRICS)].filter(
      ({ name }) => !isOfSidecarRing(name),
    );
    const expected = specs.map(({ name, type }) => (type === 'histogram' ? `${name}_bucket` : name));
    const missing = new Set([...expected, ...MONITORED_LABEL_RING_METRICS].filter((name) => !served.has(name)));
    // These have a value only beside a bad neighbour, or in a ring with pools or cordons.
    const { blocked, cordoned, shardPool, poolShards, poolNamespaces, poolLoad } = SHARDER_METRICS;
    expect(missing).toEqual(
      new Set([blocked, cordoned, shardPool, poolShards, poolNamespaces, poolLoad].map(({ name }) => name)),
    );
    expect(texts.join('')).not.toMatch(/small-\d|huge/);

    const drains = history.filter(({ kind, draining, previous }) => kind === 'App' && draining && !previous?.draining);
    expect(texts[0]).toMatch(
      new RegExp(`^controller_sharding_drains_total\\{.*resource="apps"\\} ${drains.length}$`, 'm'),
    );
  });
});
