/** Pools, cordons and pauses in a label ring, through the constructs and shardctl. */
import { Duration } from 'cdk8s';
import { PAUSED_ANNOTATION } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import { Code, type PoolOptions, ShardedController } from '../../src/index';
import { leases, namespaces } from '../../src/kube/resource';
import { namespaceOverlaps, unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import { eventually } from '../support/eventually';
import { applyFolder } from '../support/install';
import * as paas from '../support/paas';
import { allReconciles } from '../support/records';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import * as stack from '../support/stack';
import { setPools } from '../support/steering';
import { scrape } from './support/scrape';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 20);
const ALL = [...TEAMS, 'big'];
/** The default pool's name is a prefix of both. */
const [CANARY, BIG] = [`${paas.RING}-canary`, `${paas.RING}-big`];
const ONLY_BIG = { matchLabels: { 'kubernetes.io/metadata.name': 'big' } };

const run = buildShardctl(scratchFolder());
const shardctl = (...args: string[]) => run([...args, `--kubeconfig=${cluster.kubeconfig}`]);
const data = async (...args: string[]) => JSON.parse((await shardctl(...args, '-o', 'json')).stdout);

const atRest = () => paas.converged(cluster, ALL);
const on = (homes: Record<string, string>, prefix: string) => ALL.filter((name) => homes[name].startsWith(prefix));
const deletePod = (name: string) => cluster.kubectl(['delete', 'pod', `--namespace=${stack.SHARD_NAMESPACE}`, name]);

/** As a GitOps tool syncs. A pool of no replicas stays in the ring. */
async function sync(replicas: number, pools: Record<string, PoolOptions & { replicas?: number }> = {}) {
  const folder = stack.synthesize(cluster, {
    ring: { drainTimeout: Duration.seconds(3) },
    controller: { replicas },
    extend(chart, ring) {
      for (const [name, { replicas = 1, ...pool }] of Object.entries(pools)) {
        new ShardedController(chart, name, { ring, name, replicas, pool, ...stack.recordingController(cluster) });
      }
    },
  });
  await applyFolder(cluster, folder, '--server-side', '--force-conflicts');
  const shards = Object.values(pools).reduce((sum, { replicas = 1 }) => sum + replicas, replicas);
  await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(shards));
}

async function changeLeader(): Promise<void> {
  const old = await stack.leader(cluster);
  await cluster.kubectl(['delete', 'pod', `--namespace=${stack.SHARDER_NAMESPACE}`, old.name]);
  await eventually(async () => expect(await stack.leader(cluster)).not.toBe(old));
}

