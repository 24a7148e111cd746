import { type ApiObject, type Duration, Size } from 'cdk8s';
import { Container, Cpu, type EnvValue, type Probe, type k8s } from 'cdk8s-plus-28';
import { Construct } from 'constructs';
import * as z from 'zod';
import { HEALTH_PORT } from '../../api/labels';
import { dnsLabel } from '../../api/names';
import { quote } from '../../api/validation';
import { type AutoscalingOptions, addAutoscaler } from './autoscaler';
import { Code } from '../code/code';
import { ControllerRing } from '../ring/controller-ring';
import { type Permission, grantPermissions } from './permissions';
import { AFTER_RING } from '../internal/gitops';
import { refuseShardEnv, shardEnv } from '../ring/member';
import { type ScrapeOptions, addPodMonitor } from '../monitoring/monitoring';
import { comesAfter } from '../internal/apply-order';
import { checked, refuse, seconds, strings, withMethod } from '../internal/props';
import { checkMinReady, longestMinReady } from '../ring/definition/rules';
import { keepText } from '../internal/workarounds/quoting';
import {
  HEALTH,
  type WorkloadProps,
  addDeployment,
  addDisruptionBudget,
  addServiceAccount,
  namespaceOf,
  replicaCount,
} from '../workload/deployment';

export interface ShardedControllerProps extends WorkloadProps {
  readonly ring: ControllerRing;
  readonly code: Code;
  /**
   * The name of the Deployment and of its service account. At most 46 characters, so that pod names fit in a label.
   * @default - the ring's
   */
  readonly name?: string;
  /**
   * How many shards there are.
   * @default - 2, unless there is `autoscaling`
   */
  readonly replicas?: number;
  /**
   * Lets a HorizontalPodAutoscaler decide that, in place of `replicas`.
   * @default - a fixed number
   */
  readonly autoscaling?: AutoscalingOptions;
  /**
   * What the controller may do besides working on the ring's resources and holding its Lease.
   * @default - nothing
   */
  readonly permissions?: Permission[];
  /**
   * Emits a PodMonitor for `/metrics` on port 8081, where `./shard` serves it. Pass `{}` for the defaults.
   * @default - none
   */
  readonly monitoring?: ScrapeOptions;
  /**
   * The container's arguments. Kubernetes expands `$(SHARD_RING)`, `$(SHARD_NAME)` and `$(SHARD_LEASE_NAMESPACE)`.
   * @default - none
   */
  readonly args?: string[];
  /** @default - only the three variables of a shard */
  readonly env?: Record<string, EnvValue>;
  /**
   * It should pass only while the shard holds its Lease. A probe's port defaults to 8081.
   * @default - `/readyz` for a bundle, and none for an image
   */
  readonly readiness?: Probe;
  /** @default - `/healthz` for a bundle, and none for an image */
  readonly liveness?: Probe;
  /**
   * How long a new pod must be ready before a rollout takes an old one away. It has to be below the ring's
   * `settleTime`, or a rolling update would drain.
   * @default - none with a readiness probe; without one 5 s to get its Lease in, or less if the ring settles by then
   */
  readonly minReady?: Duration;
}

/** A pod's name adds up to 17 characters to its Deployment's, and has to fit in a label's value. */
const deploymentName = dnsLabel.max(46, 'use at most 46 characters, so that pod names fit in a label');
const envName = z.string().regex(/^[-._a-zA-Z][-._a-zA-Z0-9]*$/, 'use letters, digits, "_", "-" and "."');
const envValue = z.object(
  {
    value: z.string().optional(),
    // The default is spelt out because server-side apply compares a fieldRef as a whole.
    valueFrom: z
      .looseObject({ fieldRef: z.object({ apiVersion: z.string().default('v1'), fieldPath: z.string() }).optional() })
      .optional(),
  },
  'use an EnvValue, such as EnvValue.fromValue("x")',
);
const envVariables = z.record(envName, envValue);
const replicas = replicaCount(0).default(2);
const minReadySeconds = z.int('use whole seconds').max(599, "use less than a rollout's deadline of 600 s");

