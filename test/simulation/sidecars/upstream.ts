/** The API server as the controller's own requests reach it, through one sidecar. */
import { Notifier } from '../../../src/runtime/signals';
import { EventStream, type Process } from '../cluster/process';
import type { Change } from '../cluster/store';
import type { Pod } from './pod';
import type { SidecarWorld } from './world';

export interface Event {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly namespace: string;
  readonly resourceVersion: string;
  readonly object?: any;
}

export interface Page {
  readonly items: readonly any[];
  readonly resourceVersion: string;
  readonly continue: string;
}

export interface UpstreamWatch {
  readonly stream: EventStream;
  /** Ends it with a 410, or as a broken connection does. */
  end(how: 'expired' | 'reset'): void;
}

const WATCH_MS = [5000, 40_000] as const;

const added = (object: any): Event => ({ type: 'ADDED', ...object.metadata, object });
const bookmark = (resourceVersion: string): Event => ({ type: 'BOOKMARK', namespace: '', resourceVersion });
export const EXPIRED: Event = { type: 'ERROR', namespace: '', resourceVersion: '' };

const passes = (terms: readonly string[], { metadata }: any) =>
  !terms.includes(`metadata.namespace!=${metadata.namespace}`);

export class Upstream {
  readonly watches = new Set<UpstreamWatch>();
  /** By continue token, the rest of a list's snapshot. */
  private readonly snapshots = new Map<string, Omit<Page, 'continue'>>();

  constructor(
    private readonly world: SidecarWorld,
    private readonly pod: Pod,
    private readonly process: Process,
  ) {}

  /** A write is stored even if the sidecar dies meanwhile, but not if the sidecar cancels it. */
  request<T>(
    serve: () => T,
    { isWrite = false, signal }: { isWrite?: boolean; signal?: AbortSignal } = {},
  ): Promise<T> {
    const { clock, network, settings } = this.world;
    return new Promise((resolve, reject) => {
      const reply = (settle: () => void) => this.process.deliverAfter(network.answerMs(), settle);
      clock.after(network.outbound(isWrite, settings.quietMs).delayMs, () => {
        try {
          if (network.isDown || clock.now() < this.pod.cutOffUntil) throw new Error('REQUEST: connection refused');
          if (signal?.aborted) throw new Error('REQUEST: cancelled');
          const body = serve();
          reply(() => resolve(body));
        } catch (error) {
          reply(() => reject(error));
        }
      });
    });
  }

  page(resource: string, terms: readonly string[], limit: number, token: string, signal: AbortSignal): Promise<Page> {
    const { world, snapshots } = this;
    const serve = () => {
      const { items, resourceVersion } = snapshots.get(token) ?? {
        items: world.objects(resource).filter((object) => passes(terms, object)),
        resourceVersion: `${world.store.version}`,
      };
      const next = items.length > limit ? `token-${snapshots.size}` : '';
      if (next) snapshots.set(next, { items: items.slice(limit), resourceVersion });
      return { items: items.slice(0, limit), resourceVersion, continue: next };
    };
    return this.request(serve, { signal });
  }

  /** Without a version, it is a streaming list. */
  async watch(
    resource: string,
    terms: readonly string[],
    from: string | undefined,
    signal: AbortSignal,
  ): Promise<AsyncIterable<Event[]>> {
    const { world, process, watches } = this;
    const { store, network, clock, random } = world;
    await this.request(() => undefined, { signal });
    const stream = new EventStream(process, () => network.latencyMs());
    const arrived: (Event | 'end')[] = [];
    const changes = new Notifier();
    const deliver = (event: Event | 'end') =>
      stream.deliver(() => {
        arrived.push(event);
        changes.notify();
      });
    const onChange = ({ resource: changed, current, previous, version }: Change) => {
      const object = current ?? previous;
      if (changed !== resource || !object.metadata.generateName || !passes(terms, object)) return;
      const type = !current ? 'DELETED' : previous ? 'MODIFIED' : 'ADDED';
      deliver({ type, namespace: object.metadata.namespace, resourceVersion: `${version}`, object });
    };
    const finish = (...last: Event[]) => {
      if (!store.listeners.delete(onChange)) return;
      watches.delete(open);
      for (const event of [...last, 'end' as const]) deliver(event);
    };
    const open: UpstreamWatch = { stream, end: (how) => (how === 'expired' ? finish(EXPIRED) : finish()) };

    const initial = () => world.objects(resource).filter((object) => passes(terms, object));
    if (from !== undefined) store.history.slice(Number(from)).forEach(onChange);
    else for (const event of [...initial().map(added), bookmark(`${store.version}`)]) deliver(event);
    store.listeners.add(onChange);
    watches.add(open);
    clock.after(random.between(...WATCH_MS), () =>
      finish(...(world.settings.wantsBookmarks ? [bookmark(`${store.version}`)] : [])),
    );

    return (async function* () {
      try {
        while (!signal.aborted && arrived[0] !== 'end') {
          const count = arrived.includes('end') ? arrived.indexOf('end') : arrived.length;
          if (count > 0) yield arrived.splice(0, count) as Event[];
          else await changes.next(signal);
        }
      } finally {
        finish();
      }
    })();
  }
}
