/** Runs the reference's programs, which are built elsewhere, as pods of the local cluster. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import type { LocalCluster } from '../cluster/cluster';
import { selfSigned } from '../support/certificate';
import { rolledOut } from '../support/install';
import { SHARDER_NAMESPACE as namespace } from '../support/stack';

const { REFERENCE_BIN_DIR = '' } = process.env;

export const NO_REFERENCE = REFERENCE_BIN_DIR ? undefined : 'REFERENCE_BIN_DIR is not set';
export const REFERENCE_IMAGES = {
  'reference/sharder': [join(REFERENCE_BIN_DIR, 'sharder')],
  'reference/checksum-controller': [join(REFERENCE_BIN_DIR, 'checksum-controller')],
};
/** Its own CRD, if that was put beside the programs. Ours serves it too. */
export const REFERENCE_CRD = [join(REFERENCE_BIN_DIR, 'crd.yaml')].find(
  (file) => REFERENCE_BIN_DIR && existsSync(file),
);

/** It listens on port 9443 of every address, so its Service needs another, and it can have only one replica. */
const SERVICE_PORT = 8443;
const labels = { 'app.kubernetes.io/name': 'controller-sharding', 'app.kubernetes.io/component': 'sharder' };
const metadata = { namespace, name: 'sharder' };

type Rule = [group: string, resources: string, verbs: string];

export const grantToSharder = (name: string, ...rules: Rule[]): object[] => grantTo(metadata, name, ...rules);

export function grantTo(account: { namespace: string; name: string }, name: string, ...rules: Rule[]): object[] {
  const type = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name } };
  return [
    {
      ...type,
      kind: 'ClusterRole',
      rules: rules.map(([group, resources, verbs]) => ({
        apiGroups: [group],
        resources: resources.split(' '),
        verbs: verbs.split(' '),
      })),
    },
    {
      ...type,
      kind: 'ClusterRoleBinding',
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', ...account }],
    },
  ];
}

export const applyObjects = (cluster: LocalCluster, items: object[]) =>
  cluster.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

export async function installReference(cluster: LocalCluster): Promise<void> {
  const { crt, key } = selfSigned(`sharder.${namespace}.svc`);
  const config = {
    apiVersion: 'config.sharding.timebertt.dev/v1alpha1',
    kind: 'SharderConfig',
    health: { bindAddress: '0' },
    metrics: { bindAddress: '0' },
    webhook: {
      server: { certDir: 'volumes/files' },
      config: {
        annotations: { 'cert-manager.io/inject-ca-from': `${namespace}/webhook-server` },
        clientConfig: { caBundle: crt, service: { ...metadata, port: SERVICE_PORT } },
      },
    },
  };
  const container = {
    name: 'sharder',
    image: 'reference/sharder',
    args: ['--config=/files/config'],
    volumeMounts: [{ name: 'files', mountPath: '/files' }],
    readinessProbe: { tcpSocket: { port: 9443 } },
  };
  const volumes = [{ name: 'files', secret: { secretName: 'reference' } }];
  const data = { config: btoa(JSON.stringify(config)), 'tls.crt': crt, 'tls.key': key };
  await applyObjects(cluster, [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name: 'reference' }, data },
    ...grantToSharder(
      'reference',
      ['', 'namespaces', 'get list watch'],
      ['', 'events', 'create patch'],
      ['coordination.k8s.io', 'leases', '*'],
      ['admissionregistration.k8s.io', 'mutatingwebhookconfigurations', 'create patch'],
      [RING_RESOURCE.group, '*', '*'],
    ),
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata,
      spec: { selector: labels, ports: [{ port: SERVICE_PORT, targetPort: 9443 }] },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { serviceAccountName: 'sharder', containers: [container], volumes } },
      },
    },
  ]);
  await rolledOut(cluster, namespace, 'deployment/sharder');
}

/** The first step of a takeover, and of the way back. */
export async function removeSharder(cluster: LocalCluster): Promise<void> {
  await cluster.kubectl([
    'delete',
    `--namespace=${namespace}`,
    'deployment,service',
    'sharder',
    '--cascade=foreground',
  ]);
}
