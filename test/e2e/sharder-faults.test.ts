import { setTimeout as sleep } from 'node:timers/promises';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { Duration } from 'cdk8s';
import { LEADER_LEASE, shardLabel } from '../../src/api/labels';
import { WebhookCertificate } from '../../src/index';
import { configMaps, leases, namespaces, secrets, webhookConfigurations } from '../../src/kube/resource';
import { namespaceOverlaps } from '../chaos/audit';
import { recordHistory } from '../chaos/history';
import { eventually } from '../support/eventually';
import * as paas from '../support/paas';
import { allReconciles, logLines } from '../support/records';
import { SHARDER_NAMESPACE, UNSEEN_USER, deploy, leader } from '../support/stack';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 6);
const CONFIGURATION = { name: `controllerring-${paas.RING}` };
const CERTIFICATE = { namespace: SHARDER_NAMESPACE, name: 'sharder-webhook-tls' };

/** The shard that the webhook gives a new object, without storing one. */
const admittedShard = async (namespace = 'team-0') =>
  paas.shardOf(await cluster.client.create(configMaps, { metadata: { namespace, name: 'probe' } }, { dryRun: 'All' }));

/** A new connection to each replica, trusting what the API server is told to. Resolves with the serial numbers. */
async function handshakes(): Promise<string[]> {
  const { webhooks } = await cluster.client.get(webhookConfigurations, CONFIGURATION);
  const trust = { ca: atob(webhooks[0].clientConfig.caBundle), servername: `sharder.${SHARDER_NAMESPACE}.svc` };
  return Promise.all(
    cluster.pods(SHARDER_NAMESPACE).map(async ({ address }) => {
      const socket = connect({ host: address, port: 9443, ...trust });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.destroy();
      return serialNumber;
    }),
  );
}

async function setUp(sharder: object) {
  await deploy(cluster, { sharder });
  await paas.createNamespaces(cluster, TEAMS);
  await paas.createApps(cluster, TEAMS);
  await paas.chainsAtRest(cluster, TEAMS);
}

onCluster(
  'a sharder in trouble',
  () => {
    beforeAll(() => setUp({ sweepInterval: Duration.seconds(3) }));

    test.each([
      ['deleted', ['delete']],
      [
        'edited',
        ['patch', '--type=json', '-p', '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"}]'],
      ],
      ['stripped of its labels', ['patch', '--type=merge', '-p', '{"metadata":{"labels":null},"webhooks":null}']],
    ])('a webhook configuration that is %s is repaired', async (_, command) => {
      const { webhooks } = await cluster.client.get(webhookConfigurations, CONFIGURATION);
      await cluster.kubectl([...command, 'mutatingwebhookconfiguration', CONFIGURATION.name]);
      await eventually(async () => {
        expect((await cluster.client.get(webhookConfigurations, CONFIGURATION)).webhooks).toEqual(webhooks);
        expect(await admittedShard()).toBeDefined();
      });
    });

    test.each([
      ['deleted', () => cluster.client.delete(secrets, CERTIFICATE)],
      ['garbled', () => cluster.client.patch(secrets, CERTIFICATE, { stringData: { 'tls.key': 'oops' } })],
    ])('a certificate Secret that is %s gets the same certificate back', async (_, damage) => {
      const { data } = await cluster.client.get(secrets, CERTIFICATE);
      await damage();
      await eventually(async () => expect((await cluster.client.get(secrets, CERTIFICATE)).data).toEqual(data));
      expect(new Set(await handshakes()).size).toBe(1);
    });

    test('a placement that was wiped while the webhook was down is found again, and nothing moves', async () => {
      const before = await paas.converged(cluster, TEAMS);
      const history = await recordHistory(cluster);
      const wipe = { metadata: { annotations: { [shardLabel(paas.RING)]: null } } };
      for (const name of TEAMS) await cluster.clientOf(UNSEEN_USER).patch(namespaces, { name }, wipe);
      expect(await paas.converged(cluster, TEAMS)).toEqual(before);
      expect(history.filter(({ kind, previous }) => kind === 'App' && previous)).toEqual([]);
    });

    test.each(['follower', 'leader'])("namespaces come and go while the %s's watches are stalled", async (role) => {
      const leading = await leader(cluster);
      const stalled = cluster.pods(SHARDER_NAMESPACE).find((pod) => (pod === leading) === (role === 'leader'))!;
      const names = paas.numbered(role, 4);
      const resume = cluster.proxy.stallWatches(stalled.name);
      try {
        for (const round of [1, 2]) {
          await paas.createNamespaces(cluster, names);
          await paas.createApps(cluster, names, [`round-${round}`]);
          const shards = await paas.chainsAtRest(cluster, names);
          for (const name of [...names, ...names])
            expect([shards[name], undefined]).toContain(await admittedShard(name));
          if (round === 1) await cluster.kubectl(['delete', 'namespace', ...names]);
        }
      } finally {
        resume();
      }
      expect(namespaceOverlaps(allReconciles(cluster))).toEqual([]);
      expect(cluster.allPods.flatMap((pod) => logLines(pod)).filter(({ state }) => state === 'dead')).toEqual([]);
    });

    test('a leader that loses its Lease has stopped writing before another leads', async () => {
      const old = await leader(cluster);
      const isLeaderLease = (path: string) => path.endsWith(`/${SHARDER_NAMESPACE}/leases/${LEADER_LEASE}`);
      const removeFault = cluster.proxy.inject(({ pod, path }) => pod === old.name && isLeaderLease(path) && 500);
      const unseen = cluster.clientOf(UNSEEN_USER);
      const labelWrites = (byOld: boolean) =>
        cluster.proxy.requests.filter(({ pod, path }) => (pod === old.name) === byOld && path.includes('/stray-'));
      await eventually(async () => {
        await unseen.create(configMaps, { metadata: { namespace: 'team-0', generateName: 'stray-' } });
        expect(labelWrites(false).length).toBeGreaterThan(20);
      });
      removeFault();

      const { spec } = await cluster.client.get(leases, { namespace: SHARDER_NAMESPACE, name: LEADER_LEASE });
      expect(spec?.holderIdentity).not.toContain(old.name);
      expect(labelWrites(true).at(-1)!.at).toBeLessThan(labelWrites(false)[0].at);
      expect(logLines(old)).toContainEqual(expect.objectContaining({ msg: 'no longer leading' }));
      expect([old.ready, old.exitCodes]).toEqual([true, []]);
    });
  },
  { proxied: true, admins: [UNSEEN_USER] },
);

onCluster('a certificate that lasts 20 s', () => {
  beforeAll(() => setUp({ certificate: WebhookCertificate.builtIn({ validity: Duration.seconds(20) }) }));

  test('is replaced twice with its CA, under writes and on two replicas, without a failed handshake', async () => {
    await eventually(async () => expect(await admittedShard()).toBeDefined());
    const serials = new Set<string>();
    while (serials.size < 3) {
      for (const serial of await handshakes()) serials.add(serial);
      // The webhook fails open, so a failed call would show as a missing label.
      expect(await admittedShard()).toBeDefined();
      await sleep(20);
    }
  });
});
