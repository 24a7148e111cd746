/** The sidecar of one ring: checks its options once, and is added to each member. */
import { ApiObject, Size, resolve } from 'cdk8s';
import { Cpu, k8s } from 'cdk8s-plus-28';
import { Construct } from 'constructs';
import * as z from 'zod';
import { dnsLabel } from '../../api/names';
import type { MemberWorkload, RingSpec } from '../../api/ring/schema';
import { type SidecarSpec, electsLeader } from '../../api/ring/sidecar';
import { API_SERVER_PORT, type SidecarConfig, sidecarConfig } from '../../api/config/sidecar';
import { quote } from '../../api/validation';
import { Code } from '../code/code';
import { applyAfter } from '../internal/apply-order';
import type { NamespacedName } from '../internal/objects';
import { OBJECT_EXPECTED, checked, refuse, seconds, warnOnce } from '../internal/props';
import { afterRender } from '../internal/workarounds/user-objects';
import { quoteAmbiguousStrings } from '../internal/workarounds/yaml-quoting';
import { type ScrapeOptions, addSidecarMonitor, scraping } from '../monitoring/monitoring';
import { type PodTemplate, type WorkloadManifest, checkedManifest, findContainer } from '../workload/manifest';
import { autoscalerOf } from '../workload/related-objects';
import { resourceRequirements } from '../workload/resources';
import { NON_ROOT } from '../workload/security-context';
import type { Program } from '../workload/spec';
import { checkHasToken } from '../workload/token';
import { checkController, checkPod, isPortFree } from './checks';
import { checkElection, showsElection } from './election';
import { evictionWarning } from './evictions';
import { SIDECAR_PORT_NAME, type SidecarSettings, withSidecar } from './inject';
import { checkNoKnownMisfit } from './misfits';
import type { SidecarPodOptions } from './props';
import { identityOf, workloadConfig } from './rollout';
import { type ServiceRules, checkServices, webhookServicesOf } from './services';
import { checkClaims, checkQuotas, inheritedVariables, openMetricsPort } from './surroundings';
import { addWebhookPods } from './webhook-pods';

/** What is the same for every member. */
const ringConfig = sidecarConfig.omit({ container: true, workload: true });
const { logLevel, port, healthPort } = sidecarConfig.shape;
const LEASE_RULE = 'use a whole number from 3 to 300 s';
const leaseDurationSeconds = z.int(LEASE_RULE).min(3, LEASE_RULE).max(300, LEASE_RULE);
const checkedLater = z.unknown().optional();
const unprivileged = (schema: typeof port) =>
  schema.refine((value) => value >= 1024, 'use 1024 or above, as the sidecar runs unprivileged');

export const podOptions = z.strictObject(
  {
    code: checkedLater,
    resources: checkedLater,
    port: unprivileged(port),
    healthPort: unprivileged(healthPort),
    leaseDuration: checkedLater,
    logLevel,
    securityContext: z.looseObject({}, OBJECT_EXPECTED).optional(),
    monitoring: scraping.optional(),
    redirectByName: z.boolean().default(true),
    sharedServices: z.array(dnsLabel).default([]),
    webhookServices: z.array(dnsLabel).default([]),
  },
  OBJECT_EXPECTED,
);

const DEFAULT_RESOURCES = {
  cpu: { request: Cpu.millis(100) },
  memory: { request: Size.mebibytes(100), limit: Size.mebibytes(256) },
};

export class Sidecar {
  readonly spec: SidecarSpec;
  private readonly settings: Pick<SidecarSettings, 'ring' | 'resources' | 'redirectsByName'>;
  private readonly config: z.output<typeof ringConfig>;
  private readonly members: (() => MemberWorkload)[] = [];
  private readonly securityContext: k8s.SecurityContext | undefined;
  private readonly code: Code;
  private readonly monitoring: ScrapeOptions | undefined;
  private readonly services: ServiceRules;
  /** The members of a ring are in one namespace, so they share the bundle of the first. */
  private bound: { program: Program; objects: ApiObject[] } | undefined;

  constructor(
    ring: Construct,
    name: string,
    { resources, sidecar }: Pick<RingSpec, 'resources'> & { sidecar: SidecarSpec },
    given: SidecarPodOptions,
  ) {
    const options = checked(ring, 'sidecar', podOptions.loose(), given);
    if (options.port === options.healthPort) {
      refuse(ring, `sidecar.port and sidecar.healthPort are both ${options.port}: give one another port`);
    }
    this.code = given.code ?? Code.fromBuiltInSidecar();
    if (!(this.code instanceof Code) || !['image', 'sidecar'].includes(this.code._content)) {
      refuse(ring, 'sidecar.code is not the sidecar: use Code.fromImage or Code.fromBuiltInSidecar');
    }
    const requirements = resourceRequirements(ring, DEFAULT_RESOURCES, given.resources, 'sidecar.resources');
    this.spec = sidecar;
    this.securityContext = options.securityContext;
    this.monitoring = options.monitoring;
    this.services = options;
    this.settings = {
      ring: name,
      redirectsByName: options.redirectByName,
      resources: k8s.toJson_ResourceRequirements(requirements) ?? {},
    };
    this.config = ringConfig.parse({
      version: 2,
      logLevel: options.logLevel,
      port: options.port,
      healthPort: options.healthPort,
      leaseDurationSeconds: seconds(ring, 'sidecar.leaseDuration', leaseDurationSeconds, given.leaseDuration),
      resources,
      sidecar,
    });
  }

