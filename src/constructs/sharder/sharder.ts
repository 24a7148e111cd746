import { type ApiObject, Size } from 'cdk8s';
import { Cpu, k8s } from 'cdk8s-plus-28';
import { Construct, type IConstruct } from 'constructs';
import * as z from 'zod';
import { HEALTH_PORT } from '../../api/labels';
import { dnsLabel, dnsSubdomain } from '../../api/names';
import { WEBHOOK_PORT } from '../../api/config/sharder';
import { quote } from '../../api/validation';
import { Code } from '../code/code';
import { Kube } from '../internal/objects';
import { checked, checkedName, offByDefault, onByDefault, refuse } from '../internal/props';
import { register } from '../internal/registry';
import { refuseUnknownProps } from '../internal/unknown-props';
import { addSharderMonitoring } from '../monitoring/monitoring';
import { protectOutput } from '../output/files';
import { HEALTH, fieldEnv } from '../workload/container';
import { addDeployment } from '../workload/deployment';
import { addDisruptionBudget } from '../workload/disruption-budget';
import { namespaceOf, replicaCount } from '../workload/props';
import { withOverrides } from '../workload/resources';
import { SURGE_FIRST } from '../workload/rolling-update';
import { ServiceAccount } from '../workload/service-account';
import { addAdmissionPolicy } from './admission-policy';
import { CONFIG_FILE, addConfigMap } from './config';
import { ControllerRingCrd, SHARDER, applyAfterCrd } from './crd';
import { addFlowControl } from './flow-control';
import { addSharderNetworkPolicy } from './network-policy';
import { grantForAnyRing, grantSharder } from './permissions';
import { SHARDER_PROPS, type SharderProps } from './props';
import { WebhookCertificate } from './webhook-certificate';

/** What a ring needs to know of the sharder that serves it. */
export interface ISharder extends IConstruct {
  readonly namespace: string;
  readonly serviceAccountName: string;
}

/** A sharder that is deployed from somewhere else. */
export interface SharderAttributes {
  /** The namespace that it runs in. */
  readonly namespace: string;
  /** @default "sharder" */
  readonly serviceAccountName?: string;
}

const NAME = 'sharder';
const CONFIG_DIR = '/etc/sharder';
/** Node sizes its young generation and its helper threads for a large machine, which adds a third to the footprint. */
const NODE_OPTIONS = '--max-semi-space-size=4 --v8-pool-size=1';
/** The reference sharder's labels, so that whatever selects its pods goes on working after a takeover. */
const SELECTOR = { 'app.kubernetes.io/name': 'controller-sharding', 'app.kubernetes.io/component': 'sharder' };
const DEFAULT_RESOURCES = {
  // More CPU than it needs at rest, so that a failover does not starve: see docs/performance.md.
  cpu: { request: Cpu.millis(250) },
  memory: { request: Size.mebibytes(160), limit: Size.mebibytes(512) },
};

const PORT_RULE = 'use a whole number from 1024 to 65535, as the sharder runs unprivileged';
const listenPort = z
  .int(PORT_RULE)
  .min(1024, PORT_RULE)
  .max(65_535, PORT_RULE)
  .refine((port) => port !== HEALTH_PORT, 'health and metrics are served there, so use another port')
  .default(WEBHOOK_PORT);

class ImportedSharder extends Construct implements ISharder {
  readonly namespace: string;
  readonly serviceAccountName: string;

  constructor(scope: Construct, id: string, attributes: SharderAttributes) {
    super(scope, id);
    refuseUnknownProps(this, attributes, { namespace: true, serviceAccountName: true });
    const { namespace, serviceAccountName = NAME } = attributes;
    this.namespace = checkedName(this, 'namespace', dnsLabel, namespace);
    this.serviceAccountName = checked(this, 'serviceAccountName', dnsSubdomain, serviceAccountName);
  }
}

/** The sharder: it places the work of every ring in the cluster. A cluster has one, so a second in the same app stands for a second cluster. */
export class Sharder extends Construct implements ISharder {
  /** A sharder that another app deploys, for the rings of this one. It emits nothing. */
  static fromAttributes(scope: Construct, id: string, attributes: SharderAttributes): ISharder {
    return new ImportedSharder(scope, id, attributes);
  }

  readonly namespace: string;
  readonly serviceAccountName: string;
  readonly deployment: ApiObject;
  readonly service: ApiObject;
  readonly disruptionBudget?: ApiObject;
  readonly networkPolicy?: ApiObject;
  readonly admissionPolicy?: ApiObject;
  readonly serviceMonitor?: ApiObject;
  readonly alertRules?: ApiObject;
  readonly dashboard?: ApiObject;
  private readonly account: ServiceAccount;

