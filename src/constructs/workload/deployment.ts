/** The Deployment of the sharder or of a controller. */
import type { ApiObject } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { dnsSubdomain, labelKey, labelValue } from '../../api/names';
import { quote } from '../../api/validation';
import { applyAfterNamespace } from '../internal/namespace';
import { Kube } from '../internal/objects';
import { checked, refuse } from '../internal/props';
import { refuseUnreadProps } from '../internal/unknown-props';
import { pullPolicy } from './container';
import { envOf } from './env';
import { checkedInitContainers, initContainersOf } from './init-containers';
import { type WorkloadProps, gracePeriodOf } from './props';
import { resourceRequirements } from './resources';
import { containerSecurityContext, podSecurityContext } from './security-context';
import type { WorkloadSpec } from './spec';
import { disposableVolumes, storageOf } from './storage';

const labels = z.record(labelKey, labelValue).optional();
const annotations = z.record(labelKey, z.string()).optional();
const tolerations = z.array(z.custom<k8s.Toleration>()).optional();
const spreadConstraints = z.array(z.custom<k8s.TopologySpreadConstraint>()).optional();
const objectName = dnsSubdomain.optional();
const objectNames = z.array(dnsSubdomain).optional();

export function addDeployment(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): ApiObject {
  const { name, namespace, selector } = spec;
  const podLabels = checked(scope, 'podLabels', labels, props.podLabels) ?? {};
  const podAnnotations = checked(scope, 'podAnnotations', annotations, props.podAnnotations);
  const overridden = Object.keys(selector).find((key) => key in podLabels && podLabels[key] !== selector[key]);
  if (overridden) refuse(scope, `podLabels sets ${quote(overridden)}, which the Deployment selects by: leave it out`);

  const pod = podSpec(scope, spec, props);
  const allAnnotations = { ...spec.podAnnotations, ...podAnnotations, ...disposableVolumes(spec, props) };

  const deployment = new Kube.Deployment(scope, 'Deployment', {
    metadata: { name, namespace, labels: selector, annotations: spec.annotations },
    spec: {
      replicas: spec.replicas,
      minReadySeconds: spec.minReadySeconds,
      strategy: {
        type: 'RollingUpdate',
        rollingUpdate: {
          maxSurge: k8s.IntOrString.fromNumber(spec.rollingUpdate.maxSurge),
          maxUnavailable: k8s.IntOrString.fromNumber(spec.rollingUpdate.maxUnavailable),
        },
      },
      selector: { matchLabels: selector },
      template: {
        metadata: {
          labels: { ...podLabels, ...selector },
          annotations: Object.keys(allAnnotations).length > 0 ? allAnnotations : podAnnotations,
        },
        spec: pod,
      },
    },
  });
  applyAfterNamespace(deployment, namespace);
  return deployment;
}

function podSpec(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): k8s.PodSpec {
  const { program, container } = spec;
  const pullSecrets = checked(scope, 'imagePullSecrets', objectNames, props.imagePullSecrets);
  const spread = checked(scope, 'topologySpreadConstraints', spreadConstraints, props.topologySpreadConstraints);
  const podTolerations = checked(scope, 'tolerations', tolerations, props.tolerations);
  refuseUnreadProps(scope, 'affinity', props.affinity, k8s.toJson_Affinity);
  refuseUnreadProps(scope, 'tolerations', podTolerations, (all) => all?.map(k8s.toJson_Toleration));
  refuseUnreadProps(scope, 'topologySpreadConstraints', spread, (all) => all?.map(k8s.toJson_TopologySpreadConstraint));
  const initContainers = checkedInitContainers(scope, props);
  const { volumes, volumeMounts } = storageOf(scope, spec, { ...props, initContainers });
  return {
    serviceAccountName: spec.serviceAccountName,
    automountServiceAccountToken: true,
    enableServiceLinks: false,
    securityContext: podSecurityContext(scope, props),
    terminationGracePeriodSeconds: gracePeriodOf(scope, props),
    initContainers: initContainersOf(scope, spec, initContainers),
    containers: [
      {
        ...container,
        ...envOf(scope, spec, props),
        image: program.image,
        imagePullPolicy: checked(scope, 'imagePullPolicy', pullPolicy, props.imagePullPolicy),
        command: program.command,
        volumeMounts,
        resources: resourceRequirements(scope, spec.resources),
        terminationMessagePolicy: 'FallbackToLogsOnError',
        securityContext: containerSecurityContext(scope, 'containerSecurityContext', props.containerSecurityContext),
      },
    ],
    volumes,
    imagePullSecrets: pullSecrets?.map((name) => ({ name })),
    nodeSelector: checked(scope, 'nodeSelector', labels, props.nodeSelector),
    tolerations: podTolerations,
    affinity: props.affinity ?? (spread ? undefined : apartIfPossible(spec.selector)),
    priorityClassName: checked(scope, 'priorityClassName', objectName, props.priorityClassName),
    // The scheduler's defaults spread over zones and nodes. Spelt out, they would not spread at all without zones.
    topologySpreadConstraints: spread,
  };
}

/** An autoscaler of nodes knows nothing of the scheduler's defaults, and would pack the replicas onto one. */
function apartIfPossible(matchLabels: Record<string, string>): k8s.Affinity {
  const podAffinityTerm = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels } };
  return { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] } };
}
