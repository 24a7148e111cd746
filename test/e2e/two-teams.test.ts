import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { App, Chart, Duration } from 'cdk8s';
import { EnvValue, Probe, Service, StatefulSet } from 'cdk8s-plus-33';
import { shardLabel } from '../../src/api/labels';
import { AppCrd } from '../../src/example/app-crd';
import {
  Code,
  ControllerRing,
  ControllerRingCrd,
  Sharder,
  type SharderProps,
  WebhookCertificate,
} from '../../src/index';
import { configMaps, secrets, webhookConfigurations } from '../../src/kube/resource';
import { recordHistory } from '../chaos/history';
import { ROOT } from '../support/build-runtime';
import { selfSigned } from '../support/certificate';
import { eventually } from '../support/eventually';
import { applyFolder, rolledOut } from '../support/install';
import * as paas from '../support/paas';
import { THREE_DEEP, recordingController } from '../support/stack';
import { cluster, describeUnless, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 6);
const CONFIGURATION = { name: `controllerring-${paas.RING}` };
const HAS_POLICIES = !process.env.KUBERNETES_VERSION?.startsWith('1.29.');
const AS_SHARDER = '--as=system:serviceaccount:platform:sharder';

function synthesized(build: (app: App) => void): string {
  const app = new App({ outdir: mkdtempSync(join(cluster.dir, 'dist-')) });
  build(app);
  app.synth();
  return app.outdir;
}

const platformRepository = (props: SharderProps) =>
  synthesized((app) => {
    const crds = new Chart(app, 'crds');
    new ControllerRingCrd(crds, 'ControllerRing');
    new AppCrd(crds, 'App');
    const chart = new Chart(app, 'sharder', { namespace: 'platform' });
    chart.addDependency(crds);
    const common = {
      code: Code.fromImage('sharder'),
      createCrd: false,
      replicas: 1,
      shutdownDelay: Duration.seconds(0),
    };
    new Sharder(chart, 'Sharder', { ...common, confineToLabels: HAS_POLICIES, ...props });
  });

const productRepository = () =>
  synthesized((app) => {
    const chart = new Chart(app, 'product', { namespace: 'product' });
    const sharder = Sharder.fromAttributes(chart, 'Sharder', { namespace: 'platform' });
    const settleTime = Duration.seconds(1);
    const ring = new ControllerRing(chart, 'Ring', {
      sharder,
      name: paas.RING,
      resources: THREE_DEEP,
      settleTime,
    });
    recordingController(cluster);
    const readiness = Probe.fromHttpGet('/readyz', { port: 8081 });
    const workload = new StatefulSet(chart, 'Shards', {
      metadata: { name: 'shards' },
      replicas: 3,
      service: new Service(chart, 'Service', { clusterIP: 'None', ports: [{ port: 8081 }] }),
      containers: [{ image: 'recording', readiness, envVariables: { LEASE_SECONDS: EnvValue.fromValue('6') } }],
    });
    ring.addMember(workload);
  });

/** Resolves with the CA. */
async function keepCertificate(name: string): Promise<string> {
  const { crt, key } = selfSigned('sharder.platform.svc');
  const secret = { metadata: { namespace: 'platform', name }, data: { 'tls.crt': crt, 'tls.key': key, 'ca.crt': crt } };
  await cluster.client.apply(secrets, secret, 'pki');
  return crt;
}

const webhookTrusts = (ca: string) =>
  eventually(async () => {
    const { webhooks } = await cluster.client.get(webhookConfigurations, CONFIGURATION);
    expect(webhooks!.map(({ clientConfig }) => clientConfig.caBundle)).toEqual([ca, ca, ca, ca]);
    const probe = await cluster.client.create(
      configMaps,
      { metadata: { namespace: 'team-0', name: 'probe' } },
      { dryRun: 'All' },
    );
    expect(paas.shardOf(probe)).toBeDefined();
  });

