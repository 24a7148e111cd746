import type { IncomingMessage } from 'node:http';
import { isSet } from '../request';
import type { WireEvent } from '../wire/codec';
import type { WatchExchange } from './exchange';
import { sendFiltered } from './filtered-request';

/** Fewer hidden objects than this cost less than another request. */
const WORTH_HIDDEN = 100;
const PAUSE_MS = 60_000;

/**
 * A watch leaves out only the namespaces that had been seen when it began, which for a streaming list is none. So once it
 * has had to hide enough, it is resumed on the API server with more terms. The client's own watch stays open.
 */
export class Narrowing {
  private readonly startedAt: number;
  private terms: ReadonlySet<string>;
  /** A watch that begins with all objects can be resumed only after a bookmark. */
  private canResume: boolean;
  private hidden = 0;
  private triedAt = -Infinity;

  constructor(private readonly exchange: WatchExchange) {
    const { context, request, view } = exchange;
    const version = request.query.get('resourceVersion') ?? '';
    this.startedAt = context.clock.now();
    this.terms = new Set(view.exclusions.terms());
    this.canResume = version !== '' && version !== '0' && !isSet(request.query, 'sendInitialEvents');
  }

  /** Resolves with a response that goes on after these events, if the present one is to be dropped. */
  async after(events: readonly WireEvent[], hidden: number): Promise<IncomingMessage | undefined> {
    const { context, view, request } = this.exchange;
    if (request.namespace !== undefined) return undefined;
    const [last, now] = [events.at(-1), context.clock.now()];
    this.hidden += hidden;
    this.canResume ||= events.some(({ type }) => type === 'BOOKMARK');
    if (!this.canResume || this.hidden < WORTH_HIDDEN || now - this.triedAt < PAUSE_MS) return undefined;
    if (!last?.resourceVersion || last.type === 'ERROR') return undefined;
    [this.hidden, this.triedAt] = [0, now];
    const terms = view.exclusions.terms();
    if (terms.every((term) => this.terms.has(term))) return undefined;

    // If this fails, the present response is still good.
    const response = await this.resume(last.resourceVersion, now).catch(() => undefined);
    if (response?.statusCode !== 200) return void response?.destroy();
    this.terms = new Set(terms);
    return response;
  }

  private resume(version: string, now: number): Promise<IncomingMessage> {
    const { request, reply } = this.exchange;
    const query = new URLSearchParams(request.query);
    query.set('resourceVersion', version);
    query.delete('resourceVersionMatch');
    query.delete('sendInitialEvents');
    const seconds = Number(query.get('timeoutSeconds'));
    if (seconds > 0) query.set('timeoutSeconds', `${Math.max(1, seconds - Math.floor((now - this.startedAt) / 1000))}`);
    return sendFiltered({ ...this.exchange, request: { ...request, query } }, reply.closed);
  }
}
