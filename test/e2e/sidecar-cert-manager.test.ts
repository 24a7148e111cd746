/** cert-manager's own Helm chart and controller, unmodified. It reissues a certificate whose Secret it cannot see. */
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { type Chart, Duration, Helm, Include } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import { type CertManagerPresetOptions, ControllerRing, Presets, ShardingKey, Workload } from '../../src/index';
import { type Resource, keyOf, secrets } from '../../src/kube/resource';
import { installed } from '../cluster/binaries';
import type { Write } from '../cluster/audit-log';
import { eventually } from '../support/eventually';
import { issuedAgainByOwnRace } from '../support/own-races';
import { createNamespaces, numbered } from '../support/paas';
import { type StockController, auditOf } from '../support/sidecar-stack';
import { LEASE_SECONDS } from '../support/stack';
import { type Conditioned, notReady, readyOf } from './support/conditions';
import { ringLife } from './support/ring-life';
import { sidecarSteps } from './support/sidecar-steps';
import { cluster, describeUnless, onClusterWithSidecars } from './support/suite';

const { CERT_MANAGER_DIR = '' } = process.env;
const NAME = 'cert-manager';
const IMAGE = 'cert-manager/controller';
const TENANTS = numbered('team', 10);

function resourceOf(kind: string, group = 'cert-manager.io'): Resource<Conditioned<{ revision?: number }>> {
  return { group, version: 'v1', resource: `${kind.toLowerCase()}s`, kind };
}
const certificates = resourceOf('Certificate');
const requests = resourceOf('CertificateRequest');
const issuers = resourceOf('Issuer');
const clusterIssuers = { ...resourceOf('ClusterIssuer'), namespaced: false };
const ingresses = { ...resourceOf('Ingress', 'networking.k8s.io'), resource: 'ingresses' };

const gateways = resourceOf('Gateway', 'gateway.networking.k8s.io');
const listenerSets = resourceOf('ListenerSet', gateways.group);
const GATEWAY_FLAGS = ['--enable-gateway-api', '--enable-gateway-api-listenerset', '--feature-gates=ListenerSets=true'];

function addHelmChart(chart: Chart, hasGateways: boolean): Helm {
  if (hasGateways) new Include(chart, 'GatewayApi', { url: join(CERT_MANAGER_DIR, 'gateway-api.yaml') });
  new k8s.KubeNamespace(chart, 'Namespace', { metadata: { name: NAME } });
  const helm = new Helm(chart, 'Helm', {
    chart: join(CERT_MANAGER_DIR, 'chart.tgz'),
    helmExecutable: join(installed('helm', ['kubernetes-helm']), 'helm'),
    helmFlags: [`--kubeconfig=${cluster.kubeconfig}`],
    releaseName: NAME,
    namespace: NAME,
    values: {
      crds: { enabled: true },
      image: { repository: IMAGE },
      cainjector: { enabled: false },
      startupapicheck: { enabled: false },
      global: { leaderElection: { leaseDuration: `${LEASE_SECONDS}s`, renewDeadline: '4s', retryPeriod: '1s' } },
      extraArgs: [
        '--metrics-listen-address=127.0.0.1:9402',
        '--internal-healthz-listen-address=127.0.0.1:9403',
        // A race between its own controllers can fail a request, and by default it tries again after an hour.
        '--certificate-request-minimum-backoff-duration=1s',
        ...(hasGateways ? GATEWAY_FLAGS : []),
      ],
    },
  });
  // The controller works without the webhook, which is no part of the ring, and which no value turns off.
  for (const { metadata, node } of helm.apiObjects) {
    if (metadata.getLabel('app.kubernetes.io/component') === 'webhook') helm.node.tryRemoveChild(node.id);
  }
  return helm;
}

/** The keys of Certificates. */
const asked = new Set<string>();
/** What each was when it first came to rest. */
const issued = new Map<string, { revision: number; serialNumber: string }>();
let issuersAtStart: unknown;

async function ask(namespace: string, name: string, issuerRef: object, more: object = {}): Promise<void> {
  asked.add(keyOf({ namespace, name }));
  const spec = { secretName: name, commonName: name, issuerRef, privateKey: { algorithm: 'ECDSA' }, ...more };
  await cluster.client.create(certificates, { metadata: { namespace, name }, spec });
}

