/** Flux's kustomize-controller, unmodified. The test plays source-controller. */
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { type ApiObject, type Chart, Duration, Include, JsonPatch } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import { ControllerRing, Presets, ShardingKey, Workload } from '../../src/index';
import { type Resource, configMaps, keyOf } from '../../src/kube/resource';
import type { Write } from '../cluster/audit-log';
import { eventually } from '../support/eventually';
import { createNamespaces, numbered } from '../support/paas';
import { scratchFile, scratchFolder } from '../support/scratch';
import { type StockController, auditOf } from '../support/sidecar-stack';
import { LEASE_SECONDS } from '../support/stack';
import { type Conditioned, notReady } from './support/conditions';
import { ringLife } from './support/ring-life';
import { sidecarSteps } from './support/sidecar-steps';
import { cluster, describeUnless, onClusterWithSidecars } from './support/suite';

const { FLUX_DIR = '' } = process.env;
const NAME = 'kustomize-controller';
const NAMESPACE = 'flux-system';
const TENANTS = numbered('team', 8);
const SOURCE = { namespace: NAMESPACE, name: 'fleet' };
const RBAC = 'rbac.authorization.k8s.io';

const gitRepositories: Resource = {
  group: 'source.toolkit.fluxcd.io',
  version: 'v1',
  resource: 'gitrepositories',
  kind: 'GitRepository',
};
const kustomizations: Resource<Conditioned<{ lastAppliedRevision?: string }>> = {
  group: 'kustomize.toolkit.fluxcd.io',
  version: 'v1',
  resource: 'kustomizations',
  kind: 'Kustomization',
};

