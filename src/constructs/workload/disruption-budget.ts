import type { ApiObject } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import { Kube } from '../internal/objects';
import { checked } from '../internal/props';
import { type WorkloadProps, replicaCount } from './props';
import type { WorkloadSpec } from './spec';

const budget = replicaCount(0).default(1);

export function addDisruptionBudget(scope: Construct, spec: WorkloadSpec, props: WorkloadProps): ApiObject | undefined {
  const { name, namespace, selector } = spec;
  const maxDisrupted = checked(scope, 'maxDisrupted', budget, props.maxDisrupted);
  if (maxDisrupted === 0) return undefined;
  return new Kube.PodDisruptionBudget(scope, 'DisruptionBudget', {
    metadata: { name, namespace, labels: selector, annotations: spec.annotations },
    spec: {
      maxUnavailable: k8s.IntOrString.fromNumber(maxDisrupted),
      selector: { matchLabels: selector },
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    },
  });
}
