/** One process of the sidecar that ships. This stands in for src/sidecar/proxy, and calls the core as that does. */
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { resourceId } from '../../../src/api/ring/schema';
import { sidecarConfig } from '../../../src/api/config/sidecar';
import { KubeClient } from '../../../src/kube/client';
import { createMetrics } from '../../../src/runtime/metrics';
import { anySignal } from '../../../src/runtime/signals';
import type { Context } from '../../../src/sidecar/context';
import type { Write } from '../../../src/sidecar/fence';
import { Sidecar } from '../../../src/sidecar/sidecar';
import { type WatchIo, type WatchRequest, serveWatch } from '../../../src/sidecar/view/watch';
import { Connection } from '../cluster/connection';
import { loggerOf } from '../cluster/logger';
import { Process } from '../cluster/process';
import { LEASE_NAMESPACE, RING, groupResource } from '../names';
import type { Pod } from './pod';
import { EXPIRED, type Event, type Page, Upstream, added, bookmark } from './upstream';
import { RESOURCES, type SidecarWorld } from './world';

/** So that every list of a gain has several pages. */
const GAIN_PAGE_SIZE = 2;
const METRICS = createMetrics(SIDECAR_METRICS);

/** The sidecar answered by itself, so the request has had no effect. */
export class Refused extends Error {}

const selectionOf = (resource: string) => ({ resource: resourceId(groupResource(resource)), key: resource });

export class Proxy {
  readonly process: Process;
  /** For the sidecar's own requests. */
  readonly connection: Connection;
  readonly upstream: Upstream;
  readonly sidecar: Sidecar;
  private readonly context: Context;
  private readonly stop = new AbortController();
  /** Aborts when the controller's process ends. */
  private connected?: AbortController;
  private readonly open = new Set<(error: Error) => void>();

  constructor(
    private readonly world: SidecarWorld,
    private readonly pod: Pod,
  ) {
    const process = (this.process = new Process(world.clock));
    this.connection = new Connection(world, process);
    this.upstream = new Upstream(world, pod, process);
    const config = { version: 1, resources: RESOURCES, sidecar: world.sidecarSpec };
    const settings = {
      ...sidecarConfig.parse({ ...config, leaseDurationSeconds: world.settings.shardLeaseSeconds }),
      ...{ ring: RING, shard: pod.name, namespace: LEASE_NAMESPACE, podUid: pod.uid },
    };
    const client = new KubeClient(this.connection);
    this.context = { settings, client, clock: process, log: loggerOf(world, pod.name), metrics: METRICS };
    this.sidecar = new Sidecar(this.context, { isSet: pod.hasServed, set: () => (pod.hasServed = true) });
  }

  start(): void {
    const { world, pod, sidecar } = this;
    this.connection.cutOffFor(pod.cutOffUntil - world.clock.now());
    sidecar.obsoleteSignal.addEventListener('abort', () => world.note(`sidecar ${sidecar.obsoleteSignal.reason}`));
    sidecar.run(this.stop.signal).then(
      () => pod.end(),
      (error) => world.auditor.report('No crash', `the sidecar of ${pod.name} ended with ${error.stack}`),
    );
  }

  terminate(): void {
    this.process.deliverAfter(1, () => this.stop.abort());
  }

  kill(): void {
    this.process.isAlive = false;
    for (const fail of this.open) fail(new Error('connection reset'));
  }

  disconnect(): void {
    this.process.deliverAfter(1, () => {
      this.connected?.abort();
      this.connected = undefined;
      this.sidecar.onConnections(0);
    });
  }

  /** One request of a controller's, which gets the answer only while it runs. */
  call<T>(from: Process, serve: (closed: AbortSignal) => T | Promise<T>): Promise<T> {
    const { process, sidecar, open } = this;
    return new Promise((resolve, reject) => {
      const answer = (settle: () => void) => open.delete(fail) && from.deliverAfter(1, settle);
      const fail = (error: Error) => answer(() => reject(error));
      open.add(fail);
      if (!process.isAlive) return void fail(new Refused('connection refused'));
      process.deliverAfter(1, async () => {
        try {
          if (!from.isAlive) return;
          if (!this.connected) sidecar.onConnections(1);
          this.connected ??= new AbortController();
          if (sidecar.obsoleteSignal.aborted) throw new Refused('it serves nothing more');
          sidecar.onRequest();
          const result = await serve(anySignal(this.connected.signal, sidecar.obsoleteSignal));
          answer(() => resolve(result));
        } catch (error: any) {
          if (error instanceof TypeError) this.world.auditor.report('No crash', error.stack!);
          fail(error);
        }
      });
    });
  }

  async list(resource: string, limit: number, token: string, closed: AbortSignal): Promise<Page> {
    const { subscriptions, view } = this.sidecar;
    const selection = selectionOf(resource);
    const subscription = token ? subscriptions.nextPage(selection, token) : subscriptions.start(selection);
    if (!subscription) throw new Refused('expired');
    let page: Page | undefined;
    try {
      page = await this.upstream.page(resource, undefined, limit, token, closed);
      const isShown = ({ metadata }) => view.numberOf(selection.resource, metadata.namespace) <= subscription.shown;
      return { ...page, items: page.items.filter(isShown) };
    } finally {
      subscriptions.endPage(subscription, page ?? 'Failed');
    }
  }

  watch(
    resource: string,
    request: Omit<WatchRequest, 'resource' | 'key'>,
    emit: (event: Event) => void,
    closed: AbortSignal,
  ) {
    const { upstream, sidecar } = this;
    const io: WatchIo<Event> = {
      closed,
      watch: (version, signal) => upstream.watch(resource, version, signal),
      async list(namespace, onEvents) {
        for (let token = ''; ;) {
          const page = await upstream.page(resource, namespace, GAIN_PAGE_SIZE, token, closed);
          await onEvents(page.items.map(added));
          token = page.continue;
          if (!token) return page.resourceVersion;
        }
      },
      currentVersion: async () => (await upstream.page(resource, undefined, 1, '', closed)).resourceVersion,
      send: async (events) => events.forEach(emit),
      sendBookmark: async (version) => emit(bookmark(version)),
      sendExpired: () => emit(EXPIRED),
    };
    sidecar.presence.onWatch();
    return serveWatch(this.context, sidecar, { ...selectionOf(resource), ...request }, io);
  }

  write<T>(write: Write, commit: () => T): Promise<T> {
    const reason = this.sidecar.refusalOf(write);
    if (reason) {
      this.world.note(`refused ${reason}`);
      throw new Refused(reason);
    }
    return this.sidecar.writes.forward((signal) => this.upstream.request(commit, { isWrite: true, signal }));
  }
}
