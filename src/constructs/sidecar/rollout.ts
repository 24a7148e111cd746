/** How the pods of a sidecar ring's member are replaced, and what its sidecars are told about that. */
import type { IConstruct } from 'constructs';
import type { SidecarConfig } from '../../api/config/sidecar';
import type { MemberWorkload } from '../../api/ring/schema';
import { type SidecarSpec, electsLeader } from '../../api/ring/sidecar';
import { type LabelSelector, matchesSelector } from '../../api/selector';
import { refuse } from '../internal/props';
import { type RollingUpdate, SURGE_FIRST, STOP_FIRST, isZero } from '../workload/rolling-update';
import type { PodTemplate, WorkloadManifest } from '../workload/manifest';

/** Only a controller that elects can stand by beside the pod that it replaces. */
export const rollingUpdateIn = (sidecar: SidecarSpec | undefined): RollingUpdate =>
  !sidecar || sidecar.observe || electsLeader(sidecar) ? SURGE_FIRST : STOP_FIRST;

/** Whether two of its pods cannot share a node, or a zone. */
export function needsOwnNode({ metadata, spec }: PodTemplate): boolean {
  const terms = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return (
    terms.some(
      ({ labelSelector }) => labelSelector && matchesSelector(labelSelector as LabelSelector, metadata?.labels),
    ) || spec.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort))
  );
}

export const identityOf = ({ kind, metadata }: WorkloadManifest): MemberWorkload => ({
  kind: kind === 'StatefulSet' ? kind : 'Deployment',
  name: metadata.name,
});

export function workloadConfig(
  scope: IConstruct,
  sidecar: SidecarSpec,
  manifest: WorkloadManifest,
): SidecarConfig['workload'] {
  if (sidecar.observe) return undefined;
  const { strategy, minReadySeconds = 0 } = manifest.spec;
  const selector = selectorText(manifest.spec.selector ?? {});
  if (!selector) refuse(scope, 'spec.selector is empty, so its sidecars cannot find each other: select its pods');
  // Kubernetes defaults to a RollingUpdate with a surge of 25%, which it rounds up.
  const surges = strategy?.type !== 'Recreate' && !isZero(strategy?.rollingUpdate?.maxSurge);
  const follows = manifest.kind === 'Deployment' && surges && electsLeader(sidecar);
  return { ...identityOf(manifest), selector, follows, minReadySeconds };
}

function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const terms = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    if (operator === 'DoesNotExist') return `!${key}`;
    return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...terms].join(',');
}
