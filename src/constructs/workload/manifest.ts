/** A Deployment or StatefulSet as it is rendered, with the fields that the constructs read. */
import type { k8s } from 'cdk8s-plus-28';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import type { LabelSelector } from '../../api/selector';
import { quote } from '../../api/validation';
import { checked, refuse } from '../internal/props';

export interface ProbeManifest {
  readonly httpGet?: { readonly port: number | string };
  readonly tcpSocket?: { readonly port: number | string };
  readonly grpc?: { readonly port: number };
}

type Probes = Partial<Record<'startupProbe' | 'livenessProbe' | 'readinessProbe', ProbeManifest>>;

export type ContainerManifest = Omit<k8s.Container, keyof Probes | 'resources'> & Probes;

export interface PodManifest extends Omit<k8s.PodSpec, 'containers' | 'initContainers'> {
  readonly containers: ContainerManifest[];
  readonly initContainers?: ContainerManifest[];
}

export interface PodTemplate {
  readonly metadata?: Pick<k8s.ObjectMeta, 'labels' | 'annotations'>;
  readonly spec: PodManifest;
}

export interface StrategyManifest<Amount = number | string> {
  readonly type?: string;
  readonly rollingUpdate?: { readonly maxSurge?: Amount; readonly maxUnavailable?: Amount };
}

export interface WorkloadManifest {
  readonly kind: string;
  readonly metadata: Pick<k8s.ObjectMeta, 'namespace' | 'labels' | 'annotations'> & { readonly name: string };
  readonly spec: {
    readonly volumeClaimTemplates?: readonly unknown[];
    replicas?: number;
    readonly minReadySeconds?: number;
    readonly selector?: LabelSelector;
    readonly strategy?: StrategyManifest;
    template: PodTemplate;
  };
}

const named = z.object({ name: z.string() });
const text = z.string('put it in quotes');
const count = z.int('use a whole number, without quotes').optional();
const flag = z.boolean('use true or false, without quotes').optional();
const container = named.extend({
  command: z.array(text).optional(),
  args: z.array(text).optional(),
  env: z.array(named.extend({ value: text.optional() })).optional(),
  ports: z.array(z.object({ containerPort: count })).optional(),
  volumeMounts: z.array(named.extend({ mountPath: z.string() })).optional(),
});
const pod = z.object({
  containers: z.array(container).min(1, 'list at least one container'),
  initContainers: z.array(container).optional(),
  volumes: z.array(named).optional(),
  serviceAccountName: text.optional(),
  automountServiceAccountToken: flag,
  hostNetwork: flag,
  terminationGracePeriodSeconds: count,
});
const spec = z.object({ replicas: count, minReadySeconds: count, template: z.object({ spec: pod }) });

/** A manifest from a file can hold anything. The API server would reject what this does. */
export function checkedManifest(scope: IConstruct, manifest: unknown): WorkloadManifest {
  checked(scope, 'spec', spec, (manifest as { spec?: unknown }).spec);
  return manifest as WorkloadManifest;
}

/** `serviceAccount` is the field's older name. An empty name means none. */
export const accountOf = ({ serviceAccountName, serviceAccount }: PodManifest): string | undefined =>
  [serviceAccountName, serviceAccount].find(Boolean);

/** The controller's container. Its name may be left out if the pod has no other. */
export function findContainer(scope: IConstruct, pod: PodManifest, wanted: string | undefined): ContainerManifest {
  const [found, other] = pod.containers.filter(({ name }) => wanted === undefined || name === wanted);
  if (found && !other) return found;
  const names = pod.containers.map(({ name }) => quote(name)).join(', ');
  const problem = found ? `its pod has ${pod.containers.length} containers` : `it has no container ${quote(wanted)}`;
  refuse(scope, `${problem}: tell addMember which is the controller, by setting container to one of ${names}`);
}

/** The words of its command line, which may be a shell's, and its variables as `NAME=value`. */
export const settingsOf = ({ command = [], args = [], env = [] }: ContainerManifest): string[] => [
  ...[...command, ...args].flatMap((text) => text.split(/\s+/)),
  ...env.map(({ name, value }) => `${name}=${value}`),
];
