import { type ApiObject, Size } from 'cdk8s';
import {
  Container,
  Cpu,
  type IPodSelector,
  LabelSelector,
  type PodSelectorConfig,
  type Probe,
  type k8s,
} from 'cdk8s-plus-28';
import { Construct } from 'constructs';
import * as z from 'zod';
import { HEALTH_PORT, SHARD_ENV, SHARD_OPTIONS_ENV } from '../../api/labels';
import { dnsLabel } from '../../api/names';
import { quote } from '../../api/validation';
import { Code } from '../code/code';
import { applyAfter } from '../internal/apply-order';
import { APPLY_AFTER_RING } from '../internal/gitops';
import { checked, checkedAtSynth, checkedName, refuse, seconds, strings, withMethod } from '../internal/props';
import { joinCluster } from '../internal/registry';
import { refuseUnknownProps } from '../internal/unknown-props';
import { addPodMonitor } from '../monitoring/monitoring';
import { ControllerRing } from '../ring/controller-ring';
import { checkMinReady, longestMinReady } from '../ring/min-ready';
import { replicasIn } from '../ring/scaling';
import { refuseShardEnv, withShardEnv } from '../ring/shard-env';
import { LogLevel } from '../sharder/props';
import { rollingUpdateIn } from '../sidecar/rollout';
import { HEALTH, unlessEmpty } from '../workload/container';
import { addDeployment } from '../workload/deployment';
import { addDisruptionBudget } from '../workload/disruption-budget';
import { gracePeriodOf, namespaceOf, replicaCount } from '../workload/props';
import { withOverrides } from '../workload/resources';
import { ServiceAccount } from '../workload/service-account';
import { addAutoscaler } from './autoscaler';
import { addControllerNetworkPolicy } from './network-policy';
import { grantPermissions } from './permissions';
import { portsOf } from './ports';
import { CONTROLLER_PROPS, type ShardedControllerProps } from './props';

/** A pod's name adds up to 17 characters to its Deployment's, and has to fit in a label's value. */
const deploymentName = dnsLabel.max(46, 'use at most 46 characters, so that pod names fit in a label');
const replicas = replicaCount(0).optional();
const minReadySeconds = z.int('use whole seconds').max(599, "use less than a rollout's deadline of 600 s");
const logLevel = z.enum(LogLevel).optional();

const anyProbe = withMethod<Probe>('_toKube', 'use a Probe, such as Probe.fromHttpGet("/readyz")');

const DEFAULT_RESOURCES = {
  cpu: { request: Cpu.millis(100) },
  memory: { request: Size.mebibytes(128), limit: Size.mebibytes(512) },
};

/** A controller whose replicas are the shards of a ring. */
export class ShardedController extends Construct implements IPodSelector {
  readonly name: string;
  readonly namespace: string;
  readonly serviceAccountName: string;
  readonly deployment: ApiObject;
  readonly disruptionBudget?: ApiObject;
  readonly autoscaler?: ApiObject;
  readonly podMonitor?: ApiObject;
  readonly networkPolicy?: ApiObject;
  private readonly account: ServiceAccount;
  private readonly selector: Record<string, string>;

