/** The messages of k8s.io/apimachinery that the proxy reads and writes. */
import type { V1Status } from '@kubernetes/client-node';
import { WireError } from '../codec';
import type { ObjectMeta, TypeMeta } from '../objects';
import { Fields, integerField, malformed, messageField, sizeOf, stringField } from './fields';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** An object travels as this, and then an envelope (`runtime.Unknown`) with its type and its own bytes. */
export const MAGIC = Buffer.from('k8s\0');
export const ENVELOPE = { typeMeta: 1, raw: 2, contentEncoding: 3, contentType: 4 };
export const OBJECT = { metadata: 1, spec: 2 };
export const OBJECT_META = { name: 1, namespace: 3, resourceVersion: 6 };
export const LIST_META = { resourceVersion: 2, remainingItemCount: 4 };
const TYPE_META = { apiVersion: 1, kind: 2 };
const STATUS = { metadata: 1, status: 2, message: 3, reason: 4, code: 6 };
const WATCH_EVENT = { type: 1, object: 2 };
const RAW_EXTENSION = { raw: 1 };

/** Each event of a watch comes after its length, which is big-endian. */
export const FRAME_HEADER_BYTES = 4;

export function checkMagic(bytes: Buffer): void {
  if (!MAGIC.every((byte, index) => bytes[index] === byte)) throw new WireError('This is not Kubernetes protobuf.');
}

/** Refuses an envelope that says that its object is compressed, or not protobuf. */
export function checkContent(field: Fields): void {
  if (field.number !== ENVELOPE.contentEncoding && field.number !== ENVELOPE.contentType) return;
  const value = field.string();
  if (value !== '' && value !== PROTOBUF) throw new WireError('A protobuf envelope holds another encoding.');
}

const ENVELOPE_FIELDS = Object.values(ENVELOPE);

export function openEnvelope(bytes: Buffer): { type?: TypeMeta; object: Fields } {
  checkMagic(bytes);
  let type: TypeMeta | undefined;
  let object: Fields | undefined;
  new Fields(bytes, MAGIC.length).each(ENVELOPE_FIELDS, (field) => {
    if (field.number === ENVELOPE.typeMeta) type = readTypeMeta(field.message());
    else if (field.number === ENVELOPE.raw) object = field.message();
    else checkContent(field);
  });
  if (!object) throw malformed();
  return { type, object };
}

export function readTypeMeta(message: Fields): TypeMeta {
  const type = { apiVersion: '', kind: '' };
  message.each([TYPE_META.apiVersion, TYPE_META.kind], (field) => {
    type[field.number === TYPE_META.kind ? 'kind' : 'apiVersion'] = field.string();
  });
  return type;
}

export function readObjectMeta(object: Fields): ObjectMeta {
  const meta = { namespace: '', resourceVersion: '' };
  object.each([OBJECT.metadata], (metadata) => {
    metadata.message().each([OBJECT_META.namespace, OBJECT_META.resourceVersion], (field) => {
      meta[field.number === OBJECT_META.namespace ? 'namespace' : 'resourceVersion'] = field.string();
    });
  });
  return meta;
}

export function readEvent(frame: Buffer): { type: string; object: Fields } {
  let type = '';
  let envelope: Buffer | undefined;
  new Fields(frame, FRAME_HEADER_BYTES).each([WATCH_EVENT.type, WATCH_EVENT.object], (field) => {
    if (field.number === WATCH_EVENT.type) type = field.string();
    else field.message().each([RAW_EXTENSION.raw], (raw) => (envelope = raw.value()));
  });
  if (!envelope) throw new WireError('A watch event has no object.');
  return { type, object: openEnvelope(envelope).object };
}

const PLAIN_CONTENT = Buffer.concat([...stringField(ENVELOPE.contentEncoding), ...stringField(ENVELOPE.contentType)]);

const STATUS_TYPE = [...stringField(TYPE_META.apiVersion, 'v1'), ...stringField(TYPE_META.kind, 'Status')];

export function errorEvent({ status, message, reason, code }: V1Status): Buffer {
  const object = [
    ...messageField(STATUS.metadata, []),
    ...stringField(STATUS.status, status),
    ...stringField(STATUS.message, message),
    ...stringField(STATUS.reason, reason),
    ...integerField(STATUS.code, code),
  ];
  const envelope = [
    MAGIC,
    ...messageField(ENVELOPE.typeMeta, STATUS_TYPE),
    ...messageField(ENVELOPE.raw, object),
    PLAIN_CONTENT,
  ];
  const event = [
    ...stringField(WATCH_EVENT.type, 'ERROR'),
    ...messageField(WATCH_EVENT.object, messageField(RAW_EXTENSION.raw, envelope)),
  ];
  const length = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  length.writeUInt32BE(sizeOf(event));
  return Buffer.concat([length, ...event]);
}
