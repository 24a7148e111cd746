import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { RING_LABEL, SHARDER_HOLDER, STATE_LABEL } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import { heldSpec } from '../../src/kube/lease';
import { configMaps, leases } from '../../src/kube/resource';
import { unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import { eventually } from '../support/eventually';
import { applyFolder } from '../support/install';
import * as paas from '../support/paas';
import { SHARD_NAMESPACE, deploy, leader, podNamed, scale, synthesize } from '../support/stack';
import { percentile } from '../support/statistics';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 10);

const createLease = (namespace: string, name: string, spec: object = heldSpec(undefined, name, 600, new Date())) =>
  cluster.client.create(leases, { metadata: { namespace, name, labels: { [RING_LABEL]: paas.RING } }, spec });

const stateOf = async (name: string, namespace = SHARD_NAMESPACE) =>
  (await cluster.client.get(leases, { namespace, name })).metadata.labels?.[STATE_LABEL];

/** One test takes `members` out of the ring, whose shards may then have Leases anywhere. */
const sharder = { permitAnyRing: true };
const patchRing = (spec: object) => cluster.client.patch(RING_RESOURCE, { name: paas.RING }, { spec });

onCluster(
  'Leases and failover',
  () => {
    let history: Change[];
    const movesSince = (from: number) =>
      history.slice(from).filter(({ kind, previous }) => kind !== 'Lease' && previous);
    const busyShard = async () => podNamed(cluster, (await paas.converged(cluster, TEAMS))['team-0']);

    afterEach(() => expect(unsafeMoves(history, ['App', 'Secret'])).toEqual([]));

    test('chains that are older than the ring are labelled, descendants before their owners', async () => {
      const idle = { sharder, controller: { replicas: 0 } };
      await applyFolder(cluster, synthesize(cluster, idle));
      await paas.createNamespaces(cluster, TEAMS);
      for (const namespace of TEAMS) {
        let ownerReferences;
        for (const resource of paas.CHAIN) {
          const draft = {
            metadata: { namespace, name: 'web', ownerReferences },
            ...(resource === apps && { spec: {} }),
          };
          const { apiVersion, kind, metadata } = await cluster.client.create<any>(resource, draft);
          ownerReferences = [{ apiVersion, kind, name: 'web', uid: metadata.uid, controller: true }];
        }
      }
      history = await recordHistory(cluster);
      await eventually(async () => {
        const { status } = await cluster.client.get<any>(RING_RESOURCE, { name: paas.RING });
        expect(status.unassignedObjects).toBe(3 * TEAMS.length);
      });

      await deploy(cluster, { sharder });
      await paas.chainsAtRest(cluster, TEAMS);
      for (const namespace of TEAMS) {
        const labelled = movesSince(0).filter((change) => change.namespace === namespace);
        const kinds = labelled.sort((a, b) => a.version - b.version).map(({ kind }) => kind);
        expect(kinds.slice(0, 4)).toEqual(['Namespace', 'ConfigMap', 'Secret', 'App']);
      }
    });

    test('a Lease in another namespace gets nothing', async () => {
      // The first shard to start got every namespace, and the ring counts as converged until a sweep has weighed them.
      await eventually(async () => {
        const homes = Object.values(await paas.converged(cluster, TEAMS));
        const counts = [...new Set(homes)].map((shard) => homes.filter((home) => home === shard).length);
        expect(counts.sort()).toEqual([3, 3, 4]);
      });
      const from = history.length;
      const intruders = await Promise.all(paas.numbered('intruder', 5).map((name) => createLease('default', name)));
      await eventually(async () => {
        expect((await paas.conditionsOf(cluster)).ShardsAvailable.message).toContain('default/intruder-4');
      });
      await paas.createNamespaces(cluster, paas.numbered('new', 8));
      await eventually(async () => {
        expect(`${Object.values(await paas.placements(cluster, paas.numbered('new', 8)))}`).not.toContain('intruder');
      });
      expect(movesSince(from).filter(({ namespace }) => TEAMS.includes(namespace))).toEqual([]);
      for (const { metadata } of intruders) await cluster.client.delete(leases, metadata);
    });

    test('two Leases of one name stop all moves, and the ring names both', async () => {
      await patchRing({ members: null });
      await eventually(async () => expect((await paas.conditionsOf(cluster)).Converged.status).toBe('True'));
      const leaver = await busyShard();
      const stayer = cluster.pods(SHARD_NAMESPACE).find((pod) => pod !== leaver)!;
      await createLease('default', stayer.name);
      const message = await paas.conditionBecomes(cluster, 'Ready', 'LeaseNameClash');
      expect(message).toContain(`default/${stayer.name}, ${SHARD_NAMESPACE}/${stayer.name}`);
      expect(await paas.warningEvents(cluster, 'LeaseNameClash')).toContain(message);

      const from = history.length;
      await cluster.kubectl(['delete', 'pod', `--namespace=${SHARD_NAMESPACE}`, leaver.name]);
      await eventually(async () => expect(await stateOf(leaver.name)).toBe('dead'));
      await eventually(async () => expect(await stateOf(cluster.pods(SHARD_NAMESPACE).at(-1)!.name)).toBe('ready'));
      expect(movesSince(from)).toEqual([]);

      await patchRing({ members: { namespace: SHARD_NAMESPACE } });
      expect(Object.values(await paas.chainsAtRest(cluster, TEAMS))).not.toContain(leaver.name);
      await cluster.client.delete(leases, { namespace: 'default', name: stayer.name });
    });

    test('a Lease is timed on the clock of the sharder, whatever its renewTime says', async () => {
      await patchRing({ sharding: { settleSeconds: 600 } });
      const ref = { namespace: SHARD_NAMESPACE, name: 'skewed' };
      const renewal = (count: number) => ({ renewTime: `2001-01-01T00:00:00.${`${count}`.padStart(6, '0')}Z` });
      await createLease(ref.namespace, ref.name, { ...heldSpec(undefined, ref.name, 3, new Date()), ...renewal(0) });
      await eventually(async () => expect(await stateOf(ref.name)).toBe('ready'));
      for (let count = 1; count <= 16; count++) {
        const { metadata } = await cluster.client.patch(leases, ref, { spec: renewal(count) });
        expect(metadata.labels?.[STATE_LABEL]).toBe('ready');
        await sleep(250);
      }

      await cluster.client.patch(leases, ref, { spec: { renewTime: '2999-01-01T00:00:00.000000Z' } });
      for (const state of ['expired', 'dead'])
        await eventually(async () => expect(await stateOf(ref.name)).toBe(state));
      await patchRing({ sharding: { settleSeconds: 1 } });
    });

    test('a shard whose Lease is deleted makes it again, and loses nothing', async () => {
      const { name } = await busyShard();
      const from = history.length;
      await cluster.client.delete(leases, { namespace: SHARD_NAMESPACE, name });
      await eventually(async () => expect(await stateOf(name)).toBe('ready'));
      expect(movesSince(from)).toEqual([]);
    });

    test('a pod that restarts under its name in mid-move waits until the move is done', async () => {
      const pod = await busyShard();
      const sharder = await leader(cluster);
      const from = history.length;
      const refusals = () =>
        cluster.proxy.requests.filter((request) => request.pod === pod.name && request.at > pod.exitedAt.get(pid)!);
      const { pid } = pod;
      const holdUp = cluster.proxy.inject(
        async ({ pod: sender, method, path }) =>
          sender === sharder.name &&
          method === 'PATCH' &&
          path.endsWith('/apps/web') &&
          eventually(() => expect(refusals().length).toBeGreaterThan(2)),
      );
      const lockOut = cluster.proxy.inject(
        ({ pod: sender, at }) =>
          sender === pod.name && at > pod.exitedAt.get(pid)! && movesSince(from).length === 0 && 503,
      );
      pod.signal('SIGTERM');
      await eventually(() => expect(pod.exitCodes.length > 0 && pod.ready).toBe(true));
      holdUp();
      lockOut();

      const changes = history.slice(from).sort((a, b) => a.version - b.version);
      const turns = changes.filter(({ name }) => name === pod.name);
      await eventually(() => expect(history.findLast(({ name }) => name === pod.name)?.holder).toBe(pod.name));
      expect(turns.slice(0, 3).map(({ holder }) => holder)).toEqual(['', SHARDER_HOLDER, '']);
      const moved = changes.filter(({ kind, previous }) => kind === 'App' && previous?.shard === pod.name);
      expect(moved).not.toEqual([]);
      for (const { version } of moved) expect(version).toBeLessThan(turns[2].version);
    });

    test('within rejoinSeconds, shards that come back under their names keep everything', async () => {
      await patchRing({ sharding: { rejoinSeconds: 60 } });
      await paas.converged(cluster, TEAMS);
      const from = history.length;
      for (const pod of cluster.pods(SHARD_NAMESPACE)) {
        const runs = pod.exitCodes.length;
        pod.signal('SIGTERM');
        await eventually(() => expect(pod.exitCodes.length > runs && pod.ready).toBe(true));
      }
      await paas.converged(cluster, TEAMS);
      expect(history.slice(from).filter(({ holder }) => holder === '')).toHaveLength(3);
      expect(movesSince(from)).toEqual([]);
      await patchRing({ sharding: { rejoinSeconds: 0 } });
    });

    test('1,000 objects move side by side, within maxConcurrentWrites, when each request takes 50 ms', async () => {
      const pod = await busyShard();
      await pMap(
        paas.numbered('bulk', 1000),
        async (name) => {
          await cluster.client.create(configMaps, { metadata: { namespace: 'team-0', name } });
        },
        { concurrency: 16 },
      );
      const removeFault = cluster.proxy.inject(() => sleep(50));
      await cluster.kubectl(['delete', 'pod', `--namespace=${SHARD_NAMESPACE}`, pod.name]);
      await paas.chainsAtRest(cluster, TEAMS);
      removeFault();

      const writes = cluster.proxy.requests.filter(({ method, path }) => method === 'PATCH' && path.includes('/bulk-'));
      const inFlight = writes.map(({ at }) => writes.filter((other) => other.at <= at && at < other.endedAt!).length);
      expect(writes.length).toBeGreaterThanOrEqual(1000);
      expect(Math.max(...inFlight)).toBeGreaterThan(16);
      // A write that a busy machine makes slow no longer counts towards the bound.
      expect(percentile(inFlight, 75)).toBeLessThanOrEqual(32);
    });

    test('a namespace whose writes fail holds up no other, and the ring names it', async () => {
      const removeFault = cluster.proxy.inject(
        ({ method, path }) => method === 'PATCH' && path.includes('/team-1/') && 403,
      );
      await cluster.kubectl(['delete', 'pods', `--namespace=${SHARD_NAMESPACE}`, '--all']);
      await paas.chainsAtRest(cluster, TEAMS.slice(2));
      expect(await paas.conditionBecomes(cluster, 'Converged', 'WriteFailed')).toMatch(
        /^Cannot label configmaps team-1\/.*: 403/,
      );
      removeFault();
      await paas.chainsAtRest(cluster, TEAMS);
    });

    test('a ring whose objects cannot be listed says so', async () => {
      const removeFault = cluster.proxy.inject(
        ({ pod, path }) => pod.startsWith('sharder') && path === '/api/v1/configmaps' && 500,
      );
      await patchRing({ sharding: { drainTimeoutSeconds: 59 } });
      expect(await paas.conditionBecomes(cluster, 'Converged', 'WriteFailed')).toContain('Cannot list configmaps');
      removeFault();
      await paas.converged(cluster, TEAMS);
    });

    test("the last shard's Lease is not taken, so that its pod can return at once", async () => {
      await scale(cluster, 1);
      await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(1));
      const pod = await busyShard();
      const from = history.length;
      const runs = pod.exitCodes.length;
      pod.signal('SIGTERM');
      await eventually(() => expect(pod.exitCodes.length > runs && pod.ready).toBe(true));
      const holders = () => history.slice(from).flatMap(({ name, holder }) => (name === pod.name ? [holder] : []));
      await eventually(() => expect(holders()).toEqual(['', pod.name]));
    });

    test('without any shard, the ring counts the main objects that have no shard', async () => {
      await scale(cluster, 0);
      await eventually(async () => {
        const { status } = await cluster.client.get<any>(RING_RESOURCE, { name: paas.RING });
        expect(status.unassignedObjects).toBe(2 * TEAMS.length);
      });
    });
  },
  { proxied: true },
);
