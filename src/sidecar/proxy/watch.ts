/** A filtered watch: the API server's events in their order, less those of other shards' objects. */
import type { IncomingMessage } from 'node:http';
import { resourceId } from '../../api/ring/schema';
import { warnOnError } from '../context';
import { isSet } from '../request';
import type { Relists } from '../view/relists';
import { codecFor } from '../wire';
import type { Codec, WireEvent } from '../wire/codec';
import { type WatchExchange, codecOf, countObjects } from './exchange';
import { sendFiltered } from './filtered-request';
import { rewrittenHeaders } from './headers';
import { Narrowing } from './narrowing';
import { expired, statusOf } from './status';
import { unpackedBody } from './upstream';

export async function serveWatch(exchange: WatchExchange, relists: Relists): Promise<void> {
  const { request, reply, sidecar, view } = exchange;
  const since = relists.signal;
  const version = request.query.get('resourceVersion') ?? '';
  const resource = resourceId(request);
  const isMain = view.isMain(resource);
  // A watch without a version begins with the objects that exist, which may not be new to the controller.
  const showsNews = isSet(request.query, 'sendInitialEvents') || (version !== '' && version !== '0');
  let isListing = isSet(request.query, 'sendInitialEvents') && isSet(request.query, 'allowWatchBookmarks');
  if (!isListing && !relists.mayResumeFrom(version)) {
    endWith(exchange, codecFor('application/json'), expired());
    return;
  }
  const narrowing = new Narrowing(exchange);
  let response = await sendFiltered(exchange, reply.closed);
  if (response.statusCode !== 200) return reply.relay(response);

  const codec = codecOf(response);
  reply.startNow(200, { ...rewrittenHeaders(response), 'content-type': codec.watchContentType });
  const stop = () => response.destroy();
  since.addEventListener('abort', stop);
  /** Resolves with the response to go on with, if there is one. */
  const relay = async (): Promise<IncomingMessage | undefined> => {
    // A namespace may have joined while the request was on its way.
    if (since.aborted) stop();
    for await (const events of eventsOf(unpackedBody(response), codec)) {
      if (!(await decide(exchange, events)) || since.aborted) break;
      const shown = events.filter((event) => isShown(exchange, event));
      const written = reply.writeEvents(shown.map(({ bytes }) => bytes));
      countObjects(exchange, 'hidden', events.length - shown.length);
      countObjects(exchange, 'shown', shown.filter(hasObject).length);
      for (const event of shown) {
        const { type, namespace, resourceVersion } = event;
        // A streaming list ends with a bookmark. What it shows before that is no work, and no client resumes from there.
        if (type === 'BOOKMARK') isListing = false;
        if (isListing || type === 'ERROR') continue;
        relists.onSent(resourceVersion, since);
        const key = hasObject(event) ? view.keyOf(resource, event) : undefined;
        if (key !== undefined) sidecar.onEvent(namespace, key, isMain && showsNews && type !== 'DELETED');
      }
      await written;
      const narrower = await narrowing.after(events, events.length - shown.length);
      if (narrower) return narrower;
    }
    return undefined;
  };
  try {
    for (let next; (next = await relay()); response = next) stop();
  } catch (error) {
    if (!since.aborted) {
      endWith(exchange, codec, error);
      throw error;
    }
  } finally {
    since.removeEventListener('abort', stop);
  }
  if (since.aborted) endWith(exchange, codec, expired());
  else reply.end();
}

/** Resolves with false if an object could not be decided. The watch then ends, and the client resumes it. */
async function decide({ context, view, request }: WatchExchange, events: readonly WireEvent[]): Promise<boolean> {
  if (!view.mayHaveToRead) return true;
  const resource = resourceId(request);
  const undecided = events.filter((event) => hasObject(event) && view.isUndecided(resource, event));
  try {
    if (undecided.length > 0) await view.decide(resource, undecided, 'Read');
    return true;
  } catch (error) {
    warnOnError(context, 'cannot read what decides the shard of an object')(error);
    return false;
  }
}

const hasObject = ({ type }: WireEvent): boolean => type !== 'BOOKMARK' && type !== 'ERROR';

const isShown = ({ view, request }: WatchExchange, event: WireEvent): boolean =>
  !hasObject(event) || view.shows(resourceId(request), event, event.type === 'DELETED' ? 'Deleted' : 'Changed');

/** As an event, because kube-rs lists again only for that, and not for a status code. */
function endWith({ reply }: WatchExchange, codec: Codec | undefined, error: unknown): void {
  reply.startNow(200, { 'content-type': codec?.watchContentType });
  reply.end(codec?.error(statusOf(error)));
}

async function* eventsOf(body: AsyncIterable<Buffer>, codec: Codec): AsyncGenerator<WireEvent[]> {
  const reader = codec.readWatch();
  try {
    for await (const chunk of body) {
      const events: WireEvent[] = [];
      try {
        for (const event of reader.push(chunk)) events.push(event);
      } finally {
        // Those before a malformed one are good.
        yield events;
      }
    }
  } catch (error) {
    // The client resumes after its last whole event, as it would without a sidecar. Some exit on an ERROR event.
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === 'ECONNRESET' || syscall !== undefined) return;
    throw error;
  }
  reader.end();
}
