/** One process of the sidecar that ships. This stands in for src/sidecar/proxy, and calls the core as that does. */
import { sidecarConfig } from '../../../src/api/config/sidecar';
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { resourceId } from '../../../src/api/ring/schema';
import { KubeClient } from '../../../src/kube/client';
import { identityOf } from '../../../src/kube/owners';
import { type Lease, type ObjectRef, pathOf } from '../../../src/kube/resource';
import { createMetrics } from '../../../src/runtime/metrics';
import { anySignal } from '../../../src/runtime/signals';
import type { Entry } from '../../../src/sidecar/journal';
import type { LeaseWrite } from '../../../src/sidecar/leases/local';
import { parseRequest } from '../../../src/sidecar/request';
import { Sidecar } from '../../../src/sidecar/sidecar';
import type { View } from '../../../src/sidecar/view/view';
import { Connection } from '../cluster/connection';
import { loggerOf } from '../cluster/logger';
import { Process } from '../cluster/process';
import { CHAIN, LEASE_NAMESPACE, RING, groupResource } from '../names';
import type { Pod } from './pod';
import { EXPIRED, type Event, type Page, Upstream } from './upstream';
import type { SidecarWorld } from './world';

export const CONTAINER = 'controller';
const METRICS = createMetrics(SIDECAR_METRICS);

const seen = ({ metadata }: any, resourceVersion = metadata.resourceVersion) => ({
  namespace: metadata.namespace,
  resourceVersion,
  identity: () => identityOf(metadata),
});

/** The sidecar answered by itself, so the request has had no effect. */
export class Refused extends Error {}

