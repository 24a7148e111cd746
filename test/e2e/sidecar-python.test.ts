/** A client that is not client-go: JSON over HTTP/1.1, OpenSSL's checks of the certificate, and no bookmarks. */
import { join } from 'node:path';
import { type Chart, Duration } from 'cdk8s';
import { ApiResource, k8s } from 'cdk8s-plus-28';
import { ControllerRing, Workload } from '../../src/index';
import { configMaps, secrets } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import { createNamespaces, numbered } from '../support/paas';
import { LEASE_SECONDS } from '../support/stack';
import { sidecarSteps } from './support/sidecar-steps';
import { cluster, describeUnless, onClusterWithSidecars } from './support/suite';

const { KUBERNETES_PYTHON = '' } = process.env;
const NAME = 'python-controller';
const LABEL = 'example.dev/python';
const LEASE = { namespace: NAME, name: NAME };
const TENANTS = numbered('team', 10);

function addManifests(chart: Chart): k8s.KubeDeployment {
  const metadata = { name: NAME };
  new k8s.KubeNamespace(chart, 'Namespace', { metadata });
  new k8s.KubeServiceAccount(chart, 'Account', { metadata });
  new k8s.KubeClusterRole(chart, 'Role', {
    metadata,
    rules: [
      { apiGroups: [''], resources: ['configmaps', 'secrets'], verbs: ['list', 'watch'] },
      { apiGroups: [''], resources: ['secrets'], verbs: ['create'] },
      { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'create', 'update'] },
    ],
  });
  new k8s.KubeClusterRoleBinding(chart, 'Binding', {
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: NAME },
    subjects: [{ kind: 'ServiceAccount', namespace: NAME, name: NAME }],
  });
  const labels = { app: NAME };
  const containers = [{ name: 'controller', image: NAME, env: [{ name: 'POD_NAMESPACE', value: NAME }] }];
  return new k8s.KubeDeployment(chart, 'Deployment', {
    metadata,
    spec: {
      replicas: 1,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { serviceAccountName: NAME, containers } },
    },
  });
}

const asked: string[] = [];

async function ownersOfSecrets(): Promise<string[]> {
  const all = await cluster.client.list(secrets, { labelSelector: LABEL, metadataOnly: true });
  return all.map(({ metadata }) => `${metadata.namespace}/${metadata.ownerReferences![0].name}`);
}

async function work(round: number, namespaces = TENANTS): Promise<void> {
  for (const namespace of namespaces) {
    await cluster.client.create(configMaps, {
      metadata: { namespace, name: `round-${round}`, labels: { [LABEL]: '' } },
    });
    asked.push(`${namespace}/round-${round}`);
  }
  await eventually(async () => expect(await ownersOfSecrets()).toEqual(expect.arrayContaining(asked)), 120_000);
}

describeUnless(KUBERNETES_PYTHON ? undefined : 'KUBERNETES_PYTHON is not set', 'the official Python client', () => {
  const images = { [NAME]: [KUBERNETES_PYTHON, join(__dirname, '../fixtures/python-controller.py')] };
  const steps = () =>
    sidecarSteps({
      ring: NAME,
      namespace: NAME,
      deployment: NAME,
      leaderElectionLease: LEASE,
      resources: [configMaps, secrets],
      tenants: TENANTS,
      populate: () => createNamespaces(cluster, TENANTS),
      work,
      workInNew: (namespace) => createNamespaces(cluster, [namespace]).then(() => work(0, [namespace])),

      define(chart, sharded) {
        const deployment = addManifests(chart);
        if (!sharded) return;
        const ring = new ControllerRing(chart, 'Ring', {
          sharder: sharded.sharder,
          name: NAME,
          resources: [{ resource: ApiResource.CONFIG_MAPS, controls: [ApiResource.SECRETS] }],
          sidecar: { leaderElectionLease: LEASE, leaseDuration: Duration.seconds(LEASE_SECONDS) },
        });
        ring.addMember(Workload.fromApiObject(deployment), { replicas: sharded.replicas });
      },

      async verify() {
        expect((await ownersOfSecrets()).sort()).toEqual(asked.toSorted());
        const lines = cluster.allPods.flatMap(({ log }) => log.split('\n'));
        expect(lines.filter((line) => line.includes('unexpected event'))).toEqual([]);
      },
    });
  onClusterWithSidecars('in a sidecar ring', steps, { images });
});
