import { load } from 'js-yaml';
import { drainLabel, pinAnnotation, shardLabel } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import { namespaces } from '../../src/kube/resource';
import { namespaceOverlaps } from '../chaos/audit';
import { eventually } from '../support/eventually';
import * as paas from '../support/paas';
import { allReconciles } from '../support/records';
import { serviceAccounts } from '../support/resources';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { SHARDER_NAMESPACE, deploy, scale } from '../support/stack';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 6);
const run = buildShardctl(scratchFolder());
const shardctl = (...args: string[]) => run([...args, `--kubeconfig=${cluster.kubeconfig}`]);
const data = async (...args: string[]) => JSON.parse((await shardctl(...args, '-o', 'json')).stdout);

const labelled = async () =>
  (await cluster.kubectl(['get', 'ns,apps,secrets,cm,sa', '-A', '-l', shardLabel(paas.RING), '-o', 'name'])).stdout;

onCluster('shardctl', () => {
  let homes: Record<string, string>;
  const anotherShard = async () => (await paas.readyShards(cluster)).find((shard) => shard !== homes['team-0'])!;

  beforeAll(async () => {
    await deploy(cluster);
    await paas.createNamespaces(cluster, TEAMS);
    await paas.createApps(cluster, TEAMS);
    await paas.chainsAtRest(cluster, TEAMS);
    homes = await paas.converged(cluster, TEAMS);
  });

  test("status shows each shard's state, namespaces and load", async () => {
    const { code, stdout } = await shardctl('status');
    expect(code).toBe(0);
    expect(stdout).toMatch(/^paas-controller: Ready, Balanced by namespace, busiest shard at 1.00 of the optimum\n/);
    expect(stdout.match(/^paas-controller-\S+ +ready +\d+ +4 +█{20}$/gm)).toHaveLength(3);
    expect(load((await shardctl('status', paas.RING, '-o', 'yaml')).stdout)).toEqual(await data('status'));
  });

  test('explain shows where a namespace lives, why, and its ownership tree', async () => {
    const home = homes['team-0'];
    expect((await shardctl('explain', 'team-0')).stdout).toBe(
      [
        `paas-controller: namespace team-0 is on ${home}`,
        'It was placed by load, and stays until its shard leaves or the ring is out of balance.',
        'It weighs 2, its count of main objects.',
        '',
        'OBJECT              SHARD',
        `App/web             ${home}`,
        `└─Secret/web        ${home}`,
        `  └─ConfigMap/web   ${home}\n`,
      ].join('\n'),
    );
    expect((await shardctl('explain', 'kube-system')).stdout).toContain('never sharded');
  });

  test("plan gives the same from the cluster as from kubectl's output", async () => {
    const live = await data('plan', paas.RING, '--shards=6');
    expect(live).toMatchObject({ from: 3, weight: 12, balanced: { idleShards: 0, imbalance: 1, movedWeight: 6 } });
    for (const format of ['yaml', 'json']) {
      const { stdout } = await cluster.kubectl([
        'get',
        'controllerrings,leases,ns,apps,secrets,cm',
        '-A',
        '-o',
        format,
      ]);
      const offline = await run(['plan', paas.RING, '--shards=6', '-f', '-', '-o', 'json'], stdout);
      expect(JSON.parse(offline.stdout)).toEqual(live);
    }
  });

  test('check passes', async () => {
    const { code, stdout } = await shardctl('check');
    expect(stdout.match(/^ok /gm)).toHaveLength(10);
    expect(code).toBe(0);
  });

  test.each([
    [['status', 'pass'], 'there is no ring "pass": use one of paas-controller'],
    [['explain', 'nowhere'], 'there is no namespace "nowhere"'],
    [['pin', 'team-0', 'nobody'], '"nobody" is not a ready shard: name one of paas-controller-'],
    [['pin', 'kube-system'], 'does not cover kube-system'],
  ])('%j fails with one line', async (args, message) => {
    const { code, stderr } = await shardctl(...args);
    expect([code, ...stderr.split('\n')]).toEqual([1, expect.stringContaining(message), '']);
  });

  test('pin moves a namespace by the handover, which status --watch shows', async () => {
    const target = await anotherShard();
    const slow = { namespace: 'team-0', name: 'slow' };
    await cluster.client.create(apps, { metadata: { ...slow, annotations: { 'test/hang': 'yes' } }, spec: {} });
    const watch = shardctl('status', '--watch');
    let seen = '';
    watch.child.stdout!.on('data', (text) => (seen += text));
    try {
      const timedOut = await shardctl('pin', 'team-0', target, '--timeout=1s');
      expect(timedOut).toMatchObject({ code: 1, stderr: expect.stringContaining('was not at rest in time') });
      await eventually(() => expect(seen).toContain(`Namespace team-0 is leaving ${homes['team-0']}.`));
    } finally {
      watch.child.kill();
    }

    const pinning = shardctl('pin', 'team-0', target);
    let progress = '';
    pinning.child.stderr!.on('data', (text) => (progress += text));
    await eventually(() => expect(progress).toContain('to give up'));
    await paas.annotateApp(cluster, slow, { 'test/hang': null });
    const { code, stdout } = await pinning;
    expect({ code, stdout }).toEqual({ code: 0, stdout: `namespace/team-0 pinned to ${target}\n` });
    expect(await paas.placements(cluster, ['team-0'])).toEqual({ 'team-0': target });
    expect((await shardctl('explain', 'team-0')).stdout).toContain(`It is pinned to ${target}.`);
    expect(namespaceOverlaps(allReconciles(cluster))).toEqual([]);
  });

  test('unpin removes the pin', async () => {
    expect((await shardctl('unpin', 'team-0')).stdout).toContain('namespace/team-0 unpinned; it is on ');
    const { metadata } = await cluster.client.get(namespaces, { name: 'team-0' });
    expect(metadata.annotations?.[pinAnnotation(paas.RING)]).toBeUndefined();
  });

  test('cleanup of a live ring removes only what it no longer covers', async () => {
    const labels = { [shardLabel(paas.RING)]: 'old', [drainLabel(paas.RING)]: 'true', keep: 'me' };
    const { metadata } = await cluster.client.create(serviceAccounts, {
      metadata: { namespace: 'team-1', name: 'old', labels },
    });
    // From here on no sharder runs. It would release the namespace by itself.
    const sharders = cluster.pods(SHARDER_NAMESPACE);
    await scale(cluster, 0, 'sharder', SHARDER_NAMESPACE);
    await Promise.all(sharders.map(({ ended }) => ended));
    const matchExpressions = [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['team-5'] }];
    await cluster.client.patch(
      RING_RESOURCE,
      { name: paas.RING },
      { spec: { namespaceSelector: { matchExpressions } } },
    );

    const before = await labelled();
    const dryRun = await data('cleanup', paas.RING, '--dry-run');
    expect(dryRun.resources.map(({ resource, objects }) => `${objects} ${resource}`).sort()).toEqual(
      ['apps.paas.example.com', 'configmaps', 'namespaces', 'secrets', 'serviceaccounts'].map((id) => `1 ${id}`),
    );
    expect(await labelled()).toBe(before);

    const { stdout, stderr } = await shardctl('cleanup', paas.RING);
    expect(stdout).toContain('Removed the labels of ring paas-controller from 5 objects.');
    expect(stderr).toContain('serviceaccounts: 1 cleaned');
    expect((await cluster.client.get(serviceAccounts, metadata)).metadata.labels).toEqual({ keep: 'me' });
    expect((await data('cleanup', paas.RING)).resources).toEqual([]);
    await paas.placements(cluster, TEAMS.slice(0, 5));
  });

  test('check goes on after a failure, and names each', async () => {
    await cluster.kubectl(['delete', 'clusterrolebinding', `sharding:ring:${paas.RING}:sharder`]);
    await cluster.kubectl(['delete', 'secret', `--namespace=${SHARDER_NAMESPACE}`, 'sharder-webhook-tls']);
    await paas.createApps(cluster, ['team-1'], ['stray']);

    const { code, stdout } = await shardctl('check', paas.RING, '-o', 'json');
    const failures = JSON.parse(stdout).checks.filter(({ ok }) => !ok);
    expect(code).toBe(1);
    expect(Object.fromEntries(failures.map(({ check, message }) => [check, message]))).toEqual({
      leader: expect.stringContaining('no sharder renews'),
      ready: expect.stringContaining('no sharder has seen this spec'),
      permissions: expect.stringMatching(/^sharding-system\/sharder may not .*list apps.paas.example.com/),
      webhook: expect.stringContaining('got no shard'),
      certificate: expect.stringContaining('not found'),
      strays: expect.stringContaining('1 object without the right shard'),
    });
  });

  test('cleanup of a deleted ring removes every label, even after the CRD has gone', async () => {
    await cluster.kubectl(['delete', 'crd', 'controllerrings.sharding.timebertt.dev']);
    await eventually(async () => expect((await shardctl('cleanup', paas.RING)).code).toBe(0));
    expect(await labelled()).toBe('');
  });
});
