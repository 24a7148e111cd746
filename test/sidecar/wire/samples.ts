/** Valid responses in every shape that the API server sends, with content that is meant to mislead. */
import type { Random } from '../../support/random';
import { encode, frame, listMessageOf, wrap } from './reference';

/** One byte apart, so that corruption can turn one into the other. */
export const [OURS, THEIRS] = ['team-a', 'team-b'];

const KEYS = ['namespace', 'metadata', 'Metadata', 'resourceVersion', 'items', 'rows', 'object', 'kind', 'x"y', ''];
const TEXTS = [OURS, THEIRS, `"namespace":"${OURS}"`, '\\', '\\"', '}],{[', 'a\nb', 'größe 💡', '', 'x'.repeat(130)];
const SCALARS = [...TEXTS, 0, -1.5, 1e21, 12e-9, true, false, null];
const EVENT_TYPES = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR'];

const several = <T>(random: Random, most: number, make: () => T) =>
  Array.from({ length: random.between(0, most) }, make);

export function anyValue(random: Random, depth = 3): unknown {
  if (depth === 0 || random.chance(0.3)) return random.pick(SCALARS);
  if (random.chance(0.3)) return several(random, 3, () => anyValue(random, depth - 1));
  return Object.fromEntries(several(random, 3, () => [random.pick(KEYS), anyValue(random, depth - 1)]));
}

function shuffled(random: Random, object: object): object {
  const entries = Object.entries(object).map((entry) => ({ entry, rank: random.next() }));
  return Object.fromEntries(entries.sort((a, b) => a.rank - b.rank).map(({ entry }) => entry));
}

const ownerOf = (random: Random) =>
  shuffled(random, {
    ...Object.fromEntries(['apiVersion', 'kind', 'name', 'uid'].map((key) => [key, random.pick(TEXTS)])),
    controller: random.pick([true, false, undefined]),
  });

const metadataOf = (random: Random) => ({
  name: random.pick(TEXTS),
  uid: random.pick(TEXTS),
  ownerReferences: random.chance(0.5) ? several(random, 2, () => ownerOf(random)) : undefined,
  labels: { namespace: random.pick([OURS, THEIRS]) },
  namespace: random.pick([OURS, THEIRS]),
  resourceVersion: random.pick(['7', '1234567890123456789']),
});

function listMetadataOf(random: Random): Record<string, string | number> {
  return { resourceVersion: '42', ...(random.chance(0.5) && { continue: 'next', remainingItemCount: 300 }) };
}

function objectOf(random: Random, type?: object): object {
  const metadata = shuffled(random, { ...metadataOf(random), managedFields: anyValue(random) });
  const decoy = { metadata: metadataOf(random) };
  const rows = random.pick([undefined, [{ object: decoy }], 5]);
  return shuffled(random, { ...type, metadata, Metadata: decoy.metadata, spec: anyValue(random), status: decoy, rows });
}

const DEPLOYMENT = { kind: 'Deployment', apiVersion: 'apps/v1' };
const PARTIAL = { kind: 'PartialObjectMetadata', apiVersion: 'meta.k8s.io/v1' };
const OLD_PARTIAL = { ...PARTIAL, apiVersion: 'meta.k8s.io/v1beta1' };
const CUSTOM = { kind: 'Table', apiVersion: 'databases.example.com/v1' };
const STATUS = { kind: 'Status', apiVersion: 'v1' };

const listTypeOf = (type: typeof DEPLOYMENT) => ({ ...type, kind: `${type.kind}List` });

function tableOf(random: Random, metadata: object, count: number): object {
  const row = () => ({ cells: [anyValue(random)], object: objectOf(random, PARTIAL) });
  const rows = Array.from({ length: count }, row);
  return { ...PARTIAL, kind: 'Table', metadata, columnDefinitions: [{ name: 'Name' }], rows };
}

