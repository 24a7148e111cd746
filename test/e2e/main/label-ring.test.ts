import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { shardLabel } from '../../../src/api/labels';
import { RING_RESOURCE } from '../../../src/api/ring/schema';
import { apps } from '../../../src/example/app';
import { configMaps, namespaces, secrets } from '../../../src/kube/resource';
import { allowedToSharder } from '../../support/denials';
import { eventually } from '../../support/eventually';
import { DIST, applyDist } from '../../support/install';
import { RING, chainsAtRest, conditionsOf, createApps, createNamespaces, numbered, shardOf } from '../../support/paas';
import { cluster, onCluster } from '../support/suite';

const TEAMS = numbered('team', 12);
const PRIVATE = 'a greeting that no log may hold';

for (const flags of [[], ['--server-side']]) {
  onCluster(`kubectl apply ${flags} -f dist/`, () => {
    beforeAll(async () => {
      await cluster.kubectl(['apply', ...flags, '-f', join(DIST, readdirSync(DIST).sort()[0])]);
      await createNamespaces(cluster, ['old', 'sharding-system', 'paas-system']);
      const restricted = 'pod-security.kubernetes.io/enforce=restricted';
      await cluster.kubectl(['label', 'namespace', 'sharding-system', 'paas-system', restricted]);
      await eventually(() => createApps(cluster, ['old']));
      await cluster.client.create(configMaps, { metadata: { namespace: 'old', name: 'ownerless' } });

      await applyDist(cluster, ...flags);
    });

    test('the ring is Ready, with three shards', async () => {
      await eventually(async () => {
        const { stdout } = await cluster.kubectl(['get', 'controllerrings']);
        expect(stdout).toMatch(/NAME +READY +AVAILABLE +SHARDS +AGE +CONVERGED\npaas-controller +True +3 +3 /);
      });
    });

    test('an App, its Secret and its ConfigMap share a shard, and namespaces spread over the shards', async () => {
      await createNamespaces(cluster, TEAMS);
      await createApps(cluster, TEAMS, ['web', 'worker']);

      const shards = await chainsAtRest(cluster, TEAMS);
      expect(new Set(Object.values(shards)).size).toBeGreaterThan(1);
    });

    test('objects older than the ring are labelled, with or without an owner', async () => {
      const { old } = await chainsAtRest(cluster, ['old']);
      const ownerless = await cluster.client.get(configMaps, { namespace: 'old', name: 'ownerless' });
      expect(ownerless.metadata.labels).toEqual({ [shardLabel(RING)]: old });
    });

    test('an App made with generateName is admitted with its label', async () => {
      const draft = { metadata: { namespace: 'team-0', generateName: 'web-' }, spec: { greeting: PRIVATE } };
      const app = await cluster.client.create(apps, draft);
      const shards = await chainsAtRest(cluster, ['team-0']);
      expect(app.metadata.labels).toEqual({ [shardLabel(RING)]: shards['team-0'] });
    });

    test("kube-system and the sharder's namespace are left alone", async () => {
      for (const name of ['kube-system', 'sharding-system']) {
        const secret = await cluster.client.create(secrets, { metadata: { namespace: name, name: 'probe' } });
        expect(secret.metadata.labels).toBeUndefined();
        expect(shardOf(await cluster.client.get(namespaces, { name }))).toBeUndefined();
      }
    });

    test("when a shard's pod is deleted, its namespaces carry on elsewhere", async () => {
      const victim = (await chainsAtRest(cluster, TEAMS))['team-0'];
      await cluster.kubectl(['delete', 'pod', '--namespace=paas-system', victim]);
      await createApps(cluster, TEAMS, ['later']);

      expect(Object.values(await chainsAtRest(cluster, TEAMS))).not.toContain(victim);
      expect(cluster.allPods.find(({ name }) => name === victim)?.exitCodes).toEqual([0]);
      await eventually(async () => {
        expect((await cluster.client.get<any>(RING_RESOURCE, { name: RING })).status.availableShards).toBe(3);
        expect((await conditionsOf(cluster)).Converged.status).toBe('True');
      });
    });

    test("no Namespace's labels have changed, and the sharder may write no more than a label ring needs", async () => {
      for (const name of TEAMS) {
        const { labels } = (await cluster.client.get(namespaces, { name })).metadata;
        expect(labels).toEqual({ 'kubernetes.io/metadata.name': name });
      }
      expect(await allowedToSharder(cluster)).toEqual(['patch a Namespace', 'create a Secret in its own namespace']);
    });

    test('over the running install kubectl diff is empty, and applying again changes nothing', async () => {
      const versions = async () => {
        const kinds = 'secrets,deployments,controllerrings';
        const fields = '{range .items[*]}{.metadata.uid} {.metadata.generation} {.data}{end}';
        return (await cluster.kubectl(['get', kinds, '--namespace=sharding-system', `-o=jsonpath=${fields}`])).stdout;
      };
      const before = await versions();
      expect(before).toContain('tls.key');
      expect((await cluster.kubectl(['diff', ...flags, '-f', DIST])).stdout).toBe('');
      await cluster.kubectl(['apply', ...flags, '-f', DIST]);
      expect(await versions()).toBe(before);
    });

    test('a sharder stops cleanly, and its logs are JSON without the bodies of objects', async () => {
      const [sharder] = cluster.pods('sharding-system');
      await cluster.kubectl(['delete', 'pod', '--namespace=sharding-system', sharder.name]);
      expect(sharder.exitCodes).toEqual([0]);

      const logs = cluster.allPods.map(({ log }) => log).join('');
      const lines = logs
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      expect(lines).toContainEqual(expect.objectContaining({ msg: 'placed a namespace', namespace: 'team-0' }));
      for (const text of [PRIVATE, Buffer.from(PRIVATE).toString('base64'), 'PRIVATE KEY'])
        expect(logs).not.toContain(text);
    });
  });
}
