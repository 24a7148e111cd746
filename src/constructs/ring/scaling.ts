/** A member's replicas and its rollout. Both are set ahead of the user's JSON patches, so that those win. */
import { ApiObject, JsonPatch } from 'cdk8s';
import type { IConstruct } from 'constructs';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { quote } from '../../api/validation';
import { refuse, warn, warnOnce } from '../internal/props';
import { afterRender, intOrString, prependJsonPatch } from '../internal/workarounds/user-objects';
import { needsOwnNode, rollingUpdateIn } from '../sidecar/rollout';
import type { StrategyManifest, WorkloadManifest } from '../workload/manifest';
import { autoscalerOf } from '../workload/related-objects';
import { isZero } from '../workload/rolling-update';
import { type IWorkload, Workload } from './workload';

/** Undefined leaves the number to the workload. */
export function replicasIn(scope: IConstruct, sidecar: SidecarSpec | undefined, wanted?: number): number | undefined {
  if (!sidecar?.observe) return wanted;
  if (wanted !== undefined && wanted > 1) {
    refuse(scope, `replicas is ${wanted}, but with sidecar.observe one replica does all the work: leave replicas out`);
  }
  return wanted ?? 1;
}

export function setReplicas(workload: IWorkload, wanted: number | undefined, sidecar: SidecarSpec | undefined): void {
  const object = ApiObject.of(workload);
  const replicas = replicasIn(workload, sidecar, wanted);
  if (replicas !== undefined) prependJsonPatch(object, JsonPatch.add('/spec/replicas', replicas));
  if (wanted === undefined) return;
  afterRender(object, (manifest) => {
    const autoscaler = autoscalerOf(workload, manifest as WorkloadManifest);
    if (!autoscaler) return;
    warnOnce(
      workload,
      `replicas is ${wanted}, but HorizontalPodAutoscaler ${quote(autoscaler.metadata.name)} scales it, which ` +
        `${sidecar ? 'each apply or the sharder' : 'each apply'} would undo: leave one out`,
    );
  });
}

/** In a label ring a new pod is ready before an old one stops, so that it inherits that one's namespaces. */
export function setStrategy(
  workload: IWorkload,
  manifest: WorkloadManifest | undefined,
  sidecar: SidecarSpec | undefined,
): void {
  if (workload.kind !== 'Deployment' || sidecar?.observe) return;
  const strategy = workload instanceof Workload ? manifest?.spec.strategy : statedStrategy(workload);
  if (sidecar && strategy?.type === 'Recreate') return;
  const wanted = rollingUpdateIn(sidecar);
  const stated = strategy?.rollingUpdate;
  if (wanted.maxSurge > 0 && (strategy?.type === 'Recreate' || isZero(stated?.maxSurge))) {
    const purpose = sidecar ? 'a new pod stands by before an old one stops' : 'a rollout moves each namespace once';
    warn(
      workload,
      `its strategy starts no extra pod, but a member gets maxSurge 1, so that ${purpose}: ` +
        'leave room for one more pod, or keep the strategy with a JSON patch after addMember',
    );
  }
  const object = ApiObject.of(workload);
  // The extra pod may fit nowhere, and then only a maxUnavailable lets the rollout go on.
  const least = sidecar && manifest && needsOwnNode(manifest.spec.template) ? 1 : undefined;
  // Kubernetes rounds a percentage down, so with few replicas it comes to 0.
  const isEnough = least ? typeof stated?.maxUnavailable === 'number' : true;
  const kept =
    sidecar && wanted.maxSurge > 0 && isEnough && !isZero(stated?.maxUnavailable) ? stated?.maxUnavailable : undefined;
  const rollingUpdate = {
    maxSurge: intOrString(object, wanted.maxSurge),
    maxUnavailable: intOrString(object, kept ?? least ?? wanted.maxUnavailable),
  };
  prependJsonPatch(object, JsonPatch.add('/spec/strategy', { type: 'RollingUpdate', rollingUpdate }));
}

/** cdk8s-plus writes this where the user has said nothing. */
const PLUS_DEFAULT = '25%';

interface PlusDeployment {
  readonly strategy?: { _toKube(): StrategyManifest<{ readonly value: number | string }> };
}

function statedStrategy(workload: IWorkload): StrategyManifest {
  const { type, rollingUpdate } = (workload as PlusDeployment).strategy?._toKube() ?? {};
  const [maxSurge, maxUnavailable] = [rollingUpdate?.maxSurge, rollingUpdate?.maxUnavailable].map((amount) =>
    amount?.value === PLUS_DEFAULT ? undefined : amount?.value,
  );
  return { type, rollingUpdate: { maxSurge, maxUnavailable } };
}
