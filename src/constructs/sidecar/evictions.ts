/** The sharder changes a shard's share by evicting its pod, which a disruption budget can forbid. */
import type { IConstruct } from 'constructs';
import { quote } from '../../api/validation';
import type { WorkloadManifest } from '../workload/manifest';
import { type DisruptionBudget, autoscalerOf, disruptionBudgetsOf } from '../workload/related-objects';

const STUCK = 'so the sharder cannot evict a pod to rebalance the ring';

export function evictionWarning(scope: IConstruct, workload: WorkloadManifest): string | undefined {
  const budgets = disruptionBudgetsOf(scope, workload);
  const names = budgets.map(({ metadata }) => quote(metadata.name)).join(' and ');
  const [budget, another] = budgets;
  if (another) return `PodDisruptionBudgets ${names} select the same pods, ${STUCK}: keep one`;
  if (!budget) return undefined;

  const autoscaler = autoscalerOf(scope, workload);
  const replicas = (autoscaler ? autoscaler.spec?.minReplicas : workload.spec.replicas) ?? 1;
  if (replicas > 0 && !allowsEviction(budget, replicas)) {
    return `PodDisruptionBudget ${names} lets none of ${replicas} pods go, ${STUCK}: give it maxUnavailable 1`;
  }
  if (budget.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow') return undefined;
  return (
    `PodDisruptionBudget ${names} protects pods that are not ready, so if several shards are not at work, the ` +
    'sharder cannot replace their pods: give it unhealthyPodEvictionPolicy AlwaysAllow'
  );
}

function allowsEviction({ spec }: DisruptionBudget, replicas: number): boolean {
  // Kubernetes rounds a percentage up, in both fields.
  const pods = (amount: number | string) =>
    typeof amount === 'number' ? amount : Math.ceil((Number.parseInt(amount) * replicas) / 100);
  if (spec?.maxUnavailable !== undefined) return pods(spec.maxUnavailable) > 0;
  return pods(spec?.minAvailable ?? 0) < replicas;
}
