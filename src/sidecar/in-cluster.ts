import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { SIDECAR_PATHS } from '../api/config/sidecar';
import type { ClusterAccess } from '../kube/connections';

/** The pod's way to the API server. The library that reads kubeconfigs knows it too, but costs every sidecar 10 MiB. */
export function inCluster(env: NodeJS.ProcessEnv, credentials: 'WithToken' | 'WithoutToken'): ClusterAccess {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = env;
  if (!host) throw new Error('KUBERNETES_SERVICE_HOST is not set: the sidecar runs only in a pod');
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const read = (name: string) => readFileSync(join(SIDECAR_PATHS.serviceAccount, name), 'utf8');
  return {
    getCurrentCluster: () => ({ name: 'in-cluster', server, skipTLSVerify: false }),
    applyToHTTPSOptions(options: RequestOptions) {
      options.ca = read('ca.crt');
      if (credentials === 'WithToken') options.headers = { Authorization: `Bearer ${read('token').trim()}` };
      return Promise.resolve();
    },
  };
}
