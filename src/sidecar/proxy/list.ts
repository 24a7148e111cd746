import { resourceId } from '../../api/ring/schema';
import type { Relists } from '../view/relists';
import type { SeenObject } from '../wire/codec';
import { type Exchange, codecOf, countObjects } from './exchange';
import { sendFiltered } from './filtered-request';
import { rewrittenHeaders } from './headers';
import { unpackedBody } from './upstream';

/** Answers one page of a list, with the objects that are in the view. */
export async function serveList(exchange: Exchange, relists: Relists): Promise<void> {
  const { view, request, reply } = exchange;
  const resource = resourceId(request);
  const since = relists.signal;
  const response = await sendFiltered(exchange, reply.closed);
  if (response.statusCode !== 200) return reply.relay(response);

  const codec = codecOf(response);
  const counts = { shown: 0, hidden: 0 };
  const filter = codec.filterList((object) => {
    const isShown = view.shows(resource, object, 'Listed');
    counts[isShown ? 'shown' : 'hidden']++;
    return isShown;
  });
  // The filter cannot wait for a request. So a second parser goes through each chunk first, and finds the objects that
  // need one.
  const undecided: SeenObject[] = [];
  const scout =
    view.mayHaveToRead &&
    codec.filterList((object) => {
      if (view.isUndecided(resource, object)) undecided.push(object);
      return false;
    });
  const write = async (parts: Iterable<Buffer>) => {
    for (const part of parts) {
      reply.start(200, rewrittenHeaders(response));
      await reply.write(part);
    }
  };
  try {
    for await (const chunk of unpackedBody(response)) {
      if (scout) {
        Array.from(scout.push(chunk));
        await view.decide(resource, undecided.splice(0), 'Cache');
      }
      await write(filter.push(chunk));
    }
    const { meta, rest } = filter.end();
    // All pages have the version of the first, which alone says whether the list began before a namespace joined.
    if (!request.query.get('continue') || since.aborted) relists.onSent(meta.resourceVersion, since);
    await write(rest);
  } finally {
    countObjects(exchange, 'shown', counts.shown);
    countObjects(exchange, 'hidden', counts.hidden);
  }
  reply.end();
}
