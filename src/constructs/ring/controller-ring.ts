import { ApiObject, type Duration, Lazy } from 'cdk8s';
import type { IApiResource, k8s } from 'cdk8s-plus-28';
import { Construct } from 'constructs';
import * as z from 'zod';
import * as generated from '../../../imports/sharding.timebertt.dev';
import { dnsLabel, dnsSubdomain, ringName } from '../../api/names';
import { type RingSpec, shardingOf } from '../../api/ring';
import { quote } from '../../api/validation';
import { comesAfterCrd } from '../sharder/crd';
import { ringAnnotations } from '../internal/gitops';
import { type IWorkload, checkWorkload, enlist } from './member';
import { claim, clusterScoped } from '../internal/objects';
import { comesAfter } from '../internal/apply-order';
import { shardClusterRules, shardHomeRules, sharderRingRules } from '../sharder/permissions';
import { checked, refuse } from '../internal/props';
import { grantAtHome, grantEverywhere } from '../internal/rbac';
import { ringFromManifest } from './definition/from-manifest';
import { checkMinReady } from './definition/rules';
import { type RingDefinition, specFromProps } from './definition/from-props';
import { type ISharder, Sharder } from '../sharder/sharder';
import { keepText } from '../internal/workarounds/quoting';

/** One reconciler of a controller. */
export interface RingResource {
  /** What it reconciles. */
  readonly resource: IApiResource;
  /**
   * What it creates and owns. If that is reconciled in turn, give it an entry of its own too.
   * @default - nothing
   */
  readonly controls?: IApiResource[];
}

/** What is given to a shard as a whole. */
export enum ShardingKey {
  /** A namespace, with every object in it, however deep its ownership goes. */
  NAMESPACE = 'Namespace',
  /**
   * An object, with what it directly owns, as the reference sharder does. It takes cluster-scoped resources too, but
   * none of the props about placement and timing.
   */
  OBJECT = 'Object',
}

/** How a namespace's shard is chosen. */
export enum Placement {
  /** By load. A namespace stays where it is until its shard leaves, or the ring is out of balance. */
  BALANCED = 'Balanced',
  /** By the namespace's name, on a consistent hash ring. */
  HASH = 'Hash',
}

export interface ControllerRingProps {
  readonly sharder: ISharder;
  /** The ring's name in the cluster, which also ends its label keys. At most 63 characters. */
  readonly name: string;
  /** One entry for each reconciler. */
  readonly resources: RingResource[];
  /**
   * The namespaces to shard. The sharder's own and kube-system are always left out.
   * @default - all others
   */
  readonly namespaceSelector?: k8s.LabelSelector;
  /** @default ShardingKey.NAMESPACE */
  readonly key?: ShardingKey;
  /** @default Placement.BALANCED */
  readonly placement?: Placement;
  /**
   * Namespaces that have the same value of this label share a shard. It needs `Placement.BALANCED`.
   * @default - every namespace is placed on its own
   */
  readonly groupByLabel?: string;
  /**
   * How long the set of shards must be still before a live shard gives anything up.
   * @default Duration.seconds(15)
   */
  readonly settleTime?: Duration;
  /**
   * How long a drained namespace rests before its new shard gets it. Late writes must land within this.
   * @default Duration.seconds(2)
   */
  readonly quietPeriod?: Duration;
  /**
   * How long a handover waits for the next acknowledgement before the namespace goes back. Make it longer than your
   * longest reconcile.
   * @default Duration.seconds(60)
   */
  readonly drainTimeout?: Duration;
  /**
   * How long a shard that released its Lease keeps its namespaces, for pods that come back under the same name.
   * @default - 60 s if a StatefulSet is a member, and otherwise none
   */
  readonly rejoinTime?: Duration;
}

export interface RingManifestProps {
  readonly sharder: ISharder;
  /** A YAML or JSON file, absolute or relative to the working directory. Objects of other kinds are passed over. */
  readonly path: string;
  /**
   * Which ring to take.
   * @default - the only one in the file
   */
  readonly name?: string;
}

export interface ServiceAccountRef {
  readonly namespace: string;
  readonly name: string;
}

/** Long enough for a pod to be replaced, with an image to pull. */
const STATEFUL_REJOIN_SECONDS = 60;

/** Carries `fromManifest`'s props into the constructor, where an error can have the construct's path. */
const FROM_MANIFEST = Symbol('fromManifest');
type InternalProps = ControllerRingProps & { readonly [FROM_MANIFEST]?: RingManifestProps };

/** The resources of one sharded controller, and the permissions that the sharder needs for them. */
export class ControllerRing extends Construct {
  /**
   * A ring that exists as a manifest, or as kubectl's output. Its spec is kept, so one without `sharding` is still
   * sharded by object. The sharder and the service accounts in `members` get their permissions.
   */
  static fromManifest(scope: Construct, id: string, props: RingManifestProps): ControllerRing {
    const internal: InternalProps = { sharder: props.sharder, name: '', resources: [], [FROM_MANIFEST]: props };
    return new ControllerRing(scope, id, internal);
  }

