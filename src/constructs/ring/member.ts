/** Turns the pods of a user's own workload into shards, for `addMember`. */
import { ApiObject, type ApiObjectMetadataDefinition, type Duration, JsonPatch } from 'cdk8s';
import type { k8s } from 'cdk8s-plus-28';
import { Construct, type IConstruct } from 'constructs';
import { quote } from '../../api/validation';
import { applyAfter } from '../internal/apply-order';
import { Kube, type NamespacedName } from '../internal/objects';
import { refuse, warn } from '../internal/props';
import { getOrCreate } from '../internal/registry';
import { afterRender, prependJsonPatch } from '../internal/workarounds/user-objects';
import { quoteAmbiguousStrings } from '../internal/workarounds/yaml-quoting';
import { withShardEnv } from './shard-env';

/** A `Deployment` or `StatefulSet` of cdk8s-plus 28 or later. It is an interface as each version has its own classes. */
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

interface Ring {
  readonly name: string;
  /** The names of its members' service accounts. More may be added until synth. */
  readonly accounts: ReadonlySet<string>;
}

interface WorkloadManifest {
  readonly spec: { readonly template: { spec: k8s.PodSpec } };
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

/** Returns the service account that the pods run as, and a scope for its roles in the workload's own chart. */
export function configureAsShard(workload: IWorkload, ring: Ring): { scope: Construct; account: NamespacedName } {
  const { namespace } = workload.metadata;
  if (namespace === undefined) {
    refuse(workload, "its namespace is not known, and a ring's members need one: set it in its metadata or its chart");
  }
  if (workload.node.tryFindChild('ShardMember')) {
    refuse(workload, `it is a member already, and a pod is a shard of one ring: add it to ${ring.name} alone`);
  }

  // Not the namespace's default account, which would give the ring's permissions to every other pod there.
  const account = { namespace, name: workload.serviceAccount?.name ?? workload.name };
  editPodSpec(workload, ring, account.name);
  for (const object of workload.node.findAll().filter((construct) => construct instanceof ApiObject)) {
    afterRender(object, (manifest) => void quoteAmbiguousStrings(object, manifest));
  }

  const scope = new Construct(workload, 'ShardMember');
  if (!workload.serviceAccount) {
    const create = () => new Kube.ServiceAccount(scope, 'ServiceAccount', { metadata: account });
    const serviceAccount = getOrCreate(scope, `ServiceAccount/${namespace}/${account.name}`, create);
    applyAfter(ApiObject.of(workload), () => ApiObject.of(serviceAccount));
  }
  return { scope, account };
}

/** Whatever the user's JSON patches set is kept, whether they were added before `addMember` or after it. */
function editPodSpec(workload: IWorkload, ring: Ring, defaultAccount: string): void {
  const object = ApiObject.of(workload);
  // cdk8s-plus writes `false` by default, which the rendered manifest cannot tell apart from a user's patch.
  prependJsonPatch(object, JsonPatch.add('/spec/template/spec/automountServiceAccountToken', true));

  let hasWarned = false;
  afterRender(object, (manifest) => {
    const { template } = (manifest as WorkloadManifest).spec;
    const { serviceAccountName = defaultAccount, automountServiceAccountToken = true } = template.spec;
    const containers = template.spec.containers.map(({ env, ...container }) => ({
      ...container,
      env: withShardEnv(workload, ring.name, env),
    }));
    template.spec = { ...template.spec, containers, serviceAccountName, automountServiceAccountToken };

    if (hasWarned || ring.accounts.has(serviceAccountName)) return;
    hasWarned = true;
    warn(
      workload,
      `a patch runs its pods as ${quote(serviceAccountName)}, which is not a member of ring ${ring.name}, so they ` +
        'cannot be shards: pass that service account to grantMembership',
    );
  });
}