export class Proxy {
  readonly process: Process;
  /** For the sidecar's own requests. */
  readonly connection: Connection;
  readonly upstream: Upstream;
  readonly sidecar: Sidecar;
  /** Set once it listens, which is what the startup probe asks. */
  view: View | undefined;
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
    const { kind, name } = pod.workload;
    const { shardLeaseSeconds, minReadyMs } = world.settings;
    const config = sidecarConfig.parse({
      version: 2,
      resources: world.resources,
      sidecar: world.sidecarSpec,
      container: CONTAINER,
      leaseDurationSeconds: shardLeaseSeconds,
      workload: { kind, name, selector: `app=${name}`, follows: world.follows, minReadySeconds: minReadyMs / 1000 },
    });
    const settings = { ...config, ring: RING, podName: pod.name, namespace: LEASE_NAMESPACE, podUid: pod.uid };
    const client = new KubeClient(this.connection);
    const journal = { earlier: [...pod.journal], append: (entry: Entry) => void pod.journal.push(entry) };
    this.sidecar = new Sidecar(
      { settings, client, clock: process, log: loggerOf(world, pod.name), metrics: METRICS },
      { journal, hash: world.hash, onStart: ({ view }) => (this.view = view) },
    );
  }

  start(): void {
    const { world, pod, sidecar } = this;
    this.connection.cutOffFor(pod.cutOffUntil - world.clock.now());
    sidecar.retiredSignal.addEventListener('abort', () => {
      world.note('sidecar retired');
      world.auditor.onRetired(pod);
      this.closeAll();
      this.disconnect();
    });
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
    this.closeAll();
  }

  disconnect(): void {
    this.process.deliverAfter(1, () => {
      this.connected?.abort();
      this.connected = undefined;
      this.sidecar.health.onConnections(0);
    });
  }

  /** One request of a controller's, which gets the answer only while it runs. */
  call<T>(from: Process, serve: (closed: AbortSignal) => T | Promise<T>): Promise<T> {
    const { process, sidecar, open } = this;
    return new Promise((resolve, reject) => {
      const answer = (settle: () => void) => open.delete(fail) && from.deliverAfter(1, settle);
      const fail = (error: Error) => answer(() => reject(error));
      open.add(fail);
      if (!process.isAlive || !this.view) return void fail(new Refused('connection refused'));
      process.deliverAfter(1, async () => {
        try {
          if (!from.isAlive) return;
          if (sidecar.retiredSignal.aborted) throw new Refused('it serves nothing more');
          if (!this.connected) sidecar.health.onConnections(1);
          sidecar.health.onRequest();
          this.connected ??= new AbortController();
          const result = await serve(this.connected.signal);
          answer(() => resolve(result));
        } catch (error: any) {
          if (error instanceof TypeError) this.world.auditor.report('No crash', error.stack!);
          fail(error);
        }
      });
    });
  }

  list(resource: string, limit: number, token: string, closed: AbortSignal): Promise<Page> {
    return this.read(resource, async (view, id) => {
      const relists = view.relistsOf(id)!;
      const since = relists.signal;
      const page = await this.upstream.page(resource, view.exclusions.termsForPage(id, !token), limit, token, closed);
      const undecided = page.items.map((one) => seen(one)).filter((one) => view.isUndecided(id, one));
      await view.decide(id, undecided, 'Cache');
      const items = page.items.filter((one) => view.shows(id, seen(one), 'Listed'));
      if (!token || since.aborted) relists.onSent(page.resourceVersion, since);
      return { ...page, items };
    });
  }

  /** Without a version, it is a streaming list. */
  watch(resource: string, version: string | undefined, emit: (event: Event) => void, closed: AbortSignal) {
    return this.read(resource, async (view, id) => {
      const relists = view.relistsOf(id)!;
      const since = relists.signal;
      if (version !== undefined && !relists.mayResumeFrom(version)) return emit(EXPIRED);
      let isListing = version === undefined;
      const terms = view.exclusions.terms();
      for await (const events of await this.upstream.watch(resource, terms, version, anySignal(closed, since))) {
        const objects = events.flatMap(({ object, resourceVersion }) => (object ? seen(object, resourceVersion) : []));
        const undecided = objects.filter((one) => view.isUndecided(id, one));
        if (undecided.length > 0) await view.decide(id, undecided, 'Read');
        if (since.aborted) break;
        for (const event of events) {
          const { type, namespace, resourceVersion } = event;
          const object = event.object && seen(event.object, resourceVersion);
          if (object && !view.shows(id, object, type === 'DELETED' ? 'Deleted' : 'Changed')) continue;
          emit(event);
          if (type === 'BOOKMARK') isListing = false;
          if (isListing || type === 'ERROR') continue;
          relists.onSent(resourceVersion, since);
          const key = object && view.keyOf(id, object);
          if (key) this.sidecar.onEvent(namespace, key, view.isMain(id) && type !== 'DELETED');
        }
      }
      if (!since.aborted) return;
      this.world.note('relist for a namespace that joined');
      emit(EXPIRED);
    });
  }

  /** @param subject - the main object that the write is for */
  async write<T>(verb: 'create' | 'patch', resource: string, { metadata }: any, subject: any, commit: () => T) {
    const { view, sidecar, upstream, world, pod } = this;
    const path = pathOf({ ...groupResource(resource), version: 'v1', kind: '' }, metadata);
    const write = parseRequest(verb === 'create' ? 'POST' : 'PATCH', path)!;
    const reason = sidecar.refusalOf(
      write,
      await view!.judge(write, () => identityOf({ name: '', uid: '', ...metadata })),
    );
    if (reason) {
      world.note(`refused ${reason}`);
      world.auditor.onRefusal(pod, world.unitOf(subject), reason);
      throw new Refused(reason);
    }
    return sidecar.writes.forward((signal) => upstream.request(commit, { isWrite: true, signal }));
  }

  /** Undefined if there is none. */
  async readLease(ref: ObjectRef, closed: AbortSignal): Promise<Lease | undefined> {
    const answer = await this.sidecar.elections.read(ref, undefined, closed);
    if (answer === 'Pass') return this.upstream.request(() => this.world.store.get('leases', ref), { signal: closed });
    if (typeof answer === 'string') throw new Refused(answer);
    return answer;
  }

  async writeLease(ref: ObjectRef, write: LeaseWrite): Promise<void> {
    const { sidecar, upstream, world } = this;
    const { verb, resourceVersion, spec } = write;
    const answer = await sidecar.elections.write(ref, write);
    if (answer !== 'Pass' && typeof answer === 'string') throw new Refused(answer);
    if (answer !== 'Pass') return;
    const lease = { metadata: { ...ref, resourceVersion }, spec };
    const commit = () =>
      verb === 'create' ? world.store.create('leases', lease) : world.store.replace('leases', lease);
    await sidecar.writes.forward((signal) => upstream.request(commit, { isWrite: true, signal }));
  }

  private async read<T>(resource: string, serve: (view: View, id: string) => Promise<T>): Promise<T> {
    this.sidecar.record(parseRequest('GET', pathOf({ ...groupResource(resource), version: 'v1', kind: '' }, {})));
    const done = resource === CHAIN.at(-1) ? undefined : this.sidecar.health.onRead();
    return serve(this.view!, resourceId(groupResource(resource))).finally(done);
  }

  private closeAll(): void {
    for (const fail of this.open) fail(new Error('connection reset'));
  }
}