  /**
   * The pod is edited as it is rendered, so that the user's patches are judged too, and no generated class can drop a
   * field. `parent` gets the new objects, and errors name `owner`.
   */
  addTo(workload: ApiObject, given: Member): void {
    const { owner, parent, container, platformAssignsUser, hasStatedReplicas, stated, ...member } = given;
    const scope = new Construct(parent, 'Sidecar');
    const { program, objects } = (this.bound ??= this.bind(scope, member.namespace));
    for (const object of objects) applyAfter(workload, () => object);

    const user = platformAssignsUser ? {} : { runAsUser: NON_ROOT, runAsGroup: NON_ROOT };
    const securityContext = this.securityContext ?? user;
    let replicasInRing: number | undefined;
    let renderStandby: () => PodTemplate;
    afterRender(workload, (rendered) => {
      const manifest = checkedManifest(owner, rendered);
      const { template } = manifest.spec;
      const controller = findContainer(owner, template.spec, container);
      const config = {
        ...this.config,
        container: controller.name,
        servesByName: this.settings.redirectsByName && isPortFree(template.spec, API_SERVER_PORT),
        workload: workloadConfig(owner, this.spec, manifest),
      };
      checkPod(owner, template.spec, config);
      checkController(owner, template.spec, controller);
      checkHasToken(owner, manifest, [controller]);
      checkQuotas(owner, manifest, this.settings.resources);
      checkNoKnownMisfit(owner, controller);
      if (!this.spec.observe) {
        checkElection(owner, controller, this.spec);
        checkClaims(owner, manifest);
        checkServices(owner, manifest, this.services);
      }

      const autoscaler = this.spec.observe ? autoscalerOf(owner, manifest) : undefined;
      if (autoscaler) {
        const name = quote(autoscaler.metadata.name);
        warnOnce(
          owner,
          `HorizontalPodAutoscaler ${name} scales it, but sidecar.observe needs one replica: turn it off`,
        );
      }
      const warning = this.spec.observe ? undefined : evictionWarning(owner, manifest);
      if (warning) warnOnce(owner, warning);

      const { replicas = 0 } = manifest.spec;
      // If one apply changes both the template and the count, Kubernetes first scales the old ReplicaSet. Unsharded
      // replicas that do not elect would then work at once. So the manifest, too, has to show an election.
      const mayScaleOriginal = electsLeader(this.spec) && showsElection(controller);
      replicasInRing = hasStatedReplicas && !mayScaleOriginal && replicas > 1 ? replicas : undefined;
      // A GitOps tool would undo the sharder's scaling, if the manifest had a count of its own.
      if (replicasInRing) delete manifest.spec.replicas;

      const inherited = inheritedVariables(owner, manifest, controller);
      const withConfig = (own: SidecarConfig) => {
        const settings = { ...this.settings, config: own, securityContext, inherited };
        const edited = withSidecar(template, controller, settings, resolve([], program, workload) as Program);
        // The copy has no undefined fields, and shares nothing with another member, which YAML would write as an alias.
        return JSON.parse(JSON.stringify(edited)) as PodTemplate;
      };
      manifest.spec.template = withConfig(config);
      renderStandby = () => withConfig({ ...config, workload: undefined, standsBy: true });
      quoteAmbiguousStrings(workload, manifest);
    });

    this.members.push(() => {
      // Rendering it sets replicasInRing.
      const identity = identityOf(checkedManifest(owner, workload.toJson()));
      return { ...identity, ...(replicasInRing && { replicas: replicasInRing }) };
    });

    const mayStandBy = stated && electsLeader(this.spec) && !this.spec.observe;
    const services = mayStandBy ? webhookServicesOf(owner, stated, this.services) : [];
    if (stated && services.length > 0) {
      const render = () => {
        workload.toJson();
        return renderStandby();
      };
      const copy = addWebhookPods(scope, { member: stated, services, render });
      for (const object of objects) applyAfter(copy, () => object);
    }

    if (this.monitoring === undefined) return;
    if (stated) openMetricsPort(scope, stated, this.healthPort);
    const selector = () => checkedManifest(owner, workload.toJson()).spec.selector;
    addSidecarMonitor(scope, { ...member, selector, port: SIDECAR_PORT_NAME }, this.monitoring);
  }

  /** The members as the ring names them, with the user's patches. A ring that observes names none. */
  renderWorkloads(): MemberWorkload[] {
    return this.spec.observe ? [] : this.members.map((render) => render());
  }

  get healthPort(): number {
    return this.config.healthPort;
  }

  private bind(scope: Construct, namespace: string) {
    const program = this.code._bind(scope, { namespace, name: `${this.settings.ring}-sidecar` });
    return { program, objects: scope.node.children.filter((child) => child instanceof ApiObject) };
  }
}

interface Member extends NamespacedName {
  readonly owner: Construct;
  readonly parent: Construct;
  readonly container?: string;
  /** A user's own workload, as it was when it became a member. */
  readonly stated?: WorkloadManifest;
  readonly platformAssignsUser?: boolean;
  /** `addMember` was given several. That count may go into the ring, in place of the workload. */
  readonly hasStatedReplicas?: boolean;
}