const anyProbe = withMethod<Probe>('_toKube', 'use a Probe, such as Probe.fromHttpGet("/readyz")');

/** A controller whose replicas are the shards of a ring. */
export class ShardedController extends Construct {
  readonly name: string;
  readonly namespace: string;
  readonly serviceAccount: ApiObject;
  readonly deployment: ApiObject;
  readonly disruptionBudget?: ApiObject;
  readonly autoscaler?: ApiObject;
  readonly podMonitor?: ApiObject;

  constructor(scope: Construct, id: string, props: ShardedControllerProps) {
    super(scope, id);
    const { ring, code, autoscaling, monitoring } = props;
    if (!(ring instanceof ControllerRing)) refuse(this, 'ring is missing: pass the ControllerRing that it serves');
    if (!(code instanceof Code)) refuse(this, `code is ${quote(code)}: use Code.fromImage or Code.fromBundle`);
    const name = (this.name = checked(this, 'name', deploymentName, props.name ?? ring.name));
    const namespace = (this.namespace = namespaceOf(this, props, 'default'));
    const owner = { name, namespace };

    this.serviceAccount = addServiceAccount(this, owner, props);
    ring._grantMembership(this, owner);
    grantPermissions(this, owner, props.permissions);

    const probes = this.probesOf(props);
    const minReady =
      seconds(this, 'minReady', minReadySeconds, props.minReady) ??
      (probes.readinessProbe ? 0 : Math.min(5, longestMinReady(ring._spec)));
    checkMinReady(this, ring._spec, minReady);
    if (autoscaling !== undefined && props.replicas !== undefined) {
      refuse(this, `replicas is ${quote(props.replicas)}, but each apply would undo autoscaling: leave one out`);
    }
    const workload = {
      ...owner,
      selector: { 'app.kubernetes.io/name': name, 'app.kubernetes.io/component': 'shard' },
      annotations: AFTER_RING,
      replicas: autoscaling ? undefined : checked(this, 'replicas', replicas, props.replicas),
      minReadySeconds: minReady || undefined,
      launch: code._bind(this, owner),
      defaultResources: {
        cpu: { request: Cpu.millis(100) },
        memory: { request: Size.mebibytes(128), limit: Size.mebibytes(512) },
      },
      container: {
        ...probes,
        ...(monitoring && { ports: HEALTH.ports }),
        name: 'controller',
        args: checked(this, 'args', strings, props.args),
        env: this.envOf(props),
      },
    };
    this.deployment = addDeployment(this, workload, props);
    comesAfter(this.deployment, () => ring.apiObject);
    this.disruptionBudget = addDisruptionBudget(this, workload, props);
    if (autoscaling !== undefined) this.autoscaler = addAutoscaler(this, workload, autoscaling, props);
    if (monitoring !== undefined) this.podMonitor = addPodMonitor(this, workload, monitoring);
    keepText(this);
  }

  private probesOf({ code, readiness, liveness }: ShardedControllerProps): Partial<k8s.Container> {
    const render = (prop: string, probe: Probe) =>
      checked(this, prop, anyProbe, probe)._toKube(new Container({ image: 'any', portNumber: HEALTH_PORT }));
    return {
      ...(code._servesHealth && HEALTH),
      ...(readiness && { readinessProbe: render('readiness', readiness) }),
      ...(liveness && { livenessProbe: render('liveness', liveness) }),
    };
  }

  private envOf({ ring, env = {} }: ShardedControllerProps): k8s.EnvVar[] {
    const variables = checked(this, 'env', envVariables, env);
    refuseShardEnv(this, Object.keys(variables));
    return [...shardEnv(ring.name), ...Object.entries(variables).map(([name, variable]) => ({ name, ...variable }))];
  }
}