/** cert-manager creates the Certificate itself. */
async function askByIngress(namespace: string, name: string): Promise<void> {
  asked.add(keyOf({ namespace, name }));
  const annotations = { 'cert-manager.io/issuer': 'ca', 'cert-manager.io/private-key-algorithm': 'ECDSA' };
  const host = `${name}.example`;
  const spec = { tls: [{ secretName: name, hosts: [host] }], rules: [{ host }] };
  await cluster.client.create(ingresses, { metadata: { namespace, name, annotations }, spec });
}

/** A Gateway in this namespace, and a ListenerSet here for one in another. cert-manager creates both Certificates. */
async function askByGateway(namespace: string, name: string, parentIn: string): Promise<void> {
  const annotations = { 'cert-manager.io/cluster-issuer': 'ca', 'cert-manager.io/private-key-algorithm': 'ECDSA' };
  const listenersFor = (secret: string) => {
    asked.add(keyOf({ namespace, name: secret }));
    const tls = { mode: 'Terminate', certificateRefs: [{ name: secret }] };
    return [{ name: 'https', hostname: `${secret}.example`, port: 443, protocol: 'HTTPS', tls }];
  };
  const metadata = { namespace, name, annotations };
  await cluster.client.create(gateways, {
    metadata,
    spec: { gatewayClassName: 'none', listeners: listenersFor(name) },
  });
  const spec = { parentRef: { namespace: parentIn, name }, listeners: listenersFor(`${name}-set`) };
  await cluster.client.create(listenerSets, { metadata, spec });
}

const WAYS_TO_ASK = [
  (namespace: string, name: string) => ask(namespace, name, { name: 'self-signed' }),
  (namespace: string, name: string) => ask(namespace, name, { name: 'ca' }),
  (namespace: string, name: string) => ask(namespace, name, { name: 'ca', kind: 'ClusterIssuer' }),
  askByIngress,
];

/** Waits until every Certificate is ready, and none is being issued. */
async function certificatesAtRest(): Promise<typeof issued> {
  const all = await eventually(async () => {
    const found = await cluster.client.list(certificates);
    expect(found).toHaveLength(asked.size);
    expect(notReady(found)).toEqual([]);
    expect(found.filter(({ status }) => status!.conditions!.some(({ type }) => type === 'Issuing'))).toEqual([]);
    return found;
  }, 150_000);
  const stored = new Map((await cluster.client.list(secrets)).map(({ metadata, data }) => [keyOf(metadata), data]));
  return new Map(
    all.map(({ metadata, status }) => {
      const { serialNumber } = new X509Certificate(atob(stored.get(keyOf(metadata))!['tls.crt']));
      return [keyOf(metadata), { revision: status!.revision!, serialNumber }];
    }),
  );
}

async function allIssued(): Promise<void> {
  for (const [key, certificate] of await certificatesAtRest()) if (!issued.has(key)) issued.set(key, certificate);
}

async function issuerConditions() {
  const all = [...(await cluster.client.list(issuers)), ...(await cluster.client.list(clusterIssuers))];
  expect(notReady(all)).toEqual([]);
  return all.map((issuer) => [keyOf(issuer.metadata), readyOf(issuer)]);
}

async function populate(): Promise<void> {
  const { client } = cluster;
  asked.clear();
  issued.clear();
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  await createNamespaces(cluster, TENANTS);
  for (const namespace of [NAME, ...TENANTS]) {
    await client.create(issuers, { metadata: { namespace, name: 'self-signed' }, spec: { selfSigned: {} } });
    await ask(namespace, 'ca', { name: 'self-signed' }, { isCA: true });
  }
  await allIssued();
  const spec = { ca: { secretName: 'ca' } };
  await client.create(clusterIssuers, { metadata: { name: 'ca' }, spec });
  for (const namespace of TENANTS) await client.create(issuers, { metadata: { namespace, name: 'ca' }, spec });
  issuersAtStart = await eventually(issuerConditions);
}

async function work(round: number): Promise<void> {
  const way = (index: number) => WAYS_TO_ASK[(round + index) % WAYS_TO_ASK.length];
  await Promise.all(TENANTS.map((namespace, index) => way(index)(namespace, `round-${round}`)));
  await allIssued();
}

