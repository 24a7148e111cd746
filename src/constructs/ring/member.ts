/** Makes the pods of somebody else's workload into shards. */
import { ApiObject, type ApiObjectMetadataDefinition, type Duration } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import { Construct, type IConstruct } from 'constructs';
import { SHARD_ENV } from '../../api/labels';
import { quote } from '../../api/validation';
import { amend, claim } from '../internal/objects';
import { comesAfter } from '../internal/apply-order';
import { refuse } from '../internal/props';
import type { Account } from '../internal/rbac';
import { fieldEnv } from '../workload/deployment';

/** A `Deployment` or `StatefulSet` of cdk8s-plus 28 or later. Each version has its own classes, so this names none. */
export interface IWorkload extends IConstruct {
  readonly name: string;
  readonly kind: string;
  readonly metadata: ApiObjectMetadataDefinition;
  readonly minReady: Duration;
  readonly serviceAccount?: INamed;
}

/** Anything that has a name, such as a service account of cdk8s-plus. */
export interface INamed {
  readonly name: string;
}

interface PodOwner {
  readonly spec: { readonly template: { spec: k8s.PodSpec } };
}

export const shardEnv = (ring: string): k8s.EnvVar[] => [
  { name: SHARD_ENV.ring, value: ring },
  fieldEnv(SHARD_ENV.name, 'metadata.name'),
  fieldEnv(SHARD_ENV.leaseNamespace, 'metadata.namespace'),
];

export function refuseShardEnv(scope: IConstruct, names: readonly string[]): void {
  const reserved = Object.values(SHARD_ENV).find((name) => names.includes(name));
  if (reserved) refuse(scope, `env sets ${reserved}, which tells a shard who it is: leave it out`);
}

export function checkWorkload(ring: IConstruct, workload: IWorkload): void {
  const isConstruct = Construct.isConstruct(workload);
  if (isConstruct && ['Deployment', 'StatefulSet'].includes(workload.kind) && 'podMetadata' in workload) return;
  refuse(
    ring,
    `addMember got ${quote(isConstruct ? workload.node.path : workload)}: pass a Deployment or StatefulSet of ` +
      'cdk8s-plus, or give the service account of anything else to grantMembership',
  );
}

/** Returns the account that the pods run as, and a scope in the workload's own chart for its permissions. */
export function enlist(ring: string, workload: IWorkload): { scope: Construct; account: Account } {
  const { namespace } = workload.metadata;
  if (namespace === undefined) {
    refuse(workload, "its namespace is not known, and a ring's members need one: set it in its metadata or its chart");
  }
  const joined = workload.node.tryFindChild('ShardMember');
  if (joined) refuse(workload, `it is a member already, and a pod is a shard of one ring: add it to ${ring} alone`);

  const scope = new Construct(workload, 'ShardMember');
  const object = ApiObject.of(workload);
  // The namespace's default account would give the ring's permissions to every other pod there.
  const account = { namespace, name: workload.serviceAccount?.name ?? workload.name };
  if (!workload.serviceAccount) {
    const created = claim(
      scope,
      `ServiceAccount/${namespace}/${account.name}`,
      () => new k8s.KubeServiceAccount(scope, 'ServiceAccount', { metadata: account }),
    );
    comesAfter(object, () => ApiObject.of(created));
  }

  // On the manifest, so that containers added later are covered, and their own variables can refer to ours.
  amend(object, (manifest) => {
    const { template } = (manifest as PodOwner).spec;
    const containers = template.spec.containers.map(({ env = [], ...container }) => {
      refuseShardEnv(
        workload,
        env.map(({ name }) => name),
      );
      return { ...container, env: [...shardEnv(ring), ...env] };
    });
    template.spec = {
      ...template.spec,
      containers,
      serviceAccountName: account.name,
      automountServiceAccountToken: true,
    };
  });
  return { scope, account };
}
