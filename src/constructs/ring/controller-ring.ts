import { ApiObject, Lazy } from 'cdk8s';
import { Construct } from 'constructs';
import type { ControllerRingSpec } from '../../../imports/sharding.timebertt.dev';
import { dnsLabel, dnsSubdomain, ringName } from '../../api/names';
import { type RingSpec, shardingOf } from '../../api/ring';
import { quote } from '../../api/validation';
import { applyAfter } from '../internal/apply-order';
import { ringAnnotations } from '../internal/gitops';
import { Kube, clusterScoped } from '../internal/objects';
import { checked, refuse } from '../internal/props';
import { grantClusterWide, grantInNamespace } from '../internal/rbac';
import { register } from '../internal/registry';
import { applyAfterCrd } from '../sharder/crd';
import { type ISharder, Sharder } from '../sharder/sharder';
import { type RingDefinition, ringFromManifest } from './from-manifest';
import { specFromProps } from './from-props';
import { type IWorkload, checkWorkload, configureAsShard } from './member';
import { checkMinReady } from './min-ready';
import { shardClusterRules, shardNamespaceRules, sharderRingRules } from './permissions';
import type { ControllerRingProps, RingManifestProps } from './props';

export interface ServiceAccountRef {
  readonly namespace: string;
  readonly name: string;
}

/** Long enough for a pod to be replaced, with an image to pull. */
const STATEFUL_REJOIN_SECONDS = 60;

/** The resources of one sharded controller, and the permissions that the sharder needs for them. */
export class ControllerRing extends Construct {
  /**
   * A ring that exists as a manifest, or as kubectl's output. Its spec is kept, so one without `sharding` is still
   * sharded by object. The sharder and the service accounts in `members` get their permissions.
   */
  static fromManifest(scope: Construct, id: string, props: RingManifestProps): ControllerRing {
    class RingFromManifest extends ControllerRing {
      protected override _define(): RingDefinition {
        const definition = ringFromManifest(this, props);
        registerName(this, definition.name);
        return definition;
      }
    }
    // The name and the resources come from the file.
    return new RingFromManifest(scope, id, { sharder: props.sharder, name: '', resources: [] });
  }

  readonly name: string;
  readonly sharder: ISharder;
  readonly apiObject: ApiObject;
  /** @internal */
  readonly _spec: RingSpec;
  private readonly members = new Set<string>();
  private memberNamespace: string | undefined;
  private hasStatefulMember = false;
  private grants = 0;

  constructor(scope: Construct, id: string, props: ControllerRingProps) {
    super(scope, id);
    if (!Construct.isConstruct(props.sharder)) {
      refuse(this, 'sharder is missing: pass the Sharder that serves this ring, or Sharder.fromAttributes');
    }
    const sharder = (this.sharder = props.sharder);
    const { name, labels, annotations, spec } = this._define(props);
    this.name = name;
    this._spec = spec;

    // Applied before the ring, so that the sharder has its permissions as soon as it sees the ring.
    grantClusterWide(this, 'Sharder', {
      name: `sharding:ring:${name}:sharder`,
      account: { namespace: sharder.namespace, name: sharder.serviceAccountName },
      rules: sharderRingRules(spec),
    });

    this.apiObject = clusterScoped(
      new Kube.ControllerRing(this, 'Resource', {
        metadata: { name, labels, annotations: ringAnnotations(annotations) },
        spec: Lazy.any({ produce: () => this.renderSpec() }) as ControllerRingSpec,
      }),
    );
    if (sharder instanceof Sharder) applyAfter(this.apiObject, () => sharder.deployment);
    applyAfterCrd(this.apiObject);

    if (!spec.members) return;
    const { namespace, serviceAccountNames = [] } = spec.members;
    this.memberNamespace = namespace;
    for (const member of serviceAccountNames) this.grantMembership({ namespace, name: member });
  }

  /**
   * Makes the pods of your own Deployment or StatefulSet into shards. Their containers get the `SHARD_*` variables
   * and a service account token, and their service account joins the ring. A workload without a service account gets
   * one that is named after it. Your own JSON patches take precedence.
   * For a rollout that moves each namespace once, give a Deployment `maxUnavailable` 0.
   */
  addMember(workload: IWorkload): void {
    checkWorkload(this, workload);
    // A StatefulSet does not surge, so its rollout adds no shard and minReady cannot cause a rebalance.
    if (workload.kind === 'StatefulSet') this.hasStatefulMember = true;
    else checkMinReady(workload, this._spec, workload.minReady.toSeconds());
    const { scope, account } = configureAsShard(workload, { name: this.name, accounts: this.members });
    this._grantMembership(scope, account);
    applyAfter(ApiObject.of(workload), () => this.apiObject);
  }

  /** Lets pods that run as this service account be shards: it gets the ring's permissions, and joins `members`. */
  grantMembership(account: ServiceAccountRef): void {
    this._grantMembership(new Construct(this, `Member-${this.grants++}`), account);
  }

  /** @internal */
  _grantMembership(scope: Construct, { namespace, name }: ServiceAccountRef): void {
    checked(scope, 'namespace', dnsLabel, namespace);
    checked(scope, 'name', dnsSubdomain, name);
    const memberNamespace = (this.memberNamespace ??= namespace);
    if (namespace !== memberNamespace) {
      refuse(
        scope,
        `namespace is ${quote(namespace)}, but ring ${this.name} has members in ${quote(memberNamespace)}: use one for all`,
      );
    }
    if (namespace === this.sharder.namespace && name === this.sharder.serviceAccountName) {
      refuse(scope, `${namespace}/${name} is the sharder's service account: give the shards one of their own`);
    }
    if (this.members.has(name)) return;
    this.members.add(name);

    const grant = { name: `sharding:ring:${this.name}:shard:${name}`, account: { namespace, name } };
    grantClusterWide(scope, 'Shard', { ...grant, rules: shardClusterRules(this._spec) });
    grantInNamespace(scope, 'Shard', namespace, { ...grant, rules: shardNamespaceRules() });
  }

  /**
   * Validates the props and turns them into the ring's name and spec.
   * @internal
   */
  protected _define(props: ControllerRingProps): RingDefinition {
    const name = checked(this, 'name', ringName, props.name);
    registerName(this, name);
    return { name, spec: specFromProps(this, props) };
  }

  private renderSpec(): RingSpec {
    const spec = { ...this._spec };
    if (this.memberNamespace !== undefined && this.members.size > 0) {
      spec.members = { namespace: this.memberNamespace, serviceAccountNames: [...this.members].sort() };
    }
    if (this.hasStatefulMember && shardingOf(spec).key === 'Namespace') {
      spec.sharding = { ...spec.sharding, rejoinSeconds: spec.sharding?.rejoinSeconds ?? STATEFUL_REJOIN_SECONDS };
    }
    return spec;
  }
}

function registerName(ring: Construct, name: string): void {
  const existing = register(ring, `ControllerRing/${name}`);
  if (existing) refuse(ring, `name is ${quote(name)}, as is that of ${existing.node.path}: give one another name`);
}
