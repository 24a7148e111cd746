/** Points the controller's container at the sidecar, by every way in which a client finds the API server. */
import type { k8s } from 'cdk8s-plus-28';
import {
  API_SERVER_NAME,
  API_SERVER_NAMES,
  HOSTS_FILE,
  SIDECAR_PATHS,
  type SidecarConfig,
} from '../../api/config/sidecar';
import type { ContainerManifest, PodManifest } from '../workload/manifest';
import { accountMountsOf } from '../workload/token';
import type { Inherited } from './surroundings';

const API_SERVER_ENV = ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT'];
const HOSTS = '/etc/hosts';
const LOW_PORTS = 'net.ipv4.ip_unprivileged_port_start';

export const isApiServerVariable = ({ name }: k8s.EnvVar): boolean => API_SERVER_ENV.includes(name);

export interface Redirection {
  readonly config: SidecarConfig;
  readonly redirectsByName: boolean;
  /** The names of the two volumes. */
  readonly account: string;
  readonly token: string;
  readonly inherited: Inherited;
}

export function redirected(controller: ContainerManifest, redirection: Redirection) {
  const { config, account, token, inherited, redirectsByName } = redirection;
  const { env = [], volumeMounts = [] } = controller;
  const [ownToken] = accountMountsOf(controller);
  const keepsHosts = !redirectsByName || volumeMounts.some(({ mountPath }) => mountPath === HOSTS);
  return {
    ...controller,
    env: [
      { name: 'KUBERNETES_SERVICE_HOST', value: config.address },
      { name: 'KUBERNETES_SERVICE_PORT', value: String(config.port) },
      ...pastProxy(
        env.filter((variable) => !isApiServerVariable(variable)),
        inherited,
        [config.address, API_SERVER_NAME, API_SERVER_NAMES[1]].join(),
      ),
    ],
    volumeMounts: [
      // First, as Vault's injector copies the first such mount into an init container, which runs before the sidecar.
      { name: token, ...ownToken, mountPath: SIDECAR_PATHS.token, readOnly: true },
      ...volumeMounts.filter((mount) => mount !== ownToken),
      { name: account, mountPath: SIDECAR_PATHS.serviceAccount, readOnly: true },
      // With `hostAliases`, the pod's other containers would get these names too.
      ...(keepsHosts ? [] : [{ name: account, mountPath: HOSTS, subPath: HOSTS_FILE, readOnly: true }]),
    ],
  };
}

/** Many clients would send a request for loopback to the company's proxy. */
function pastProxy(
  env: readonly k8s.EnvVar[],
  { names: inherited, isWhole }: Inherited,
  hosts: string,
): readonly k8s.EnvVar[] {
  const names = [
    ...env.filter(({ value, valueFrom }) => Boolean(value) || valueFrom).map(({ name }) => name),
    ...inherited,
  ];
  if (!names.some((name) => /^(https?|all)_proxy$/i.test(name))) return env;
  const isExemption = (name: string) => /^no_proxy$/i.test(name);
  const extended = env.flatMap(({ name, value, valueFrom }): k8s.EnvVar[] => {
    if (!isExemption(name)) return [{ name, value, valueFrom }];
    if (!valueFrom) return [{ name, value: value ? `${value},${hosts}` : hosts }];
    return [
      { name: `ORIGINAL_${name}`, valueFrom },
      { name, value: `$(ORIGINAL_${name}),${hosts}` },
    ];
  });
  const stated = env.map(({ name }) => name).filter(isExemption);
  const fromSources = inherited.filter((name) => isExemption(name) && !stated.includes(name));
  const added = [...new Set(fromSources)].map((name) => ({ name, value: `$(${name}),${hosts}` }));
  // An `envFrom` that the app does not have may set NO_PROXY, and a variable of ours would replace that.
  return [
    ...extended,
    ...(stated.length + added.length > 0 || !isWhole ? added : [{ name: 'NO_PROXY', value: hosts }]),
  ];
}

/** Lets the sidecar listen on port 443. Pod Security `restricted` allows this, and it holds for this pod alone. */
export function withLowPorts({ securityContext = {} }: PodManifest): k8s.PodSecurityContext {
  const { sysctls = [] } = securityContext;
  if (sysctls.some(({ name }) => name.replaceAll('/', '.') === LOW_PORTS)) return securityContext;
  // The value is not 443, because some runtimes set 0 and the controller may rely on that.
  return { ...securityContext, sysctls: [...sysctls, { name: LOW_PORTS, value: '0' }] };
}
