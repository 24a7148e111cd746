import type { Codec, WireEvent } from '../codec';
import { type Input, joined, type Parser, readerOf } from '../input';
import { NO_METADATA, checkSize, eventOf } from '../objects';
import { ListFilter, MAX_HELD_BYTES } from './filter';
import { parseList } from './list';
import { errorEvent, FRAME_HEADER_BYTES, openEnvelope, PROTOBUF, readEvent, readObjectMeta } from './messages';

/** `maxHeldBytes` is how much of a filtered list may wait for its exact length. */
export function protobufCodec(maxHeldBytes = MAX_HELD_BYTES): Codec {
  return {
    watchContentType: `${PROTOBUF};stream=watch`,
    readWatch: () => readerOf(parseWatch),
    filterList: (keep) =>
      joined(readerOf((input) => parseList(input, (opening) => new ListFilter(opening, keep, maxHeldBytes)))),
    readIdentity: (body) => readObjectMeta(openEnvelope(body).object).identity(),
    error: errorEvent,
  };
}

function* parseWatch(input: Input): Parser<WireEvent, void> {
  while (yield* input.hasMore()) {
    const frame = yield* takeFrame(input);
    const { type, object } = readEvent(frame);
    // A Status has other metadata than an object.
    yield eventOf(type, type === 'ERROR' ? NO_METADATA : readObjectMeta(object), frame);
  }
}

function* takeFrame(input: Input): Parser<never, Buffer> {
  const inChunk = input.chunk.length - input.at >= FRAME_HEADER_BYTES;
  const header = inChunk ? undefined : yield* input.take(FRAME_HEADER_BYTES);
  const length = header ? header.readUInt32BE() : input.chunk.readUInt32BE(input.at);
  checkSize(length);
  return yield* input.take(header ? length : FRAME_HEADER_BYTES + length, header);
}