onCluster('steering a label ring', () => {
  let history: Change[];

  beforeAll(async () => {
    await sync(0);
    await paas.createNamespaces(cluster, ALL);
    await paas.createApps(cluster, ALL);
    history = await recordHistory(cluster);
    await paas.conditionBecomes(cluster, 'ShardsAvailable', 'NoShards');
  });

  afterEach(() => {
    expect(namespaceOverlaps(allReconciles(cluster))).toEqual([]);
    expect(unsafeMoves(history, ['App', 'Secret'])).toEqual([]);
  });

  test('shards that come up one after another all get their share at once, and nothing is handed over', async () => {
    for (const replicas of [1, 2, 3]) {
      await cluster.kubectl([
        'scale',
        `--namespace=${stack.SHARD_NAMESPACE}`,
        `deployment/${paas.RING}`,
        `--replicas=${replicas}`,
      ]);
    }
    await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(3));
    await paas.chainsAtRest(cluster, ALL);
    expect(new Set(Object.values(await atRest())).size).toBe(3);
    expect(history.filter(({ draining }) => draining)).toEqual([]);
    expect((await cluster.kubectl(['get', 'controllerring'])).stdout).toMatch(/CONVERGED\n.* 3 +3 +\S+ +True/);
  });

  describe('pools', () => {
    const big = { namespaceSelector: ONLY_BIG, fallback: false };
    let first: string[];

    test("a canary gets its percent, and none of a large tenant's own shards", async () => {
      await sync(2, { [CANARY]: { percent: 20 }, [BIG]: big });
      const homes = await eventually(async () => {
        const found = await atRest();
        expect(on(found, BIG)).toEqual(['big']);
        expect(on(found, CANARY).length).toBeGreaterThan(0);
        return found;
      });
      first = on(homes, CANARY);
      expect(first.length).toBeLessThan(10);
    });

    test('status, explain, plan and the metrics show them', async () => {
      expect((await shardctl('status')).stdout).toMatch(new RegExp(`^${BIG}-\\S+ +ready +${BIG} +1 `, 'm'));
      expect((await data('status')).rings[0].pools).toMatchObject([
        { name: '(default)', readyShards: 2 },
        { name: CANARY, readyShards: 1 },
        { name: BIG, readyShards: 1, namespaces: 1 },
      ]);
      expect((await shardctl('explain', first[0])).stdout).toContain(
        `pool ${CANARY}, which serves 20% of the namespaces`,
      );
      expect(await data('plan', paas.RING, '--pool', BIG, '--shards=2')).toMatchObject({
        pool: BIG,
        from: 1,
        namespaces: 1,
      });
      const metrics = await scrape(await stack.leader(cluster));
      for (const series of ['pool_namespaces', 'pool_ready_shards', 'pool_load', 'shard_pool']) {
        expect(metrics).toMatch(new RegExp(`${series}{controllerring="${paas.RING}",pool="${BIG}".*} [12]`));
      }
    });

    test('raising the percent only adds', async () => {
      await sync(2, { [CANARY]: { percent: 60 }, [BIG]: big });
      const more = on(await atRest(), CANARY);
      expect(more).toEqual(expect.arrayContaining(first));
      expect(more.length).toBeGreaterThan(first.length);
    });

    test('when its commit is reverted and its pods run on, they get nothing, also under a new leader', async () => {
      const reverted = stack.synthesize(cluster, {
        ring: { drainTimeout: Duration.seconds(3) },
        controller: { replicas: 2 },
      });
      await applyFolder(cluster, reverted, '--server-side', '--force-conflicts');
      expect((await paas.warningEvents(cluster, 'PoolRemoved')).join()).toContain(`${BIG}, ${CANARY}`);
      const isRemoved = (shard: string) => shard.startsWith(CANARY) || shard.startsWith(BIG);
      await eventually(async () => expect(Object.values(await atRest()).filter(isRemoved)).toEqual([]));

      await deletePod(cluster.pods(stack.SHARD_NAMESPACE).find(({ name }) => name.startsWith(CANARY))!.name);
      await changeLeader();
      await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(4));
      await paas.createNamespaces(cluster, paas.numbered('after-revert', 4));
      const homes = await paas.converged(cluster, [...ALL, ...paas.numbered('after-revert', 4)]);
      expect(Object.values(homes).filter(isRemoved)).toEqual([]);
    });

    test('when they are put back, they get their namespaces again', async () => {
      await sync(2, { [CANARY]: { percent: 60 }, [BIG]: big });
      await eventually(async () => {
        const homes = await atRest();
        expect(on(homes, BIG)).toEqual(['big']);
        expect(on(homes, CANARY)).toEqual(expect.arrayContaining(first));
      });
    });

    test('without a shard one falls back, and one that may not says what waits', async () => {
      await sync(2, { [CANARY]: { percent: 60, replicas: 0 }, [BIG]: { ...big, replicas: 0 } });
      await paas.chainsAtRest(cluster, TEAMS);
      expect(await paas.conditionBecomes(cluster, 'ShardsAvailable', 'PoolUnavailable')).toContain(
        `Pool ${BIG} has no`,
      );
      expect((await paas.warningEvents(cluster, 'PoolFallback')).join()).toContain(CANARY);
      expect((await shardctl('explain', 'app/web', '-n', 'big')).stdout).toContain(
        `is not being reconciled\nIts namespace belongs to pool ${BIG}, which has no ready shard`,
      );
    });

    test('one that selects nothing and two that overlap get an Event, and every namespace is served', async () => {
      const nothing = { namespaceSelector: { matchLabels: { no: 'such' } } };
      await setPools(cluster, paas.RING, [
        { name: 'idle', ...nothing },
        { name: 'one', namespaceSelector: ONLY_BIG },
        { name: 'two', namespaceSelector: {} },
      ]);
      expect((await paas.warningEvents(cluster, 'PoolEmpty')).join()).toContain('Pool idle has no namespace');
      expect((await paas.warningEvents(cluster, 'PoolsOverlap')).join()).toContain('Pools one and two both select big');
      await paas.chainsAtRest(cluster, ALL);
    });

    test('the API server refuses a percent out of range, and a pool that chooses nothing', async () => {
      await expect(setPools(cluster, paas.RING, [{ name: 'a', percent: 101 }])).rejects.toThrow('422');
      const patch = JSON.stringify({ spec: { pools: [{ name: 'a' }] } });
      await expect(
        cluster.kubectl(['patch', 'controllerring', paas.RING, '--type=merge', '-p', patch]),
      ).rejects.toThrow('say which namespaces it serves');
      await setPools(cluster, paas.RING, null);
    });
  });

  describe('cordon and drain', () => {
    let [sick, other] = ['', ''];

    test('a cordoned shard keeps what it has, and gets no new namespace', async () => {
      const before = await atRest();
      [sick, other] = await paas.readyShards(cluster);
      expect(await shardctl('cordon', sick, '--dry-run')).toMatchObject({
        stdout: `shard/${sick} cordoned (dry run)\n`,
      });
      expect((await shardctl('status')).stdout).not.toContain('cordoned');
      expect((await shardctl('cordon', sick)).code).toBe(0);
      const fresh = paas.numbered('fresh', 4);
      await paas.createNamespaces(cluster, fresh);
      expect(new Set(Object.values(await paas.converged(cluster, fresh)))).toEqual(new Set([other]));
      expect(await atRest()).toEqual(before);
      expect((await shardctl('status')).stdout).toMatch(new RegExp(`${sick} +ready,cordoned`));
      expect(await scrape(await stack.leader(cluster))).toContain(
        `shard_cordoned{controllerring="${paas.RING}",shard="${sick}"} 1`,
      );
      expect((await shardctl('pin', 'fresh-0', sick)).stderr).toContain(`run shardctl uncordon ${sick}`);
    });

    test('the last shard is not drained', async () => {
      const { code, stderr } = await shardctl('drain', other);
      expect([code, stderr]).toEqual([1, expect.stringContaining(`${other} is the last shard of ring ${paas.RING}`)]);
      expect((await data('status')).rings[0].shards.find(({ name }) => name === other).cordon).toBeUndefined();
    });

    test('a drain that is stuck moves the rest, and fails with the cause', async () => {
      const [namespace, ...rest] = on(await atRest(), sick);
      const { moves } = await data('drain', sick, '--dry-run');
      expect(moves).toEqual(expect.arrayContaining([{ namespace, to: other, weight: 2 }]));
      await paas.annotateApp(cluster, { namespace, name: 'web' }, { 'test/hang': 'yes' });
      const { code, stderr } = await shardctl('drain', sick);
      expect([code, stderr]).toEqual([1, expect.stringMatching(`cannot be emptied: .*drain of \\S+ ${namespace}/web`)]);
      const homes = await eventually(() => paas.placements(cluster, rest));
      expect(new Set(Object.values(homes))).toEqual(new Set([other]));
      await paas.annotateApp(cluster, { namespace, name: 'web' }, { 'test/hang': null });
    });

    test('a drain empties the shard, which stays so through a sync and a new leader, until it is uncordoned', async () => {
      expect(await shardctl('drain', sick)).toMatchObject({ code: 0, stdout: `shard/${sick} drained\n` });
      expect((await cluster.client.list(namespaces)).map((one) => paas.shardOf(one))).not.toContain(sick);
      await sync(2);
      await changeLeader();
      await paas.createNamespaces(cluster, ['later']);
      expect(await paas.converged(cluster, ['later'])).toEqual({ later: other });
      expect((await shardctl('status')).stdout).toMatch(new RegExp(`${sick} +ready,drained +0`));
      await shardctl('uncordon', sick);
      await eventually(async () => expect(on(await atRest(), sick).length).toBeGreaterThan(5));
    });
  });

  test('a pause outlasts a sync and a leader, holds handovers, and lets failovers and new namespaces go on', async () => {
    const before = await atRest();
    expect(await shardctl('pause', paas.RING)).toMatchObject({
      code: 0,
      stdout: `controllerring/${paas.RING} paused\n`,
    });
    const from = history.length;
    await sync(3);
    await changeLeader();
    await paas.createNamespaces(cluster, ['in-pause']);
    await eventually(() => paas.placements(cluster, ['in-pause']));
    expect(await paas.conditionBecomes(cluster, 'Converged', 'Paused')).toMatch(/^Namespaces to move: \d+/);
    await eventually(async () =>
      expect((await paas.conditionsOf(cluster)).Converged.message).toContain('Objects to assign'),
    );
    expect(await paas.placements(cluster, ALL)).toEqual(before);
    expect((await shardctl('status')).stdout).toMatch(/Ready, paused since 20\d\d-/);
    expect((await shardctl('drain', before.big)).stderr).toContain('is paused');

    await deletePod(before.big);
    await paas.chainsAtRest(cluster, ALL);
    expect(history.slice(from).filter(({ draining }) => draining)).toEqual([]);
    expect((await shardctl('resume')).code).toBe(0);
    await eventually(async () => expect(new Set(Object.values(await atRest())).size).toBe(3));
    expect((await cluster.client.get<any>(RING_RESOURCE, { name: paas.RING })).metadata.annotations).not.toHaveProperty(
      [PAUSED_ANNOTATION],
    );
  });

  describe('status', () => {
    test("lists a shard's namespaces, and names a pin that has lapsed", async () => {
      const { big: home } = await atRest();
      const { stderr } = await shardctl('pin', 'big');
      expect(stderr).toContain('the pin lapses with the next rollout');
      expect((await shardctl('status', '--shard', home)).stdout).toMatch(new RegExp(`^big +${home} +2 +pinned$`, 'm'));
      await deletePod(home);
      await paas.chainsAtRest(cluster, ALL);
      // As the sharder does after a minute. It may not be deleted while the sharder holds it.
      await eventually(async () => {
        const { metadata, spec } = await cluster.client.get(leases, { namespace: stack.SHARD_NAMESPACE, name: home });
        expect(spec!.holderIdentity).toBeFalsy();
        await cluster.client.delete(leases, metadata);
      });
      await eventually(async () =>
        expect((await data('status')).rings[0].lapsedPins).toEqual([{ namespace: 'big', pin: home }]),
      );
    });

    test('shows the pod of a member that never became a shard', async () => {
      cluster.images.idle = [process.execPath, '-e', 'setInterval(() => {}, 1000)'];
      const folder = stack.synthesize(cluster, {
        extend: (chart, ring) =>
          void new ShardedController(chart, 'Idle', { ring, name: 'idle', replicas: 1, code: Code.fromImage('idle') }),
      });
      await applyFolder(cluster, folder, '--server-side', '--force-conflicts');
      await eventually(async () =>
        expect((await shardctl('status')).stdout).toMatch(
          /^Pod paas-system\/idle-\S+ is not a shard: it runs, but holds no Lease/m,
        ),
      );
    });

    test('explain says of an object that nothing keeps it, or that no ring has it', async () => {
      const { 'team-0': home } = await atRest();
      for (const type of ['app', 'Apps', 'apps.paas.example.com']) {
        const { stdout } = await shardctl('explain', `${type}/web`, '-n', 'team-0');
        expect(stdout).toContain(`team-0/web is on ${home}\nThe ring keeps nothing from it.`);
      }
      expect((await shardctl('explain', 'cm/web', '-n', 'team-0')).stdout).toContain('through its owner, Secret/web.');
      expect((await shardctl('explain', 'sa/default', '-n', 'team-0')).stdout).toContain('is in no ring');
      expect((await shardctl('explain', 'app/web')).stderr).toContain(
        'there is no apps.paas.example.com "default/web"',
      );
    });

    test('says that nobody leads, and since when, and explain that an object waits for that', async () => {
      const sharders = cluster.pods(stack.SHARDER_NAMESPACE);
      for (const pod of sharders) pod.signal('SIGSTOP');
      const text = await eventually(async () => {
        const { stdout } = await shardctl('status');
        expect(stdout).toMatch(/^paas-controller: no leader,.*\nSHARD +LAST STATE/);
        return stdout;
      });
      const { spec } = await cluster.client.get(leases, { namespace: stack.SHARDER_NAMESPACE, name: 'sharder' });
      expect(text).toContain(`NoLeader: No sharder leads, since ${spec!.renewTime!.slice(0, 19)}Z.`);
      await cluster.client.create(apps, { metadata: { namespace: 'team-0', name: 'late' }, spec: {} });
      expect((await shardctl('explain', 'app/late', '-n', 'team-0')).stdout).toMatch(
        /is not being reconciled\nIt has no shard label.*\nNoLeader: /,
      );
      for (const pod of sharders) pod.signal('SIGCONT');
    });
  });
});
