/** The messages of k8s.io/apimachinery that the proxy reads and writes. */
import type { V1Status } from '@kubernetes/client-node';
import type { ControllerReference, Identity } from '../../../api/roots';
import { type SeenObject, WireError } from '../codec';
import { NO_METADATA, type TypeMeta, seenObject } from '../objects';
import { Fields, integerField, malformed, messageField, sizeOf, stringField } from './fields';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** An object travels as this, and then an envelope (`runtime.Unknown`) with its type and its own bytes. */
export const MAGIC = Buffer.from('k8s\0');
export const ENVELOPE = { typeMeta: 1, raw: 2, contentEncoding: 3, contentType: 4 };
export const OBJECT = { metadata: 1, spec: 2 };
export const OBJECT_META = { name: 1, namespace: 3, uid: 5, resourceVersion: 6, ownerReferences: 13 };
const OWNER = { kind: 1, name: 3, uid: 4, apiVersion: 5, controller: 6 };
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

export function readObjectMeta(object: Fields): SeenObject {
  let seen = NO_METADATA;
  object.each([OBJECT.metadata], (metadata) => {
    const fields = { namespace: '', resourceVersion: '' };
    const again = metadata.message();
    metadata.message().each([OBJECT_META.namespace, OBJECT_META.resourceVersion], (field) => {
      fields[field.number === OBJECT_META.namespace ? 'namespace' : 'resourceVersion'] = field.string();
    });
    seen = seenObject(fields.namespace, fields.resourceVersion, () => readIdentity(again, fields.namespace));
  });
  return seen;
}

function readIdentity(field: Fields, namespace: string): Identity {
  const identity = { namespace, name: '', uid: '', controller: undefined as ControllerReference | undefined };
  while (field.next()) {
    if (field.number === OBJECT_META.name) identity.name = field.string();
    else if (field.number === OBJECT_META.uid) identity.uid = field.string();
    else if (field.number === OBJECT_META.ownerReferences) identity.controller ??= readController(field.message());
  }
  return identity;
}

function readController(field: Fields): ControllerReference | undefined {
  const owner = { apiVersion: '', kind: '', name: '', uid: '' };
  let isController = false;
  while (field.next()) {
    if (field.number === OWNER.controller) isController = field.integer(64) !== 0;
    else if (field.number === OWNER.apiVersion) owner.apiVersion = field.string();
    else if (field.number === OWNER.kind) owner.kind = field.string();
    else if (field.number === OWNER.name) owner.name = field.string();
    else if (field.number === OWNER.uid) owner.uid = field.string();
  }
  return isController ? owner : undefined;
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
