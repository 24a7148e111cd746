import { type ApiObject, type Duration, Size } from 'cdk8s';
import { Cpu, k8s } from 'cdk8s-plus-28';
import { Construct, type IConstruct } from 'constructs';
import * as z from 'zod';
import { HEALTH_PORT } from '../../api/labels';
import { dnsLabel, dnsSubdomain } from '../../api/names';
import { type SharderConfigFile, WEBHOOK_PORT, sharderConfig } from '../../api/sharder-config';
import { quote } from '../../api/validation';
import { addAdmissionPolicy } from './admission-policy';
import { Code } from '../code/code';
import { ControllerRingCrd, comesAfterCrd } from './crd';
import { PRUNE_LAST } from '../internal/gitops';
import { type MonitoringOptions, addSharderMonitoring } from '../monitoring/monitoring';
import { type NetworkPolicyOptions, addNetworkPolicy } from './network-policy';
import { claim, sha256 } from '../internal/objects';
import { sharderClusterRules, sharderHomeRules } from './permissions';
import { checked, onByDefault, refuse, seconds } from '../internal/props';
import { grantAtHome, grantEverywhere } from '../internal/rbac';
import { keepText } from '../internal/workarounds/quoting';
import { WebhookCertificate } from './webhook-certificate';
import {
  HEALTH,
  type WorkloadProps,
  addDeployment,
  addDisruptionBudget,
  addServiceAccount,
  fieldEnv,
  namespaceOf,
  replicaCount,
} from '../workload/deployment';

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

export enum LogLevel {
  DEBUG = 'debug',
  INFO = 'info',
  WARN = 'warn',
  ERROR = 'error',
}

export interface SharderProps extends WorkloadProps {
  /**
   * What to run: the built-in sharder on another Node image, or an image built from this package's Dockerfile.
   * @default Code.fromBuiltInSharder()
   */
  readonly code?: Code;
  /**
   * Every replica serves admission, and one leads.
   * @default 2
   */
  readonly replicas?: number;
  /**
   * Whether to emit the ControllerRing CRD. Turn it off to put `ControllerRingCrd` in a chart of its own.
   * @default true
   */
  readonly createCrd?: boolean;
  /** @default LogLevel.INFO */
  readonly logLevel?: LogLevel;
  /**
   * How long the leader's Lease lasts, and so how long nothing moves after the leader crashes.
   * @default Duration.seconds(15)
   */
  readonly leaseDuration?: Duration;
  /**
   * How often every object is listed, to find what the watches missed.
   * @default Duration.minutes(5)
   */
  readonly sweepInterval?: Duration;
  /**
   * How many label writes may be in flight, over all rings.
   * @default 32
   */
  readonly maxConcurrentWrites?: number;
  /**
   * Where the webhook's certificate comes from.
   * @default WebhookCertificate.builtIn()
   */
  readonly certificate?: WebhookCertificate;
  /**
   * How long a terminating pod goes on serving admission, while API servers learn that it has left the Service.
   * @default Duration.seconds(5)
   */
  readonly shutdownDelay?: Duration;
  /**
   * Emits a NetworkPolicy that lets connections in on the webhook's and the metrics' ports alone. Pass `{}` for the
   * defaults.
   * @default - none
   */
  readonly networkPolicy?: NetworkPolicyOptions;
  /**
   * Whether to emit a ValidatingAdmissionPolicy that lets the sharder change nothing but its own labels on sharded
   * objects and Namespaces. It needs Kubernetes 1.30, and also denies a patch to which another webhook adds a change.
   * @default false
   */
  readonly confineToLabels?: boolean;
  /**
   * Emits a ServiceMonitor, alert rules and a Grafana dashboard. Pass `{}` for all three.
   * @default - none
   */
  readonly monitoring?: MonitoringOptions;
}

const NAME = 'sharder';
const CONFIG_DIR = '/etc/sharder';
/** Node sizes its young generation and its helper threads for a large machine, which adds a third to the footprint. */
const NODE_OPTIONS = '--max-semi-space-size=4 --v8-pool-size=1';
/** The reference sharder's labels, so that whatever selects its pods goes on working after a takeover. */
const SELECTOR = { 'app.kubernetes.io/name': 'controller-sharding', 'app.kubernetes.io/component': 'sharder' };

class ImportedSharder extends Construct implements ISharder {
  readonly namespace: string;
  readonly serviceAccountName: string;

  constructor(scope: Construct, id: string, { namespace, serviceAccountName = NAME }: SharderAttributes) {
    super(scope, id);
    this.namespace = checked(this, 'namespace', dnsLabel, namespace);
    this.serviceAccountName = checked(this, 'serviceAccountName', dnsSubdomain, serviceAccountName);
  }
}

/** The sharder: it labels the objects of every ring in the cluster. A cluster has one. */
export class Sharder extends Construct implements ISharder {
  /** A sharder that another app deploys, for the rings of this one. It emits nothing. */
  static fromAttributes(scope: Construct, id: string, attributes: SharderAttributes): ISharder {
    return new ImportedSharder(scope, id, attributes);
  }

  readonly namespace: string;
  readonly serviceAccountName: string = NAME;
  readonly serviceAccount: ApiObject;
  readonly deployment: ApiObject;
  readonly service: ApiObject;
  readonly disruptionBudget?: ApiObject;
  readonly networkPolicy?: ApiObject;
  readonly admissionPolicy?: ApiObject;
  readonly serviceMonitor?: ApiObject;
  readonly alertRules?: ApiObject;
  readonly dashboard?: ApiObject;

