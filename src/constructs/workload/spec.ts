import type { ContainerResources, k8s } from 'cdk8s-plus-28';
import type { NamespacedName } from '../internal/objects';
import type { RollingUpdate } from './rolling-update';

/** What `Code` contributes to a pod. */
export interface Program {
  readonly image: string;
  readonly command?: string[];
  readonly env?: k8s.EnvVar[];
  readonly volumes?: k8s.Volume[];
  readonly volumeMounts?: k8s.VolumeMount[];
}

/** What `Sharder` or `ShardedController` decides about its Deployment. The user's part is `WorkloadProps`. */
export interface WorkloadSpec extends NamespacedName {
  readonly serviceAccountName: string;
  readonly selector: Record<string, string>;
  /** For the Deployment, its disruption budget and its autoscaler. */
  readonly annotations?: Record<string, string>;
  /** The user's take precedence. */
  readonly podAnnotations?: Record<string, string>;
  readonly replicas: number | undefined;
  readonly minReadySeconds?: number;
  readonly rollingUpdate: RollingUpdate;
  readonly program: Program;
  /** The defaults, merged with the user's values. */
  readonly resources: ContainerResources;
  /** The user's variables follow its own. */
  readonly container: Omit<k8s.Container, 'image'>;
  readonly volumes?: k8s.Volume[];
}
