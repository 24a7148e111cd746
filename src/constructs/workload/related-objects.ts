/** Finds the objects of the app that bear on a workload, such as its service account and its autoscaler. */
import { ApiObject } from 'cdk8s';
import type { IConstruct } from 'constructs';
import { type LabelSelector, matchesSelector } from '../../api/selector';
import { mayShareCluster } from '../internal/registry';
import type { WorkloadManifest } from './manifest';

interface Named {
  readonly metadata: { readonly name: string; readonly namespace?: string };
}

export interface Autoscaler extends Named {
  readonly spec?: {
    readonly scaleTargetRef?: { readonly kind?: string; readonly name?: string };
    readonly minReplicas?: number;
  };
}

export interface DisruptionBudget extends Named {
  readonly spec?: {
    readonly selector?: LabelSelector;
    readonly unhealthyPodEvictionPolicy?: string;
    readonly minAvailable?: number | string;
    readonly maxUnavailable?: number | string;
  };
}

interface ServiceAccount extends Named {
  readonly automountServiceAccountToken?: boolean;
}

export function objectsOfKind(scope: IConstruct, kind: string): ApiObject[] {
  return scope.node.root.node
    .findAll()
    .filter((construct): construct is ApiObject => construct instanceof ApiObject && construct.kind === kind)
    .filter((object) => mayShareCluster(scope, object));
}

export function inNamespaceOf<T = Named>(scope: IConstruct, workload: WorkloadManifest, kind: string): (T & Named)[] {
  return objectsOfKind(scope, kind)
    .map((object) => object.toJson() as T & Named)
    .filter(({ metadata }) => metadata.namespace === workload.metadata.namespace);
}

export function serviceAccountOf(
  scope: IConstruct,
  workload: WorkloadManifest,
  name?: string,
): ServiceAccount | undefined {
  return inNamespaceOf(scope, workload, 'ServiceAccount').find(({ metadata }) => metadata.name === name);
}

export function autoscalerOf(scope: IConstruct, workload: WorkloadManifest): Autoscaler | undefined {
  const autoscalers: Autoscaler[] = inNamespaceOf(scope, workload, 'HorizontalPodAutoscaler');
  return autoscalers.find(
    ({ spec }) => spec?.scaleTargetRef?.kind === workload.kind && spec.scaleTargetRef.name === workload.metadata.name,
  );
}

export function disruptionBudgetsOf(scope: IConstruct, workload: WorkloadManifest): DisruptionBudget[] {
  const budgets: DisruptionBudget[] = inNamespaceOf(scope, workload, 'PodDisruptionBudget');
  const labels = workload.spec.template.metadata?.labels;
  return budgets.filter(({ spec }) => spec?.selector !== undefined && matchesSelector(spec.selector, labels));
}
