/** Turns a container of a Pod into a command line and an environment for this machine. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1Container, V1EnvVar, V1Pod, V1Volume } from '@kubernetes/client-node';
import type { KubeClient } from '../../src/kube/client';
import { unlessNotFound } from '../../src/kube/errors';
import { configMaps, secrets } from '../../src/kube/resource';

/** The entry point that stands in for each image, by its full reference or by its name without a tag. */
export type ImageTable = Record<string, string[]>;

export interface Sandbox {
  readonly client: KubeClient;
  readonly images: ImageTable;
  readonly pod: V1Pod;
  readonly address: string;
  readonly dir: string;
  /** Writes a kubeconfig that holds this token. */
  readonly writeKubeconfig: (file: string, token: string) => void;
}

const TOKEN_MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export async function prepareContainer(sandbox: Sandbox, container: V1Container) {
  const { image = '', command, args = [], volumeMounts = [] } = container;
  const entryPoint = sandbox.images[image] ?? sandbox.images[image.replace(/(:[\w.-]+)?(@.*)?$/, '')];
  if (!entryPoint) throw new Error(`no local program stands in for the image ${image}`);

  const env: Record<string, string> = {};
  const mounts: [string, string][] = [];
  for (const { name, mountPath } of volumeMounts) {
    if (mountPath === TOKEN_MOUNT) env.KUBECONFIG = await accountKubeconfig(sandbox);
    else
      mounts.push([
        mountPath,
        await fillVolume(
          sandbox,
          sandbox.pod.spec!.volumes!.find((v) => v.name === name)!,
        ),
      ]);
  }
  // There is no mount namespace, so a mount's path is replaced wherever a value starts with it.
  const relocate = (text: string) =>
    mounts.reduce((result, [from, to]) => result.replace(new RegExp(`(?<=^|=)${from}(?=/|$)`), to), text);
  const expand = (text: string) =>
    relocate(text.replace(/\$\$|\$\((\w+)\)/g, (whole, name) => (name ? (env[name] ?? whole) : '$')));
  for (const variable of container.env ?? []) {
    env[variable.name] = variable.valueFrom ? await valueFrom(sandbox, variable) : expand(variable.value ?? '');
  }

  return {
    argv: [...(command?.map(expand) ?? entryPoint), ...args.map(expand)],
    env: {
      PATH: dirname(sandbox.images.node[0]),
      HOME: sandbox.dir,
      HOSTNAME: sandbox.pod.metadata!.name,
      ...env,
      LOCAL_POD_ADDRESS: sandbox.address,
      NODE_OPTIONS: `--require=${JSON.stringify(join(__dirname, 'pod-network.cjs'))} ${env.NODE_OPTIONS ?? ''}`,
    },
  };
}

async function accountKubeconfig({ client, pod, dir, writeKubeconfig }: Sandbox): Promise<string> {
  const { namespace, name, uid } = pod.metadata!;
  const request = await client.request<any>({
    method: 'POST',
    path: `/api/v1/namespaces/${namespace}/serviceaccounts/${pod.spec!.serviceAccountName}/token`,
    body: { spec: { expirationSeconds: 86_400, boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid } } },
  });
  const file = join(dir, 'kubeconfig');
  writeKubeconfig(file, request.status.token);
  return file;
}

async function filesOf({ client, pod }: Sandbox, source: any): Promise<Record<string, Buffer>> {
  const { name, secretName = name, optional } = source.configMap ?? source.secret ?? {};
  if (!secretName) throw new Error(`the local cluster has no volumes or variables from ${Object.keys(source)}`);
  const read = client.get<any>(source.secret ? secrets : configMaps, {
    namespace: pod.metadata!.namespace,
    name: secretName,
  });
  const { data = {}, binaryData = {} } = (await (optional ? unlessNotFound(read) : read)) ?? {};
  const decode = (values: Record<string, string>, encoding: BufferEncoding) =>
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value, encoding)]);
  return Object.fromEntries([...decode(data, source.secret ? 'base64' : 'utf8'), ...decode(binaryData, 'base64')]);
}

async function fillVolume(sandbox: Sandbox, { name, ...volume }: V1Volume): Promise<string> {
  const folder = join(sandbox.dir, 'volumes', name);
  mkdirSync(folder, { recursive: true });
  for (const source of volume.emptyDir ? [] : (volume.projected?.sources ?? [volume])) {
    const files = await filesOf(sandbox, source);
    const items = (source.configMap ?? source.secret)?.items ?? Object.keys(files).map((key) => ({ key, path: key }));
    for (const { key, path } of items) writeFileSync(join(folder, path), files[key]);
  }
  return folder;
}

async function valueFrom(sandbox: Sandbox, { name, valueFrom: from }: V1EnvVar): Promise<string> {
  const { fieldRef, configMapKeyRef, secretKeyRef } = from!;
  const { metadata, spec } = sandbox.pod;
  const fields: Record<string, string | undefined> = {
    'metadata.name': metadata!.name,
    'metadata.namespace': metadata!.namespace,
    'metadata.uid': metadata!.uid,
    'spec.nodeName': spec!.nodeName,
    'spec.serviceAccountName': spec!.serviceAccountName,
    'status.podIP': sandbox.address,
  };
  const reference = configMapKeyRef ?? secretKeyRef;
  const value = reference
    ? (await filesOf(sandbox, { configMap: configMapKeyRef, secret: secretKeyRef }))[reference.key]?.toString()
    : fields[fieldRef?.fieldPath ?? ''];
  if (value === undefined) throw new Error(`the local cluster cannot find a value for ${name}`);
  return value;
}
