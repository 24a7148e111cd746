import { ApiObject, Lazy } from 'cdk8s';
import type { k8s } from 'cdk8s-plus-28';
import { Construct, type IConstruct } from 'constructs';
import type { ControllerRingSpec } from '../../../imports/sharding.timebertt.dev';
import { dnsLabel, dnsSubdomain, ringName } from '../../api/names';
import type { Pool } from '../../api/ring/pools';
import { type MemberWorkload, type RingMembers, type RingSpec, shardingOf } from '../../api/ring/schema';
import { quote } from '../../api/validation';
import { applyAfter } from '../internal/apply-order';
import { ringAnnotations } from '../internal/gitops';
import { Kube, beforeRender, clusterScoped } from '../internal/objects';
import { checked, checkedName, refuse, warnOnce } from '../internal/props';
import { type Grant, grantClusterWide, grantInNamespace } from '../internal/rbac';
import { OR_NAME_CLUSTERS, joinCluster, register } from '../internal/registry';
import { refuseUnknownProps } from '../internal/unknown-props';
import { protectOutput } from '../output/files';
import { FIRST_RING, applyAfterCrd } from '../sharder/crd';
import { grantCertificate } from '../sharder/permissions';
import { type ISharder, Sharder } from '../sharder/sharder';
import { grantSidecar } from '../sidecar/permissions';
import { Sidecar } from '../sidecar/sidecar';
import { type RingDefinition, ringFromManifest } from './from-manifest';
import { specFromProps } from './from-props';
import { checkNotMember, checkWorkload, configureAsShard } from './member';
import { mergedWorkloads, shardCount } from './members';
import { checkMinReady } from './min-ready';
import { shardClusterRules, shardNamespaceRules, sharderRules } from './permissions';
import { type PoolOptions, withPool } from './pools';
import {
  type ControllerRingProps,
  MANIFEST_PROPS,
  type MemberOptions,
  RING_PROPS,
  type RingManifestProps,
} from './props';
import type { IWorkload } from './workload';

export interface ServiceAccountRef {
  readonly namespace: string;
  readonly name: string;
}

/** In a label ring: long enough for a pod to be replaced, with an image to pull. */
const STATEFUL_REJOIN_SECONDS = 60;

