#!/usr/bin/env node
// An ordinary operator, which knows nothing of shards. It elects a leader, and keeps a ConfigMap for each Greeting.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import * as k8s from '@kubernetes/client-node';

const LEASE_SECONDS = 15;
const GREETINGS = { group: 'example.com', version: 'v1', plural: 'greetings' };

const options = { greeting: { type: 'string', default: 'Hello' }, 'leader-elect': { type: 'boolean' } };
const { values: flags } = parseArgs({ options });

const config = new k8s.KubeConfig();
config.loadFromCluster();
const leases = config.makeApiClient(k8s.CoordinationV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);

async function tryToLead() {
  const key = { namespace: config.getContextObject(config.currentContext).namespace, name: 'greeter-leader' };
  const spec = { holderIdentity: hostname(), leaseDurationSeconds: LEASE_SECONDS, renewTime: new k8s.V1MicroTime() };
  const lease = await leases.readNamespacedLease(key).catch((error) => {
    if (error.code !== 404) throw error;
    return leases.createNamespacedLease({ ...key, body: { metadata: key, spec } });
  });
  const { holderIdentity, renewTime, leaseDurationSeconds } = lease.spec;
  const isHeld = Date.now() - new Date(renewTime) < leaseDurationSeconds * 1000;
  if (isHeld && holderIdentity && holderIdentity !== hostname()) return false;
  await leases.replaceNamespacedLease({ ...key, body: { ...lease, spec } });
  return true;
}

/** Resolves once this replica leads, and ends the process when it no longer does. */
async function lead() {
  const leads = () => tryToLead().catch((error) => console.error(`cannot take the Lease: ${error.code}`));
  while (!(await leads())) await sleep(2000);
  const deadline = setTimeout(() => process.exit(1), (LEASE_SECONDS * 2000) / 3);
  setInterval(async () => (await leads()) && deadline.refresh(), 2000);
}

const apply = (object) =>
  objects.patch(object, undefined, undefined, 'greeter', true, k8s.PatchStrategy.ServerSideApply);

async function reconcile({ apiVersion, kind, metadata: { namespace, name, uid }, spec }) {
  const message = `${flags.greeting}, ${spec.who}`;
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
  await apply({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace, name, ownerReferences },
    data: { message },
  });
  await apply({ apiVersion, kind, metadata: { namespace, name, uid }, status: { message, pod: hostname() } });
}

function watch(path, list, onChange) {
  const informer = k8s.makeInformer(config, path, list);
  informer.on('change', onChange);
  informer.on('error', () => setTimeout(() => informer.start(), 2000));
  void informer.start();
  return informer;
}

function enqueue({ metadata: { name, namespace } }) {
  const greeting = greetings.get(name, namespace);
  if (greeting) reconcile(greeting).catch(() => setTimeout(enqueue, 2000, greeting));
}

process.on('SIGTERM', () => process.exit(0));
if (flags['leader-elect']) await lead();
const greetings = watch('/apis/example.com/v1/greetings', () => custom.listClusterCustomObject(GREETINGS), enqueue);
watch('/api/v1/configmaps', () => config.makeApiClient(k8s.CoreV1Api).listConfigMapForAllNamespaces(), enqueue);