/** With the account and the binding that `flux install` adds to them. */
function addManifests(chart: Chart): ApiObject {
  new k8s.KubeNamespace(chart, 'Namespace', { metadata: { name: NAMESPACE } });
  new k8s.KubeServiceAccount(chart, 'Account', { metadata: { name: NAME } });
  new k8s.KubeClusterRoleBinding(chart, 'Binding', {
    metadata: { name: 'cluster-reconciler' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', namespace: NAMESPACE, name: NAME }],
  });
  const [deployment] = [`${NAME}.deployment`, `${NAME}.crds`, 'source-controller.crds'].flatMap(
    (file) => new Include(chart, file, { url: join(FLUX_DIR, `${file}.yaml`) }).apiObjects,
  );
  const flags = [
    '--metrics-addr=127.0.0.1:8080',
    '--health-addr=127.0.0.1:9440',
    `--leader-election-lease-duration=${LEASE_SECONDS}s`,
    '--leader-election-renew-deadline=4s',
    '--leader-election-retry-period=1s',
    '--requeue-dependency=1s',
  ];
  const container = '/spec/template/spec/containers/0';
  deployment.addJsonPatch(
    JsonPatch.add('/spec/template/spec/serviceAccountName', NAME),
    // The local cluster turns this into the pod's volume.
    JsonPatch.add(`${container}/env/-`, { name: 'TMPDIR', value: '/tmp' }),
    ...flags.map((flag) => JsonPatch.add(`${container}/args/-`, flag)),
  );
  return deployment;
}

const tarballs = new Map<string | undefined, Buffer>();
const artifactServer = createServer(({ url }, response) => response.end(tarballs.get(url)));

/** Each folder but the empty one has one object that stays, and one that the next revision replaces. */
function tarballOf(round: number): Buffer {
  const folder = scratchFolder();
  const configMap = { apiVersion: 'v1', kind: 'ConfigMap' };
  const types = { platform: { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole' }, own: configMap, neighbour: configMap };
  for (const [path, type] of Object.entries(types)) {
    const objects = ['kept', round].map((suffix) =>
      JSON.stringify({ ...type, metadata: { name: `${path}-${suffix}` } }),
    );
    mkdirSync(join(folder, path));
    scratchFile('objects.yaml', objects.map((object) => `---\n${object}\n`).join(''), join(folder, path));
  }
  mkdirSync(join(folder, 'empty'));
  return execFileSync('tar', ['-cz', 'empty', ...Object.keys(types)], { cwd: folder });
}

/** Returns the new revision. */
async function publish(round: number): Promise<string> {
  const [path, tarball] = [`/${round}.tar.gz`, tarballOf(round)];
  tarballs.set(path, tarball);
  const artifact = {
    path,
    url: `http://127.0.0.1:${(artifactServer.address() as AddressInfo).port}${path}`,
    revision: `main@sha1:${createHash('sha1').update(path).digest('hex')}`,
    digest: `sha256:${createHash('sha256').update(tarball).digest('hex')}`,
    lastUpdateTime: new Date().toISOString(),
  };
  await cluster.client.patch(gitRepositories, SOURCE, { status: { artifact } }, 'status');
  return artifact.revision;
}

function createKustomization(namespace: string, name: string, more: object = {}) {
  const sourceRef = { kind: gitRepositories.kind, ...SOURCE };
  // A reconcile that fails while the API server is down waits for `retryInterval`.
  const spec = { sourceRef, path: name, prune: true, interval: '1h', retryInterval: '2s', ...more };
  return cluster.client.create(kustomizations, { metadata: { namespace, name }, spec });
}

async function populate(): Promise<void> {
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  await createNamespaces(cluster, TENANTS);
  const spec = { url: 'https://fleet.invalid', interval: '1h' };
  await cluster.client.create(gitRepositories, { metadata: SOURCE, spec });
  const accounts = TENANTS.map((namespace) => `--serviceaccount=${namespace}:default`);
  await cluster.kubectl(['create', 'clusterrolebinding', 'tenants', '--clusterrole=edit', ...accounts]);

  await createKustomization(NAMESPACE, 'platform');
  for (const [index, namespace] of TENANTS.entries()) {
    await createKustomization(namespace, 'own', { targetNamespace: namespace, serviceAccountName: 'default' });
    await createKustomization(namespace, 'neighbour', {
      targetNamespace: TENANTS.at(index - 1),
      dependsOn: [{ namespace: NAMESPACE, name: 'platform' }],
    });
  }
}

let lastRound = 0;

async function work(round: number): Promise<void> {
  const revision = await publish((lastRound = round));
  await eventually(async () => {
    const all = await cluster.client.list(kustomizations);
    expect(notReady(all)).toEqual([]);
    expect(all.filter(({ status }) => status?.lastAppliedRevision !== revision)).toEqual([]);
  }, 150_000);
}

/** Its folder has no objects, so it adds nothing to what is verified. */
async function workInNew(namespace: string): Promise<void> {
  await createNamespaces(cluster, [namespace]);
  const { metadata } = await createKustomization(namespace, 'empty');
  await eventually(async () => expect(notReady([await cluster.client.get(kustomizations, metadata)])).toEqual([]));
}

const isOwn = ({ resource, name }: Write) => resource === configMaps.resource && name!.startsWith('own-');

async function verify(writes: readonly Write[]): Promise<void> {
  const names = ['own-kept', `own-${lastRound}`, 'neighbour-kept', `neighbour-${lastRound}`];
  const applied = await cluster.client.list(configMaps, { labelSelector: `${kustomizations.group}/name` });
  expect(applied.map(({ metadata }) => keyOf(metadata)).sort()).toEqual(
    TENANTS.flatMap((namespace) => names.map((name) => keyOf({ namespace, name }))).sort(),
  );
  await cluster.kubectl(['get', 'clusterrole', 'platform-kept', `platform-${lastRound}`]);
  expect(writes.filter(({ verb, name }) => verb === 'delete' && name!.endsWith('-kept'))).toEqual([]);
  const actedAs = new Set(writes.filter(isOwn).map(({ namespace, impersonated }) => `${namespace} ${impersonated}`));
  expect(actedAs).toEqual(new Set(TENANTS.map((tenant) => `${tenant} system:serviceaccount:${tenant}:default`)));
}

const controllerBy = (key: ShardingKey) =>
  ({
    ring: NAME,
    namespace: NAMESPACE,
    deployment: NAME,
    leaderElectionLease: { namespace: NAMESPACE, name: `${NAME}-leader-election` },
    resources: [kustomizations],
    mustOwn: (write) => write.resource === kustomizations.resource || isOwn(write),
    define(chart, sharded) {
      const deployment = addManifests(chart);
      if (!sharded) return;
      const preset = Presets.fluxKustomizeController({ leaseDuration: Duration.seconds(LEASE_SECONDS) });
      const ring = new ControllerRing(chart, 'Ring', { sharder: sharded.sharder, name: NAME, ...preset, key });
      ring.addMember(Workload.fromApiObject(deployment), { replicas: sharded.replicas });
    },
  }) satisfies StockController;

function byObject(): void {
  const rootOf = (namespace: string, name: string) =>
    `${kustomizations.group}/${kustomizations.kind}/${namespace}/${name}`;
  const controller: StockController = {
    ...controllerBy(ShardingKey.OBJECT),
    unitOf: ({ namespace, name }) => rootOf(namespace!, name!.split('-')[0]),
  };
  let round = 0;
  ringLife(controller, {
    units: () => TENANTS.flatMap((namespace) => ['own', 'neighbour'].map((name) => rootOf(namespace, name))),
    populate,
    work: () => work(++round).then(() => verify(auditOf(cluster, controller).work)),
  });
}

describeUnless(FLUX_DIR ? undefined : 'FLUX_DIR is not set', "Flux's kustomize-controller", () => {
  beforeAll(() => once(artifactServer.listen(0, '127.0.0.1'), 'listening'));
  afterAll(() => void artifactServer.close());

  const images = { [`fluxcd/${NAME}`]: [join(FLUX_DIR, NAME)] };
  const steps = () =>
    sidecarSteps({ ...controllerBy(ShardingKey.NAMESPACE), tenants: TENANTS, populate, work, workInNew, verify });
  onClusterWithSidecars('by namespace', steps, { images });
  onClusterWithSidecars('by object', byObject, { images });
});
