/** A Service sends each call to any of its pods, and a shard sees only a part of the cluster. */
import type { ApiObject } from 'cdk8s';
import type { IConstruct } from 'constructs';
import { matchesSelector } from '../../api/selector';
import { quote } from '../../api/validation';
import { refuse } from '../internal/props';
import type { WorkloadManifest } from '../workload/manifest';
import { objectsOfKind } from '../workload/related-objects';

interface ServiceManifest {
  readonly metadata: { readonly name: string; readonly namespace?: string };
  readonly spec?: {
    readonly clusterIP?: string;
    readonly selector?: Record<string, string>;
    readonly ports?: { readonly name?: string; readonly targetPort?: number | string }[];
  };
}

/** What the ring's props say of Services, by name. */
export interface ServiceRules {
  readonly sharedServices: readonly string[];
  readonly webhookServices: readonly string[];
}

/** Scrapers and probes call each pod by itself. */
const ABOUT_THE_POD = /metric|prometheus|(^|-)prom($|-)|monitor|health|probe|pprof|profil/;

function isAboutThePod({ metadata, spec }: ServiceManifest): boolean {
  const isSo = (...names: unknown[]) => names.some((name) => typeof name === 'string' && ABOUT_THE_POD.test(name));
  return isSo(metadata.name) || (spec?.ports ?? []).every(({ name, targetPort }) => isSo(name, targetPort));
}

function servicesOf(scope: IConstruct, { metadata, spec }: WorkloadManifest, { sharedServices }: ServiceRules) {
  return objectsOfKind(scope, 'Service')
    .map((object) => ({ object, manifest: object.toJson() as ServiceManifest }))
    .filter(({ manifest: { metadata: service, spec: { selector = {} } = {} } }) => {
      const selects =
        Object.keys(selector).length > 0 && matchesSelector({ matchLabels: selector }, spec.template.metadata?.labels);
      return selects && service.namespace === metadata.namespace && !sharedServices.includes(service.name);
    });
}

interface ServiceRef {
  readonly namespace?: string;
  readonly name?: string;
}
interface Hook {
  readonly clientConfig?: { readonly service?: ServiceRef };
}
interface Caller {
  readonly webhooks?: Hook[];
  readonly spec?: { readonly service?: ServiceRef; readonly conversion?: { readonly webhook?: Hook } };
}

const CALLERS = [
  'MutatingWebhookConfiguration',
  'ValidatingWebhookConfiguration',
  'CustomResourceDefinition',
  'APIService',
];

/** The names of the Services in that namespace that the API server calls. */
function calledByApiServer(scope: IConstruct, namespace: string | undefined, rules: ServiceRules): string[] {
  const callers = CALLERS.flatMap((kind) => objectsOfKind(scope, kind)).map((object) => object.toJson() as Caller);
  const refs = callers.flatMap(({ webhooks, spec }) => [
    spec?.service,
    ...[...(webhooks ?? []), spec?.conversion?.webhook].map((hook) => hook?.clientConfig?.service),
  ]);
  return [...rules.webhookServices, ...refs.flatMap((ref) => (ref?.namespace === namespace ? (ref?.name ?? []) : []))];
}

/** Those that select the workload's pods for a webhook or an APIService. */
export function webhookServicesOf(scope: IConstruct, workload: WorkloadManifest, rules: ServiceRules): ApiObject[] {
  const services = servicesOf(scope, workload, rules);
  const called = services.length > 0 ? calledByApiServer(scope, workload.metadata.namespace, rules) : [];
  return services.filter(({ manifest }) => called.includes(manifest.metadata.name)).map(({ object }) => object);
}

/** Call it once the webhooks' Services have been pointed at pods of their own. */
export function checkServices(scope: IConstruct, workload: WorkloadManifest, rules: ServiceRules): void {
  const orShare = 'If any shard may answer, list it in sidecar.sharedServices';
  const [webhook] = webhookServicesOf(scope, workload, rules);
  if (webhook) {
    refuse(
      scope,
      `the API server calls its pods through Service ${quote(webhook.name)}, and each shard sees only a part of the ` +
        'cluster: turn leader election on, set sidecar.electsLeader, and pass the workload to addMember after that ' +
        `Service and its caller exist, so that the webhook gets pods of its own. ${orShare}`,
    );
  }
  // The callers of a headless one choose a pod themselves.
  const byChance = servicesOf(scope, workload, rules).find(
    ({ manifest }) => manifest.spec?.clusterIP !== 'None' && !isAboutThePod(manifest),
  );
  if (!byChance) return;
  refuse(
    scope,
    `Service ${quote(byChance.object.name)} selects its pods, so a caller would reach a shard by chance: if it is for ` +
      `a webhook that the controller registers itself, list it in sidecar.webhookServices. ${orShare}`,
  );
}
