/** Reads a protobuf list an item at a time. */
import { type ListMeta, WireError } from '../codec';
import { type Input, MORE, type Parser } from '../input';
import { checkSize, type TypeMeta } from '../objects';
import { DELIMITED, Fields, malformed, MAX_VARINT_BYTES, messageField, repeatedField, VARINT } from './fields';
import type { ListFilter } from './filter';
import { checkContent, checkMagic, ENVELOPE, LIST_META, MAGIC, readObjectMeta, readTypeMeta } from './messages';

/** 32 GiB less a byte: what a length of five bytes can say. */
const MAX_LIST_BYTES = 2 ** 35 - 1;

/** `filterFor` gets the envelope up to the list. */
export function* parseList(
  input: Input,
  filterFor: (opening: Buffer) => ListFilter,
): Parser<Buffer, { meta: ListMeta; rest: Iterable<Buffer> }> {
  checkMagic(yield* input.take(MAGIC.length));
  const typeMeta = yield* takeField(input);
  if (typeMeta.number !== ENVELOPE.typeMeta) throw malformed();
  const type = readTypeMeta(typeMeta.message());
  if (!type.apiVersion || !type.kind.endsWith('List')) throw notAList();

  const raw = yield* takeHeader(input);
  const length = raw.end - raw.valueStart;
  if (raw.number !== ENVELOPE.raw || raw.wireType !== DELIMITED || length > MAX_LIST_BYTES) throw malformed();
  const filter = filterFor(Buffer.concat([MAGIC, typeMeta.whole()]));
  const meta = yield* parseFields(input, input.position + length, type, filter);
  return { meta, rest: filter.rest(yield* takeClosing(input)) };
}

const notAList = () => new WireError('The response is not a list.');

function* parseFields(input: Input, end: number, type: TypeMeta, filter: ListFilter): Parser<Buffer, ListMeta> {
  // The old PartialObjectMetadataList is the one list that numbers them the other way round.
  const [metadata, items] = type.apiVersion === 'meta.k8s.io/v1beta1' ? [2, 1] : [1, 2];
  let meta: ListMeta | undefined;
  while (input.position < end) {
    const field = yield* takeField(input);
    const left = end - input.position;
    if (left < 0) throw malformed();
    if (field.number === items) yield* filter.item(field, readObjectMeta(field.message()), left);
    else if (field.number !== metadata) yield* filter.other(field.whole(), left);
    else {
      if (meta) throw repeatedField();
      meta = readListMeta(type, field.message());
      yield* filter.other(withoutCount(field), left);
    }
  }
  if (!meta) throw notAList();
  return meta;
}

function readListMeta(type: TypeMeta, message: Fields): ListMeta {
  const meta = { ...type, resourceVersion: '' };
  message.each([LIST_META.resourceVersion], (field) => (meta.resourceVersion = field.string()));
  return meta;
}

function withoutCount(metadata: Fields): Buffer {
  const kept = [];
  for (const field = metadata.message(); field.next();) {
    if (field.number !== LIST_META.remainingItemCount) kept.push(field.whole());
  }
  return Buffer.concat(messageField(metadata.number, kept));
}

function* takeClosing(input: Input): Parser<never, Buffer> {
  const start = input.position;
  const closing = [];
  while (yield* input.hasMore()) {
    const field = yield* takeField(input);
    if (field.number === ENVELOPE.typeMeta || field.number === ENVELOPE.raw) throw repeatedField();
    checkContent(field);
    checkSize(input.position - start);
    closing.push(Buffer.from(field.whole()));
  }
  return Buffer.concat(closing);
}

function* takeField(input: Input): Parser<never, Fields> {
  // Most fields end in the chunk where they start, and need no copy.
  if (input.chunk.length - input.at >= 2 * MAX_VARINT_BYTES) {
    const field = new Fields(input.chunk, input.at);
    field.nextHeader();
    checkSize(field.end - field.start);
    if (field.end <= input.chunk.length) {
      input.at = field.end;
      return field;
    }
  }
  const { bytes, end } = yield* takeHeader(input);
  checkSize(end);
  const field = new Fields(yield* input.take(end - bytes.length, bytes));
  field.next();
  return field;
}

function* takeHeader(input: Input): Parser<never, Fields> {
  const tag = yield* takeVarint(input);
  const wireType = (tag[0] as number) & 7;
  const second = wireType === DELIMITED || wireType === VARINT ? yield* takeVarint(input) : [];
  const field = new Fields(Buffer.from([...tag, ...second]));
  field.nextHeader();
  return field;
}

function* takeVarint(input: Input): Parser<never, number[]> {
  const bytes = [];
  while (bytes.length < MAX_VARINT_BYTES) {
    while (input.at === input.chunk.length) yield MORE;
    const byte = input.chunk[input.at++] as number;
    bytes.push(byte);
    if (byte < 0x80) return bytes;
  }
  throw malformed();
}
