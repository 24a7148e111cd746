/** What must hold for any bytes: a reader agrees with a full decoder, or throws `WireError`. */
import assert from 'node:assert';
import { type Codec, type Reader, type SeenObject, WireError, type WireEvent } from '../../../src/sidecar/wire/codec';
import { json as jsonCodec } from '../../../src/sidecar/wire/json/codec';
import { protobufCodec } from '../../../src/sidecar/wire/protobuf/codec';
import { Random } from '../../support/random';
import { json, protobuf, type Reference } from './reference';
import { cut, jsonSamples, mutate, OURS, protobufSamples } from './samples';

export function readAll<Output, Result>(reader: Reader<Output, Result>, chunks: Buffer[]) {
  const outputs = chunks.flatMap((chunk) => [...reader.push(chunk)]);
  return { outputs, result: reader.end() };
}

export function filtered(codec: Codec, chunks: Buffer[], namespace = OURS): Buffer {
  const reader = codec.filterList((candidate) => candidate.namespace === namespace);
  const { outputs, result } = readAll(reader, chunks);
  return Buffer.concat([...outputs, ...result.rest]);
}

/** Without `ended` if it was refused. */
function attempt<Output, Result>(reader: Reader<Output, Result>, chunks: Buffer[]) {
  const outputs: Output[] = [];
  try {
    for (const chunk of chunks) for (const output of reader.push(chunk)) outputs.push(output);
    return { outputs, ended: { result: reader.end() } };
  } catch (error) {
    if (!(error instanceof WireError)) throw error;
    assert(!error.message.includes('team-'), 'The error quotes the response.');
    return { outputs };
  }
}

/** Strict equality would tell Jest's objects from those of Node's own modules. */
const same = (actual: unknown, expected: unknown) => assert.equal(JSON.stringify(actual), JSON.stringify(expected));

/** Returns whether the bytes were accepted. */
type Check = (codec: Codec, reference: Reference, chunks: Buffer[]) => boolean;

/** Undefined if it is refused. */
function identityOf(object: SeenObject): unknown[] | undefined {
  try {
    const { name, uid, controller } = object.identity();
    return [name, uid, controller && [controller.apiVersion, controller.kind, controller.name, controller.uid]];
  } catch (error) {
    if (!(error instanceof WireError)) throw error;
    identitiesRefused++;
    return undefined;
  }
}
let identitiesRefused = 0;

/** Either may refuse a corrupted owner that the other does not read. */
const sameIdentity = (actual: unknown, expected: unknown) => actual && expected && same(actual, expected);

function checkEvent(reference: Reference, event: WireEvent): void {
  const decoded = reference.event(event.bytes);
  same(event.type, decoded.type);
  const hasObject = !['BOOKMARK', 'ERROR'].includes(event.type);
  same(event.namespace, hasObject ? decoded.namespace : '');
  if (hasObject) sameIdentity(identityOf(event), decoded.identity);
  same(event.resourceVersion, event.type === 'ERROR' ? '' : decoded.resourceVersion);
  if (reference === json) same(event.bytes.at(-1), 0x0a);
}

export const checkWatch: Check = (codec, reference, chunks) => {
  const { outputs, ended } = attempt(codec.readWatch(), chunks);
  for (const event of outputs) checkEvent(reference, event);
  const joined = (pieces: Buffer[]) => {
    const text = Buffer.concat(pieces).toString('latin1');
    return reference === json ? text.replace(/[ \t\r\n]/g, '') : text;
  };
  const [sent, received] = [joined(outputs.map(({ bytes }) => bytes)), joined(chunks)];
  assert(ended ? sent === received : received.startsWith(sent), 'The events are not those of the stream.');
  return ended !== undefined;
};

export const checkFilter: Check = (codec, reference, chunks) => {
  const identities: unknown[] = [];
  const reader = codec.filterList((object) => {
    identities.push(identityOf(object));
    return object.namespace === OURS;
  });
  const { outputs, ended } = attempt(reader, chunks);
  if (outputs.length > 0) {
    const sent = Buffer.concat(outputs);
    for (const item of reference.itemsSoFar(sent)) same(item.namespace, OURS);
    assert.throws(() => reference.list(sent), 'A client could take the list for complete before its end is checked.');
  }
  if (!ended) return false;
  const list = reference.list(Buffer.concat(chunks));
  for (const [index, { identity }] of list.items.entries()) sameIdentity(identities[index], identity);
  const items = list.items.filter(({ namespace }) => namespace === OURS);
  const { apiVersion, kind, resourceVersion } = list.meta;
  same(ended.result.meta, { apiVersion, kind, resourceVersion });
  same(reference.list(Buffer.concat([...outputs, ...ended.result.rest])), { ...list, counted: false, items });
  return true;
};

const ENCODINGS = [
  { name: 'JSON', reference: json, samples: jsonSamples, codecOf: () => jsonCodec },
  {
    name: 'protobuf',
    reference: protobuf,
    samples: protobufSamples,
    // A low limit makes a small list take the padded form.
    codecOf: (random: Random) => protobufCodec(random.pick([undefined, random.between(0, 600)])),
  },
];

export interface Target {
  readonly name: string;
  /** Makes a response from the seed, with this many faults, and checks it. Returns whether it was accepted. */
  run(seed: number, faults: number): boolean;
}

export const TARGETS: Target[] = ENCODINGS.flatMap(({ name, reference, samples, codecOf }) =>
  Object.entries({ watch: checkWatch, filter: checkFilter }).map(([reader, check]) => ({
    name: `${name} ${reader}`,
    run(seed, faults) {
      const random = new Random(seed);
      const codec = codecOf(random);
      let bytes = check === checkWatch ? Buffer.concat(samples.events(random)) : samples.list(random);
      for (let fault = 0; fault < faults; fault++) bytes = mutate(random, bytes);
      try {
        identitiesRefused = 0;
        const accepted = check(codec, reference, [bytes]);
        assert.equal(check(codec, reference, cut(random, bytes)), accepted, 'The result depends on the chunks.');
        assert((accepted && identitiesRefused === 0) || faults > 0, 'A valid response was refused.');
        return accepted;
      } catch (cause) {
        const what = `${name} ${reader}, run(${seed}, ${faults})`;
        throw new Error(`${what}: ${cause}\nThe response: ${JSON.stringify(bytes.toString('latin1'))}`, { cause });
      }
    },
  })),
);