  readonly name: string;
  readonly sharder: ISharder;
  readonly apiObject: ApiObject;
  /** @internal */
  readonly _spec: RingSpec;
  private readonly members = new Set<string>();
  private home: string | undefined;
  private hasStatefulMember = false;
  private grants = 0;

  constructor(scope: Construct, id: string, props: ControllerRingProps) {
    super(scope, id);
    if (!Construct.isConstruct(props.sharder)) {
      refuse(this, 'sharder is missing: pass the Sharder that serves this ring, or Sharder.fromAttributes');
    }
    const sharder = (this.sharder = props.sharder);
    const { name, labels, annotations, spec } = this.define(props);
    this.name = name;
    this._spec = spec;

    // Before the ring, so that the sharder may work on it as soon as it sees it.
    const account = { namespace: sharder.namespace, name: sharder.serviceAccountName };
    grantEverywhere(this, 'Sharder', `sharding:ring:${name}:sharder`, account, sharderRingRules(spec));

    this.apiObject = clusterScoped(
      new generated.ControllerRing(this, 'Resource', {
        metadata: { name, labels, annotations: ringAnnotations(annotations) },
        spec: Lazy.any({ produce: () => this.renderSpec() }) as generated.ControllerRingSpec,
      }),
    );
    if (sharder instanceof Sharder) comesAfter(this.apiObject, () => sharder.deployment);
    comesAfterCrd(this.apiObject);
    keepText(this);

    if (!spec.members) return;
    const { namespace, serviceAccountNames = [] } = spec.members;
    this.home = namespace;
    for (const member of serviceAccountNames) this.grantMembership({ namespace, name: member });
  }

  /**
   * Makes the pods of your own Deployment or StatefulSet into shards. Their containers get the three variables of a
   * shard and a token, and their service account joins the ring; a workload that has none gets one of its own name.
   * For a rollout that moves each namespace once, give a Deployment `maxUnavailable` 0.
   */
  addMember(workload: IWorkload): void {
    checkWorkload(this, workload);
    // A StatefulSet's pod goes before its successor comes, so there is no extra shard to drain the others for.
    if (workload.kind === 'StatefulSet') this.hasStatefulMember = true;
    else checkMinReady(workload, this._spec, workload.minReady.toSeconds());
    const { scope, account } = enlist(this.name, workload);
    this._grantMembership(scope, account);
    comesAfter(ApiObject.of(workload), () => this.apiObject);
    keepText(workload);
  }

  /** Lets pods that run as this service account be shards: it gets the ring's permissions, and joins `members`. */
  grantMembership(account: ServiceAccountRef): void {
    const scope = new Construct(this, `Member-${this.grants++}`);
    this._grantMembership(scope, account);
    keepText(scope);
  }

  /** @internal */
  _grantMembership(scope: Construct, { namespace, name }: ServiceAccountRef): void {
    checked(scope, 'namespace', dnsLabel, namespace);
    checked(scope, 'name', dnsSubdomain, name);
    const home = (this.home ??= namespace);
    if (namespace !== home) {
      refuse(
        scope,
        `namespace is ${quote(namespace)}, but ring ${this.name} has members in ${quote(home)}: use one for all`,
      );
    }
    if (namespace === this.sharder.namespace && name === this.sharder.serviceAccountName) {
      refuse(scope, `${namespace}/${name} is the sharder's service account: give the shards one of their own`);
    }
    if (this.members.has(name)) return;
    this.members.add(name);

    const account = { namespace, name };
    const role = `sharding:ring:${this.name}:shard:${name}`;
    grantEverywhere(scope, 'Shard', role, account, shardClusterRules(this._spec));
    grantAtHome(scope, 'Shard', role, account, shardHomeRules());
  }

  private define(props: InternalProps): RingDefinition {
    const file = props[FROM_MANIFEST];
    const read =
      file && ringFromManifest(this, checked(this, 'path', z.string(), file.path), file.name, props.sharder.namespace);
    const name = read?.name ?? checked(this, 'name', ringName, props.name);
    const rival = claim(this, `ControllerRing/${name}`);
    if (rival !== this) refuse(this, `name is ${quote(name)}, as is that of ${rival.node.path}: give one another name`);
    return read ?? { name, spec: specFromProps(this, props) };
  }

  private renderSpec(): RingSpec {
    const spec = { ...this._spec };
    if (this.home !== undefined && this.members.size > 0) {
      spec.members = { namespace: this.home, serviceAccountNames: [...this.members].sort() };
    }
    if (this.hasStatefulMember && shardingOf(spec).key === 'Namespace') {
      spec.sharding = { ...spec.sharding, rejoinSeconds: spec.sharding?.rejoinSeconds ?? STATEFUL_REJOIN_SECONDS };
    }
    return spec;
  }
}