  constructor(scope: Construct, id: string, props: SharderProps = {}) {
    super(scope, id);
    refuseUnknownProps(this, props, SHARDER_PROPS);
    protectOutput(this);
    const namespace = (this.namespace = namespaceOf(this, props, 'sharding-system'));
    const owner = { name: NAME, namespace };
    const existing = register(this, SHARDER);
    if (existing)
      refuse(
        this,
        `${existing.node.path} is a Sharder already, and one serves every ring: share it, or give another cluster its own charts`,
      );

    const code = props.code ?? Code.fromBuiltInSharder();
    if (!(code instanceof Code)) refuse(this, `code is ${quote(code)}: use Code.fromImage or Code.fromBuiltInSharder`);
    if (code._content === 'sidecar') refuse(this, 'code is the sidecar: use Code.fromImage or Code.fromBuiltInSharder');
    const source = props.certificate ?? WebhookCertificate.builtIn();
    if (!(source instanceof WebhookCertificate)) {
      refuse(this, `certificate is ${quote(source)}: use WebhookCertificate.builtIn, fromCertManager or fromSecret`);
    }

    if (checked(this, 'createCrd', onByDefault, props.createCrd)) new ControllerRingCrd(this, 'Crd');
    this.account = new ServiceAccount(this, owner, props);
    const account = this.account.ref;
    this.serviceAccountName = account.name;
    const certificate = source._bind(this, owner);
    const { secretName, external = false } = certificate.config;
    // The policy is applied before the RBAC that it restricts.
    if (checked(this, 'confineToLabels', offByDefault, props.confineToLabels)) {
      this.admissionPolicy = addAdmissionPolicy(this, account, external ? undefined : secretName);
    }
    grantSharder(this, account, certificate.config);
    if (checked(this, 'permitAnyRing', offByDefault, props.permitAnyRing)) grantForAnyRing(this, account);

    if (props.flowControl !== undefined) addFlowControl(this, account, props.flowControl);

    const webhookPort = checked(this, 'webhookPort', listenPort, props.webhookPort);
    const configMap = addConfigMap(this, owner, props, { certificate: certificate.config, webhookPort });

    const port = (name: string, number: number) => ({
      name,
      port: number,
      targetPort: k8s.IntOrString.fromString(name),
    });
    this.service = new Kube.Service(this, 'Service', {
      metadata: { ...owner, labels: SELECTOR },
      spec: {
        selector: SELECTOR,
        ports: [port('webhook', WEBHOOK_PORT), ...(props.monitoring ? [port('health', HEALTH_PORT)] : [])],
      },
    });
    const workload = {
      ...owner,
      serviceAccountName: account.name,
      selector: SELECTOR,
      annotations: certificate.workloadAnnotations,
      // The API server is in no mesh, so a proxy that demands mutual TLS would turn it away.
      podAnnotations: { 'traffic.sidecar.istio.io/excludeInboundPorts': String(webhookPort) },
      replicas: checked(this, 'replicas', replicaCount(1).default(2), props.replicas),
      // So that admission never pauses.
      rollingUpdate: SURGE_FIRST,
      program: code._bind(this, owner),
      resources: withOverrides(this, DEFAULT_RESOURCES, props),
      container: {
        ...HEALTH,
        name: NAME,
        args: [`--config=${CONFIG_DIR}/${CONFIG_FILE}`],
        env: [
          fieldEnv('POD_NAME', 'metadata.name'),
          fieldEnv('POD_NAMESPACE', 'metadata.namespace'),
          { name: 'NODE_OPTIONS', value: NODE_OPTIONS },
        ],
        ports: [{ name: 'webhook', containerPort: webhookPort }, ...HEALTH.ports],
        volumeMounts: [{ name: 'config', mountPath: CONFIG_DIR, readOnly: true }],
      },
      volumes: [{ name: 'config', configMap: { name: configMap.name } }],
    };
    this.deployment = addDeployment(this, workload, props);
    this.account.applyBefore(this.deployment);
    applyAfterCrd(this.account.created ?? this.deployment);
    this.disruptionBudget = addDisruptionBudget(this, workload, props);
    if (props.networkPolicy !== undefined)
      this.networkPolicy = addSharderNetworkPolicy(this, workload, webhookPort, props.networkPolicy);
    if (props.monitoring !== undefined) {
      const parts = addSharderMonitoring(this, workload, props.monitoring, certificate.validitySeconds);
      this.serviceMonitor = parts.serviceMonitor;
      this.alertRules = parts.alertRules;
      this.dashboard = parts.dashboard;
    }
  }

  /** Throws if it runs as an account that was imported by name. */
  get serviceAccount(): ApiObject {
    return this.account.apiObject;
  }
}
