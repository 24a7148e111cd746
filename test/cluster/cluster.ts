import { addAbortListener } from 'node:events';
import { execFile } from 'node:child_process';
import { appendFileSync, copyFileSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { KubeClient } from '../../src/kube/client';
import { connect } from '../../src/kube/kubeconfig';
import { messageOf } from '../../src/kube/errors';
import { anySignal } from '../../src/runtime/signals';
import { eventually } from '../support/eventually';
import { ApiProxy } from './api-proxy';
import { type Binaries, findBinaries, findImageNode } from './binaries';
import { ControlPlane, type ControlPlaneOptions } from './control-plane';
import { Kubelet } from './kubelet';
import { mountObstacle } from './mounts';
import { Network } from './network';
import type { LocalPod } from './pod';
import { Processes } from './processes';
import type { ImageTable } from './sandbox';
import { ServiceProxy, serveByName } from './service-proxy';

export interface ClusterOptions extends ControlPlaneOptions {
  /** Gets the kubeconfig, and keeps the logs after the end. By default everything is temporary. */
  readonly dir?: string;
  /** Adds to the table, which has `node`. */
  readonly images?: ImageTable;
  /** Sends the requests of pods through `cluster.proxy`. */
  readonly proxied?: boolean;
  /** Every pod finds the API server as in a real cluster. Otherwise a pod with one container gets a kubeconfig. */
  readonly inCluster?: boolean;
  /** Such pods also find it as `kubernetes.default.svc`, on port 443. See `lowPortObstacle`. */
  readonly servesByName?: boolean;
}

/** A real control plane on loopback, whose pods are processes of this machine. */
export class LocalCluster {
  static async start(options: ClusterOptions = {}): Promise<LocalCluster> {
    const binaries = findBinaries();
    const obstacle = options.inCluster && mountObstacle();
    if (obstacle) throw new Error(obstacle);
    const parent = resolve(options.dir ?? tmpdir());
    mkdirSync(parent, { recursive: true });
    const cluster = new LocalCluster(mkdtempSync(join(parent, 'cluster-')), binaries, await Network.claim(), options);
    try {
      await cluster.boot();
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  /** An administrator's. */
  readonly kubeconfig: string;
  readonly controlPlane: ControlPlane;
  readonly processes: Processes;
  readonly proxy: ApiProxy;
  readonly images: ImageTable;
  client!: KubeClient;
  private kubelet?: Kubelet;
  private readonly lifetime = new AbortController();
  /** Aborts when the cluster stops. */
  readonly signal = anySignal(this.lifetime.signal);
  private stopping?: Promise<void>;

  private constructor(
    /** Data and logs. */
    readonly dir: string,
    readonly binaries: Binaries,
    private readonly network: Network,
    private readonly options: ClusterOptions,
  ) {
    this.kubeconfig = resolve(options.dir ?? dir, 'kubeconfig');
    this.processes = new Processes(options.dir === undefined ? dir : '');
    this.controlPlane = new ControlPlane(dir, binaries, network, this.processes, options);
    this.images = { node: [findImageNode()], ...options.images };
    this.proxy = new ApiProxy(this.controlPlane);
  }

  /** Every pod that has run, deleted ones too, oldest first. */
  get allPods(): LocalPod[] {
    return [...(this.kubelet?.pods.values() ?? [])];
  }

  /** The pods of a namespace that are not being deleted. */
  pods(namespace: string): LocalPod[] {
    return this.allPods.filter((pod) => pod.namespace === namespace && !pod.terminating);
  }

  clientOf(admin: string): KubeClient {
    const client = connect('admin', { kubeconfig: this.controlPlane.kubeconfigOf(admin) });
    addAbortListener(this.signal, () => client.close());
    return client.scoped({ signal: this.signal });
  }

  /** Rejects unless kubectl exits with 0. */
  kubectl(args: string[], input = ''): Promise<{ stdout: string; stderr: string }> {
    const flags = [`--kubeconfig=${this.kubeconfig}`, `--cache-dir=${join(this.dir, 'kubectl')}`];
    return new Promise((done, fail) => {
      const options = { maxBuffer: 2 ** 28, signal: this.signal };
      const child = execFile(this.binaries.kubectl, [...flags, ...args], options, (error, stdout, stderr) => {
        if (error)
          fail(Object.assign(new Error(`kubectl ${args.join(' ')}: ${stderr || stdout}`), { code: error.code }));
        else done({ stdout, stderr });
      });
      child.stdin!.on('error', () => undefined).end(input);
    });
  }

  stop(): Promise<void> {
    return (this.stopping ??= this.shutDown());
  }

  private async boot(): Promise<void> {
    const { dir, controlPlane, network, processes, images, signal } = this;
    rmSync(this.kubeconfig, { force: true });
    await controlPlane.start(signal);
    const client = (this.client = this.clientOf('admin'));
    const proxy = this.options.proxied ? this.proxy : undefined;
    await proxy?.start(signal);
    const { inCluster, servesByName } = this.options;
    const hostsFile = servesByName ? await serveByName(dir, network, signal) : undefined;
    this.kubelet = new Kubelet({ dir, client, controlPlane, network, processes, images, proxy, inCluster, hostsFile });
    const onError = (error: unknown) => appendFileSync(join(dir, 'proxy.log'), `${messageOf(error)}\n`);
    await Promise.all([
      this.kubelet.start(signal),
      new ServiceProxy(client, () => this.allPods, onError).start(signal),
    ]);
    // The controller manager makes it, and so is at work.
    await eventually(() =>
      client.request({ method: 'GET', path: '/api/v1/namespaces/default/serviceaccounts/default' }),
    );

    copyFileSync(controlPlane.adminKubeconfig, `${this.kubeconfig}.new`);
    renameSync(`${this.kubeconfig}.new`, this.kubeconfig);
  }

  private async shutDown(): Promise<void> {
    this.lifetime.abort();
    await Promise.all(this.allPods.map((pod) => pod.ended));
    await this.processes.stop();
    rmSync(this.kubeconfig, { force: true });
    rmSync(join(this.dir, 'etcd'), { recursive: true, force: true });
    this.network.release();
  }
}
