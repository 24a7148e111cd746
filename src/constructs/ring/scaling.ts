/** A member's replicas and its rollout. Both are set ahead of the user's JSON patches, so that those win. */
import { ApiObject, JsonPatch } from 'cdk8s';
import type { IConstruct } from 'constructs';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { quote } from '../../api/validation';
import { refuse, warn, warnOnce } from '../internal/props';
import { afterRender, intOrString, prependJsonPatch } from '../internal/workarounds/user-objects';
import type { WorkloadManifest } from '../workload/manifest';
import { autoscalerOf } from '../workload/related-objects';
import type { IWorkload } from './workload';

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
      `replicas is ${wanted}, but HorizontalPodAutoscaler ${quote(autoscaler.metadata.name)} scales it, which each ` +
        'apply would undo: leave one out',
    );
  });
}

/** A new pod is ready before an old one stops, so that it inherits that one's namespaces and each moves once. */
export function setStrategy(
  workload: IWorkload,
  manifest: WorkloadManifest | undefined,
  sidecar: SidecarSpec | undefined,
): void {
  if (workload.kind !== 'Deployment' || sidecar?.observe) return;
  const strategy = manifest ? manifest.spec.strategy : (workload as { strategy?: Strategy }).strategy?._toKube();
  if (strategy?.type === 'Recreate' && sidecar && !sidecar.leaderElectionLease) {
    warn(
      workload,
      'its strategy stays Recreate, because nothing else keeps shards from working beside an unsharded replica, so ' +
        'each rollout stops all shards and then rebalances: set sidecar.leaderElectionLease, or use RollingUpdate',
    );
    return;
  }
  if (strategy?.type === 'Recreate' || isZero(strategy?.rollingUpdate?.maxSurge)) {
    warn(
      workload,
      'its strategy starts no extra pod, but a member gets maxSurge 1, so that a rollout moves each namespace once: ' +
        'leave room for one more pod, or keep the strategy with a JSON patch after addMember',
    );
  }
  const object = ApiObject.of(workload);
  const rollingUpdate = { maxSurge: intOrString(object, 1), maxUnavailable: intOrString(object, 0) };
  prependJsonPatch(object, JsonPatch.add('/spec/strategy', { type: 'RollingUpdate', rollingUpdate }));
}

/** cdk8s-plus wraps the number or the percentage. */
const isZero = (amount: unknown): boolean =>
  amount instanceof Object && 'value' in amount ? isZero(amount.value) : amount === 0 || amount === '0%';

/** Of cdk8s-plus. */
interface Strategy {
  _toKube(): WorkloadManifest['spec']['strategy'];
}
