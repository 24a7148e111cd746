import { Presets } from '../../../src/index';
import { keyOf, secrets } from '../../../src/kube/resource';
import { eventually } from '../../support/eventually';
import { createNamespaces, numbered } from '../../support/paas';
import { notReady } from '../support/conditions';
import { ringLife } from '../support/ring-life';
import { cluster } from '../support/suite';
import { type Operator, containerOf, controllerOf, crdsAreEstablished, onOperators, resourceOf } from './operator';

const NAME = 'external-secrets';
const TEAMS = numbered('team', 6);
const externalSecrets = resourceOf('external-secrets.io/v1', 'ExternalSecret');
const stores = resourceOf('external-secrets.io/v1', 'SecretStore');
const clusterStores = resourceOf('external-secrets.io/v1', 'ClusterSecretStore');
const passwords = resourceOf('generators.external-secrets.io/v1alpha1', 'Password');

const operator: Operator = {
  name: NAME,
  namespace: NAME,
  deployment: NAME,
  edit: (manifest) =>
    manifest.kind !== 'Deployment' ||
    containerOf(manifest).args.push('--metrics-addr=127.0.0.1:8080', '--live-addr=127.0.0.1:8082'),
};

async function populate(): Promise<void> {
  await crdsAreEstablished();
  await createNamespaces(cluster, TEAMS);
  const spec = { provider: { fake: { data: [{ key: 'token', value: 'secret' }] } } };
  await cluster.client.create(clusterStores, { metadata: { name: 'store' }, spec });
  for (const namespace of TEAMS) {
    await cluster.client.create(stores, { metadata: { namespace, name: 'store' }, spec });
    await cluster.client.create(passwords, { metadata: { namespace, name: 'random' }, spec: { length: 20 } });
  }
}

const fromStore = (kind: string) => ({
  secretStoreRef: { kind, name: 'store' },
  data: [{ secretKey: 'token', remoteRef: { key: 'token' } }],
});
const generatorRef = { apiVersion: `${passwords.group}/${passwords.version}`, kind: passwords.kind, name: 'random' };
const SOURCES = [
  fromStore(stores.kind),
  fromStore(clusterStores.kind),
  { dataFrom: [{ sourceRef: { generatorRef } }] },
];

/** What each Secret had when it was first seen. A controller that misses one generates its password again. */
const first = new Map<string, object>();
let round = 0;

async function work(): Promise<void> {
  round++;
  for (const [index, namespace] of TEAMS.entries()) {
    const spec = { refreshInterval: '1h', ...SOURCES[(round + index) % SOURCES.length] };
    await cluster.client.create(externalSecrets, { metadata: { namespace, name: `round-${round}` }, spec });
  }
  await eventually(async () => expect(notReady(await cluster.client.list(externalSecrets))).toEqual([]), 180_000);
  const made = (await cluster.client.list(secrets)).filter(({ metadata }) => metadata.name.startsWith('round-'));
  expect(made).toHaveLength(round * TEAMS.length);
  for (const { metadata, data } of made) {
    if (!first.has(keyOf(metadata))) first.set(keyOf(metadata), data!);
    expect([keyOf(metadata), data]).toEqual([keyOf(metadata), first.get(keyOf(metadata))]);
  }
}

onOperators('external-secrets', [operator], () => {
  const audit = {
    leaderElectionLease: { namespace: NAME, name: 'external-secrets-controller' },
    resources: [externalSecrets, stores, secrets],
    mustOwn: ({ resource }) => resource !== clusterStores.resource,
  };
  ringLife(
    controllerOf(operator, () => Presets.externalSecrets(), audit),
    { units: () => TEAMS, populate, work },
  );
});
