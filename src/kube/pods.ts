/** Pods, with as much of each as a sidecar ring needs. */
import type { KubeObject, Resource } from './resource';

interface Terminated {
  readonly finishedAt?: string | null;
}

interface ContainerStatus {
  readonly name: string;
  readonly ready: boolean;
  readonly restartCount: number;
  readonly state?: { readonly running?: object; readonly terminated?: Terminated };
  readonly lastState?: { readonly terminated?: Terminated };
}

export interface Pod extends KubeObject {
  readonly status?: {
    readonly phase?: string;
    readonly conditions?: readonly { readonly type: string; readonly status: string; readonly message?: string }[];
    readonly containerStatuses?: readonly ContainerStatus[];
  };
}

export const pods: Resource<Pod> = { group: '', version: 'v1', resource: 'pods', kind: 'Pod' };

export function trimPod({ metadata, status = {} }: Pod): Pod {
  const { name, namespace, uid, resourceVersion, labels, annotations, creationTimestamp, deletionTimestamp } = metadata;
  const { ownerReferences } = metadata;
  const { phase, conditions, containerStatuses } = status;
  return {
    metadata: {
      name,
      namespace,
      uid,
      resourceVersion,
      labels,
      annotations,
      creationTimestamp,
      deletionTimestamp,
      ownerReferences,
    },
    status: { phase, conditions, containerStatuses },
  };
}

/** None of its containers will run again. */
export const hasFinished = ({ status }: Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

/** Its workload no longer counts it, and makes another. */
export const isEnding = (pod: Pod): boolean => pod.metadata.deletionTimestamp !== undefined || hasFinished(pod);

export const isPodReady = ({ status }: Pod): boolean =>
  status?.conditions?.some(({ type, status: truth }) => type === 'Ready' && truth === 'True') ?? false;

/** When a process of that container last ended, in milliseconds since 1970. */
export function lastEndOf({ status }: Pod, container: string): number | undefined {
  const { state, lastState } = status?.containerStatuses?.find(({ name }) => name === container) ?? {};
  const { finishedAt } = state?.terminated ?? lastState?.terminated ?? {};
  return finishedAt ? Date.parse(finishedAt) : undefined;
}

/** Of a Deployment's pod. */
export const templateOf = ({ metadata }: Pod): string | undefined => metadata.labels?.['pod-template-hash'];

/** The revision of a StatefulSet's pod. */
export const revisionOf = ({ metadata }: Pod): string | undefined => metadata.labels?.['controller-revision-hash'];