/** Sometimes indented, and sometimes with escapes in the keys and values that matter. */
export function stringify(random: Random, value: unknown): string {
  const text = JSON.stringify(value, undefined, random.pick([0, 0, 2, '\t', '\r']));
  if (random.chance(0.7)) return text;
  return text.replace(/(?<=[^\\]")[a-z]/g, (letter) =>
    random.chance(0.5) ? letter : `\\u00${letter.charCodeAt(0).toString(16)}`,
  );
}

export interface Samples {
  list(random: Random): Buffer;
  events(random: Random): Buffer[];
}

export const jsonSamples: Samples = {
  list(random) {
    const metadata = shuffled(random, listMetadataOf(random));
    const items = (type?: object) => (random.chance(0.1) ? null : several(random, 5, () => objectOf(random, type)));
    const list = random.pick([
      () => ({ ...listTypeOf(DEPLOYMENT), metadata, items: items() }),
      () => ({ ...listTypeOf(PARTIAL), metadata, items: items(PARTIAL) }),
      () => ({ apiVersion: CUSTOM.apiVersion, items: items(CUSTOM), kind: 'TableList', metadata }),
      () => shuffled(random, { ...CUSTOM, kind: 'Tables', items: items(CUSTOM), metadata, more: anyValue(random) }),
      () => tableOf(random, metadata, random.between(0, 4)),
    ])();
    return Buffer.from(stringify(random, list) + random.pick(['\n', '']));
  },
  events: (random) =>
    several(random, 4, () => {
      const type = random.pick(EVENT_TYPES);
      let object = objectOf(random, random.pick([DEPLOYMENT, PARTIAL, CUSTOM]));
      if (random.chance(0.25)) object = tableOf(random, { resourceVersion: '7' }, 1);
      if (type === 'ERROR') object = { ...STATUS, metadata: {}, status: 'Failure', code: 410 };
      return Buffer.from(`${stringify(random, shuffled(random, { type, object }))}\n`);
    }),
};

function protobufObject(random: Random): Buffer {
  const spec = encode('FullItem', { metadata: metadataOf(random) });
  const parts = [{ metadata: metadataOf(random) }, { spec }, { status: metadataOf(random) }];
  return Buffer.concat((random.chance(0.8) ? parts : parts.reverse()).map((part) => encode('FullItem', part)));
}

export const protobufSamples: Samples = {
  list(random) {
    const type = listTypeOf(random.pick([DEPLOYMENT, PARTIAL, OLD_PARTIAL]));
    const fields = Object.entries(listMetadataOf(random));
    const metadata = Object.fromEntries(
      fields.map(([key, value]) => [key, typeof value === 'string' ? Buffer.from(value) : value]),
    );
    return wrap(
      type,
      encode(listMessageOf(type), { metadata, items: several(random, 6, () => protobufObject(random)) }),
    );
  },
  events: (random) =>
    several(random, 4, () => {
      const type = random.pick(EVENT_TYPES);
      if (type === 'ERROR') return frame(type, wrap(STATUS, encode('Status', { status: 'Failure', code: 410 })));
      return frame(type, wrap(random.pick([DEPLOYMENT, PARTIAL]), protobufObject(random)));
    }),
};

const TOKENS = [
  ...['"', '\\', '{', '}', '[', ']', ',', ':', '\n', ' ', 'null', '0', '-', 'e', '\\u00', '"items":[],'],
  ...[`"namespace":"${THEIRS}",`, `"metadata":{"namespace":"${THEIRS}"},`, '"metadata":null,', '"kind":"",'],
  ...['\x00', '\x0a\x00', '\x12\x00', '\x80', '\xff\xff\xff\xff\x0f', `\x1a\x06${THEIRS}`, '\x7b', '\x7d1234'],
].map((token) => Buffer.from(token, 'latin1'));

/** One fault. Many keep the length, since protobuf seldom survives a change of it. */
export function mutate(random: Random, bytes: Buffer): Buffer {
  const at = random.between(0, bytes.length);
  const from = random.between(0, bytes.length);
  const splice = (drop: number, put: Buffer) => Buffer.concat([bytes.subarray(0, at), put, bytes.subarray(at + drop)]);
  const piece = random.chance(0.7) ? random.pick(TOKENS) : bytes.subarray(from, from + random.between(1, 200));
  const afterBrace = bytes.indexOf('{', at) + 1;
  return random.pick([
    () => bytes.subarray(0, at),
    () => splice(1, Buffer.of(bytes[at] ^ (1 << random.between(0, 7)))),
    () => splice(1, Buffer.of(bytes[at] + random.pick([-1, 1]))),
    () => splice(piece.length, piece),
    () => splice(0, piece),
    () => splice(random.between(1, random.pick([2, 100])), Buffer.alloc(0)),
    () => Buffer.concat([bytes.subarray(0, afterBrace), piece, bytes.subarray(afterBrace)]),
  ])();
}

export function cut(random: Random, bytes: Buffer): Buffer[] {
  const longest = random.pick([1, 8, 100, 2000]);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1)!.length) {
    chunks.push(bytes.subarray(at, at + random.between(0, longest)));
  }
  return chunks;
}
