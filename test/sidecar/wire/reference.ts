/** Full decoders that share no code with the codecs: JSON.parse and protobufjs. */
import { parse, Reader } from 'protobufjs';

export const JSON_TYPE = 'application/json';
export const PROTOBUF_TYPE = 'application/vnd.kubernetes.protobuf';

/** Of an object, only the metadata that matters here is typed. The rest is kept as bytes. */
const { root } = parse(`
  syntax = "proto2";
  message Envelope { optional TypeMeta typeMeta = 1; optional bytes raw = 2; optional bytes encoding = 3; optional bytes type = 4; }
  message TypeMeta { optional bytes apiVersion = 1; optional bytes kind = 2; }
  message Event { optional bytes type = 1; optional Extension object = 2; }
  message Extension { optional bytes raw = 1; }
  message List { optional ListMeta metadata = 1; repeated bytes items = 2; }
  message OldList { repeated bytes items = 1; optional ListMeta metadata = 2; }
  message ListMeta { optional bytes resourceVersion = 2; optional bytes continue = 3; optional int64 remainingItemCount = 4; }
  message Item { optional ObjectMeta metadata = 1; }
  message ObjectMeta { optional bytes name = 1; optional bytes namespace = 3; optional bytes uid = 5; optional bytes resourceVersion = 6; repeated bytes ownerReferences = 13; }
  message Owner { optional string kind = 1; optional string name = 3; optional string uid = 4; optional string apiVersion = 5; optional bool controller = 6; }
  message RawOwner { optional bytes kind = 1; optional bytes name = 3; optional bytes uid = 4; optional bytes apiVersion = 5; optional bool controller = 6; }
  message FullItem { optional FullMeta metadata = 1; optional bytes spec = 2; optional FullMeta status = 3; }
  message FullMeta { optional string name = 1; optional string namespace = 3; optional string uid = 5; optional string resourceVersion = 6; map<string, string> labels = 11; repeated Owner ownerReferences = 13; }
  message Status { optional string status = 2; optional string message = 3; optional string reason = 4; optional int32 code = 6; }
  message Lease { optional FullMeta metadata = 1; optional LeaseSpec spec = 2; }
  message LeaseSpec { optional string holderIdentity = 1; optional int32 leaseDurationSeconds = 2; optional Time acquireTime = 3; optional Time renewTime = 4; optional int32 leaseTransitions = 5; optional string strategy = 6; }
  message Time { optional int64 seconds = 1; optional int32 nanos = 2; }
`);

export const encode = (type: string, value: object) => Buffer.from(root.lookupType(type).encode(value).finish());

export function decode(name: string, bytes: Uint8Array): any {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes));
}

export interface Type {
  apiVersion: string;
  kind: string;
}

export interface Item {
  namespace: string;
  resourceVersion: string;
  /** Its name, its uid and its controller. Undefined if its owners cannot be read. */
  identity: unknown;
  /** Everything in it: JSON's value, or protobuf's bytes in hex. */
  content: any;
}

export interface List {
  meta: Type & { resourceVersion: string; continue: string };
  counted: boolean;
  items: Item[];
}

export interface Event extends Item {
  type: string;
  objectType: Type;
}

export interface Reference {
  contentType: string;
  list(bytes: Buffer): List;
  /** The items in a list that stops after one of them. */
  itemsSoFar(bytes: Buffer): Item[];
  event(bytes: Buffer): Event;
}

const text = (value: unknown) => String(value ?? '');
const typeOf = (value: any): Type => ({ apiVersion: text(value?.apiVersion), kind: text(value?.kind) });
const isTable = (value: any) => value.kind === 'Table' && text(value.apiVersion).startsWith('meta.k8s.io/');