async function workInNew(namespace: string): Promise<void> {
  await createNamespaces(cluster, [namespace]);
  await ask(namespace, 'first', { name: 'ca', kind: 'ClusterIssuer' });
  await allIssued();
}

async function verify(writes: readonly Write[]): Promise<void> {
  // A request is named after its Certificate and the revision that it is for.
  const created = writes.filter(({ verb, resource }) => verb === 'create' && resource === requests.resource);
  const names = created.map(({ namespace, name }) => `${namespace}/${name}`);
  const again = issuedAgainByOwnRace(writes);
  const expected = [...asked].flatMap((key) => (again.has(key) ? [`${key}-1`, `${key}-2`] : `${key}-1`));
  expect(new Set(names)).toEqual(new Set(expected));
  expect(await certificatesAtRest()).toEqual(issued);
  // A shard that missed a CA's Secret would have marked its issuer as not ready.
  expect(await issuerConditions()).toEqual(issuersAtStart);
}

const controllerWith = (options: CertManagerPresetOptions = {}) =>
  ({
    ring: NAME,
    namespace: NAME,
    deployment: NAME,
    leaderElectionLease: { namespace: 'kube-system', name: 'cert-manager-controller' },
    resources: [ingresses, issuers, certificates, requests, secrets],
    mustOwn: ({ resource }) => resource !== clusterIssuers.resource,
    define(chart, sharded) {
      const helm = addHelmChart(chart, options.gatewayApi !== undefined);
      if (!sharded) return;
      const preset = Presets.certManager({ leaseDuration: Duration.seconds(LEASE_SECONDS), ...options });
      const ring = new ControllerRing(chart, 'Ring', { sharder: sharded.sharder, name: NAME, ...preset });
      const deployment = helm.apiObjects.find(({ kind, name }) => kind === 'Deployment' && name === NAME)!;
      ring.addMember(Workload.fromApiObject(deployment), { replicas: sharded.replicas });
    },
  }) satisfies StockController;

/** @param askAll - for one round, whose name it gets */
function lifeOf(
  controller: StockController,
  units: () => string[],
  askAll: (name: string) => Promise<unknown>[],
): void {
  let round = 0;
  async function work(): Promise<void> {
    await Promise.all(askAll(`round${++round}`));
    await allIssued();
    await verify(auditOf(cluster, controller).work);
  }
  ringLife(controller, { units, populate, work });
}

function byObject(): void {
  const [home] = TENANTS;
  const controller: StockController = {
    ...controllerWith({ key: ShardingKey.OBJECT }),
    // A private key's Secret has a generated name, which the audit log lacks.
    mustOwn: ({ resource, name }) => name !== undefined && !/issuers$/.test(resource),
    unitOf: ({ namespace, name }) => `${namespace}/${name!.split('-')[0]}`,
  };
  const roots = () => [...asked].map((key) => `cert-manager.io/Certificate/${key}`);
  lifeOf(controller, roots, (round) =>
    numbered('n', 12).map((_, index) => WAYS_TO_ASK[index % WAYS_TO_ASK.length](home, `${round}n${index}`)),
  );
}

function withGateways(): void {
  const controller: StockController = {
    ...controllerWith({ gatewayApi: { listenerSets: true } }),
    mustOwn: ({ resource, verb }) =>
      resource !== clusterIssuers.resource && !(resource === certificates.resource && verb === 'create'),
  };
  lifeOf(
    controller,
    () => TENANTS,
    (round) => TENANTS.map((team, index) => askByGateway(team, round, TENANTS.at(index - 1)!)),
  );
}

describeUnless(CERT_MANAGER_DIR ? undefined : 'CERT_MANAGER_DIR is not set', 'cert-manager', () => {
  const images = { [IMAGE]: [join(CERT_MANAGER_DIR, 'controller')] };
  const steps = () => sidecarSteps({ ...controllerWith(), tenants: TENANTS, populate, work, workInNew, verify });
  onClusterWithSidecars('by namespace', steps, { images });
  onClusterWithSidecars('by object, with its work in one namespace', byObject, { images });
  onClusterWithSidecars("with ListenerSets whose Gateways are other shards'", withGateways, { images });
});
