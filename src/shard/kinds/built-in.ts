/** The built-in kinds that operators use most. Declare any other with `defineResource`. */
import type * as Models from '@kubernetes/client-node';
import * as kube from '../../kube/resource';
import type { ConfigMap, Secret } from '../../kube/resource';
import { type DefinedResource, type Stored, defineResource } from './define';

function builtIn<T extends object>(
  group: string,
  resource: string,
  kind: string,
  namespaced = true,
): DefinedResource<T> {
  return defineResource<T>({ group, version: 'v1', resource, kind, namespaced });
}
const [NETWORKING, RBAC] = ['networking.k8s.io', 'rbac.authorization.k8s.io'];

export const configMaps: DefinedResource<ConfigMap> = defineResource(kube.configMaps);
export const secrets: DefinedResource<Secret> = defineResource(kube.secrets);
export const namespaces: DefinedResource<Stored<Models.V1Namespace>> = builtIn('', 'namespaces', 'Namespace', false);
export const nodes: DefinedResource<Stored<Models.V1Node>> = builtIn('', 'nodes', 'Node', false);
export const persistentVolumeClaims: DefinedResource<Stored<Models.V1PersistentVolumeClaim>> = builtIn(
  '',
  'persistentvolumeclaims',
  'PersistentVolumeClaim',
);
export const pods: DefinedResource<Stored<Models.V1Pod>> = builtIn('', 'pods', 'Pod');
export const serviceAccounts: DefinedResource<Stored<Models.V1ServiceAccount>> = builtIn(
  '',
  'serviceaccounts',
  'ServiceAccount',
);
export const services: DefinedResource<Stored<Models.V1Service>> = builtIn('', 'services', 'Service');
export const daemonSets: DefinedResource<Stored<Models.V1DaemonSet>> = builtIn('apps', 'daemonsets', 'DaemonSet');
export const deployments: DefinedResource<Stored<Models.V1Deployment>> = builtIn('apps', 'deployments', 'Deployment');
export const statefulSets: DefinedResource<Stored<Models.V1StatefulSet>> = builtIn(
  'apps',
  'statefulsets',
  'StatefulSet',
);
export const cronJobs: DefinedResource<Stored<Models.V1CronJob>> = builtIn('batch', 'cronjobs', 'CronJob');
export const jobs: DefinedResource<Stored<Models.V1Job>> = builtIn('batch', 'jobs', 'Job');
export const ingresses: DefinedResource<Stored<Models.V1Ingress>> = builtIn(NETWORKING, 'ingresses', 'Ingress');
export const networkPolicies: DefinedResource<Stored<Models.V1NetworkPolicy>> = builtIn(
  NETWORKING,
  'networkpolicies',
  'NetworkPolicy',
);
export const podDisruptionBudgets: DefinedResource<Stored<Models.V1PodDisruptionBudget>> = builtIn(
  'policy',
  'poddisruptionbudgets',
  'PodDisruptionBudget',
);
export const roleBindings: DefinedResource<Stored<Models.V1RoleBinding>> = builtIn(RBAC, 'rolebindings', 'RoleBinding');
export const roles: DefinedResource<Stored<Models.V1Role>> = builtIn(RBAC, 'roles', 'Role');
export const storageClasses: DefinedResource<Stored<Models.V1StorageClass>> = builtIn(
  'storage.k8s.io',
  'storageclasses',
  'StorageClass',
  false,
);