  constructor(scope: Construct, id: string, props: SharderProps = {}) {
    super(scope, id);
    const namespace = (this.namespace = namespaceOf(this, props, 'sharding-system'));
    const owner = { name: NAME, namespace };
    const rival = claim(this, 'Sharder');
    if (rival !== this) refuse(this, `${rival.node.path} is a Sharder already, and one serves every ring: share it`);

    const code = props.code ?? Code.fromBuiltInSharder();
    if (!(code instanceof Code)) refuse(this, `code is ${quote(code)}: use Code.fromImage or Code.fromBuiltInSharder`);
    const source = props.certificate ?? WebhookCertificate.builtIn();
    if (!(source instanceof WebhookCertificate)) {
      refuse(this, `certificate is ${quote(source)}: use WebhookCertificate.builtIn, fromCertManager or fromSecret`);
    }

    if (checked(this, 'createCrd', onByDefault, props.createCrd)) new ControllerRingCrd(this, 'Crd');
    this.serviceAccount = addServiceAccount(this, owner, props);
    comesAfterCrd(this.serviceAccount);
    const certificate = source._bind(this, owner);
    const { secretName, external = false } = certificate.config;
    // Before the permissions that it narrows.
    if (checked(this, 'confineToLabels', z.boolean().default(false), props.confineToLabels)) {
      this.admissionPolicy = addAdmissionPolicy(this, owner, external ? undefined : secretName);
    }
    grantEverywhere(this, '', 'sharding:sharder:runtime', owner, sharderClusterRules());
    grantAtHome(this, '', 'sharding:sharder:certificate', owner, sharderHomeRules(secretName, external));

    // Named by content, so that a change rolls the pods and an old pod never reads a new config.
    const config = `${JSON.stringify(this.configFrom(props, certificate.config), undefined, 2)}\n`;
    const configMap = new k8s.KubeConfigMap(this, 'Config', {
      metadata: { namespace, name: `${NAME}-config-${sha256(config).slice(0, 10)}`, annotations: PRUNE_LAST },
      immutable: true,
      data: { 'config.json': config },
    });

    const port = (name: string, number: number) => ({
      name,
      port: number,
      targetPort: k8s.IntOrString.fromString(name),
    });
    this.service = new k8s.KubeService(this, 'Service', {
      metadata: { ...owner, labels: SELECTOR },
      spec: {
        selector: SELECTOR,
        ports: [port('webhook', WEBHOOK_PORT), ...(props.monitoring ? [port('health', HEALTH_PORT)] : [])],
      },
    });
    const workload = {
      ...owner,
      selector: SELECTOR,
      replicas: checked(this, 'replicas', replicaCount(1).default(2), props.replicas),
      launch: code._bind(this, owner),
      defaultResources: {
        // More CPU than it needs at rest, so that a failover does not starve: see docs/performance.md.
        cpu: { request: Cpu.millis(250) },
        memory: { request: Size.mebibytes(160), limit: Size.mebibytes(512) },
      },
      container: {
        ...HEALTH,
        name: NAME,
        args: [`--config=${CONFIG_DIR}/config.json`],
        env: [fieldEnv('POD_NAME', 'metadata.name'), { name: 'NODE_OPTIONS', value: NODE_OPTIONS }],
        ports: [{ name: 'webhook', containerPort: WEBHOOK_PORT }, ...HEALTH.ports],
        volumeMounts: [{ name: 'config', mountPath: CONFIG_DIR, readOnly: true }],
      },
      volumes: [{ name: 'config', configMap: { name: configMap.name } }],
    };
    this.deployment = addDeployment(this, workload, props);
    this.disruptionBudget = addDisruptionBudget(this, workload, props);
    if (props.networkPolicy !== undefined) this.networkPolicy = addNetworkPolicy(this, workload, props.networkPolicy);
    if (props.monitoring !== undefined) {
      const parts = addSharderMonitoring(this, workload, props.monitoring, certificate.validitySeconds);
      this.serviceMonitor = parts.serviceMonitor;
      this.alertRules = parts.alertRules;
      this.dashboard = parts.dashboard;
    }
    keepText(this);
  }

  private configFrom(props: SharderProps, certificate: SharderConfigFile['certificate']): SharderConfigFile {
    const { logLevel, maxConcurrentWrites, leaseDurationSeconds, sweepSeconds, shutdownDelaySeconds } =
      sharderConfig.shape;
    return {
      version: 1,
      namespace: this.namespace,
      webhook: { serviceName: NAME },
      certificate,
      logLevel: checked(this, 'logLevel', logLevel.unwrap().optional(), props.logLevel),
      maxConcurrentWrites: checked(
        this,
        'maxConcurrentWrites',
        maxConcurrentWrites.unwrap().optional(),
        props.maxConcurrentWrites,
      ),
      leaseDurationSeconds: seconds(this, 'leaseDuration', leaseDurationSeconds, props.leaseDuration),
      sweepSeconds: seconds(this, 'sweepInterval', sweepSeconds, props.sweepInterval),
      shutdownDelaySeconds: seconds(this, 'shutdownDelay', shutdownDelaySeconds, props.shutdownDelay),
    };
  }
}
