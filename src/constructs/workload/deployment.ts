/** The Deployment and its companions, as the sharder and a controller both need them. */
import { type ApiObject, Chart } from 'cdk8s';
import { type ContainerResources, k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { HEALTH_PORT } from '../../api/labels';
import { dnsLabel, dnsSubdomain, labelKey, labelValue } from '../../api/names';
import { quote } from '../../api/validation';
import type { Launch, Owner } from '../code/bundle';
import { claim, claimed, ensureNamespace } from '../internal/objects';
import { comesAfter } from '../internal/apply-order';
import { checked, onByDefault, refuse } from '../internal/props';
import { resourceRequirements } from './resources';

/** Where and how pods run. */
export interface WorkloadProps {
  /**
   * The namespace to run in.
   * @default - the chart's; without one, "sharding-system" for the sharder and "default" for a controller
   */
  readonly namespace?: string;
  /**
   * Whether to emit that Namespace. An app gets one copy, however many constructs share it.
   * @default true
   */
  readonly createNamespace?: boolean;
  /**
   * Requests and limits. Each of `cpu`, `memory` and `ephemeralStorage` that you give replaces its default.
   * @default - requests of 250m and 160 MiB for the sharder, 100m and 128 MiB for a controller; a limit of 512 MiB
   */
  readonly resources?: ContainerResources;
  /**
   * How many pods a voluntary disruption, such as a node drain, may take at once. 0 emits no budget.
   * @default 1
   */
  readonly maxDisrupted?: number;
  /** @default - any node */
  readonly nodeSelector?: Record<string, string>;
  /** @default - none */
  readonly tolerations?: k8s.Toleration[];
  /** @default - none */
  readonly affinity?: k8s.Affinity;
  /** @default - spread over zones and nodes where the scheduler can */
  readonly topologySpreadConstraints?: k8s.TopologySpreadConstraint[];
  /** @default - none */
  readonly priorityClassName?: string;
  /**
   * The names of Secrets to pull the image with.
   * @default - none
   */
  readonly imagePullSecrets?: string[];
  /** @default - none but the selector's */
  readonly podLabels?: Record<string, string>;
  /** @default - none */
  readonly podAnnotations?: Record<string, string>;
  /**
   * Replaces the pod's security context; OpenShift, for one, picks the user itself.
   * @default - user and group 65532, and the runtime's seccomp profile
   */
  readonly securityContext?: k8s.PodSecurityContext;
}

export interface WorkloadSpec extends Owner {
  readonly selector: Record<string, string>;
  /** For the Deployment and its companions. */
  readonly annotations?: Record<string, string>;
  readonly replicas: number | undefined;
  readonly minReadySeconds?: number;
  readonly launch: Launch;
  readonly defaultResources: ContainerResources;
  readonly container: Omit<k8s.Container, 'image'>;
  readonly volumes?: k8s.Volume[];
}

const NON_ROOT = 65_532;
const labels = z.record(labelKey, labelValue).optional();
const annotations = z.record(labelKey, z.string()).optional();
const tolerations = z.array(z.custom<k8s.Toleration>()).optional();
const spreadConstraints = z.array(z.custom<k8s.TopologySpreadConstraint>()).optional();
const objectName = dnsSubdomain.optional();
const objectNames = z.array(dnsSubdomain).optional();

export const replicaCount = (least: number) => z.int('use a whole number').min(least, `use at least ${least}`);
const budget = replicaCount(0).default(1);

export const fieldEnv = (name: string, fieldPath: string): k8s.EnvVar => ({
  name,
  // Spelt out because server-side apply compares this field as a whole.
  valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath } },
});

export const HEALTH = {
  ports: [{ name: 'health', containerPort: HEALTH_PORT }],
  livenessProbe: {
    httpGet: { path: '/healthz', port: k8s.IntOrString.fromString('health') },
    timeoutSeconds: 5,
    failureThreshold: 6,
  },
  readinessProbe: {
    httpGet: { path: '/readyz', port: k8s.IntOrString.fromString('health') },
    timeoutSeconds: 5,
    periodSeconds: 2,
  },
} satisfies Partial<k8s.Container>;

export function namespaceOf(scope: Construct, props: WorkloadProps, fallback: string): string {
  return checked(scope, 'namespace', dnsLabel, props.namespace ?? Chart.of(scope).namespace ?? fallback);
}