  constructor(scope: Construct, id: string, props: ShardedControllerProps) {
    super(scope, id);
    refuseUnknownProps(this, props, CONTROLLER_PROPS);
    const { ring, code, autoscaling, monitoring, networkPolicy } = props;
    if (!(ring instanceof ControllerRing)) refuse(this, 'ring is missing: pass the ControllerRing that it serves');
    if (!(code instanceof Code)) refuse(this, `code is ${quote(code)}: use Code.fromImage or Code.fromBundle`);
    const name = (this.name = checkedName(this, 'name', deploymentName, props.name ?? ring.name));
    const namespace = (this.namespace = namespaceOf(this, props, 'default'));
    const owner = { name, namespace };

    joinCluster(this, ring);
    const account = (this.account = new ServiceAccount(this, owner, props));
    this.serviceAccountName = account.ref.name;
    ring._grantMembership(this, account.ref, true);
    ring._addWorkload(this, { kind: 'Deployment', name }, props.pool);
    grantPermissions(this, name, account.ref, props.permissions);

    const probes = this.probesOf(props);
    const { sidecar } = ring._spec;
    const minReady =
      seconds(this, 'minReady', minReadySeconds, props.minReady) ??
      (probes.readinessProbe || sidecar ? 0 : Math.min(5, longestMinReady(ring._spec)));
    checkMinReady(this, ring._spec, minReady);
    if (autoscaling !== undefined && props.replicas !== undefined) {
      refuse(this, `replicas is ${quote(props.replicas)}, but each apply would undo autoscaling: leave one out`);
    }
    if (autoscaling !== undefined && sidecar?.observe) {
      refuse(this, 'autoscaling is set, but with sidecar.observe one replica does all the work: leave it out');
    }
    const wanted = replicasIn(this, sidecar, checked(this, 'replicas', replicas, props.replicas));
    this.selector = { 'app.kubernetes.io/name': name, 'app.kubernetes.io/component': 'shard' };
    const healthPorts = monitoring ? HEALTH.ports : (probes.ports ?? []);
    const ports = portsOf(this, props.ports, healthPorts);
    const workload = {
      ...owner,
      serviceAccountName: account.ref.name,
      selector: this.selector,
      annotations: APPLY_AFTER_RING,
      replicas: autoscaling ? undefined : (wanted ?? 2),
      minReadySeconds: minReady || undefined,
      rollingUpdate: rollingUpdateIn(sidecar),
      program: code._bind(this, owner),
      resources: withOverrides(this, DEFAULT_RESOURCES, props),
      container: {
        ...probes,
        ports: unlessEmpty([...healthPorts, ...ports]),
        name: 'controller',
        args: checkedAtSynth(this, 'args', strings, props.args),
        env: this.envOf(props),
      },
    };
    this.deployment = addDeployment(this, workload, props);
    if (sidecar && code._contains(SHARD_ENV.leaseNamespace)) {
      refuse(
        this,
        'its code is written as a shard, which selects objects by label, and a sidecar ring labels none: use a label ring',
      );
    }
    ring._sidecar?.addTo(this.deployment, {
      ...owner,
      owner: this,
      parent: this,
      platformAssignsUser: props.platformAssignsUser,
    });
    account.applyBefore(this.deployment);
    applyAfter(this.deployment, () => ring.apiObject);
    this.disruptionBudget = addDisruptionBudget(this, workload, props);
    if (autoscaling !== undefined) this.autoscaler = addAutoscaler(this, workload, autoscaling, sidecar);
    if (monitoring !== undefined) this.podMonitor = addPodMonitor(this, workload, monitoring);
    if (networkPolicy !== undefined) {
      const metricsPorts = [HEALTH_PORT, ...(ring._sidecar ? [ring._sidecar.healthPort] : [])];
      this.networkPolicy = addControllerNetworkPolicy(this, workload, { ports, metricsPorts }, networkPolicy);
    }
  }

  /** Throws if it runs as an account that was imported by name. */
  get serviceAccount(): ApiObject {
    return this.account.apiObject;
  }

  /** Lets a Service or a NetworkPolicy of cdk8s-plus select its pods. */
  toPodSelectorConfig(): PodSelectorConfig {
    return { labelSelector: LabelSelector.of({ labels: this.selector }), namespaces: { names: [this.namespace] } };
  }

  private probesOf({ ring, code, readiness, liveness }: ShardedControllerProps): Partial<k8s.Container> {
    const render = (prop: string, probe: Probe) =>
      checked(this, prop, anyProbe, probe)._toKube(new Container({ image: 'any', portNumber: HEALTH_PORT }));
    return {
      // `./shard` answers these probes, and a sidecar ring's controller does not use it.
      ...(code._content !== 'image' && !ring._sidecar && HEALTH),
      ...(readiness && { readinessProbe: render('readiness', readiness) }),
      ...(liveness && { livenessProbe: render('liveness', liveness) }),
    };
  }

  private envOf(props: ShardedControllerProps): k8s.EnvVar[] {
    const options = [
      { name: SHARD_OPTIONS_ENV.logLevel, value: checked(this, 'logLevel', logLevel, props.logLevel) },
      { name: SHARD_OPTIONS_ENV.gracePeriod, value: gracePeriodOf(this, props)?.toString() },
    ];
    refuseShardEnv(this, Object.keys(props.env ?? {}));
    return withShardEnv(
      this,
      props.ring.name,
      options.filter(({ value }) => value !== undefined),
    );
  }
}
