/** Turns a container of a Pod into a command line and an environment for this machine. */
import { dirname, join } from 'node:path';
import type { V1Container, V1EnvVar, V1Pod } from '@kubernetes/client-node';
import type { KubeClient } from '../../src/kube/client';
import { type Mount, canBeMounted, withMounts } from './mounts';
import { type Volumes, fieldOf, filesOf, requestToken } from './volumes';

/** The entry point that stands in for each image, by its full reference or by its name without a tag. */
export type ImageTable = Record<string, string[]>;

/** What the containers of a Pod share. */
export interface Sandbox {
  readonly client: KubeClient;
  readonly images: ImageTable;
  readonly pod: V1Pod;
  readonly address: string;
  readonly dir: string;
  readonly caFile: string;
  /** In place of the machine's /etc/hosts. */
  readonly hostsFile?: string;
  /** The pod has its volumes under /var/run and `KUBERNETES_SERVICE_HOST`, in place of a kubeconfig. */
  readonly inCluster: boolean;
  /** The API server's port on 127.0.0.1, for such a pod. */
  readonly apiPort: () => Promise<number>;
  /** Writes a kubeconfig that holds this token, for any other. */
  readonly writeKubeconfig: (file: string, token: string) => void;
}

export interface Command {
  readonly argv: string[];
  readonly env: NodeJS.ProcessEnv;
}

const TOKEN_MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const OWN_ADDRESS = /(?<![\d.])(127\.0\.0\.1|0\.0\.0\.0)(?![\d.])/g;

export async function prepareContainer(sandbox: Sandbox, volumes: Volumes, container: V1Container): Promise<Command> {
  const { image = '', command, args = [], volumeMounts = [] } = container;
  const { inCluster, address } = sandbox;
  const shortName = image.replace(/^docker\.io\/library\//, '').replace(/(:[\w.-]+)?(@.*)?$/, '');
  const entryPoint = sandbox.images[image] ?? sandbox.images[shortName];
  if (!entryPoint) throw new Error(`no local program stands in for the image ${image}`);

  const env: Record<string, string> = inCluster
    ? { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${await sandbox.apiPort()}` }
    : {};
  const mounted: Mount[] = sandbox.hostsFile
    ? [{ source: sandbox.hostsFile, target: '/etc/hosts', readOnly: true }]
    : [];
  const relocated: Mount[] = [];
  for (const { name, mountPath, subPath = '', readOnly = false } of volumeMounts) {
    if (mountPath === TOKEN_MOUNT && !inCluster) {
      env.KUBECONFIG = join(sandbox.dir, 'kubeconfig');
      sandbox.writeKubeconfig(env.KUBECONFIG, await requestToken(sandbox));
    } else {
      const mount = { source: join(await volumes.folderOf(name), subPath), target: mountPath, readOnly };
      (inCluster && canBeMounted(mountPath) ? mounted : relocated).push(mount);
    }
  }
  // The path of a volume that is not mounted is replaced wherever a value starts with it.
  const targets = new RegExp(`(?<=^|=)(${relocated.map(({ target }) => target).join('|') || '(?!)'})(?=/|$)`);
  const relocate = (text: string) =>
    text.replace(targets, (path) => relocated.find(({ target }) => target === path)!.source);
  // Pods share the machine's network, so a pod's loopback has to be an address of its own.
  const readdress = (text: string) => (inCluster ? text.replace(OWN_ADDRESS, address) : text);
  const expand = (text: string) =>
    relocate(readdress(text).replace(/\$\$|\$\((\w+)\)/g, (whole, name) => (name ? (env[name] ?? whole) : '$')));
  for (const variable of container.env ?? []) {
    env[variable.name] = variable.valueFrom ? await valueFrom(sandbox, variable) : expand(variable.value ?? '');
  }

  const lowPorts = sandbox.pod.spec!.securityContext?.sysctls?.some(({ name }) => name.endsWith('port_start'));
  const argv = [...(command?.map(expand) ?? entryPoint), ...args.map(expand)];
  return {
    argv: inCluster ? withMounts(sandbox.pod.metadata!.name!.slice(0, 63), mounted, argv, lowPorts) : argv,
    env: {
      PATH: [sandbox.images.node[0], entryPoint[0]].map(dirname).join(':'),
      HOME: sandbox.dir,
      HOSTNAME: sandbox.pod.metadata!.name,
      ...env,
      LOCAL_POD_ADDRESS: address,
      NODE_OPTIONS: `--require=${JSON.stringify(join(__dirname, 'pod-network.cjs'))} ${env.NODE_OPTIONS ?? ''}`,
    },
  };
}

async function valueFrom(sandbox: Sandbox, { name, valueFrom: from }: V1EnvVar): Promise<string> {
  const { fieldRef, configMapKeyRef, secretKeyRef } = from!;
  const reference = configMapKeyRef ?? secretKeyRef;
  const value = reference
    ? (await filesOf(sandbox, { configMap: configMapKeyRef, secret: secretKeyRef }))[reference.key]?.toString()
    : fieldRef && fieldOf(sandbox, fieldRef.fieldPath);
  if (value === undefined) throw new Error(`the local cluster cannot find a value for ${name}`);
  return value;
}
