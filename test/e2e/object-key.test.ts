import { RING_LABEL, assignmentOf, shardLabel } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { HashRing, loadHash } from '../../src/placement/hash-ring';
import { apps } from '../../src/example/app';
import { ShardingKey } from '../../src/index';
import { heldSpec, releasedSpec } from '../../src/kube/lease';
import { type Resource, configMaps, leases } from '../../src/kube/resource';
import { objectOverlaps, unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import { Users } from '../chaos/users';
import { eventually } from '../support/eventually';
import * as paas from '../support/paas';
import { Random } from '../support/random';
import { allReconciles } from '../support/records';
import { UNSEEN_USER, deploy, scale } from '../support/stack';
import { hashedByObject } from './support/by-object';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 4);
const classes: Resource = {
  group: 'scheduling.k8s.io',
  version: 'v1',
  resource: 'priorityclasses',
  kind: 'PriorityClass',
};

const atRest = () => hashedByObject(TEAMS, paas.CHAIN, ['App', 'Secret']);
const setSharding = (sharding: object | null) =>
  cluster.client.patch(RING_RESOURCE, { name: paas.RING }, { spec: { sharding } });

onCluster(
  'the Object key',
  () => {
    let history: Change[];

    beforeAll(async () => {
      const warn = jest.spyOn(console, 'warn').mockImplementation();
      await deploy(cluster, {
        sharder: { permitAnyRing: true },
        ring: { key: ShardingKey.OBJECT },
        env: { WORK_MS: 50 },
      });
      warn.mockRestore();
      await setSharding(null);
      await paas.createNamespaces(cluster, TEAMS);
      await paas.createApps(cluster, TEAMS, paas.numbered('app', 8));
      await eventually(async () =>
        expect(await cluster.client.list(configMaps, { labelSelector: shardLabel(paas.RING) })).toHaveLength(32),
      );
      history = await recordHistory(cluster);
    });

    afterEach(() => expect(objectOverlaps(allReconciles(cluster))).toEqual([]));

    test('is what a ring without spec.sharding gets, and the ring warns of a chain of three resources', async () => {
      await atRest();
      const message = await paas.conditionBecomes(cluster, 'ChainsTogether', 'ChainsSplit');
      expect(message).toMatch(/secrets.*Set spec.sharding.key to Namespace/);
      expect(await paas.warningEvents(cluster, 'ChainsSplit')).toEqual([message]);
    });

    test('admission assigns on a create and on an update, never touches a label, and skips controlled objects without an owner', async () => {
      const dryRun = { dryRun: 'All' };
      const ref = { namespace: 'team-0', name: 'app-0' };
      const ring = new HashRing(await paas.readyShards(cluster), await loadHash());
      const labels = { [shardLabel(paas.RING)]: 'mine' };

      const created = await cluster.client.create(apps, { metadata: { ...ref, name: 'new' } }, dryRun);
      expect(paas.shardOf(created)).toBe(ring.shardFor('paas.example.com/App/team-0/new'));
      const updated = await cluster.client.patch(apps, ref, { metadata: { labels: null } });
      expect(paas.shardOf(updated)).toBe(ring.shardFor('paas.example.com/App/team-0/app-0'));
      expect(
        paas.shardOf(await cluster.client.create(apps, { metadata: { ...ref, name: 'new', labels } }, dryRun)),
      ).toBe('mine');
      expect(
        paas.shardOf(await cluster.client.create(configMaps, { metadata: { ...ref, name: 'ownerless' } })),
      ).toBeUndefined();
    });

    test('an object that missed the webhook, or was made with generateName, is labelled', async () => {
      await cluster.clientOf(UNSEEN_USER).create(apps, { metadata: { namespace: 'team-1', name: 'missed' }, spec: {} });
      await cluster.client.create(apps, { metadata: { namespace: 'team-1', generateName: 'web-' }, spec: {} });
      await atRest();
    });

    test('for a new shard, main objects are drained, also those that have an owner, and others move directly', async () => {
      const from = history.length;
      await scale(cluster, 4);
      await atRest();
      const kindsThat = (did: (change: Change) => unknown) =>
        new Set(
          history
            .slice(from)
            .filter(did)
            .map(({ kind }) => kind),
        );
      expect(kindsThat(({ draining }) => draining)).toEqual(new Set(['App', 'Secret']));
      expect(kindsThat(({ previous }) => previous?.shard)).toEqual(new Set(['App', 'Secret', 'ConfigMap']));
      expect(unsafeMoves(history, ['App', 'Secret'], 'Object')).toEqual([]);
    });

    test("a departed shard's objects move once the sharder has its Lease", async () => {
      await scale(cluster, 3);
      await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(3));
      await atRest();
      expect(unsafeMoves(history, ['App', 'Secret'], 'Object')).toEqual([]);
      expect(
        paas.shardOf(await cluster.client.get(configMaps, { namespace: 'team-0', name: 'ownerless' })),
      ).toBeUndefined();
    });

    test('switching the key both ways, under load, never has two shards on one object', async () => {
      const users = new Users(cluster, TEAMS, new Random(1));
      await users.withoutLabelMistakes(async () => {
        for (const round of [1, 2]) {
          await setSharding({ key: 'Namespace', settleSeconds: 1 });
          await paas.converged(cluster, TEAMS);
          await setSharding(round === 1 ? null : { key: 'Object' });
          await atRest();
        }
        await users.stop();
      });
      await eventually(async () => expect(await users.lost()).toEqual([]));
      expect(users.refusals).toEqual([]);
      expect(unsafeMoves(history, ['App', 'Secret'], 'Object')).toEqual([]);
    });

    test("a cluster-scoped kind, under the reference's RBAC: swept, labelled despite generateName, and failed over", async () => {
      const holders = async () =>
        (await cluster.client.list(classes)).map(({ metadata }) => assignmentOf('classes', metadata.labels).shard);
      const lease = (name: string) => ({
        metadata: { namespace: 'default', name, labels: { [RING_LABEL]: 'classes' } },
      });
      await cluster.kubectl(['create', 'clusterrole', 'classes', '--verb=list,patch', '--resource=priorityclasses']);
      await cluster.kubectl([
        'create',
        'clusterrolebinding',
        'classes',
        '--clusterrole=classes',
        '--serviceaccount=sharding-system:sharder',
      ]);
      await cluster.client.create(leases, { ...lease('first'), spec: heldSpec(undefined, 'first', 600, new Date()) });
      const { group, resource } = classes;
      await cluster.client.create(RING_RESOURCE, {
        metadata: { name: 'classes' },
        spec: { resources: [{ group, resource }] },
      });
      await paas.conditionBecomes(cluster, 'StraysWatched', 'WatchForbidden', 'classes');
      await eventually(async () => expect(await holders()).toEqual(['first', 'first']));

      const { metadata } = await cluster.client.create(classes, { metadata: { generateName: 'nameless-' }, value: 1 });
      await eventually(async () => {
        const { managedFields }: any = (await cluster.client.get(classes, metadata)).metadata;
        expect(managedFields.map(({ manager }) => manager)).toContain('sharder');
      });

      await cluster.client.patch(leases, lease('first').metadata, { spec: releasedSpec(undefined, new Date()) });
      await cluster.client.create(leases, { ...lease('second'), spec: heldSpec(undefined, 'second', 600, new Date()) });
      await eventually(async () => expect(await holders()).toEqual(['second', 'second', 'second']));
    });
  },
  { admins: [UNSEEN_USER] },
);
