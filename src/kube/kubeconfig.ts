import { existsSync, readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { User } from '@kubernetes/client-node';
// The package's index would bring every generated API client into the bundle.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { INPUT_LIMITS, readFileUpTo } from '../api/input/limits';
import { textOf } from '../api/input/text';
import { loadYaml } from '../api/input/yaml';
import { KubeClient } from './client';
import { messageOf } from './errors';
import { type ExecConfig, type ExecCredential, ExecPlugin } from './exec-plugin';
import { Transport } from './transport';

export interface KubeconfigOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
}

const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

/** The fields of a kubeconfig's user that the library ignores. */
interface WrittenUser {
  readonly tokenFile?: string;
  readonly exec?: ExecConfig | null;
  readonly 'as-uid'?: string;
  readonly 'as-groups'?: string[] | null;
  readonly 'as-user-extra'?: Record<string, string[]> | null;
}

/** The library has checked the names, and keeps the order. */
interface KubeconfigFile {
  readonly users?: readonly { readonly user?: WrittenUser | null }[];
  readonly clusters?: readonly {
    readonly cluster: {
      readonly extensions?: readonly { readonly name: string; readonly extension: unknown }[] | null;
    };
  }[];
}

type CompleteUser = User & { readonly plugin?: ExecPlugin; readonly headers?: OutgoingHttpHeaders };

/** The library's KubeConfig, with the credentials that kubectl would send. */
class Kubeconfig extends KubeConfig {
  /** Without any user, the library would also ignore the cluster's CA. */
  override getCurrentUser(): CompleteUser {
    return super.getCurrentUser() ?? { name: '' };
  }

  override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    const { token, clientCertificateData: cert, clientKeyData: key } = (await this.logIn()) ?? {};
    const headers = { ...this.getCurrentUser().headers, ...(token && { Authorization: `Bearer ${token}` }) };
    await super.applyToHTTPSOptions(Object.assign(options, { headers }, cert && { cert, key }));
  }

  /** Runs the user's credential plugin, if there is one and it has to. */
  async logIn(): Promise<ExecCredential | undefined> {
    const cluster = this.getCurrentCluster();
    return cluster ? this.getCurrentUser().plugin?.credential(cluster) : undefined;
  }

  forgetCredentials(): void {
    this.getCurrentUser().plugin?.forget();
  }
}

/** Finds the cluster as kubectl does, then as a pod does. It never falls back to localhost. */
export function loadKubeconfig({ kubeconfig, context }: KubeconfigOptions = {}): Kubeconfig {
  const config = new Kubeconfig();
  const files = kubeconfig === undefined ? defaultFiles() : [kubeconfig];
  if (files.length > 0) {
    for (const file of files) merge(config, file);
  } else if (process.env.KUBERNETES_SERVICE_HOST) {
    config.loadFromCluster();
  } else {
    throw new Error('no cluster is configured: set KUBECONFIG, or run in a pod with a service account token');
  }

  if (context !== undefined) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  if (server === undefined) {
    const { currentContext, contexts } = config;
    const problem = currentContext ? `context "${currentContext}" leads to no cluster` : 'no context is selected';
    throw new Error(`${problem}; the kubeconfig has: ${contexts.map(({ name }) => name).join(', ') || 'none'}`);
  }
  if (!/^https?:\/\//i.test(server) || !URL.canParse(server)) {
    throw new Error(`the cluster's server is "${server}": use a URL, such as https://example.com:6443`);
  }
  const user = config.getContextObject(config.currentContext)?.user;
  if (user && !config.getUser(user)) {
    const known = config.users.map(({ name }) => name).join(', ') || 'none';
    throw new Error(`context "${config.currentContext}" names the user "${user}"; the kubeconfig has: ${known}`);
  }
  return config;
}

export const connect = (userAgent: string, options?: KubeconfigOptions): KubeClient =>
  new KubeClient(new Transport(loadKubeconfig(options), userAgent));

/** For a person, whose plugin may ask for a login that takes longer than any request may. */
export async function logInAndConnect(userAgent: string, options?: KubeconfigOptions) {
  const config = loadKubeconfig(options);
  await config.logIn();
  const { namespace } = config.getContextObject(config.currentContext) ?? {};
  return { client: new KubeClient(new Transport(config, userAgent)), namespace };
}

function defaultFiles(): string[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (listed.length === 0) return [join(homedir(), '.kube', 'config')].filter((file) => existsSync(file));
  const present = listed.filter((file) => existsSync(file));
  return present.length > 0 ? present : listed;
}

/** As in kubectl, the first file to set a name wins: look-ups find the first entry. */
function merge(config: KubeConfig, file: string): void {
  const next = new KubeConfig();
  try {
    const text = textOf(readFileUpTo(file, INPUT_LIMITS.textBytes));
    const [written, ...others] = loadYaml(text).filter(Boolean) as KubeconfigFile[];
    if (!written) return;
    if (others.length > 0)
      throw new Error('the file has several documents: put each in a file, and list them in KUBECONFIG');
    // The library's own parse of the text would know no limits.
    next.loadFromString(JSON.stringify(written));
    next.makePathsAbsolute(dirname(file));
    next.users = next.users.map((user, index) =>
      completeUser(user, written.users?.[index]?.user ?? {}, resolve(dirname(file))),
    );
    next.clusters = next.clusters.map((cluster, index) => {
      const extensions = written.clusters?.[index]?.cluster.extensions;
      return { ...cluster, execConfig: extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension };
    });
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- a YAML error quotes the file, credentials included
    throw new Error(`cannot read kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
  config.clusters.push(...next.clusters);
  config.users.push(...next.users);
  config.contexts.push(...next.contexts);
  config.currentContext ||= next.currentContext;
}

function completeUser(user: User, written: WrittenUser, folder: string): CompleteUser {
  const { tokenFile, exec, 'as-uid': uid, 'as-groups': groups, 'as-user-extra': extra } = written;
  const headers: OutgoingHttpHeaders = {};
  if (uid) headers['Impersonate-Uid'] = uid;
  if (groups?.length) headers['Impersonate-Group'] = groups;
  for (const [key, values] of Object.entries(extra ?? {}))
    headers[`Impersonate-Extra-${encodeURIComponent(key)}`] = values;
  return {
    ...user,
    headers,
    exec: undefined,
    // As in kubectl, a token takes precedence.
    plugin: exec && !user.token && !tokenFile ? new ExecPlugin(exec, folder) : undefined,
    // Tokens rotate, so the file is read at each use.
    get token() {
      return tokenFile ? readFileSync(resolve(folder, tokenFile), 'utf8').trim() : user.token;
    },
  };
}
