import { setTimeout as sleep } from 'node:timers/promises';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { loadAll } from 'js-yaml';
import { RING_LABEL } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { Code, ShardingKey } from '../../src/index';
import { configMaps, keyOf, secrets, webhookConfigurations } from '../../src/kube/resource';
import { unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import * as reference from '../reference/install';
import { eventually } from '../support/eventually';
import { rolledOut } from '../support/install';
import * as paas from '../support/paas';
import { SHARDER_NAMESPACE, SHARD_NAMESPACE, deploy, scale, synthesize } from '../support/stack';
import { hashedByObject } from './support/by-object';
import { cluster, describeUnless, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 12);
const PAIR = [secrets, configMaps];
const OPTIONS = { images: reference.REFERENCE_IMAGES };

const checksumStack = (key: ShardingKey) => ({
  ring: { key, resources: [{ resource: ApiResource.SECRETS, controls: [ApiResource.CONFIG_MAPS] }] },
  controller: {
    code: Code.fromImage('reference/checksum-controller'),
    args: [
      '--namespace=',
      '--controllerring=$(SHARD_RING)',
      '--lease-namespace=$(SHARD_LEASE_NAMESPACE)',
      '--shard-name=$(SHARD_NAME)',
    ],
    minReady: Duration.seconds(0),
  },
});

let created = 0;
const createSecret = () =>
  cluster.client.create(secrets, { metadata: { namespace: TEAMS[created % TEAMS.length], name: `s-${created++}` } });

async function atRest(key: ShardingKey, shards: number) {
  await eventually(async () => expect(await paas.readyShards(cluster)).toHaveLength(shards));
  await (key === ShardingKey.OBJECT
    ? hashedByObject(TEAMS, PAIR, ['Secret'])
    : paas.converged(cluster, TEAMS, paas.RING, PAIR));
}

const allChecksummed = () =>
  eventually(async () => {
    const ours = (await cluster.client.list(secrets)).filter(({ metadata }) => TEAMS.includes(metadata.namespace!));
    const shards = new Map(
      (await cluster.client.list(configMaps)).map((child) => [keyOf(child.metadata), paas.shardOf(child)]),
    );
    expect(ours.length).toBeGreaterThan(TEAMS.length);
    for (const secret of ours) {
      expect(shards.get(`${secret.metadata.namespace}/checksums-${secret.metadata.name}`) ?? 'none').toBe(
        paas.shardOf(secret),
      );
    }
  });

describeUnless(reference.NO_REFERENCE, "the reference's own programs", () => {
  for (const key of [ShardingKey.NAMESPACE, ShardingKey.OBJECT]) {
    onCluster(
      `its checksum-controller, under this sharder with key ${key}`,
      () => {
        test('comes through a scale up, a scale down and a kill, under load', async () => {
          await deploy(cluster, checksumStack(key));
          await paas.createNamespaces(cluster, TEAMS);
          const history = await recordHistory(cluster, PAIR);
          for (let count = 0; count < 48; count++) await createSecret();
          let loaded = true;
          const load = (async () => {
            for (; loaded; await sleep(200)) await createSecret();
          })();
          try {
            await atRest(key, 3);
            for (const shards of [5, 2]) {
              await scale(cluster, shards);
              await atRest(key, shards);
            }
            const [victim] = cluster.pods(SHARD_NAMESPACE);
            victim.signal('SIGKILL');
            victim.terminate(0);
            await eventually(async () => expect(await paas.readyShards(cluster)).not.toContain(victim.name));
            await atRest(key, 2);
          } finally {
            loaded = false;
            await load;
          }
          await allChecksummed();
          expect(history.filter(({ kind, draining }) => kind === 'Secret' && draining)).not.toEqual([]);
          expect(unsafeMoves(history, ['Secret'], key)).toEqual([]);
        });
      },
      OPTIONS,
    );
  }

  onCluster(
    'its sharder',
    () => {
      const CONFIGURATION = { name: `controllerring-${paas.RING}` };
      let files: string[];
      let history: Change[];
      const moves = () => history.filter(({ kind, previous }) => kind !== 'Lease' && previous?.shard);
      const admits = () => eventually(async () => expect(paas.shardOf(await createSecret())).toBeDefined());

      test('runs a ring, with the RBAC that its users write', async () => {
        const folder = synthesize(cluster, { ...checksumStack(ShardingKey.OBJECT), sharder: { permitAnyRing: true } });
        files = readdirSync(folder)
          .sort()
          .map((file) => join(folder, file));
        await cluster.kubectl(['apply', '-f', reference.REFERENCE_CRD ?? files[0]]);
        await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
        await reference.installReference(cluster);

        const resources = [
          { group: '', resource: 'secrets', controlledResources: [{ group: '', resource: 'configmaps' }] },
        ];
        await cluster.client.create(RING_RESOURCE, { metadata: { name: paas.RING }, spec: { resources } });
        const controller = loadAll(readFileSync(files[2], 'utf8')).filter(
          ({ kind, metadata }: any) => kind !== 'ControllerRing' && !metadata.name.endsWith(':sharder'),
        );
        const grant = reference.grantToSharder('ring', ['', 'secrets configmaps', 'list patch']);
        await reference.applyObjects(cluster, [...grant, ...(controller as object[])]);
        await paas.createNamespaces(cluster, TEAMS);
        await atRest(ShardingKey.OBJECT, 3);
        await admits();
        for (let count = 0; count < 100; count++) await createSecret();
        await allChecksummed();
        await atRest(ShardingKey.OBJECT, 3);
      });

      test('is taken over: its ring, RBAC, Leases and webhook configuration are adopted, and nothing moves', async () => {
        history = await recordHistory(cluster, PAIR);
        const before = await cluster.client.get(webhookConfigurations, CONFIGURATION);
        expect(before.metadata.annotations).toHaveProperty(['cert-manager.io/inject-ca-from']);

        await reference.removeSharder(cluster);
        await createSecret();
        await cluster.kubectl(['apply', '-f', files[0], '-f', files[1]]);
        await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
        await paas.conditionBecomes(cluster, 'StraysWatched', 'WatchForbidden');
        await eventually(async () => expect((await paas.conditionsOf(cluster)).Converged.status).toBe('True'));
        await admits();
        await allChecksummed();

        const { metadata } = await cluster.client.get(webhookConfigurations, CONFIGURATION);
        expect([metadata.uid, metadata.annotations]).toEqual([
          before.metadata.uid,
          { 'admissions.enforcer/disabled': 'true' },
        ]);
        expect(moves()).toEqual([]);
        await scale(cluster, 4);
        await atRest(ShardingKey.OBJECT, 4);
      });

      test('takes over again, and nothing moves until its shards change', async () => {
        history = await recordHistory(cluster, PAIR);
        await reference.removeSharder(cluster);
        await cluster.kubectl(['delete', 'mutatingwebhookconfigurations', '-l', RING_LABEL]);
        await createSecret();
        await reference.installReference(cluster);
        await admits();
        await allChecksummed();
        expect(moves()).toEqual([]);

        await scale(cluster, 2);
        await atRest(ShardingKey.OBJECT, 2);
        await allChecksummed();
      });
    },
    OPTIONS,
  );
});
