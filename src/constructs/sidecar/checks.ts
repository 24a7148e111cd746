/** Refuses a pod in which the sidecar could not run, or whose controller would go round it. */
import type { IConstruct } from 'constructs';
import { SIDECAR_CONTAINER, SIDECAR_PATHS, type SidecarConfig } from '../../api/config/sidecar';
import { quote } from '../../api/validation';
import { refuse } from '../internal/props';
import type { ContainerManifest, PodManifest } from '../workload/manifest';
import { accountMountsOf, isWholeAccountFolder } from '../workload/token';
import { isApiServerVariable } from './redirect';

/** Clients prefer each of these to their in-cluster config. A flag may be inside a shell's command line. */
const BYPASSING_ENV = ['KUBECONFIG', 'KUBERNETES_MASTER'];
const KUBECONFIG = '(?:k8s-)?kube-?config(?:-path|-file)?';
const API_SERVER = '(?:kube-|kubernetes-|k8s-)?(?:master|api-?server)(?:-host|-url|-address)?';
const BYPASSING_FLAG = new RegExp(
  // Many flags are named "server", so such a flag counts only if its value is a URL.
  `(?:^|[\\s"'])(--?(?:${KUBECONFIG}|${API_SERVER}|Dkubernetes\\.master)(?==\\S|\\s|$)|--server(?=[= ]https?://))`,
);
const BYPASSES = 'so its requests would not go through the sidecar: leave it out, and it uses its in-cluster config';

const commandLineOf = ({ command = [], args = [] }: ContainerManifest) => [...command, ...args];

const containersOf = (pod: PodManifest) => [...pod.containers, ...(pod.initContainers ?? [])];

export const isPortFree = (pod: PodManifest, port: number): boolean =>
  !containersOf(pod).some((container) => usesPort(container, port));

export function checkPod(scope: IConstruct, pod: PodManifest, config: SidecarConfig): void {
  if (pod.hostNetwork) {
    refuse(scope, "hostNetwork is true, so the sidecars of a node would share the node's ports: set it to false");
  }
  const containers = containersOf(pod);
  if (containers.some(({ name }) => name === SIDECAR_CONTAINER)) {
    refuse(scope, `it has a container ${quote(SIDECAR_CONTAINER)} already: start from a manifest without the sidecar`);
  }
  for (const prop of ['port', 'healthPort'] as const) {
    const user = containers.find((container) => usesPort(container, config[prop]));
    if (!user) continue;
    refuse(
      scope,
      `container ${quote(user.name)} uses port ${config[prop]}, as the sidecar does: set sidecar.${prop} to a free one`,
    );
  }
}

/** A container need not declare its ports, so its probes and its flags count too. */
function usesPort(container: ContainerManifest, port: number): boolean {
  const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
  const listens = new RegExp(`(port[= ]|(\\s|=|0\\.0\\.0\\.0|127\\.0\\.0\\.1|localhost|\\]):)${port}(\\s|$)`, 'i');
  return (
    (container.ports ?? []).some(
      ({ containerPort, protocol = 'TCP' }) => containerPort === port && protocol === 'TCP',
    ) ||
    probes.some((probe) => (probe?.httpGet ?? probe?.tcpSocket ?? probe?.grpc)?.port === port) ||
    listens.test(commandLineOf(container).join(' '))
  );
}

export function checkController(scope: IConstruct, pod: PodManifest, controller: ContainerManifest): void {
  const who = `container ${quote(controller.name)}`;
  const flag = BYPASSING_FLAG.exec(commandLineOf(controller).join(' '))?.[1];
  if (flag) refuse(scope, `${who} has the argument ${flag}, ${BYPASSES}`);

  for (const { name, value = '', valueFrom } of controller.env ?? []) {
    if (BYPASSING_ENV.includes(name) && (value || valueFrom)) refuse(scope, `${who} sets ${name}, ${BYPASSES}`);
    if (isApiServerVariable({ name }) && value.includes('$(')) {
      refuse(scope, `${who} sets ${name} to ${quote(value)}, which the sidecar cannot expand: write the value out`);
    }
  }

  for (const mount of accountMountsOf(controller)) {
    if (!isWholeAccountFolder(mount)) {
      refuse(
        scope,
        `${who} mounts ${quote(mount.mountPath)}, in a folder that the sidecar fills: mount one volume at ` +
          SIDECAR_PATHS.serviceAccount,
      );
    }
    const missing = missingFileIn(pod, mount.name);
    if (missing) {
      refuse(
        scope,
        `volume ${quote(mount.name)} takes the place of the service account token, but has no file ` +
          `${quote(missing)}: add a source for it`,
      );
    }
  }
}

/** Only a projected volume that lists all of its files can be judged. */
function missingFileIn({ volumes = [] }: PodManifest, volume: string): string | undefined {
  const sources = volumes.find(({ name }) => name === volume)?.projected?.sources;
  const files = sources?.flatMap(({ serviceAccountToken, configMap, secret, downwardAPI }: ProjectedSource) =>
    serviceAccountToken ? [serviceAccountToken] : (configMap ?? secret ?? downwardAPI)?.items,
  );
  if (!files || files.includes(undefined)) return undefined;
  return ['token', 'ca.crt'].find((needed) => !files.some((file) => file?.path === needed));
}

interface ProjectedFile {
  readonly path: string;
}

interface ProjectedSource extends Partial<Record<'configMap' | 'secret' | 'downwardAPI', { items?: ProjectedFile[] }>> {
  readonly serviceAccountToken?: ProjectedFile;
}
