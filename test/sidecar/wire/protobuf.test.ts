import { MAX_OBJECT_BYTES, WireError } from '../../../src/sidecar/wire/codec';
import { protobufCodec } from '../../../src/sidecar/wire/protobuf/codec';
import { MAX_HELD_BYTES } from '../../../src/sidecar/wire/protobuf/filter';
import { checkFilter, filtered, readAll } from './properties';
import { decode, encode, frame, protobuf, unwrap, wrap } from './reference';
import { OURS, THEIRS } from './samples';

const codec = protobufCodec();
const POD = { apiVersion: 'v1', kind: 'Pod' };
const POD_LIST = { ...POD, kind: 'PodList' };
const metadata = { resourceVersion: Buffer.from('9') };

const pod = (namespace: string, size = 0) =>
  encode('FullItem', { metadata: { namespace, resourceVersion: '7' }, spec: Buffer.alloc(size, 1) });
const listOf = (...items: Buffer[]) => wrap(POD_LIST, encode('List', { metadata, items }));
const concat = (...parts: (Buffer | number[])[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const added = (object: Buffer) => frame('ADDED', wrap(POD, object));

describe('a filtered list', () => {
  test('has its exact length while what is kept is small, however much is dropped', () => {
    const list = listOf(pod(THEIRS, MAX_HELD_BYTES), pod(OURS), pod(THEIRS, MAX_HELD_BYTES));
    expect(filtered(codec, [list]).equals(listOf(pod(OURS)))).toBe(true);
  });

  test('is sent on once it is large, and padded in small pieces', () => {
    const [ours, theirs] = [pod(OURS, 2 ** 20), pod(THEIRS, 2 ** 20)];
    const list = listOf(...Array.from({ length: 10 }, () => [ours, theirs]).flat());
    const reader = codec.filterList(({ namespace }) => namespace === OURS);
    const early = [...reader.push(list.subarray(0, 17 * 2 ** 20))];
    expect(Buffer.concat(early).length).toBeGreaterThan(MAX_HELD_BYTES);

    const { outputs, result } = readAll(reader, [list.subarray(17 * 2 ** 20)]);
    const rest = [...result.rest];
    expect(Math.max(...rest.map(({ length }) => length))).toBe(64 * 1024);
    const { items } = decode('List', unwrap(Buffer.concat([...early, ...outputs, ...rest])).raw);
    expect(items.map((item: Buffer) => ours.equals(item))).toEqual(Array(10).fill(true));
  });

  test('is padded for any difference, across the widths of a length', () => {
    const sizes = [0, 16_300].flatMap((from) => Array.from({ length: 140 }, (_, index) => from + index));
    const lists = [listOf(pod(OURS)), ...sizes.map((size) => listOf(pod(OURS), pod(THEIRS, size)))];
    const counted = encode('List', { metadata: { ...metadata, remainingItemCount: 1 } });
    lists.push(wrap(POD_LIST, concat(encode('List', { items: [pod(OURS)] }), counted)));
    expect(lists.filter((list) => !checkFilter(protobufCodec(0), protobuf, [list]))).toEqual([]);
  });

  test('is refused wherever it is truncated before its last item ends', () => {
    const list = listOf(pod(OURS), pod(THEIRS), pod(OURS));
    const lengths = Array.from({ length: list.length + 1 }, (_, length) => length);
    const accepted = lengths.filter((length) => checkFilter(protobufCodec(0), protobuf, [list.subarray(0, length)]));
    // The envelope ends with two empty fields, which are optional.
    expect(accepted).toEqual([list.length - 4, list.length - 2, list.length]);
  });

  test.each([
    ['a Status', wrap({ ...POD, kind: 'Status' }, encode('Status', { code: 500 })), /not a list/],
    ['a single object', wrap(POD, pod(THEIRS)), /not a list/],
    ['JSON', Buffer.from('{"kind":"PodList"}'), /not Kubernetes protobuf/],
    ['a second list in the envelope', concat(listOf(), encode('Envelope', { raw: unwrap(listOf()).raw })), /repeats/],
    ['compressed', concat(listOf(), encode('Envelope', { encoding: Buffer.from('gzip') })), /another encoding/],
    ['of objects without names', listOf(pod('')), /no metadata/],
  ])('is not %s', (_, bytes, message) => {
    expect(() => filtered(codec, [bytes])).toThrow(message);
  });
});

describe('a watch', () => {
  const theirMetadata = encode('FullMeta', { namespace: THEIRS });
  const twice = concat(encode('FullMeta', { namespace: OURS, resourceVersion: '7' }), theirMetadata);

  test.each([
    ['repeated metadata, which Go merges', concat(pod(OURS), pod(THEIRS))],
    ['a repeated namespace', concat([0x0a, twice.length], twice)],
    [
      'a tag that Go cuts down to that of metadata',
      concat(pod(OURS), [0x8a, 0x80, 0x80, 0x80, 0x80, 1, 8], theirMetadata),
    ],
    ['metadata of another wire type', concat([0x08, 1], pod(OURS))],
    ['a group', concat(pod(OURS), [0x7b, 0x7c])],
    ['a field that is longer than its message', concat(pod(OURS), [0x7a, 1])],
  ])('refuses %s', (_, object) => {
    expect(() => readAll(codec.readWatch(), [added(object)])).toThrow(WireError);
  });
});

test('an object past the limit is refused by its length, before it arrives', () => {
  const large = pod(OURS, MAX_OBJECT_BYTES);
  expect(() => [...codec.readWatch().push(added(large).subarray(0, 4))]).toThrow(/larger than/);
  expect(() => [...codec.filterList(() => false).push(listOf(large).subarray(0, 35))]).toThrow(/larger than/);
});

test('an error event carries a Status', () => {
  const status = { status: 'Failure', message: 'größer'.repeat(40), reason: 'Expired', code: 410 };
  const event = protobuf.event(codec.error(status));
  expect(event).toMatchObject({ type: 'ERROR', objectType: { apiVersion: 'v1', kind: 'Status' } });
  expect(decode('Status', event.content)).toEqual(status);
});
