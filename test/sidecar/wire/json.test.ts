import { MAX_OBJECT_BYTES, WireError } from '../../../src/sidecar/wire/codec';
import { json as codec } from '../../../src/sidecar/wire/json/codec';
import { MAX_DEPTH, Scanner } from '../../../src/sidecar/wire/json/scanner';
import { Random } from '../../support/random';
import { checkFilter, filtered, readAll } from './properties';
import { json } from './reference';
import { anyValue, mutate, stringify } from './samples';

const METADATA = '"metadata":{"namespace":"team-a","resourceVersion":"7"}';
const ITEM = `{${METADATA}}`;
const HEAD = '"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"9"}';
const TABLE = '"kind":"Table","apiVersion":"meta.k8s.io/v1"';

const chunks = (text: string) => [Buffer.from(text)];
const added = (object: string) => `{"type":"ADDED","object":${object}}\n`;
const watch = (text: string) => readAll(codec.readWatch(), chunks(text)).outputs;
const parsed = (bytes: Buffer) => JSON.parse(bytes.toString());

function succeeds(action: () => unknown): boolean {
  try {
    return action() !== false;
  } catch {
    return false;
  }
}

describe('the scanner', () => {
  const agrees = (value: Buffer) => {
    const bytes = Buffer.concat([Buffer.from('['), value, Buffer.from(']')]);
    const valid = succeeds(() => JSON.parse(bytes.toString()));
    if (succeeds(() => new Scanner().scan(bytes, 0) === bytes.length) !== valid) throw new Error(`Differs on ${bytes}`);
    return valid;
  };

  test('accepts what JSON.parse does, of corrupted values', () => {
    const random = new Random(1);
    const values = Array.from({ length: 5000 }, () => mutate(random, Buffer.from(stringify(random, anyValue(random)))));
    expect(new Set(values.map(agrees))).toEqual(new Set([true, false]));
  });

  test('accepts what JSON.parse does, of every short number', () => {
    const extend = (starts: string[]) => starts.flatMap((start) => ['', ...'-+01.eE'].map((last) => start + last));
    const numbers = [...new Set(extend(extend(extend(extend(extend([''])))))), '-1.5e+10'];
    expect(new Set(numbers.map((number) => agrees(Buffer.from(number))))).toEqual(new Set([true, false]));
  });
});

describe('a watch', () => {
  test('yields an event before its newline arrives, and ends it with one', () => {
    const [event] = codec.readWatch().push(Buffer.from(added(ITEM).trimEnd()));
    expect(event.bytes.toString()).toBe(added(ITEM));
  });

  test('finds the namespace after more fields than the scanner keeps offsets for', () => {
    const fields = Array.from({ length: 3000 }, (_, index) => `"f${index}":{"namespace":["}"]},`).join('');
    expect(watch(added(`{${fields}${METADATA}}`))).toMatchObject([{ namespace: 'team-a' }]);
  });

  test('takes nesting as deep as Go does, and no deeper', () => {
    const nested = (depth: number) => added(`{"spec":${'['.repeat(depth - 2)}${']'.repeat(depth - 2)},${METADATA}}`);
    expect(watch(nested(MAX_DEPTH))).toHaveLength(1);
    expect(() => watch(nested(MAX_DEPTH + 1))).toThrow(/nested more than 10000/);
  });

  test.each([
    ['a repeated namespace', added('{"metadata":{"namespace":"a","namespace":"b","resourceVersion":"1"}}'), /repeats/],
    ['metadata repeated under an escape', added(`{${METADATA},"\\u006detadata":{}}`), /repeats/],
    ['a repeated object', added(`${ITEM},"object":${ITEM}`), /repeats/],
    ['a namespace that is not a string', added('{"metadata":{"namespace":1}}'), /wrong type/],
    ['an object without a name', added('{"metadata":{"resourceVersion":"1"}}'), /no metadata/],
    ['an object without a version', added('{"metadata":{"namespace":"a"}}'), /no resourceVersion/],
    ['an unknown type', added(ITEM).replace('ADDED', 'SYNC'), /unknown type/],
    ['an error without an object', '{"type":"ERROR"}', /no object/],
    ['a Table of two rows', added(`{${TABLE},"rows":[{"object":${ITEM}},{"object":${ITEM}}]}`), /one row/],
    ['a row without its object', added(`{${TABLE},${METADATA},"rows":[{"object":null}]}`), /no metadata/],
    ['what is not an object', 'null\n', /malformed/],
    ['half an event', added(ITEM).slice(0, -3), /truncated/],
  ])('refuses %s', (_, text, message) => {
    expect(() => watch(text)).toThrow(message);
  });

  test('yields the events before a fault, and nothing after it', () => {
    const reader = codec.readWatch();
    const events = reader.push(Buffer.from(`${added(ITEM)}{]`))[Symbol.iterator]();
    expect(events.next().value).toMatchObject({ namespace: 'team-a' });
    expect(() => events.next()).toThrow(WireError);
    expect(() => reader.push(Buffer.from(added(ITEM)))).toThrow(WireError);
    expect(() => reader.end()).toThrow(WireError);
  });
});

