/** An operator from OPERATORS_DIR, which has a folder for each with its `controller` and its `manifests.yaml`. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ApiObject, type Chart, Duration, Yaml } from 'cdk8s';
import { ControllerRing, type ControllerRingProps, type Preset, Workload } from '../../../src/index';
import { type Resource, pathOf } from '../../../src/kube/resource';
import { pods } from '../../support/resources';
import type { StockController } from '../../support/sidecar-stack';
import { cluster, describeUnless, onClusterWithSidecars } from '../support/suite';

const { OPERATORS_DIR = '' } = process.env;

export interface Operator {
  /** Its folder. */
  readonly name: string;
  readonly namespace: string;
  readonly deployment: string;
  /** Edits what its makers ship, as its values or a patch would. Returns false to leave the object out. */
  readonly edit: (manifest: any) => unknown;
}

export const resourceOf = (apiVersion: string, kind: string, resource = `${kind.toLowerCase()}s`): Resource<any> => {
  const [group, version] = apiVersion.split('/');
  return { group, version, kind, resource };
};

export const containerOf = (deployment: any) => deployment.spec.template.spec.containers[0];

/** Pods share one network, so a port that cannot be given an address has to be any free one, where no probe finds it. */
export function withoutProbes(container: any): void {
  delete container.livenessProbe;
  delete container.readinessProbe;
}

export function addOperator(chart: Chart, { name, namespace, deployment, edit }: Operator): ApiObject {
  if (!chart.node.tryFindChild(namespace))
    new ApiObject(chart, namespace, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const manifests = Yaml.load(join(OPERATORS_DIR, name, 'manifests.yaml')).filter(
    (manifest) => manifest?.kind && manifest.kind !== 'Namespace' && edit(manifest) !== false,
  );
  const isController = ({ kind, metadata }) => kind === 'Deployment' && metadata.name === deployment;
  const container = containerOf(manifests.find(isController));
  Object.assign(container, { image: name, command: undefined });
  const objects = manifests.map((manifest, index) => new ApiObject(chart, `${name}-${index}`, manifest));
  return objects.find(isController)!;
}

export function controllerOf(
  operator: Operator,
  preset: () => Preset & Pick<ControllerRingProps, 'key'>,
  audit: Omit<StockController, 'ring' | 'namespace' | 'deployment' | 'define'>,
  beside?: Operator,
): StockController {
  const { name, namespace, deployment } = operator;
  return {
    ...{ ring: name, namespace, deployment, ...audit },
    define(chart, sharded) {
      const workload = addOperator(chart, operator);
      if (beside) addOperator(chart, beside);
      if (!sharded) return;
      const props = { sharder: sharded.sharder, name, settleTime: Duration.seconds(2), ...preset() };
      new ControllerRing(chart, 'Ring', props).addMember(Workload.fromApiObject(workload), {
        replicas: sharded.replicas,
      });
    },
  };
}

/** Skipped unless all of these are in OPERATORS_DIR. */
export function onOperators(title: string, operators: readonly Operator[], body: () => void): void {
  const images = Object.fromEntries(operators.map(({ name }) => [name, [join(OPERATORS_DIR, name, 'controller')]]));
  const missing = operators.find(({ name }) => !OPERATORS_DIR || !existsSync(images[name][0]));
  describeUnless(missing && `OPERATORS_DIR has no ${missing.name}`, title, () =>
    onClusterWithSidecars('in a sidecar ring', body, { images }),
  );
}

export const crdsAreEstablished = () => cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);

/** The test plays the kubelet for a pod that names another scheduler. */
export async function setPodState({ metadata, spec }: any, phase: 'Running' | 'Succeeded'): Promise<void> {
  const now = new Date().toISOString();
  const statusesOf = (containers: any[] = [], isRunning: boolean) =>
    containers.map(({ name, image }) => ({
      ...{ name, image, imageID: '', restartCount: 0, ready: isRunning },
      state: isRunning
        ? { running: { startedAt: now } }
        : { terminated: { exitCode: 0, startedAt: now, finishedAt: now } },
    }));
  const status = {
    phase,
    conditions: [{ type: 'Ready', status: phase === 'Running' ? 'True' : 'False', lastTransitionTime: now }],
    initContainerStatuses: statusesOf(spec.initContainers, false),
    containerStatuses: statusesOf(spec.containers, phase === 'Running'),
  };
  const path = pathOf(pods, metadata, 'status');
  await cluster.client.request({
    method: 'PATCH',
    path,
    contentType: 'application/merge-patch+json',
    body: { status },
  });
}
