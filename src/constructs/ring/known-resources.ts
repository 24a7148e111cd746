/** What synth can tell about a resource without a cluster. */
import { type GroupResource, RING_RESOURCE } from '../../api/ring/schema';
import { closestMatch } from '../../api/spelling';

const table = (groups: Record<string, string>) =>
  new Map(Object.entries(groups).map(([group, names]) => [group, names.split(/\s+/)]));

const CLUSTER_SCOPED = table({
  '': 'componentstatuses namespaces nodes persistentvolumes',
  'admissionregistration.k8s.io': `mutatingadmissionpolicies mutatingadmissionpolicybindings
    mutatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings
    validatingwebhookconfigurations`,
  'apiextensions.k8s.io': 'customresourcedefinitions',
  'apiregistration.k8s.io': 'apiservices',
  'cert-manager.io': 'clusterissuers',
  'certificates.k8s.io': 'certificatesigningrequests clustertrustbundles',
  'flowcontrol.apiserver.k8s.io': 'flowschemas prioritylevelconfigurations',
  'gateway.networking.k8s.io': 'gatewayclasses',
  'networking.k8s.io': 'ingressclasses ipaddresses servicecidrs',
  'node.k8s.io': 'runtimeclasses',
  'rbac.authorization.k8s.io': 'clusterrolebindings clusterroles',
  'resource.k8s.io': 'deviceclasses resourceslices',
  'scheduling.k8s.io': 'priorityclasses',
  'storage.k8s.io': 'csidrivers csinodes storageclasses volumeattachments volumeattributesclasses',
  [RING_RESOURCE.group]: RING_RESOURCE.resource,
});

const NAMESPACED = table({
  '': `configmaps endpoints events limitranges persistentvolumeclaims pods podtemplates replicationcontrollers
    resourcequotas secrets serviceaccounts services`,
  apps: 'controllerrevisions daemonsets deployments replicasets statefulsets',
  autoscaling: 'horizontalpodautoscalers',
  batch: 'cronjobs jobs',
  policy: 'poddisruptionbudgets',
  'coordination.k8s.io': 'leases',
  'discovery.k8s.io': 'endpointslices',
  'networking.k8s.io': 'ingresses networkpolicies',
  'rbac.authorization.k8s.io': 'rolebindings roles',
});

const VERSION = /(^|\/)v\d+((alpha|beta)\d+)?$/;

const knownIn = (group: string) => [...(NAMESPACED.get(group) ?? []), ...(CLUSTER_SCOPED.get(group) ?? [])];

export const isClusterScoped = ({ group, resource }: GroupResource): boolean =>
  CLUSTER_SCOPED.get(group)?.includes(resource) === true;

export const isNamespaced = ({ group, resource }: GroupResource): boolean =>
  NAMESPACED.get(group)?.includes(resource) === true;

function plural(kind: string): string {
  if (/(ss|us|x|ch|sh)$/.test(kind)) return `${kind}es`;
  return kind.endsWith('s') ? kind : `${kind.replace(/([^aeiou])y$/, '$1ie')}s`;
}

/** The resource that was probably meant: `given` if it may be right, and undefined if there is nothing like it. */
export function correctResource(given: GroupResource): GroupResource | undefined {
  const [name = '', ...suffix] = given.resource.trim().split('.');
  const bareGroup = given.group.trim().toLowerCase().replace(VERSION, '');
  const group = bareGroup.replace(/^core$/, '') || suffix.join('.');
  const lower = name.toLowerCase();
  const known = knownIn(group).find((resource) => resource === lower || resource === plural(lower));
  if (known) return { group, resource: known };
  // A CRD's group has a dot, and only its author knows its plurals.
  if (group.includes('.')) return { group, resource: name === lower ? name : plural(lower) };

  for (const other of NAMESPACED.keys()) {
    if (knownIn(other).includes(plural(lower))) return { group: other, resource: plural(lower) };
  }
  if (!NAMESPACED.has(group)) return { group, resource: lower };
  const resource = closestMatch(lower, knownIn(group));
  return resource === undefined ? undefined : { group, resource };
}
