/** The example's app with the recording controller and short timings, for tests to vary. */
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { App, Chart, Duration, type YamlOutputType } from 'cdk8s';
import { ApiResource, EnvValue, Probe } from 'cdk8s-plus-28';
import { buildSync } from 'esbuild';
import { LEADER_LEASE } from '../../src/api/labels';
import { apps } from '../../src/example/app';
import { AppCrd } from '../../src/example/app-crd';
import * as ownConstructs from '../../src/index';
import type { ControllerRing, ControllerRingProps, ShardedControllerProps, SharderProps } from '../../src/index';
import { leases } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import type { LocalPod } from '../cluster/pod';
import { eventually } from './eventually';
import { applyFolder, rolledOut } from './install';
import { RING, conditionsOf } from './paas';

export const SHARDER_NAMESPACE = 'sharding-system';
export const SHARD_NAMESPACE = 'paas-system';
/** The webhook is not called for this user, so as one of a cluster's `admins` it makes objects that missed it. */
export const UNSEEN_USER = `system:serviceaccount:${SHARDER_NAMESPACE}:sharder`;
export const LEASE_SECONDS = 6;

export const APPS = { apiGroup: apps.group, resourceType: apps.resource };
export const THREE_DEEP = [
  { resource: APPS, controls: [ApiResource.SECRETS] },
  { resource: ApiResource.SECRETS, controls: [ApiResource.CONFIG_MAPS] },
];

/** Props for the recording controller. It stands in for an image, as compressing a bundle would cost each test seconds. */
export function recordingController(cluster: LocalCluster, env: StackOptions['env'] = {}) {
  const outfile = join(cluster.dir, 'recording-controller.js');
  const entryPoints = [join(__dirname, '../fixtures/recording-controller.ts')];
  if (!cluster.images.recording) buildSync({ entryPoints, outfile, bundle: true, platform: 'node' });
  cluster.images.recording = [process.execPath, outfile];
  const variables = Object.entries({ LEASE_SECONDS, ...env });
  return {
    code: ownConstructs.Code.fromImage('recording'),
    readiness: Probe.fromHttpGet('/readyz'),
    env: Object.fromEntries(variables.map(([name, value]) => [name, EnvValue.fromValue(`${value}`)])),
  };
}

export interface StackOptions {
  readonly sharder?: SharderProps;
  readonly ring?: Partial<ControllerRingProps>;
  readonly controller?: Partial<ShardedControllerProps>;
  /** For the recording controller. */
  readonly env?: Record<string, string | number>;
  readonly yamlOutputType?: YamlOutputType;
  /** Adds more to the controller's chart. */
  readonly extend?: (chart: Chart, ring: ControllerRing) => void;
}

/** The package's main entry point, of this checkout or of another commit. */
export type Constructs = typeof ownConstructs;

/** Returns the folder with the manifests. */
export function synthesize(cluster: LocalCluster, options: StackOptions = {}, constructs = ownConstructs): string {
  const { ControllerRing, ControllerRingCrd, ShardedController, Sharder, ShardingKey } = constructs;
  const app = new App({ outdir: mkdtempSync(join(cluster.dir, 'dist-')), yamlOutputType: options.yamlOutputType });
  const crds = new Chart(app, 'crds');
  new ControllerRingCrd(crds, 'ControllerRing');
  new AppCrd(crds, 'App');

  const system = new Chart(app, 'sharder', { namespace: SHARDER_NAMESPACE });
  system.addDependency(crds);
  const sharder = new Sharder(system, 'Sharder', {
    createCrd: false,
    leaseDuration: Duration.seconds(LEASE_SECONDS),
    shutdownDelay: Duration.seconds(1),
    ...options.sharder,
  });

  const paas = new Chart(app, 'paas', { namespace: SHARD_NAMESPACE });
  const ring = new ControllerRing(paas, 'Ring', {
    sharder,
    name: RING,
    resources: THREE_DEEP,
    settleTime: options.ring?.key === ShardingKey.OBJECT ? undefined : Duration.seconds(1),
    ...options.ring,
  });
  const program = options.controller?.code
    ? { code: options.controller.code }
    : recordingController(cluster, options.env);
  new ShardedController(paas, 'Controller', { ring, replicas: 3, ...program, ...options.controller });
  options.extend?.(paas, ring);
  app.synth();
  return app.outdir;
}

export async function deploy(cluster: LocalCluster, options: StackOptions = {}): Promise<void> {
  await applyFolder(cluster, synthesize(cluster, options));
  await rolledOut(cluster, options.sharder?.namespace ?? SHARDER_NAMESPACE, 'deployment/sharder');
  await rolledOut(cluster, options.controller?.namespace ?? SHARD_NAMESPACE, `deployment/${RING}`);
  await eventually(async () => {
    const { Ready } = await conditionsOf(cluster);
    if (Ready.status !== 'True') throw new Error(Ready.message);
  });
}

/** Resolves when the pods are ready; namespaces may still be moving. */
export async function scale(cluster: LocalCluster, replicas: number, name = RING, namespace = SHARD_NAMESPACE) {
  await cluster.kubectl(['scale', `--namespace=${namespace}`, `deployment/${name}`, `--replicas=${replicas}`]);
  await rolledOut(cluster, namespace, `deployment/${name}`);
}

export async function restart(cluster: LocalCluster, name = RING, namespace = SHARD_NAMESPACE): Promise<void> {
  // `kubectl rollout restart` refuses a second one within a second.
  const patch = { spec: { template: { metadata: { annotations: { restartedAt: `${Date.now()}` } } } } };
  await cluster.kubectl(['patch', `--namespace=${namespace}`, `deployment/${name}`, '-p', JSON.stringify(patch)]);
  await rolledOut(cluster, namespace, `deployment/${name}`);
}

export function podNamed(cluster: LocalCluster, name: string): LocalPod {
  const pod = cluster.allPods.findLast((candidate) => candidate.name === name);
  if (!pod) throw new Error(`there is no pod ${name}`);
  return pod;
}

/** Waits until a running sharder leads. */
export function leader(cluster: LocalCluster): Promise<LocalPod> {
  return eventually(async () => {
    const { spec } = await cluster.client.get(leases, { namespace: SHARDER_NAMESPACE, name: LEADER_LEASE });
    const pod = podNamed(cluster, spec?.holderIdentity?.split('_')[0] ?? '');
    const thisRun = pod.log.split('"msg":"starting"').at(-1)!;
    if (!pod.ready || pod.terminating || !thisRun.includes(spec!.holderIdentity!)) throw new Error('no sharder leads');
    return pod;
  });
}