/** The resources of one sharded controller, and the permissions that the sharder needs for them. */
export class ControllerRing extends Construct {
  /**
   * A ring that exists as a manifest, or as kubectl's output. Its spec is kept, so a label ring without `sharding` is
   * still sharded by object. The sharder and the service accounts in `members` get their permissions.
   */
  static fromManifest(scope: Construct, id: string, props: RingManifestProps): ControllerRing {
    class RingFromManifest extends ControllerRing {
      protected override _define(): RingDefinition {
        refuseUnknownProps(this, props, MANIFEST_PROPS);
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
  /** @internal */
  readonly _sidecar: Sidecar | undefined;
  private readonly members = new Set<string>();
  private readonly withRingPermissions = new Set<string>();
  private readonly shards: number | undefined;
  private memberNamespace: string | undefined;
  /** The members' workloads, as they were last rendered. */
  private workloads: MemberWorkload[] = [];
  /**
   * A label ring's members without a pool. Listing a former pool here tells the sharder that it still belongs to the
   * ring.
   */
  private readonly added: MemberWorkload[] = [];
  private pools: Pool[] | undefined;
  private hasMemberWithoutPool = false;
  private hasStatefulMember = false;
  private grants = 0;

  constructor(scope: Construct, id: string, props: ControllerRingProps) {
    super(scope, id);
    if (!Construct.isConstruct(props.sharder)) {
      refuse(this, 'sharder is missing: pass the Sharder that serves this ring, or Sharder.fromAttributes');
    }
    protectOutput(this);
    const sharder = (this.sharder = props.sharder);
    const { name, labels, annotations, spec, shards, sidecar = {} } = this._define(props);
    this.shards = shards;
    this.name = name;
    this._spec = spec;
    this.pools = spec.pools;
    this._sidecar = spec.sidecar && new Sidecar(this, name, { ...spec, sidecar: spec.sidecar }, sidecar);

    // Applied before the ring, so that the sharder has its permissions as soon as it sees the ring.
    const grant = this.sharderGrant('Cluster');
    const sharderRoles = grantClusterWide(this, 'Sharder', grant);
    if (!spec.sidecar) sharderRoles.push(grantCertificate(this, `sharding:ring:${name}:certificate`, grant.account));

    this.apiObject = clusterScoped(
      new Kube.ControllerRing(this, 'Resource', {
        metadata: { name, labels, annotations: ringAnnotations(annotations) },
        spec: Lazy.any({ produce: () => this.renderSpec() }) as ControllerRingSpec,
      }),
    );
    for (const role of sharderRoles) applyAfter(this.apiObject, () => role);
    if (sharder instanceof Sharder) applyAfter(this.apiObject, () => sharder.deployment);
    applyAfterCrd(this.apiObject);
    this.renderAfterWorkloads(this.apiObject);

    if (!spec.members) return;
    const { namespace, serviceAccountNames = [] } = spec.members;
    this.useNamespace(this, namespace);
    for (const member of serviceAccountNames) this.grantMembership({ namespace, name: member });
  }

  /**
   * Makes the pods of a Deployment or StatefulSet into shards, and their service account joins the ring. In a label
   * ring their containers get the `SHARD_*` variables. In a sidecar ring they get the sidecar, and 5 s more to shut
   * down. A workload of cdk8s-plus gets a token. One without a service account gets one that is named after it, but in
   * a sidecar ring a `Workload` has to bring its own, with the controller's permissions.
   * In a label ring a Deployment gets `maxUnavailable` 0, so that a rollout moves each namespace once; set that
   * yourself on one of cdk8s-plus. In a sidecar ring `Recreate` stays. Any other Deployment gets `maxSurge` 1 if the
   * controller elects a leader, and keeps a `maxUnavailable` that it states; if it does not elect, it gets `maxSurge` 0
   * and `maxUnavailable` 1. Your own JSON patches take precedence.
   */
  addMember(workload: IWorkload, options: MemberOptions = {}): void {
    checkWorkload(this, workload);
    joinCluster(workload, this);
    checkNotMember(workload, this.name);
    // A StatefulSet does not surge, so its rollout adds no shard and minReady cannot cause a rebalance.
    if (workload.kind === 'StatefulSet') this.hasStatefulMember = true;
    else checkMinReady(workload, this._spec, workload.minReady.toSeconds());
    const ring = { name: this.name, accounts: this.members, sidecar: this._sidecar };
    const { scope, account, isNewAccount } = configureAsShard(workload, ring, options);
    this._grantMembership(scope, account, isNewAccount);
    const kind = workload.kind as MemberWorkload['kind'];
    this._addWorkload(workload, { kind, name: workload.name }, options.pool);
    // A member of a sidecar ring may be running already, and its new pods should not start without their permissions.
    const roles = this._sidecar ? scope.node.children.filter((child) => child instanceof ApiObject) : [];
    for (const earlier of [...roles, this.apiObject]) applyAfter(ApiObject.of(workload), () => earlier);
  }

  /**
   * Lets pods that run as this service account be shards: it joins `members`, and gets the ring's permissions. In a
   * sidecar ring it gets only what the sidecar needs, and the controller keeps the permissions that it has.
   */
  grantMembership(account: ServiceAccountRef): void {
    const scope = new Construct(this, `Member-${this.grants++}`);
    refuseUnknownProps(scope, account, { namespace: true, name: true });
    this._grantMembership(scope, account, false);
    this.hasMemberWithoutPool = true;
  }

  /** @internal */
  _addWorkload(member: IConstruct, workload: MemberWorkload, pool: PoolOptions | undefined): void {
    if (this.shards !== undefined) {
      refuse(
        member,
        `ring ${this.name} has sidecar.shards ${this.shards}, but each replica of a member is a shard: leave it out`,
      );
    }
    if (pool === undefined) this.hasMemberWithoutPool = true;
    else this.pools = withPool(member, { ...this._spec, pools: this.pools }, workload.name, pool);
    if (this._spec.sidecar || shardingOf(this._spec).key === 'Namespace') this.added.push(workload);
  }

  /** @internal */
  _grantMembership(scope: Construct, account: ServiceAccountRef, isNewAccount: boolean): void {
    const namespace = checkedName(scope, 'namespace', dnsLabel, account.namespace);
    const name = checked(scope, 'name', dnsSubdomain, account.name);
    this.useNamespace(scope, namespace);
    if (namespace === this.sharder.namespace && name === this.sharder.serviceAccountName) {
      refuse(scope, `${namespace}/${name} is the sharder's service account: give the shards one of their own`);
    }
    const { sidecar } = this._spec;
    if (sidecar && !this.members.has(name)) grantSidecar(scope, this.name, sidecar, { namespace, name });
    this.members.add(name);

    if ((sidecar && !isNewAccount) || this.withRingPermissions.has(name)) return;
    this.withRingPermissions.add(name);
    const grant = { name: `sharding:ring:${this.name}:shard:${name}`, account: { namespace, name } };
    grantClusterWide(scope, 'Shard', { ...grant, rules: shardClusterRules(this.name, this._spec) });
    grantInNamespace(scope, 'Shard', namespace, { ...grant, rules: shardNamespaceRules() });
  }

  /**
   * Validates the props and turns them into the ring's name and spec.
   * @internal
   */
  protected _define(props: ControllerRingProps): RingDefinition {
    refuseUnknownProps(this, props, RING_PROPS);
    const name = checkedName(this, 'name', ringName, props.name);
    registerName(this, name);
    const spec = specFromProps(this, props);
    const shards = checked(this, 'sidecar.shards', shardCount, props.sidecar?.shards);
    return { name, spec, shards, sidecar: props.sidecar };
  }

  private useNamespace(scope: Construct, namespace: string): void {
    const { memberNamespace } = this;
    if (memberNamespace === namespace) return;
    if (memberNamespace !== undefined) {
      refuse(
        scope,
        `namespace is ${quote(namespace)}, but ring ${this.name} has members in ${quote(memberNamespace)}: use one for all`,
      );
    }
    this.memberNamespace = namespace;
    this.renderAfterWorkloads(grantInNamespace(scope, 'Sharder', namespace, this.sharderGrant('Members')));
  }

  private renderAfterWorkloads(object: ApiObject): void {
    beforeRender(object, () => {
      this.workloads = mergedWorkloads(
        this,
        this._spec.members?.workloads,
        this._sidecar?.renderWorkloads() ?? this.added,
      );
    });
  }

  /** The rules are rendered at synth, as they depend on the members. */
  private sharderGrant(where: 'Cluster' | 'Members'): Grant {
    const produce = () => sharderRules(this.name, { ...this._spec, members: this.renderMembers() }, where);
    return {
      name: `sharding:ring:${this.name}:sharder`,
      account: { namespace: this.sharder.namespace, name: this.sharder.serviceAccountName },
      rules: Lazy.any({ produce }) as k8s.PolicyRule[],
    };
  }

  private renderMembers(): RingMembers | undefined {
    const { memberNamespace: namespace, shards } = this;
    if (namespace === undefined || this.members.size === 0) return this._spec.members;
    const members = { shards, ...this._spec.members, namespace, serviceAccountNames: [...this.members].sort() };
    return this.workloads.length > 0 ? { ...members, workloads: this.workloads } : members;
  }

  private renderSpec(): RingSpec {
    const spec = { ...this._spec, pools: this.pools, members: this.renderMembers() };
    if (this.pools !== this._spec.pools && !this.hasMemberWithoutPool) {
      warnOnce(this, 'every member has a pool, so nothing serves the namespaces that they leave: add one without');
    }
    const { sidecar, members } = spec;
    if (!members && this.shards !== undefined) {
      warnOnce(
        this,
        `sidecar.shards is ${this.shards}, but no pod may join: pass its service account to grantMembership`,
      );
    }
    if (sidecar && !sidecar.observe && members && !members.workloads?.length && members.shards === undefined) {
      warnOnce(
        this,
        'it names no workload, so the sharder cannot tell how many shards it has: use addMember, or set ' +
          'sidecar.shards, which is spec.members.shards in a manifest',
      );
    }
    if (this.hasStatefulMember && !sidecar && shardingOf(spec).key === 'Namespace') {
      spec.sharding = { ...spec.sharding, rejoinSeconds: spec.sharding?.rejoinSeconds ?? STATEFUL_REJOIN_SECONDS };
    }
    return spec;
  }
}

function registerName(ring: ControllerRing, name: string): void {
  const key = `ControllerRing/${name}`;
  joinCluster(ring, ring.sharder, key);
  register(ring, FIRST_RING);
  const existing = register(ring, key);
  if (existing)
    refuse(
      ring,
      `name is ${quote(name)}, as is that of ${existing.node.path}: give one another name, ${OR_NAME_CLUSTERS}`,
    );
}
