import { addAbortListener } from 'node:events';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KubeClient } from '../../src/kube/client';
import { messageOf, unlessNotFound } from '../../src/kube/errors';
import { Informer } from '../../src/kube/informer';
import { type Resource, keyOf, pathOf } from '../../src/kube/resource';
import { systemClock } from '../../src/runtime/clock';
import { WorkQueue } from '../../src/runtime/queue';
import { runAll } from '../../src/runtime/runnable';
import type { ApiProxy } from './api-proxy';
import type { ControlPlane } from './control-plane';
import type { Network } from './network';
import { LocalPod } from './pod';
import type { Processes } from './processes';
import type { ImageTable } from './sandbox';

const pods: Resource<any> = { group: '', version: 'v1', resource: 'pods', kind: 'Pod' };
const NODE = 'local';
/** What a kubelet allows a pod whose object was deleted by force. */
const FORCED_GRACE_SECONDS = 2;

export interface KubeletOptions {
  readonly dir: string;
  readonly client: KubeClient;
  readonly controlPlane: ControlPlane;
  readonly network: Network;
  readonly processes: Processes;
  readonly images: ImageTable;
  readonly proxy?: ApiProxy;
  readonly inCluster?: boolean;
  readonly hostsFile?: string;
}

/** Stands in for the scheduler and the kubelet of a single node. A pod that names another scheduler stays Pending. */
export class Kubelet {
  /** Every pod that has run here, by uid. */
  readonly pods = new Map<string, LocalPod>();
  private readonly ended = new Set<LocalPod>();
  private readonly informer;
  private readonly queue;

  constructor(private readonly options: KubeletOptions) {
    const onError = (error: unknown) => appendFileSync(join(options.dir, 'kubelet.log'), `${messageOf(error)}\n`);
    const fieldSelector = 'spec.schedulerName=default-scheduler';
    this.informer = new Informer(options.client, pods, { clock: systemClock, onError, fieldSelector });
    this.queue = new WorkQueue({
      clock: systemClock,
      concurrency: 8,
      backoff: { initialMs: 50, maxMs: 1000 },
      process: (key) => this.sync(key).then(() => undefined),
      onError: (_, error) => onError(error),
    });
    this.informer.events.on('change', (key, current, previous) => {
      const gone = previous?.metadata.uid !== current?.metadata.uid && this.pods.get(previous?.metadata.uid);
      if (gone) gone.terminate(FORCED_GRACE_SECONDS);
      this.queue.add(key);
    });
  }

  start(signal: AbortSignal): Promise<void> {
    addAbortListener(signal, () => {
      for (const pod of this.pods.values()) pod.terminate(0);
    });
    void runAll(signal, [this.informer, this.queue]);
    return this.informer.whenSynced(signal);
  }

  private async sync(key: string): Promise<unknown> {
    const { client } = this.options;
    const pod = this.informer.get(key);
    if (!pod) return;
    const { name, uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    if (!pod.spec.nodeName) {
      const body = { metadata: { name, uid }, target: { kind: 'Node', name: NODE } };
      return client.request({ method: 'POST', path: pathOf(pods, pod.metadata, 'binding'), body });
    }

    const local = this.pods.get(uid) ?? (deletionTimestamp ? undefined : this.launch(pod));
    if (deletionTimestamp) local?.terminate(deletionGracePeriodSeconds);
    if (!local || this.ended.has(local)) {
      const body = { gracePeriodSeconds: 0, preconditions: { uid } };
      return unlessNotFound(client.request({ method: 'DELETE', path: pathOf(pods, pod.metadata), body }));
    }
    // Merged by type, so that the conditions of others stay, such as that of an eviction.
    const contentType = 'application/strategic-merge-patch+json';
    const body = { metadata: { uid }, status: local.status };
    return unlessNotFound(
      client.request({ method: 'PATCH', path: pathOf(pods, pod.metadata, 'status'), contentType, body }),
    );
  }

  private launch(pod: any): LocalPod {
    const { client, images, network, controlPlane, processes, proxy } = this.options;
    const { namespace, name, uid } = pod.metadata;
    const sandbox = {
      client,
      images,
      pod,
      address: network.nextPodAddress(),
      dir: join(this.options.dir, 'pods', `${namespace}_${name}_${uid.slice(0, 8)}`),
      caFile: controlPlane.caFile,
      hostsFile: this.options.hostsFile,
      inCluster: this.options.inCluster || pod.spec.containers.length > 1 || pod.spec.initContainers !== undefined,
      apiPort: async () => (await proxy?.portFor(name)) ?? network.apiServerPort,
      writeKubeconfig: (file: string, token: string) =>
        controlPlane.writeKubeconfig(file, token, { namespace, server: proxy?.urlFor(name) }),
    };
    const sync = () => this.queue.add(keyOf(pod.metadata));
    const local = new LocalPod(sandbox, processes, sync);
    this.pods.set(uid, local);
    void local.ended.then(() => this.ended.add(local)).then(sync);
    return local;
  }
}
