import type { ApiObject } from 'cdk8s';
import { Metric, MetricTarget, k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { SHARD_METRICS } from '../../api/metrics';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { Kube } from '../internal/objects';
import { checked, refuse, withMethod } from '../internal/props';
import { replicaCount } from '../workload/props';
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
   * Scales by the shards' metric `controller_sharding_work_rate`, to this average. With `./shard` that is the number of
   * workers that are busy, and in a sidecar ring the writes and events a second. The metric has to be scraped, and
   * served on the custom metrics API, as prometheus-adapter does.
   * @default - it does not scale by work
   */
  readonly targetWorkRate?: number;
  /**
   * What else to scale by.
   * @default - without `targetWorkRate`, CPU at 80% of its request
   */
  readonly metrics?: Metric[];
}

const RATE_RULE = 'use a number from 0.001 to 1e7';
const options = z.strictObject({
  maxReplicas: replicaCount(1),
  minReplicas: replicaCount(1).default(2),
  targetWorkRate: z.number().min(0.001, RATE_RULE).max(1e7, RATE_RULE).optional(),
  metrics: z
    .array(withMethod<Metric>('_toKube', 'use a Metric, such as Metric.resourceCpu(…)'))
    .min(1, 'list at least one metric, or leave it out')
    .optional(),
});

/** In a sidecar ring, a scale-in restarts the shards that take over the namespaces. */
const SLOW_SCALE_IN: k8s.HorizontalPodAutoscalerBehaviorV2 = {
  scaleDown: { stabilizationWindowSeconds: 1800, policies: [{ type: 'Pods', value: 1, periodSeconds: 600 }] },
};

export function addAutoscaler(
  scope: Construct,
  { name, namespace, selector, annotations, resources }: WorkloadSpec,
  given: AutoscalingOptions,
  sidecar: SidecarSpec | undefined,
): ApiObject {
  const { minReplicas, maxReplicas, targetWorkRate, ...rest } = checked(scope, 'autoscaling', options, given);
  if (minReplicas > maxReplicas) {
    refuse(scope, `autoscaling.minReplicas is ${minReplicas}, but maxReplicas is ${maxReplicas}: lower minReplicas`);
  }
  const byDefault = targetWorkRate === undefined ? [Metric.resourceCpu(MetricTarget.averageUtilization(80))] : [];
  const metrics = (rest.metrics ?? byDefault).map((metric) => metric._toKube());
  if (targetWorkRate !== undefined) metrics.push(workRateMetric(targetWorkRate));
  for (const { resource } of metrics) {
    const amounts = resource?.name === 'cpu' || resource?.name === 'memory' ? resources[resource.name] : undefined;
    if (resource?.target.type === 'Utilization' && amounts && !amounts.request && !amounts.limit) {
      refuse(scope, `autoscaling goes by ${resource.name}, but resources requests none: request some`);
    }
  }
  return new Kube.HorizontalPodAutoscaler(scope, 'Autoscaler', {
    metadata: { name, namespace, labels: selector, annotations },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name },
      minReplicas,
      maxReplicas,
      metrics,
      behavior: sidecar && SLOW_SCALE_IN,
    },
  });
}

/** The quantity is written as the API server would write it back, or server-side apply would see a change. */
function workRateMetric(target: number): k8s.MetricSpecV2 {
  let [digits, suffixes] = [Math.round(target * 1000), ['m', '', 'k', 'M']];
  while (digits % 1000 === 0) [digits, suffixes] = [digits / 1000, suffixes.slice(1)];
  const averageValue = k8s.Quantity.fromString(`${digits}${suffixes[0]}`);
  return {
    type: 'Pods',
    pods: { metric: { name: SHARD_METRICS.workRate.name }, target: { type: 'AverageValue', averageValue } },
  };
}
