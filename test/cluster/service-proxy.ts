import { addAbortListener, once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type Server, type Socket, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import type { V1Service, V1ServicePort } from '@kubernetes/client-node';
import { matchesSelector } from '../../src/api/selector';
import type { KubeClient } from '../../src/kube/client';
import { Informer } from '../../src/kube/informer';
import type { Resource } from '../../src/kube/resource';
import { systemClock } from '../../src/runtime/clock';
import type { Network } from './network';
import type { LocalPod } from './pod';
import { portOf } from './probes';

const services: Resource<any> = { group: '', version: 'v1', resource: 'services', kind: 'Service' };

/** Stands in for the Service `kubernetes` and for its name. Resolves with the pods' /etc/hosts. */
export async function serveByName(dir: string, network: Network, signal: AbortSignal): Promise<string> {
  const address = network.serviceRange.replace('0/24', '1');
  const server = createServer({ noDelay: true }, (socket) => {
    pipeline(
      socket,
      connect({ host: '127.0.0.1', port: network.apiServerPort, noDelay: true }),
      socket,
      () => undefined,
    );
  });
  await once(server.listen({ host: address, port: 443, signal }), 'listening');
  const file = join(dir, 'hosts');
  writeFileSync(file, `127.0.0.1 localhost\n${address} kubernetes.default.svc\n`);
  return file;
}

/** Stands in for kube-proxy: listens on each Service's address, and gives connections to its ready pods in turn. */
export class ServiceProxy {
  private readonly listeners = new Map<string, Server[]>();
  private readonly sockets = new Set<Socket>();
  private turn = 0;

  constructor(
    private readonly client: KubeClient,
    private readonly pods: () => LocalPod[],
    private readonly onError: (error: unknown) => void,
  ) {}

  start(signal: AbortSignal): Promise<void> {
    const informer = new Informer(this.client, services, { clock: systemClock, onError: this.onError });
    informer.events.on('change', (key, service) => this.serve(key, service));
    addAbortListener(signal, () => {
      for (const key of this.listeners.keys()) this.serve(key, undefined);
      for (const socket of this.sockets) socket.destroy();
    });
    void informer.run(signal);
    return informer.whenSynced(signal);
  }

  private serve(key: string, service: V1Service | undefined): void {
    for (const listener of this.listeners.get(key) ?? []) listener.close();
    this.listeners.delete(key);
    const { selector, clusterIP, ports = [] } = service?.spec ?? {};
    if (!service || !selector || !clusterIP?.startsWith('127.')) return;
    const listen = (port: V1ServicePort) =>
      createServer({ noDelay: true }, (socket) => this.forward(socket, service, port))
        .on('error', this.onError)
        .listen(port.port, clusterIP);
    this.listeners.set(key, ports.map(listen));
  }

  private forward(incoming: Socket, { metadata, spec }: V1Service, { targetPort }: V1ServicePort): void {
    const portIn = ({ containers }: LocalPod) => containers.map(({ spec }) => portOf(spec, targetPort!)).find(Boolean);
    const endpoints = this.pods()
      .filter((pod) => pod.ready && !pod.terminating && pod.namespace === metadata!.namespace)
      .filter((pod) => matchesSelector({ matchLabels: spec!.selector }, pod.labels))
      .map((pod) => ({ host: pod.address, port: portIn(pod)!, noDelay: true }))
      .filter(({ port }) => port !== undefined);
    if (endpoints.length === 0) return void incoming.resetAndDestroy();

    const outgoing = connect(endpoints[this.turn++ % endpoints.length]);
    for (const [from, to] of [
      [incoming, outgoing],
      [outgoing, incoming],
    ]) {
      this.sockets.add(from);
      from.on('error', () => to.destroy()).on('close', () => this.sockets.delete(from));
      from.pipe(to);
    }
  }
}
