import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadKubeconfig } from '../../src/kube/kubeconfig';
import { Transport, readBody } from '../../src/kube/transport';
import { eventually } from '../support/eventually';
import type { Binaries } from './binaries';
import type { Network } from './network';
import type { Processes, Running } from './processes';

const CONTROLLERS =
  'deployment,replicaset,statefulset,garbagecollector,namespace,clusterrole-aggregation,serviceaccount';

/** etcd, kube-apiserver and kube-controller-manager. */
export class ControlPlane {
  readonly url: string;
  readonly caFile: string;
  readonly keyFile: string;
  readonly adminKubeconfig: string;
  private readonly etcdUrl: string;
  private apiServer?: Running;
  private controllerManager?: Running;

  constructor(
    private readonly dir: string,
    private readonly binaries: Binaries,
    private readonly network: Network,
    private readonly processes: Processes,
  ) {
    this.url = `https://127.0.0.1:${network.apiServerPort}`;
    this.etcdUrl = `http://${network.etcdAddress}:2379`;
    this.caFile = join(dir, 'apiserver.crt');
    this.keyFile = join(dir, 'apiserver.key');
    this.adminKubeconfig = this.kubeconfigOf('admin');
  }

  kubeconfigOf(admin: string): string {
    return join(this.dir, `${admin.replaceAll(':', '_')}.kubeconfig`);
  }

  /** @param admins - more user names that may do anything */
  async start(admins: string[] = []): Promise<void> {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const secret = { mode: 0o600 };
    writeFileSync(join(this.dir, 'accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }), secret);
    const users = ['admin', ...admins].map((name) => {
      const token = randomUUID();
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
    await this.restartControllerManager();
  }

  /** After an outage its watches can back off for minutes. A real one would have lost its Lease, and been restarted. */
  async restartControllerManager(): Promise<void> {
    this.controllerManager?.signal('SIGKILL');
    await this.controllerManager?.exited;
    this.controllerManager = this.run('kube-controller-manager', {
      kubeconfig: this.adminKubeconfig,
      'secure-port': 0,
      'leader-elect': false,
      controllers: CONTROLLERS,
      'kube-api-qps': 200,
      'kube-api-burst': 400,
    });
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

  private run(program: keyof Binaries, flags: Record<string, string | number | boolean>): Running {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    // A variable, because a release of etcd that lacks the flag would refuse it.
    const env = { ETCD_UNSAFE_NO_FSYNC: 'true' };
    return this.processes.start([this.binaries[program], ...args], { env, log: join(this.dir, `${program}.log`) });
  }
}
