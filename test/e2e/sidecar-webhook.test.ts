/** An operator whose pods also serve a webhook from the controller's cache. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiObject, Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { buildSync } from 'esbuild';
import { SIDECAR_METRICS } from '../../src/api/metrics';
import { ControllerRing, Workload } from '../../src/index';
import { configMaps } from '../../src/kube/resource';
import { selfSigned } from '../support/certificate';
import { eventually } from '../support/eventually';
import { rolledOut } from '../support/install';
import { createNamespaces, numbered } from '../support/paas';
import { type StockController, deployStock, replicasOf, shardPods, spreadOver } from '../support/sidecar-stack';
import { LEASE_SECONDS, restart, scale } from '../support/stack';
import { sidecarMetric } from './support/scrape';
import { cluster, onClusterWithSidecars } from './support/suite';

const NAME = 'sites';
const STANDBY = `${NAME}-standby`;
const TEAMS = numbered('team', 8);
const RBAC = 'rbac.authorization.k8s.io';
const { crt, key } = selfSigned(`${NAME}.${NAME}.svc`);

const fieldEnv = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
const container = {
  name: 'manager',
  image: NAME,
  args: ['--leader-elect'],
  env: [
    fieldEnv('POD_NAME', 'metadata.name'),
    fieldEnv('POD_NAMESPACE', 'metadata.namespace'),
    fieldEnv('POD_IP', 'status.podIP'),
    { name: 'TLS_DIR', value: '/tls' },
  ],
  readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
  volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
};

const operator: StockController = {
  ring: NAME,
  namespace: NAME,
  deployment: NAME,
  resources: [configMaps],
  define(chart, sharded) {
    const add = (apiVersion: string, kind: string, fields = {}) =>
      new ApiObject(chart, kind, { apiVersion, kind, metadata: { name: NAME }, ...fields });
    const labels = { app: NAME };
    add('v1', 'Namespace');
    add('v1', 'ServiceAccount');
    add(`${RBAC}/v1`, 'ClusterRole', { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
    add(`${RBAC}/v1`, 'ClusterRoleBinding', {
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: NAME },
      subjects: [{ kind: 'ServiceAccount', namespace: NAME, name: NAME }],
    });
    add('v1', 'Secret', { data: { 'tls.crt': crt, 'tls.key': key } });
    add('v1', 'Service', { spec: { selector: labels, ports: [{ port: 8443, targetPort: 8443 }] } });
    add('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', {
      webhooks: [
        {
          name: 'sites.example.com',
          clientConfig: { caBundle: crt, service: { namespace: NAME, name: NAME, port: 8443 } },
          rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'] }],
          objectSelector: { matchLabels: { site: 'true' } },
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
        },
      ],
    });
    const volumes = [{ name: 'tls', secret: { secretName: NAME } }];
    const template = { metadata: { labels }, spec: { serviceAccountName: NAME, containers: [container], volumes } };
    const workload = add('apps/v1', 'Deployment', { spec: { selector: { matchLabels: labels }, template } });
    if (!sharded) return;
    const ring = new ControllerRing(chart, 'Ring', {
      sharder: sharded.sharder,
      name: NAME,
      resources: [{ resource: ApiResource.CONFIG_MAPS }],
      settleTime: Duration.seconds(1),
      sidecar: { electsLeader: true, leaseDuration: Duration.seconds(LEASE_SECONDS) },
    });
    ring.addMember(Workload.fromApiObject(workload), { replicas: sharded.replicas });
  },
};

const createSite = (namespace: string, name: string, host: string) =>
  cluster.client.create(configMaps, { metadata: { namespace, name, labels: { site: 'true' } }, data: { host } });

/** Tries to take each team's host from another namespace. Resolves with what became of any try that was not denied. */
async function duplicates(): Promise<string[]> {
  const outcomes = TEAMS.map((host) =>
    createSite('default', `copy-of-${host}`, host).then(
      () => `${host} was admitted`,
      (error) => (error.status?.message?.includes('the host is taken') ? [] : `${error.status?.message ?? error}`),
    ),
  );
  return (await Promise.all(outcomes)).flat();
}

async function duplicatesDuring(work: () => Promise<unknown>): Promise<string[]> {
  const found: string[] = [];
  let isWorking = true;
  const keepTrying = async () => {
    for (; isWorking; await sleep(300)) found.push(...(await duplicates()));
  };
  await Promise.all([keepTrying(), work().finally(() => (isWorking = false))]);
  return found;
}

const standbys = () => replicasOf(cluster, operator).filter(({ name }) => name.startsWith(STANDBY));

onClusterWithSidecars('an operator with a webhook that checks uniqueness from its cache', () => {
  beforeAll(async () => {
    const outfile = join(cluster.dir, 'webhook-controller.js');
    const entryPoints = [join(__dirname, '../fixtures/webhook-controller.ts')];
    buildSync({ entryPoints, outfile, bundle: true, platform: 'node' });
    cluster.images[NAME] = [process.execPath, outfile];
    await createNamespaces(cluster, TEAMS);
    await deployStock(cluster, operator);
    for (const team of TEAMS) await eventually(() => createSite(team, 'site', team));
  });

  test('denies 8 of 8 duplicates on two shards', async () => {
    await deployStock(cluster, operator, 2);
    await rolledOut(cluster, NAME, `deployment/${STANDBY}`);
    await spreadOver(cluster, operator, TEAMS, 2);
    expect(await duplicates()).toEqual([]);
  });

  test('and throughout a scale-out and a rollout of both workloads', async () => {
    const found = await duplicatesDuring(async () => {
      await scale(cluster, 3, NAME, NAME);
      await spreadOver(cluster, operator, TEAMS, 3);
      await Promise.all([NAME, STANDBY].map((name) => restart(cluster, name, NAME)));
    });
    expect(found).toEqual([]);
  });

  test("the shards do all the work, and the webhook's pods do not lead even with no shard left", async () => {
    await spreadOver(cluster, operator, TEAMS, 3);
    for (const team of TEAMS) await createSite(team, 'new', `new.${team}`);
    const workers = await eventually(async () => {
      const sites = await cluster.client.list(configMaps, { fieldSelector: 'metadata.name=new' });
      const done = sites.map(({ metadata }) => metadata.annotations?.done);
      expect(done).not.toContain(undefined);
      return new Set(done);
    });
    expect(workers).toEqual(new Set(shardPods(cluster, operator).map(({ name }) => name)));

    const shards = shardPods(cluster, operator);
    await scale(cluster, 0, NAME, NAME);
    await Promise.all(shards.map(({ ended }) => ended));
    await cluster.kubectl(['delete', 'lease', `--namespace=${NAME}`, NAME]);
    const triesToLead = () => sidecarMetric(standbys().at(-1)!, SIDECAR_METRICS.requests, { handling: 'election' });
    const before = await triesToLead();
    await eventually(async () => expect(await triesToLead()).toBeGreaterThan(before + 1));
    expect(standbys().map(({ main }) => main[0].log.includes('leading'))).toEqual([false, false]);
    expect(await duplicates()).toEqual([]);
  });
});
