/** Turns the pods of a user's own workload into shards, for `addMember`. */
import { ApiObject, JsonPatch } from 'cdk8s';
import { Construct, type IConstruct } from 'constructs';
import * as z from 'zod';
import { dnsLabel, dnsSubdomain } from '../../api/names';
import { quote } from '../../api/validation';
import { applyAfter } from '../internal/apply-order';
import { Kube, type NamespacedName } from '../internal/objects';
import { OBJECT_EXPECTED, checked, checkedName, refuse, warnOnce } from '../internal/props';
import { getOrCreate, register } from '../internal/registry';
import { afterRender, prependJsonPatch } from '../internal/workarounds/user-objects';
import { quoteAmbiguousStrings } from '../internal/workarounds/yaml-quoting';
import type { Sidecar } from '../sidecar/sidecar';
import { type WorkloadManifest, accountOf, findContainer } from '../workload/manifest';
import { replicaCount } from '../workload/props';
import { checkHasToken } from '../workload/token';
import type { MemberOptions } from './props';
import { setReplicas, setStrategy } from './scaling';
import { withShardEnv } from './shard-env';
import { type IWorkload, WORKLOAD_KINDS, Workload } from './workload';

interface Ring {
  readonly name: string;
  /** The names of its members' service accounts. More may be added until synth. */
  readonly accounts: ReadonlySet<string>;
  readonly sidecar: Sidecar | undefined;
}

interface Shard {
  /** For its roles, in the workload's own chart. */
  readonly scope: Construct;
  readonly account: NamespacedName;
  /** The account was made for it, and has no permissions from anywhere else. */
  readonly isNewAccount: boolean;
}

const memberOptions = z.strictObject(
  { replicas: replicaCount(0).optional(), container: z.string().optional(), pool: z.unknown().optional() },
  OBJECT_EXPECTED,
);

export function checkWorkload(ring: IConstruct, workload: IWorkload): void {
  if (workload instanceof Workload) return;
  const isConstruct = Construct.isConstruct(workload);
  if (isConstruct && WORKLOAD_KINDS.includes(workload.kind) && 'podMetadata' in workload) return;
  refuse(
    ring,
    `addMember got ${quote(isConstruct ? workload.node.path : workload)}: pass a Deployment or StatefulSet of ` +
      'cdk8s-plus or of Workload.fromApiObject, or give the service account of anything else to grantMembership',
  );
}

export function checkNotMember(workload: IWorkload, ring: string): void {
  // By its object, which both a cdk8s-plus workload and a Workload can stand for.
  const key = `Member/${ApiObject.of(workload).node.addr}`;
  if (workload.node.tryFindChild('ShardMember') || register(workload, key)) {
    refuse(workload, `it is a member already, and a pod is a shard of one ring: add it to ${ring} alone`);
  }
}

export function configureAsShard(workload: IWorkload, ring: Ring, given: MemberOptions): Shard {
  const { replicas, container } = checked(workload, 'options', memberOptions, given);
  const object = ApiObject.of(workload);
  const manifest = workload instanceof Workload ? workload._render() : undefined;
  const { namespace } = manifest?.metadata ?? workload.metadata;
  if (!namespace) {
    refuse(workload, "its namespace is not known, and a ring's members need one: set it in its metadata or its chart");
  }
  const ownAccount = workload.serviceAccount?.name;
  // A chart's permissions may be bound to the default account. Only a label ring gives a new one what it needs.
  const usesDefault = ownAccount === undefined ? manifest && ring.sidecar : ownAccount === 'default';
  if (usesDefault && (manifest || ring.sidecar)) refuseDefaultAccount(workload);
  // Not the namespace's default account, which would give the ring's permissions to every other pod there.
  const account = {
    namespace: checkedName(workload, 'namespace', dnsLabel, namespace),
    name: checkedName(workload, 'name', dnsSubdomain, ownAccount ?? workload.name),
  };

  // One of cdk8s-plus cannot be rendered before it has a container.
  const { containers = [] } = workload as { containers?: unknown[] };
  const stated =
    manifest ?? (ring.sidecar && containers.length > 0 ? (object.toJson() as WorkloadManifest) : undefined);
  setReplicas(workload, replicas, ring.sidecar?.spec);
  if (manifest || ring.sidecar) setStrategy(workload, stated, ring.sidecar?.spec);
  editPodSpec(workload, ring, account.name, container);
  const objects = workload.node.findAll().filter((construct) => construct instanceof ApiObject);
  for (const each of new Set([object, ...objects])) {
    afterRender(each, (rendered) => void quoteAmbiguousStrings(each, rendered));
  }

  const scope = new Construct(workload, 'ShardMember');
  if (ownAccount === undefined) {
    const create = () => new Kube.ServiceAccount(scope, 'ServiceAccount', { metadata: account });
    const serviceAccount = getOrCreate(scope, `ServiceAccount/${account.namespace}/${account.name}`, create);
    applyAfter(object, () => ApiObject.of(serviceAccount));
  }
  const name = checked(workload, 'name', dnsSubdomain, workload.name);
  ring.sidecar?.addTo(object, {
    owner: workload,
    parent: scope,
    namespace: account.namespace,
    name,
    container,
    stated,
    hasStatedReplicas: (replicas ?? 0) > 1,
  });
  return { scope, account, isNewAccount: ownAccount === undefined };
}

function refuseDefaultAccount(workload: IWorkload): never {
  refuse(
    workload,
    'its pods run as the "default" service account, so any pod of the namespace could join the ring: set ' +
      "serviceAccountName to an account that has the controller's permissions",
  );
}

/** Whatever the user's JSON patches set is kept, whether they were added before `addMember` or after it. */
function editPodSpec(workload: IWorkload, ring: Ring, defaultAccount: string, container: string | undefined): void {
  const object = ApiObject.of(workload);
  // cdk8s-plus writes `false` by default, which the rendered manifest cannot tell apart from a user's patch.
  const mountsToken = !(workload instanceof Workload);
  if (mountsToken) prependJsonPatch(object, JsonPatch.add('/spec/template/spec/automountServiceAccountToken', true));

  afterRender(object, (rendered) => {
    const manifest = rendered as WorkloadManifest;
    const { template } = manifest.spec;
    const serviceAccountName = accountOf(template.spec) ?? defaultAccount;
    let spec = { ...(mountsToken && { automountServiceAccountToken: true }), ...template.spec, serviceAccountName };
    if (!ring.sidecar) {
      const shards = container === undefined ? spec.containers : [findContainer(workload, spec, container)];
      if (!mountsToken) checkHasToken(workload, manifest, shards);
      const containers = spec.containers.map((each) =>
        shards.includes(each) ? { ...each, env: withShardEnv(workload, ring.name, each.env) } : each,
      );
      spec = { ...spec, containers };
    }
    manifest.spec.template = { ...template, spec };

    if (ring.accounts.has(serviceAccountName)) return;
    warnOnce(
      workload,
      `a patch runs its pods as ${quote(serviceAccountName)}, which is not a member of ring ${ring.name}, so they ` +
        'cannot be shards: pass that service account to grantMembership',
    );
  });
}
