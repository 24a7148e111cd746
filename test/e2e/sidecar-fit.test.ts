/** A controller with the habits of real operators works in its ring, or the ring is not green and names the fix. */
import { Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import type { ControllerRingProps } from '../../src/index';
import { leases, namespaces, secrets } from '../../src/kube/resource';
import { lowPortObstacle } from '../cluster/mounts';
import { eventually } from '../support/eventually';
import { applyFolder } from '../support/install';
import { conditionBecomes, numbered } from '../support/paas';
import { PLAIN_IMAGES, plainController, plainWork } from '../support/plain-controller';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { atRest, shardPods, synthesizeStock } from '../support/sidecar-stack';
import { LEASE_SECONDS } from '../support/stack';
import { cluster, onClusterWithSidecars } from './support/suite';

const TEAMS = numbered('team', 6);
const TENANT = { tenant: 'true' };
const plain = plainController();
const { ring: RING, namespace: HOME } = plain;
const run = buildShardctl(scratchFolder());
const shardctl = (...args: string[]) => run([...args, `--kubeconfig=${cluster.kubeconfig}`]);
const becomes = (type: string, reason: string) => conditionBecomes(cluster, type, reason, RING);
const green = () => atRest(cluster, plain, TEAMS, 2);
const work = (names = TEAMS) => plainWork(cluster, names);

/** Replaces every pod. The ring's selector leaves the controller's own namespace out. */
async function deploy(habits: Record<string, string>, sidecar: object = {}, ring: Partial<ControllerRingProps> = {}) {
  const old = shardPods(cluster, plain);
  const props = {
    namespaceSelector: { matchLabels: TENANT },
    sidecar: { leaseDuration: Duration.seconds(LEASE_SECONDS), ...sidecar },
    ...ring,
  };
  const controller = plainController({ habits: { ...habits, RELEASE: `${Math.random()}` }, ring: props });
  await applyFolder(
    cluster,
    synthesizeStock(cluster, controller, 'observe' in sidecar ? 1 : 2),
    '--server-side',
    '--force-conflicts',
  );
  await Promise.all(old.map(({ ended }) => ended));
}

/** Each holder that the Lease has had, in order. */
const holdersOf = (name: string) =>
  cluster.controlPlane.audit
    .writes()
    .filter(({ stored }) => stored?.metadata.name === name)
    .sort((a, b) => Number(a.stored!.metadata.resourceVersion) - Number(b.stored!.metadata.resourceVersion))
    .map(({ stored }) => stored!.spec!.holderIdentity)
    .filter((holder, index, all) => holder !== all[index - 1]);

onClusterWithSidecars(
  'a controller that',
  () => {
    beforeAll(async () => {
      for (const name of TEAMS) await cluster.client.create(namespaces, { metadata: { name, labels: TENANT } });
      await cluster.client.create(leases, {
        metadata: { namespace: 'kube-system', name: 'foreign' },
        spec: { holderIdentity: 'another', leaseDurationSeconds: 1 },
      });
    });

    test('creates a key in its own namespace or exits, starts, with no allowance', async () => {
      await deploy({ KEY: 'key' });
      await Promise.all([work(), green()]);
      expect(await cluster.client.list(secrets, { namespace: HOME })).toHaveLength(1);
    });

    test("has three elections, a lock and heartbeats is served, although the ring names another program's Lease", async () => {
      const habits = { ELECTIONS: 'first,second,third', HEARTBEAT: 'alive', LOCK: 'lock' };
      await deploy(habits, { leaderElectionLease: { namespace: 'kube-system', name: 'foreign' } });
      await green();
      await work();
      const pods = shardPods(cluster, plain).map(({ name }) => name);
      for (const name of ['first', 'second', 'third']) expect(holdersOf(name).at(-1)).toBe(`shards/${RING}`);
      expect(holdersOf('foreign')).toEqual(['another']);
      expect(new Set(holdersOf('alive'))).toEqual(new Set(pods));
      for (const pod of pods) expect(holdersOf(pod)).toEqual([pod]);
      await eventually(() => expect(holdersOf('lock')).toHaveLength(2 * TEAMS.length));
      expect(new Set(holdersOf('lock').filter((_, index) => index % 2 === 0))).toEqual(new Set(pods));
    });

    test('is wrongly declared to elect is named', async () => {
      await deploy({}, { electsLeader: true });
      await eventually(async () =>
        expect(await becomes('ShardsAvailable', 'NoShards')).toMatch(
          /has not asked to lead.* leave out sidecar.electsLeader/,
        ),
      );
    });

    test('never calls its sidecar is not at work', async () => {
      await deploy({ SILENT: '1' });
      await eventually(async () =>
        expect(await becomes('ShardsAvailable', 'NoShards')).toMatch(/sent its sidecar no request.* in-cluster config/),
      );
      expect((await shardctl('check')).code).toBe(1);
    });

    test('stands in a coordinated election is named', async () => {
      await deploy({ CANDIDATE: '1' });
      expect(await becomes('ControllerFits', 'OtherElection')).toContain('CoordinatedLeaderElection off');
    });

    test('keeps writing in its own namespace is named, and fits with what suggest prints', async () => {
      await deploy({ STATUS: 'default' });
      expect(await becomes('ControllerFits', 'WritesRefused')).toMatch(
        /may not patch serviceaccounts in plain\..*sharedWrites/,
      );
      expect((await shardctl('check')).code).toBe(1);
      const { code, stdout } = await shardctl('suggest', RING, '-o', 'json');
      expect([code, JSON.parse(stdout).sidecar]).toEqual([
        0,
        { sharedWrites: [{ group: '', resource: 'serviceaccounts', namespace: HOME }] },
      ]);
      await deploy(
        { STATUS: 'default' },
        { sharedWrites: [{ resource: ApiResource.SERVICE_ACCOUNTS, namespace: HOME }] },
      );
      await green();
      expect((await shardctl('check')).code).toBe(0);
    });

    (lowPortObstacle() ? test.skip : test)('calls kubernetes.default.svc with a CA of its own is named', async () => {
      const [{ address }] = shardPods(cluster, plain);
      const flags = [`--server=https://${address}`, '--tls-server-name=kubernetes.default.svc'];
      await expect(cluster.kubectl([...flags, 'get', '--raw=/version'])).rejects.toThrow('unknown authority');
      expect(await becomes('ControllerFits', 'CertificateRefused')).toContain('redirectByName');
    });

    test('was started with other settings than the ring has is named', async () => {
      await cluster.client.patch(
        RING_RESOURCE,
        { name: RING },
        { spec: { sidecar: { sharedNamespaces: ['edited'] } } },
      );
      expect(await becomes('ControllerFits', 'SettingsDiffer')).toContain('from one synth');
      await cluster.client.patch(RING_RESOURCE, { name: RING }, { spec: { sidecar: { sharedNamespaces: null } } });
    });

    test('works in only one of its replicas is named, and then the main resource that it does not watch', async () => {
      await deploy(
        { OWN_ELECTION: '1' },
        {},
        { resources: [{ resource: ApiResource.CONFIG_MAPS }, { resource: ApiResource.SERVICES }] },
      );
      const [idle] = await eventually(
        () => (expect(shardPods(cluster, plain)[0].pid).toBeDefined(), shardPods(cluster, plain)),
      );
      await cluster.client.create(secrets, { metadata: { namespace: HOME, name: idle.name } });
      idle.signal('SIGKILL');
      await eventually(() => expect(idle.exitCodes).toHaveLength(1));
      await green();
      for (const namespace of TEAMS)
        await cluster.kubectl(['patch', 'configmap', 'work', '-n', namespace, '-p', '{"data":{"round":"x"}}']);
      expect(await becomes('ControllerFits', 'ShardNeverWrites')).toMatch(/^Shard plain-\d is shown work/);
      expect(await becomes('ControllerFits', 'ResourceNotWatched')).toContain('watched services.');
    });

    test('is observed and then sharded again takes each change by server-side apply', async () => {
      await deploy({}, { observe: true }, { resources: [] });
      await eventually(async () =>
        expect((await shardctl('suggest', RING)).stdout).toContain("resourceType: 'configmaps'"),
      );
      await deploy({}, {}, { namespaceSelector: {} });
      await Promise.all([work(), green()]);
    });
  },
  { images: PLAIN_IMAGES },
);