function identityOf(metadata: any): unknown {
  try {
    const owners = (metadata?.ownerReferences ?? []).map((one) =>
      one instanceof Uint8Array ? decode('RawOwner', one) : one,
    );
    const owner = owners.find((one) => one?.controller === true);
    return [
      text(metadata?.name),
      text(metadata?.uid),
      owner && [owner.apiVersion, owner.kind, owner.name, owner.uid].map(text),
    ];
  } catch {
    return undefined;
  }
}

const itemOf = (metadata: any, content: unknown): Item => ({
  namespace: text(metadata?.namespace),
  resourceVersion: text(metadata?.resourceVersion),
  identity: identityOf(metadata),
  content,
});

const listOf = (type: unknown, metadata: any, items: Item[]): List => ({
  meta: { ...typeOf(type), resourceVersion: text(metadata?.resourceVersion), continue: text(metadata?.continue) },
  counted: metadata?.remainingItemCount !== undefined,
  items,
});

const jsonItems = ({ rows, items }: any): Item[] =>
  rows?.map((row: any) => itemOf(row.object.metadata, row)) ??
  items?.map((item: any) => itemOf(item.metadata, item)) ??
  [];

export const json: Reference = {
  contentType: JSON_TYPE,
  list(bytes) {
    const list = JSON.parse(bytes.toString());
    return listOf(list, list.metadata, jsonItems(list));
  },
  itemsSoFar: (bytes) => jsonItems(JSON.parse(`${bytes}]}`)),
  event(bytes) {
    const { type, object } = JSON.parse(bytes.toString());
    const inRow = isTable(object) && type !== 'BOOKMARK' && type !== 'ERROR';
    if (inRow && object.rows.length !== 1) throw new Error('Not one row.');
    return { type, objectType: typeOf(object), ...(inRow ? jsonItems(object)[0] : itemOf(object.metadata, object)) };
  },
};

export function wrap({ apiVersion, kind }: Type, raw: Buffer): Buffer {
  const typeMeta = { apiVersion: Buffer.from(apiVersion), kind: Buffer.from(kind) };
  const none = Buffer.alloc(0);
  return Buffer.concat([Buffer.from('k8s\0'), encode('Envelope', { typeMeta, raw, encoding: none, type: none })]);
}

export function unwrap(bytes: Buffer): { typeMeta: unknown; raw: Buffer } {
  if (bytes.toString('latin1', 0, 4) !== 'k8s\0') throw new Error('No magic number.');
  return decode('Envelope', bytes.subarray(4));
}

export function frame(type: string, envelope: Buffer): Buffer {
  const event = encode('Event', { type: Buffer.from(type), object: { raw: envelope } });
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}

export const listMessageOf = (type: unknown) =>
  typeOf(type).apiVersion === 'meta.k8s.io/v1beta1' ? 'OldList' : 'List';

const protobufItem = (raw: Buffer) => itemOf(decode('Item', raw).metadata, Buffer.from(raw).toString('hex'));

function protobufList(typeMeta: unknown, raw: Uint8Array): List {
  const { metadata, items = [] } = decode(listMessageOf(typeMeta), raw);
  return listOf(typeMeta, metadata, items.map(protobufItem));
}

export const protobuf: Reference = {
  contentType: PROTOBUF_TYPE,
  list(bytes) {
    const { typeMeta, raw } = unwrap(bytes);
    return protobufList(typeMeta, raw);
  },
  itemsSoFar(bytes) {
    const reader = Reader.create(bytes).skip(4);
    reader.uint32();
    const typeMeta = decode('TypeMeta', reader.bytes());
    reader.uint32();
    reader.uint64();
    return protobufList(typeMeta, bytes.subarray(reader.pos)).items;
  },
  event(bytes) {
    if (bytes.readUInt32BE() !== bytes.length - 4) throw new Error('Not one frame.');
    const event = decode('Event', bytes.subarray(4));
    const { typeMeta, raw } = unwrap(event.object.raw);
    const type = text(event.type);
    return { type, objectType: typeOf(typeMeta), ...(type === 'ERROR' ? itemOf({}, raw) : protobufItem(raw)) };
  },
};
