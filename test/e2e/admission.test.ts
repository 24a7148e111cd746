import { UNASSIGNED, drainLabel, recordOf, shardLabel } from '../../src/api/labels';
import { apps } from '../../src/example/app';
import { configMaps, namespaces, secrets } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import { RING, chainsAtRest, createApps, createNamespaces, readyShards, shardOf } from '../support/paas';
import { SHARDER_NAMESPACE, UNSEEN_USER, deploy } from '../support/stack';
import { cluster, onCluster } from './support/suite';
import { callWebhook } from './support/webhook';

const SHARD = shardLabel(RING);
const DRAIN = drainLabel(RING);
const WEB = { namespace: 'team', name: 'web' };

onCluster(
  'admission',
  () => {
    let home: string;
    let other: string;

    beforeAll(async () => {
      await deploy(cluster);
      await createNamespaces(cluster, ['team']);
      await createApps(cluster, ['team']);
      home = (await chainsAtRest(cluster, ['team'])).team;
      other = (await readyShards(cluster)).find((shard) => shard !== home)!;
    });

    test("a new object gets its namespace's shard, whatever labels it was copied with", async () => {
      const labels = { [SHARD]: other, [DRAIN]: 'true', tier: 'web' };
      const copy = await cluster.client.create(apps, { metadata: { ...WEB, name: 'copy', labels }, spec: {} });
      expect(copy.metadata.labels).toEqual({ [SHARD]: home, tier: 'web' });
    });

    test('an object replaced by a copy without the label has the same shard in the response', async () => {
      expect(shardOf(await cluster.client.replace(secrets, { metadata: WEB }))).toBe(home);
    });

    test.each([`${SHARD}=elsewhere`, `${SHARD}-`, `${DRAIN}=true`])('%s is undone, with a warning', async (change) => {
      for (const [verb, field, ...object] of [
        ['label', 'labels', 'app', 'web', '--namespace=team'],
        ['annotate', 'annotations', 'namespace', 'team'],
      ]) {
        const { stderr } = await cluster.kubectl([verb, '--overwrite', ...object, change]);
        const { stdout } = await cluster.kubectl(['get', '-o', 'json', ...object]);
        expect(stderr).toContain(`Warning: only the sharder changes the ${field} of ring ${RING}`);
        expect(JSON.parse(stdout).metadata[field]).toEqual({ [SHARD]: home });
      }
    });

    test.each(['labels', 'annotations'])(
      'a Namespace that is restored with %s starts without a record',
      async (name) => {
        const backup = { name, [name]: { [SHARD]: 'long-gone', [DRAIN]: 'true' } };
        const { metadata } = await cluster.client.create(namespaces, { metadata: backup });
        expect(recordOf(RING, metadata)).toEqual(UNASSIGNED);
        expect(metadata.labels).toEqual({ 'kubernetes.io/metadata.name': name, ...(backup.labels as object) });
      },
    );

    test('an object that missed the webhook is labelled', async () => {
      const ref = { namespace: 'team', name: 'missed' };
      expect(shardOf(await cluster.clientOf(UNSEEN_USER).create(configMaps, { metadata: ref }))).toBeUndefined();
      await eventually(async () => expect(shardOf(await cluster.client.get(configMaps, ref))).toBe(home));
    });

    test('an update that leaves the labels alone does not call the webhook', async () => {
      // The leader's probe is an update too, and comes at any time.
      const calls = /^apiserver_admission_webhook_request_total(?!.*"probe\.).*UPDATE.*/gm;
      const updateCalls = async () => (await cluster.controlPlane.text('/metrics')).match(calls);
      const before = await updateCalls();
      expect(before).not.toBeNull();
      await cluster.kubectl(['label', 'app', 'web', '--namespace=team', 'tier=back']);
      expect(await updateCalls()).toEqual(before);
    });

    const TOO_BIG = Buffer.alloc(8 * 1024 * 1024 + 1, ' ');
    test.each([
      ['text', 400, 'hello', {}],
      ['nothing', 400, '', {}],
      ['a review without a request', 400, '{"kind":"AdmissionReview"}', {}],
      ['null', 400, 'null', {}],
      ['over 8 MiB', 413, TOO_BIG, {}],
      ['over 8 MiB in chunks', 413, TOO_BIG, { chunked: true }],
      ['a GET', 405, '', { method: 'GET' }],
      ['another path', 404, '{}', { path: '/mutate' }],
    ])('%s gets a %i', async (_, code, body, options) => {
      expect((await callWebhook(body, options)).code).toBe(code);
    });

    test('a request for a ring that is not known is allowed', async () => {
      const review = { request: { uid: '1', operation: 'CREATE', resource: { group: '', resource: 'secrets' } } };
      const { body } = await callWebhook(JSON.stringify(review), { path: '/webhooks/sharder/controllerring/none' });
      expect(JSON.parse(body).response).toEqual({ uid: '1', allowed: true });
      expect(cluster.pods(SHARDER_NAMESPACE).flatMap(({ exitCodes }) => exitCodes)).toEqual([]);
    });
  },
  { admins: [UNSEEN_USER] },
);
