/** Checks of the sharder's installation. */
import { setTimeout as sleep } from 'node:timers/promises';
import { X509Certificate } from 'node:crypto';
import type { V1CustomResourceDefinition, V1Deployment, V1PodSpec } from '@kubernetes/client-node';
import { RING_CRD_NAME } from '../../api/ring/crd';
import { ringSpec } from '../../api/ring/schema';
import { LEADER_LEASE, webhookConfigurationName } from '../../api/labels';
import { type SharderConfig, sharderConfig } from '../../api/config/sharder';
import { validate } from '../../api/validation';
import { loadYaml } from '../../api/input/yaml';
import { unlessNotFound } from '../../kube/errors';
import { configMaps, leases, secrets, webhookConfigurations } from '../../kube/resource';
import type { Cluster } from '../cluster';
import type { RingWithStatus } from '../ring';

export async function checkCrd({ client }: Cluster): Promise<string> {
  const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${RING_CRD_NAME}`;
  const crd = await unlessNotFound(client.request<V1CustomResourceDefinition>({ method: 'GET', path }));
  if (!crd) throw new Error(`${RING_CRD_NAME} is missing: apply the manifests`);
  const spec = crd.spec.versions[0]?.schema?.openAPIV3Schema?.properties?.spec;
  const dropped = Object.keys(ringSpec.shape).flatMap((field) => (spec?.properties?.[field] ? [] : `spec.${field}`));
  if (dropped.length > 0) throw new Error(`${RING_CRD_NAME} drops ${dropped.join(', ')}: apply this package's CRD`);
  return `${RING_CRD_NAME} knows every field of a ring's spec`;
}

/** Waits for a renewal, as the holder's clock may differ from ours. */
export async function checkLeader(cluster: Cluster): Promise<string> {
  const ref = { namespace: await cluster.sharderNamespace(), name: LEADER_LEASE };
  const read = async () => (await unlessNotFound(cluster.client.get(leases, ref)))?.spec;
  const first = await read();
  const deadline = performance.now() + (first?.leaseDurationSeconds ?? 0) * 1000;
  while (performance.now() < deadline) {
    await sleep(200);
    const { holderIdentity, renewTime } = (await read()) ?? {};
    if (holderIdentity && renewTime !== first?.renewTime) return `${holderIdentity.split('_')[0]} leads`;
  }
  throw new Error(`no sharder renews Lease ${ref.namespace}/${ref.name}: see kubectl -n ${ref.namespace} get pods`);
}

export async function readSharderPod({ client }: Cluster, namespace: string): Promise<V1PodSpec | undefined> {
  const path = `/apis/apps/v1/namespaces/${encodeURIComponent(namespace)}/deployments/sharder`;
  return (await client.request<V1Deployment>({ method: 'GET', path })).spec?.template.spec;
}

async function readSharderConfig(cluster: Cluster, namespace: string): Promise<SharderConfig> {
  const { client } = cluster;
  const name = (await readSharderPod(cluster, namespace))?.volumes?.find((volume) => volume.name === 'config')
    ?.configMap?.name;
  const text = name && (await client.get(configMaps, { namespace, name })).data?.['config.json'];
  if (!text) throw new Error(`Deployment ${namespace}/sharder has no config.json: apply the manifests`);
  return validate(sharderConfig, loadYaml(text)[0], 'config');
}

export async function checkCertificate(
  cluster: Cluster,
  { name, sharderNamespace: namespace }: RingWithStatus,
): Promise<string> {
  const { certificate, webhook } = await readSharderConfig(cluster, namespace);
  const where = `the certificate in Secret ${namespace}/${certificate.secretName}`;
  const advice = certificate.external ? 'renew it' : "see the sharder's log";
  const secret = await cluster.client.get(secrets, { namespace, name: certificate.secretName });
  const [served] = certificatesIn(secret.data?.['tls.crt']);
  if (!served) throw new Error(`${where} cannot be read: ${advice}`);

  const dnsName = `${webhook.serviceName}.${namespace}.svc`;
  const expiry = new Date(served.validTo);
  if (!served.checkHost(dnsName)) throw new Error(`${where} is not for ${dnsName}: ${advice}`);
  if (expiry.getTime() < Date.now()) throw new Error(`${where} expired at ${expiry.toISOString()}: ${advice}`);

  const { webhooks } = await cluster.client.get(webhookConfigurations, { name: webhookConfigurationName(name) });
  const trusted = certificatesIn(webhooks?.[0]?.clientConfig.caBundle);
  const chain = certificatesIn(secret.data?.['tls.crt']);
  if (!chain.some((link) => trusted.some((ca) => link.verify(ca.publicKey)))) {
    throw new Error(`the webhook configuration does not trust ${where}: see the sharder's log`);
  }
  return `trusted, and valid until ${expiry.toISOString()}`;
}

function certificatesIn(base64 = ''): X509Certificate[] {
  const blocks = Buffer.from(base64, 'base64')
    .toString()
    .split(/(?=-----BEGIN CERTIFICATE-----)/);
  return blocks.flatMap((pem) => {
    try {
      return new X509Certificate(pem);
    } catch {
      return [];
    }
  });
}