onCluster(
  'one team owns the sharder, and another a ring with its own StatefulSet',
  () => {
    let ca: string;

    test('in other namespaces than the defaults, real RBAC lets both work', async () => {
      await applyFolder(cluster, platformRepository({ certificate: WebhookCertificate.fromSecret('own') }));
      await paas.createNamespaces(cluster, ['product', ...TEAMS]);
      await cluster.kubectl(['apply', '-f', productRepository()]);
      await eventually(() => expect(cluster.pods('platform')[0].log).toContain('the certificate Secret needs'));
      ca = await keepCertificate('own');
      await rolledOut(cluster, 'product', 'statefulset/shards');
      await paas.createApps(cluster, TEAMS);
      await eventually(async () =>
        expect(new Set(Object.values(await paas.chainsAtRest(cluster, TEAMS))).size).toBe(3),
      );
    });

    test('a rolling restart of the StatefulSet moves nothing', async () => {
      await paas.converged(cluster, TEAMS);
      const history = await recordHistory(cluster);
      const old = cluster.pods('product');
      await cluster.kubectl(['rollout', 'restart', '--namespace=product', 'statefulset/shards']);
      await Promise.all(old.map(({ ended }) => ended));
      await paas.converged(cluster, TEAMS);
      expect(history.filter(({ kind, previous }) => previous && kind !== 'Lease')).toEqual([]);
    });

    describeUnless(HAS_POLICIES ? undefined : 'Kubernetes 1.29 has no such policies', 'confined to its labels', () => {
      const patch = (kind: string, body: object) =>
        cluster.kubectl([
          'patch',
          AS_SHARDER,
          '--dry-run=server',
          '-n',
          'team-0',
          kind,
          '--type=merge',
          '-p',
          JSON.stringify(body),
        ]);
      // kubectl reads before it patches, which the sharder may not.
      beforeAll(async () => {
        await cluster.kubectl([
          'create',
          'clusterrole',
          'get',
          '--verb=get',
          '--resource=secrets,apps.paas.example.com',
        ]);
        await cluster.kubectl([
          'create',
          'clusterrolebinding',
          'get',
          '--clusterrole=get',
          '--serviceaccount=platform:sharder',
        ]);
      });

      test.each(['secret/web', 'app/web', 'namespace/team-0'])(
        'the sharder may change nothing else of %s',
        async (kind) => {
          await patch(kind, { metadata: { labels: { [shardLabel('any')]: 'a' } } });
          await expect(patch(kind, { metadata: { labels: { tier: 'a' } } })).rejects.toThrow('other labels');
          await expect(patch(kind, { metadata: { annotations: { a: 'b' } } })).rejects.toThrow('other annotations');
          await expect(patch(kind, { metadata: { finalizers: ['a.example/b'] } })).rejects.toThrow('other metadata');
        },
      );

      test("the sharder cannot change an object's content", async () => {
        await expect(patch('secret/web', { data: { greeting: null } })).rejects.toThrow("object's content");
        await expect(patch('app/web', { spec: { greeting: 'hi' } })).rejects.toThrow("object's content");
      });
    });

    test("the sharder follows somebody else's certificate Secret, and may not write it", async () => {
      await webhookTrusts(ca);
      await webhookTrusts(await keepCertificate('own'));
      await expect(
        cluster.kubectl(['auth', 'can-i', AS_SHARDER, '-n', 'platform', 'create', 'secrets']),
      ).rejects.toThrow('no');
    });

    // No cert-manager runs here: the test does what it would.
    test('with cert-manager, the sharder asks for the CA to be injected, and leaves what is injected', async () => {
      const folder = platformRepository({ certificate: WebhookCertificate.fromCertManager() });
      const [old] = cluster.pods('platform');
      await expect(applyFolder(cluster, folder)).rejects.toThrow('no matches for kind "Certificate"');
      const issued = await keepCertificate('sharder-webhook-issued');
      await old.ended;
      await webhookTrusts(issued);

      const stored = await cluster.client.get(webhookConfigurations, CONFIGURATION);
      expect(stored.metadata.annotations).toMatchObject({
        'cert-manager.io/inject-ca-from': 'platform/sharder-webhook',
      });
      const injected = btoa(atob(issued) + atob(ca));
      for (const webhook of stored.webhooks!)
        Object.assign(webhook, { timeoutSeconds: 9 }).clientConfig.caBundle = injected;
      await cluster.client.replace(webhookConfigurations, stored);
      await eventually(async () => {
        expect((await cluster.client.get(webhookConfigurations, CONFIGURATION)).webhooks![0].timeoutSeconds).toBe(5);
      });
      await webhookTrusts(injected);
    });
  },
  {
    images: {
      sharder: [process.execPath, join(ROOT, 'lib/runtime/sharder.js')],
    },
  },
);
