/** What the sharder's own account cannot do, tried with real requests. */
import type { LocalCluster } from '../cluster/cluster';
import { SHARDER_NAMESPACE } from './stack';

const object = (apiVersion: string, kind: string, name: string, namespace?: string) =>
  JSON.stringify({ apiVersion, kind, metadata: { name, namespace } });
const lease = (name: string, namespace: string) => object('coordination.k8s.io/v1', 'Lease', name, namespace);
const webhooks = (name: string) => object('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', name);
const create = (manifest: string) => ({ args: ['create', '--validate=false', '-f', '-'], manifest });
const apply = (manifest: string) => ({ args: ['apply', '--server-side', '--validate=false', '-f', '-'], manifest });
const patch = (...what: string[]) => ({ args: ['patch', ...what, '--type=merge', '-p', '{}'], manifest: undefined });

const ATTEMPTS = {
  'create a webhook configuration': create(webhooks('spy')),
  "apply a webhook configuration that is not its ring's": apply(webhooks('controllerring-other')),
  "create the control plane's Lease": create(lease('kube-scheduler', 'kube-system')),
  "create a tenant's Lease": create(lease('lock', 'default')),
  "create an Event in a tenant's namespace": create(object('v1', 'Event', 'note', 'kube-public')),
  'patch a Namespace': patch('namespace', 'default'),
  'create a Secret in its own namespace': create(object('v1', 'Secret', 'spare', SHARDER_NAMESPACE)),
};

/** Resolves with those of the attempts that RBAC lets through. */
export async function allowedToSharder(cluster: LocalCluster): Promise<string[]> {
  const flags = [`--as=system:serviceaccount:${SHARDER_NAMESPACE}:sharder`, '--dry-run=server'];
  const allowed: string[] = [];
  for (const [what, { args, manifest }] of Object.entries(ATTEMPTS)) {
    const isDenied = await cluster.kubectl([...args, ...flags], manifest).then(
      () => false,
      (error) => /is forbidden: User .* cannot /.test(error.message),
    );
    if (!isDenied) allowed.push(what);
  }
  return allowed;
}
