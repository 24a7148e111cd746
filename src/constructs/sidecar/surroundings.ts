/** What the app's other objects mean for a workload that gets a sidecar and several replicas. */
import type { ApiObject } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import type { Construct, IConstruct } from 'constructs';
import { type LabelSelector, matchesSelector } from '../../api/selector';
import { quote } from '../../api/validation';
import { Kube } from '../internal/objects';
import { refuse } from '../internal/props';
import type { ContainerManifest, WorkloadManifest } from '../workload/manifest';
import { inNamespaceOf } from '../workload/related-objects';

type Amounts = Record<string, unknown> | undefined;

/** A quota on CPU or memory makes the API server refuse a pod with a container that states none. */
export function checkQuotas(scope: IConstruct, workload: WorkloadManifest, resources: { limits?: Amounts }): void {
  interface Quota {
    readonly spec?: { readonly hard?: Amounts; readonly scopes?: string[] };
  }
  interface Range {
    readonly spec?: { readonly limits?: { type: string; default?: Amounts; max?: Amounts }[] };
  }
  const ranges = inNamespaceOf<Range>(scope, workload, 'LimitRange').flatMap(({ spec }) => spec?.limits ?? []);
  const defaults = ranges.filter(({ type }) => type === 'Container').flatMap((range) => [range.default, range.max]);
  for (const { metadata, spec } of inNamespaceOf<Quota>(scope, workload, 'ResourceQuota')) {
    // A workload's pods have no deadline.
    if (spec?.scopes?.includes('Terminating')) continue;
    const lacking = ['cpu', 'memory'].find(
      (name) =>
        spec?.hard?.[`limits.${name}`] !== undefined && ![resources.limits, ...defaults].some((one) => one?.[name]),
    );
    if (!lacking) continue;
    refuse(
      scope,
      `ResourceQuota ${quote(metadata.name)} admits only containers with a ${lacking} limit, which the sidecar lacks: ` +
        `set sidecar.resources.${lacking}.limit`,
    );
  }
}

export function checkClaims(scope: IConstruct, workload: WorkloadManifest): void {
  const used = workload.spec.template.spec.volumes?.map((volume) => volume.persistentVolumeClaim?.claimName) ?? [];
  const claims = inNamespaceOf<{ spec?: { accessModes?: string[] } }>(scope, workload, 'PersistentVolumeClaim');
  const single = claims.find(
    ({ metadata, spec }) => used.includes(metadata.name) && !spec?.accessModes?.some((mode) => mode.endsWith('Many')),
  );
  if (!single) return;
  refuse(
    scope,
    `PersistentVolumeClaim ${quote(single.metadata.name)} can be mounted on one node only, and every shard would share ` +
      'its files: turn persistence off, or give each pod a volume of its own',
  );
}

/** The variables that a container gets by `envFrom`. */
export interface Inherited {
  readonly names: readonly string[];
  /** The app has all of their ConfigMaps and Secrets. */
  readonly isWhole: boolean;
}

export function inheritedVariables(
  scope: IConstruct,
  workload: WorkloadManifest,
  container: ContainerManifest,
): Inherited {
  const sources = (container.envFrom ?? []).map(({ prefix = '', configMapRef, secretRef }) => {
    const all = inNamespaceOf<{ data?: object; stringData?: object }>(
      scope,
      workload,
      configMapRef ? 'ConfigMap' : 'Secret',
    );
    const source = all.find(({ metadata }) => metadata.name === (configMapRef ?? secretRef)?.name);
    return source && Object.keys({ ...source.data, ...source.stringData }).map((key) => prefix + key);
  });
  return { names: sources.flatMap((names) => names ?? []), isWhole: !sources.includes(undefined) };
}

interface Policy {
  readonly spec?: {
    readonly podSelector?: LabelSelector;
    readonly policyTypes?: string[];
    readonly ingress?: { readonly from?: k8s.NetworkPolicyPeer[] }[];
  };
}

/** If a NetworkPolicy isolates the pods, opens the sidecar's metrics to whoever it lets reach any of their ports. */
export function openMetricsPort(scope: Construct, workload: WorkloadManifest, port: number): ApiObject | undefined {
  const policies = inNamespaceOf<Policy>(scope, workload, 'NetworkPolicy').filter(
    ({ spec = {} }) =>
      (spec.policyTypes?.includes('Ingress') ?? true) &&
      matchesSelector(spec.podSelector ?? {}, workload.spec.template.metadata?.labels),
  );
  if (policies.length === 0) return undefined;
  const rules = policies.flatMap(({ spec }) => spec?.ingress ?? []);
  const from =
    rules.length > 0 && rules.every((rule) => rule.from?.length) ? rules.flatMap((rule) => rule.from ?? []) : undefined;
  const { name, namespace } = workload.metadata;
  return new Kube.NetworkPolicy(scope, 'NetworkPolicy', {
    metadata: { name: `${name}-sidecar`, namespace },
    spec: {
      podSelector: workload.spec.selector ?? {},
      policyTypes: ['Ingress'],
      ingress: [{ from, ports: [{ protocol: 'TCP', port: k8s.IntOrString.fromNumber(port) }] }],
    },
  });
}