/** Comes first, as everything else of a workload needs its Namespace and its account. */
export function addServiceAccount(scope: Construct, { name, namespace }: Owner, props: WorkloadProps): ApiObject {
  const rival = claim(scope, `Deployment/${namespace}/${name}`);
  if (rival !== scope) refuse(scope, `${rival.node.path} already deploys ${namespace}/${name}: give one another name`);

  const createNamespace = checked(scope, 'createNamespace', onByDefault, props.createNamespace);
  if (createNamespace) ensureNamespace(scope, namespace);
  const account = new k8s.KubeServiceAccount(scope, 'ServiceAccount', { metadata: { name, namespace } });
  comesAfter(account, () => claimed(scope, `Namespace/${namespace}`));
  return account;
}

export function addDeployment(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): ApiObject {
  const { name, namespace, selector } = spec;
  const podLabels = checked(scope, 'podLabels', labels, props.podLabels) ?? {};
  const overridden = Object.keys(selector).find((key) => key in podLabels && podLabels[key] !== selector[key]);
  if (overridden) refuse(scope, `podLabels sets ${quote(overridden)}, which the Deployment selects by: leave it out`);

  return new k8s.KubeDeployment(scope, 'Deployment', {
    metadata: { name, namespace, labels: selector, annotations: spec.annotations },
    spec: {
      replicas: spec.replicas,
      minReadySeconds: spec.minReadySeconds,
      // A successor is ready before a pod goes, so that work moves once and admission never stops.
      strategy: {
        type: 'RollingUpdate',
        rollingUpdate: { maxSurge: k8s.IntOrString.fromNumber(1), maxUnavailable: k8s.IntOrString.fromNumber(0) },
      },
      selector: { matchLabels: selector },
      template: {
        metadata: {
          labels: { ...podLabels, ...selector },
          annotations: checked(scope, 'podAnnotations', annotations, props.podAnnotations),
        },
        spec: podSpec(scope, spec, props),
      },
    },
  });
}

function podSpec(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): k8s.PodSpec {
  const { launch, container } = spec;
  const pullSecrets = checked(scope, 'imagePullSecrets', objectNames, props.imagePullSecrets);
  const spread = checked(scope, 'topologySpreadConstraints', spreadConstraints, props.topologySpreadConstraints);
  const reserved = launch.env?.find(({ name }) => container.env?.some((variable) => variable.name === name));
  if (reserved) refuse(scope, `env sets ${reserved.name}, which the bundle's loader needs: leave it out`);
  return {
    serviceAccountName: spec.name,
    automountServiceAccountToken: true,
    enableServiceLinks: false,
    securityContext: props.securityContext ?? {
      runAsNonRoot: true,
      runAsUser: NON_ROOT,
      runAsGroup: NON_ROOT,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [
      {
        ...container,
        image: launch.image,
        command: launch.command,
        env: joined(container.env, launch.env),
        volumeMounts: joined(container.volumeMounts, launch.volumeMounts),
        resources: resourceRequirements(scope, spec.defaultResources, props.resources),
        terminationMessagePolicy: 'FallbackToLogsOnError',
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        },
      },
    ],
    volumes: joined(spec.volumes, launch.volumes),
    imagePullSecrets: pullSecrets?.map((name) => ({ name })),
    nodeSelector: checked(scope, 'nodeSelector', labels, props.nodeSelector),
    tolerations: checked(scope, 'tolerations', tolerations, props.tolerations),
    affinity: props.affinity,
    priorityClassName: checked(scope, 'priorityClassName', objectName, props.priorityClassName),
    topologySpreadConstraints:
      spread ??
      ['topology.kubernetes.io/zone', 'kubernetes.io/hostname'].map((topologyKey) => ({
        topologyKey,
        maxSkew: 1,
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: { matchLabels: spec.selector },
      })),
  };
}

const joined = <T>(first: T[] = [], second: T[] = []): T[] | undefined =>
  first.length + second.length > 0 ? [...first, ...second] : undefined;

export function addDisruptionBudget(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): ApiObject | undefined {
  const { name, namespace, selector } = spec;
  const maxDisrupted = checked(scope, 'maxDisrupted', budget, props.maxDisrupted);
  if (maxDisrupted === 0) return undefined;
  return new k8s.KubePodDisruptionBudget(scope, 'DisruptionBudget', {
    metadata: { name, namespace, labels: selector, annotations: spec.annotations },
    spec: {
      maxUnavailable: k8s.IntOrString.fromNumber(maxDisrupted),
      selector: { matchLabels: selector },
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    },
  });
}