describe('a list', () => {
  test.each([
    ['a Status', '{"kind":"Status","apiVersion":"v1","metadata":{},"code":500}'],
    ['a single object', `{"kind":"Pod","apiVersion":"v1",${METADATA}}`],
    ['repeated items', `{${HEAD},"items":[],"items":[${ITEM}]}`],
    ['both items and rows', `{${HEAD},"items":[],"rows":[]}`],
    ['rows outside a Table', `{${HEAD},"rows":[]}`],
    ['an item without a namespace', `{${HEAD},"items":[{"metadata":{"resourceVersion":"1"}}]}`],
    ['a second list', `{${HEAD},"items":[]}{${HEAD},"items":[]}`],
  ])('is not %s', (_, text) => {
    expect(() => filtered(codec, chunks(text))).toThrow(WireError);
  });

  test('is refused wherever it is truncated', () => {
    const list = Buffer.from(`{${HEAD},"items":[${ITEM},${ITEM}],"n":10}`);
    const lengths = Array.from({ length: list.length + 1 }, (_, length) => length);
    expect(lengths.filter((length) => checkFilter(codec, json, [list.subarray(0, length)]))).toEqual([list.length]);
  });

  test('sends a kept item as soon as it ends, in a buffer of its own', () => {
    const chunk = Buffer.from(`{${HEAD},"items":[${ITEM}`);
    const outputs = [...codec.filterList(() => true).push(chunk)];
    chunk.fill(0);
    expect(outputs.join('')).toBe(`{${HEAD},"items":[${ITEM}`);
  });
});

test.each([
  ['an event', () => codec.readWatch(), '{"type":"ADDED","object":{"data":"'],
  ['an item', () => codec.filterList(() => true), `{${HEAD},"items":[{"data":"`],
  ['a field of a list', () => codec.filterList(() => true), '{"kind":"'],
])('%s is refused as soon as it passes the limit', (_, open, start) => {
  const reader = open();
  const mebibyte = Buffer.alloc(2 ** 20, 'x');
  const push = (chunk: Buffer) => [...reader.push(chunk)];
  push(Buffer.from(start));
  for (let size = mebibyte.length; size < MAX_OBJECT_BYTES; size += mebibyte.length) push(mebibyte);
  expect(() => push(mebibyte)).toThrow(/larger than/);
});

test('an error event carries a Status', () => {
  const [event] = watch(codec.error({ status: 'Failure', code: 410, message: 'a\nb' }).toString());
  expect(parsed(event.bytes)).toEqual({
    type: 'ERROR',
    object: { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', code: 410, message: 'a\nb' },
  });
});
