import type { Api, ApiRequest, WatchStream } from '../../src/kube/api';
import { whenAborted } from '../../src/runtime/signals';
import { discovery, matcherOf, parseCall } from '../simulation/cluster/routes';
import { type Change, type Store, refusal } from '../simulation/cluster/store';

/** The simulation's store, answering at once, unless it is down. */
export class StoreApi implements Api {
  isDown = false;
  /** Its watches report nothing more, and its requests are answered. */
  isStale = false;
  /** Answers wait for this. */
  held: Promise<unknown> | undefined;

  constructor(private readonly store: Store) {}

  async request(request: ApiRequest): Promise<unknown> {
    const { store } = this;
    if (this.isDown) throw new Error('connection refused');
    request.beforeSend?.();
    if (this.held) await this.held;
    const call = parseCall(request);
    const { method, resource, namespace, name, body } = call;
    if (!resource) return discovery(call.path);
    if (method === 'POST') return store.create(resource, body);
    if (method === 'PUT') return store.replace(resource, body);
    if (name) return store.get(resource, { namespace, name }) ?? Promise.reject(refusal(404, 'NotFound'));
    return { items: store.list(resource).filter(matcherOf(call)), metadata: { resourceVersion: `${store.version}` } };
  }

  async watch(request: ApiRequest, stream: WatchStream): Promise<void> {
    const call = parseCall(request);
    const matches = matcherOf(call);
    const report = ({ resource, current, previous, version }: Change) => {
      if (resource !== call.resource || this.isDown || this.isStale) return;
      const gone = previous && { ...previous, metadata: { ...previous.metadata, resourceVersion: `${version}` } };
      if (matches(current)) stream.event({ type: 'MODIFIED', object: current });
      else if (matches(previous)) stream.event({ type: 'DELETED', object: gone });
    };
    stream.opened();
    this.store.history.slice(Number(call.query.resourceVersion)).forEach(report);
    this.store.listeners.add(report);
    await whenAborted(request.signal!);
    this.store.listeners.delete(report);
  }

  close(): void {}
}
