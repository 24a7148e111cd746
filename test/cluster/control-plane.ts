import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadKubeconfig } from '../../src/kube/kubeconfig';
import { Transport, readBody } from '../../src/kube/transport';
import { eventually } from '../support/eventually';
import { ApiProxy } from './api-proxy';
import { AuditLog } from './audit-log';
import type { Binaries } from './binaries';
import type { Network } from './network';
import type { Processes, Running } from './processes';

const DEPLOYMENT_CONTROLLERS = 'deployment,replicaset';
const OTHER_CONTROLLERS = 'statefulset,disruption,garbagecollector,namespace,clusterrole-aggregation,serviceaccount';
const CLUSTER_WIDE_WORKLOADS = /^\/apis?\/(apps\/)?v1\/(deployments|replicasets|pods)$/;

export interface ControlPlaneOptions {
  /** More user names that may do anything, for `clientOf`. */
  readonly admins?: string[];
  /** Keeps a log of all writes, in `controlPlane.audit`. */
  readonly audit?: boolean;
  /** For the control plane's programs. */
  readonly env?: NodeJS.ProcessEnv;
  /** Namespaces whose Deployments and ReplicaSets the control plane leaves to a controller under test. */
  readonly unmanagedNamespaces?: string[];
}

/** etcd, kube-apiserver and kube-controller-manager. */
export class ControlPlane {
  readonly url: string;
  readonly caFile: string;
  readonly keyFile: string;
  readonly adminKubeconfig: string;
  readonly audit: AuditLog;
  readonly etcdUrl: string;
  private apiServer?: Running;
  private controllerManagers: Running[] = [];
  private filteredKubeconfig?: string;

  constructor(
    private readonly dir: string,
    private readonly binaries: Binaries,
    private readonly network: Network,
    private readonly processes: Processes,
    private readonly options: ControlPlaneOptions,
  ) {
    this.audit = new AuditLog(dir);
    this.url = `https://127.0.0.1:${network.apiServerPort}`;
    this.etcdUrl = `http://${network.etcdAddress}:2379`;
    this.caFile = join(dir, 'apiserver.crt');
    this.keyFile = join(dir, 'apiserver.key');
    this.adminKubeconfig = this.kubeconfigOf('admin');
  }

  kubeconfigOf(admin: string): string {
    return join(this.dir, `${admin.replaceAll(':', '_')}.kubeconfig`);
  }

  async start(signal: AbortSignal): Promise<void> {
    const { admins = [], unmanagedNamespaces } = this.options;
    const adminToken = randomUUID();
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const secret = { mode: 0o600 };
    writeFileSync(join(this.dir, 'accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }), secret);
    const users = ['admin', ...admins].map((name) => {
      const token = name === 'admin' ? adminToken : randomUUID();
      this.writeKubeconfig(this.kubeconfigOf(name), token);
      return `${token},${name},${name},system:masters\n`;
    });
    writeFileSync(join(this.dir, 'tokens.csv'), users.join(''), secret);

    const peerUrl = `http://${this.network.etcdAddress}:2380`;
    this.run('etcd', {
      'data-dir': join(this.dir, 'etcd'),
      'listen-client-urls': this.etcdUrl,
      'advertise-client-urls': this.etcdUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
    });
    await this.startApiServer();
    if (unmanagedNamespaces) {
      this.filteredKubeconfig = join(this.dir, 'filtered.kubeconfig');
      const server = await this.serveAllBut(unmanagedNamespaces, signal);
      this.writeKubeconfig(this.filteredKubeconfig, adminToken, { server });
    }
    await this.restartControllerManager();
  }

  /** After an outage its watches can back off for minutes. A real one would have lost its Lease, and been restarted. */
  async restartControllerManager(): Promise<void> {
    for (const manager of this.controllerManagers) manager.signal('SIGKILL');
    await Promise.all(this.controllerManagers.map(({ exited }) => exited));
    const run = (controllers: string, kubeconfig: string) =>
      this.run('kube-controller-manager', {
        kubeconfig,
        'secure-port': 0,
        'leader-elect': false,
        controllers,
        'kube-api-qps': 200,
        'kube-api-burst': 400,
      });
    // The garbage collector has to see everything, so it cannot share a filtered cache.
    this.controllerManagers = this.filteredKubeconfig
      ? [run(OTHER_CONTROLLERS, this.adminKubeconfig), run(DEPLOYMENT_CONTROLLERS, this.filteredKubeconfig)]
      : [run(`${DEPLOYMENT_CONTROLLERS},${OTHER_CONTROLLERS}`, this.adminKubeconfig)];
  }

  async startApiServer(): Promise<void> {
    const apiServer = (this.apiServer = this.run('kube-apiserver', {
      'etcd-servers': this.etcdUrl,
      'cert-dir': this.dir,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'secure-port': this.network.apiServerPort,
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': this.network.serviceRange,
      'authorization-mode': 'RBAC',
      'token-auth-file': join(this.dir, 'tokens.csv'),
      'service-account-issuer': this.url,
      'service-account-key-file': join(this.dir, 'accounts.key'),
      'service-account-signing-key-file': join(this.dir, 'accounts.key'),
      // As on OpenShift, the strictest reading of RBAC that users meet.
      'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
      ...(this.options.audit ? this.audit.flags() : {}),
    }));
    let exited = false;
    void apiServer.exited.then(() => (exited = true));
    await eventually(async () => exited || (await this.text('/readyz')));
    if (exited) {
      const log = readFileSync(join(this.dir, 'kube-apiserver.log'), 'utf8');
      throw new Error(`kube-apiserver stopped: ${log.trim().split('\n').at(-1)}`);
    }
  }

  async killApiServer(): Promise<void> {
    this.apiServer?.signal('SIGKILL');
    await this.apiServer?.exited;
  }

  writeKubeconfig(file: string, token: string, { namespace = 'default', server = this.url } = {}): void {
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'local', cluster: { server, 'certificate-authority': this.caFile } }],
      users: [{ name: 'local', user: { token } }],
      contexts: [{ name: 'local', context: { cluster: 'local', user: 'local', namespace } }],
      'current-context': 'local',
    };
    writeFileSync(file, JSON.stringify(config, undefined, 2), { mode: 0o600 });
  }

  /** What the API server answers an administrator, at a path such as /metrics. */
  async text(path: string): Promise<string> {
    const transport = new Transport(loadKubeconfig({ kubeconfig: this.adminKubeconfig }), 'admin');
    try {
      return await readBody(await transport.open({ method: 'GET', path, accept: 'text/plain', timeoutMs: 10_000 }));
    } finally {
      transport.close();
    }
  }

  /** A URL at which lists and watches of workloads leave these namespaces out. The API server does the filtering. */
  private async serveAllBut(namespaces: string[], signal: AbortSignal): Promise<string> {
    const terms = namespaces.map((name) => `metadata.namespace!=${name}`);
    const proxy = new ApiProxy(this);
    proxy.inject(({ path, query }) => {
      if (!CLUSTER_WIDE_WORKLOADS.test(path)) return;
      query.set('fieldSelector', [...query.getAll('fieldSelector'), ...terms].join());
    });
    await proxy.start(signal);
    return proxy.urlFor('kube-controller-manager');
  }

  private run(program: keyof Binaries, flags: Record<string, string | number | boolean>): Running {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    // A variable, because a release of etcd that lacks the flag would refuse it.
    const env = { ETCD_UNSAFE_NO_FSYNC: 'true', ...this.options.env };
    return this.processes.start([this.binaries[program], ...args], { env, log: join(this.dir, `${program}.log`) });
  }
}
