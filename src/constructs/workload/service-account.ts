import type { ApiObject } from 'cdk8s';
import type { Construct } from 'constructs';
import { applyAfterNamespace, ensureNamespace } from '../internal/namespace';
import { Kube, type NamespacedName } from '../internal/objects';
import { checked, onByDefault, refuse } from '../internal/props';
import { register } from '../internal/registry';
import type { WorkloadProps } from './props';

/** Also reserves the workload's name and emits its Namespace, so call it before adding the workload's other objects. */
export function addServiceAccount(
  scope: Construct,
  { name, namespace }: NamespacedName,
  props: WorkloadProps,
): ApiObject {
  const existing = register(scope, `Deployment/${namespace}/${name}`);
  if (existing) refuse(scope, `${existing.node.path} already deploys ${namespace}/${name}: give one another name`);

  if (checked(scope, 'createNamespace', onByDefault, props.createNamespace)) ensureNamespace(scope, namespace);
  const account = new Kube.ServiceAccount(scope, 'ServiceAccount', { metadata: { name, namespace } });
  applyAfterNamespace(account, namespace);
  return account;
}
