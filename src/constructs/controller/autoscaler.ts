import type { ApiObject } from 'cdk8s';
import { Metric, MetricTarget } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { Kube } from '../internal/objects';
import { checked, refuse, withMethod } from '../internal/props';
import { type WorkloadProps, replicaCount } from '../workload/props';
import type { WorkloadSpec } from '../workload/spec';

export interface AutoscalingOptions {
  /** The maximum number of shards. */
  readonly maxReplicas: number;
  /**
   * The minimum number of shards.
   * @default 2
   */
  readonly minReplicas?: number;
  /**
   * What to scale by.
   * @default - CPU, at 80% of its request
   */
  readonly metrics?: Metric[];
}

const options = z.strictObject({
  maxReplicas: replicaCount(1),
  minReplicas: replicaCount(1).default(2),
  metrics: z
    .array(withMethod<Metric>('_toKube', 'use a Metric, such as Metric.resourceCpu(…)'))
    .min(1, 'list at least one metric, or leave it out')
    .optional(),
});

export function addAutoscaler(
  scope: Construct,
  { name, namespace, selector, annotations }: WorkloadSpec,
  given: AutoscalingOptions,
  { resources }: WorkloadProps,
): ApiObject {
  const { minReplicas, maxReplicas, ...rest } = checked(scope, 'autoscaling', options, given);
  if (minReplicas > maxReplicas) {
    refuse(scope, `autoscaling.minReplicas is ${minReplicas}, but maxReplicas is ${maxReplicas}: lower minReplicas`);
  }
  const metrics = (rest.metrics ?? [Metric.resourceCpu(MetricTarget.averageUtilization(80))]).map((metric) =>
    metric._toKube(),
  );
  for (const { resource } of metrics) {
    const amounts = resource?.name === 'cpu' || resource?.name === 'memory' ? resources?.[resource.name] : undefined;
    if (resource?.target.type === 'Utilization' && amounts && !amounts.request && !amounts.limit) {
      refuse(scope, `autoscaling goes by ${resource.name}, but resources requests none: request some`);
    }
  }
  return new Kube.HorizontalPodAutoscaler(scope, 'Autoscaler', {
    metadata: { name, namespace, labels: selector, annotations },
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, minReplicas, maxReplicas, metrics },
  });
}
