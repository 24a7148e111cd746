/**
 * A webhook that reads the controller's cache has to see everything. So a copy of the workload serves the webhook, and
 * its sidecar keeps it from leading, like any second replica.
 */
import { type ApiObject, Lazy } from 'cdk8s';
import type { Construct } from 'constructs';
import { DOMAIN, type Labels } from '../../api/labels';
import { type LabelSelector, matchesSelector } from '../../api/selector';
import { applyAfter } from '../internal/apply-order';
import { Kube, beforeRender } from '../internal/objects';
import { refuse } from '../internal/props';
import { afterRender } from '../internal/workarounds/user-objects';
import type { PodTemplate, WorkloadManifest } from '../workload/manifest';
import { inNamespaceOf } from '../workload/related-objects';
import { SURGE_FIRST } from '../workload/rolling-update';

const WEBHOOKS_LABEL = `${DOMAIN}/webhooks-of`;
/**
 * The copy gets another value for the first of these labels that the member selects by. Policies mostly select by the
 * last ones.
 */
const ROLE_LABELS = ['app.kubernetes.io/component', 'control-plane', 'component', 'app.kubernetes.io/name', 'app'];

const asLabelValue = (text: string, suffix = '') => text.slice(0, 63 - suffix.length).replace(/[-_.]+$/, '') + suffix;

/** The member's labels, changed just enough that it does not select these pods. */
function labelsOfCopy(scope: Construct, { spec }: WorkloadManifest): Labels {
  const { labels = {} } = spec.template.metadata ?? {};
  const changed = [...ROLE_LABELS, ...Object.keys(labels)]
    .filter((key) => key in labels)
    .map((key) => ({ ...labels, [key]: asLabelValue(labels[key] ?? '', '-standby') }))
    .find((candidate) => !matchesSelector(spec.selector ?? {}, candidate));
  return changed ?? refuse(scope, 'spec.selector would also select the pods of its webhook: select by matchLabels');
}

/** Terms that keep the member's pods apart would keep these off every node that has a shard. */
function withoutSpreading({ spec, metadata }: PodTemplate): PodTemplate['spec'] {
  const { podAntiAffinity, ...affinity } = spec.affinity ?? {};
  const required = podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!required) return spec;
  const others = required.filter(
    ({ labelSelector }) => !labelSelector || !matchesSelector(labelSelector as LabelSelector, metadata?.labels),
  );
  const kept = { ...podAntiAffinity, requiredDuringSchedulingIgnoredDuringExecution: others };
  return { ...spec, affinity: { ...affinity, podAntiAffinity: kept } };
}

export interface WebhookPods {
  /** The member, as it was when it became one. */
  readonly member: WorkloadManifest;
  readonly services: readonly ApiObject[];
  /** The member's final template, with a sidecar that stands by. */
  readonly render: () => PodTemplate;
}

export function addWebhookPods(scope: Construct, { member, services, render }: WebhookPods): ApiObject {
  const { name, namespace, labels, annotations } = member.metadata;
  if (member.spec.volumeClaimTemplates?.length) {
    const fix = 'turn persistence off, or list its Service in sidecar.sharedServices if any shard may answer';
    refuse(scope, `its webhook needs pods of its own, and those cannot have its volumeClaimTemplates: ${fix}`);
  }
  const selector = { [WEBHOOKS_LABEL]: asLabelValue(name) };
  let template: PodTemplate | undefined;
  const copy = new Kube.ApiObject(scope, 'WebhookPods', {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: `${name}-standby`, namespace, labels, annotations },
    spec: {
      replicas: Math.max(1, member.spec.replicas ?? 1),
      selector: { matchLabels: selector },
      strategy: { type: 'RollingUpdate', rollingUpdate: SURGE_FIRST },
      template: Lazy.any({ produce: () => template }) as unknown,
    },
  });
  beforeRender(copy, () => {
    const rendered = render();
    const own = labelsOfCopy(scope, { ...member, spec: { ...member.spec, template: rendered } });
    template = {
      metadata: { ...rendered.metadata, labels: { ...own, ...selector } },
      spec: withoutSpreading(rendered),
    };
  });

  for (const service of services) {
    afterRender(service, (manifest) => void Object.assign((manifest as { spec: object }).spec, { selector }));
    applyAfter(service, () => copy);
  }
  copyNetworkPolicies(scope, member, selector);
  return copy;
}

/** What a policy allows the member's pods, it has to allow these. */
function copyNetworkPolicies(scope: Construct, member: WorkloadManifest, selector: Labels): void {
  const policies = inNamespaceOf<{ spec?: { podSelector?: LabelSelector } }>(scope, member, 'NetworkPolicy');
  const [before, after] = [member.spec.template.metadata?.labels, labelsOfCopy(scope, member)];
  for (const { metadata, spec } of policies) {
    const selects = (labels: Labels | undefined) => matchesSelector(spec?.podSelector ?? {}, labels);
    if (!selects(before) || selects(after)) continue;
    new Kube.ApiObject(scope, `WebhookPolicy-${metadata.name}`, {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: `${metadata.name}-${member.metadata.name}-standby`, namespace: metadata.namespace },
      spec: { ...spec, podSelector: { matchLabels: selector } },
    });
  }
}
