import type { Codec, ListMeta, SeenObject, WireEvent } from '../codec';
import { type Input, joined, type Parser, readerOf } from '../input';
import { eventOf, named } from '../objects';
import { Cursor } from './cursor';
import { NEWLINE, OPEN_OBJECT } from './grammar';
import { JsonList, parseList } from './list';
import { readEvent, readObject } from './object';
import { Scanner, malformed } from './scanner';
import { peek, takeValue } from './stream';

const LINE_END = Buffer.from('\n');
const SEPARATOR = Buffer.from(',');

export const json: Codec = {
  watchContentType: 'application/json',
  readWatch: () => readerOf(parseWatch),
  filterList: (keep) => joined(readerOf((input) => filterList(input, keep))),
  readIdentity(body) {
    if (new Scanner().scan(body, 0) === undefined) throw malformed();
    return readObject(new Cursor(body)).metadata.identity();
  },
  error(status) {
    const object = Object.assign({ metadata: {} }, status, { kind: 'Status', apiVersion: 'v1' });
    return Buffer.from(`${JSON.stringify({ type: 'ERROR', object })}\n`);
  },
};

function* parseWatch(input: Input): Parser<WireEvent, void> {
  while ((yield* peek(input)) !== undefined) {
    if (input.chunk[input.at] !== OPEN_OBJECT) throw malformed();
    const { value, bytes } = yield* takeValue(input, readEvent);
    // An event does not wait for its newline, which may be in the next chunk.
    const start = input.at - bytes.length;
    const inChunk = start >= 0 && input.chunk[input.at] === NEWLINE;
    const line = inChunk ? input.chunk.subarray(start, ++input.at) : Buffer.concat([bytes, LINE_END]);
    yield eventOf(value.type, value.object, line);
  }
}

function* filterList(
  input: Input,
  keep: (object: SeenObject) => boolean,
): Parser<Buffer, { meta: ListMeta; rest: Buffer[] }> {
  const list = new JsonList();
  /** How many fields went out before the items. Undefined until an item is kept. */
  let fieldsSent: number | undefined;
  const opening = () => {
    fieldsSent = list.fields.size;
    const fields = [...list.fields].flatMap((field) => [...encodeField(...field), SEPARATOR]);
    return Buffer.concat([Buffer.from('{'), ...fields, Buffer.from(`"${list.itemsKey}":[`)]);
  };

  const meta = yield* parseList(input, list, ({ value, bytes }) =>
    keep(named(value.metadata)) ? [fieldsSent === undefined ? opening() : SEPARATOR, bytes] : [],
  );
  const start = fieldsSent === undefined ? [opening()] : [];
  const fields = [...list.fields].slice(fieldsSent).flatMap((field) => [SEPARATOR, ...encodeField(...field)]);
  return { meta, rest: [Buffer.concat([...start, Buffer.from(']'), ...fields, Buffer.from('}\n')])] };
}

function encodeField(key: string, value: Buffer): Buffer[] {
  const name = Buffer.from(`${JSON.stringify(key)}:`);
  if (key !== 'metadata') return [name, value];
  const members = new Cursor(value).membersWithout('remainingItemCount').flatMap((member) => [SEPARATOR, member]);
  return [name, Buffer.from('{'), ...members.slice(1), Buffer.from('}')];
}
