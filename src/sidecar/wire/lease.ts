/** Reads the Lease that a controller writes for its leader election. */
import * as z from 'zod';
import type { Lease } from '../../kube/resource';
import { WireError } from './codec';
import { mediaTypeOf } from './index';
import { checkSize } from './objects';
import type { Fields } from './protobuf/fields';
import { OBJECT, OBJECT_META, openEnvelope, PROTOBUF } from './protobuf/messages';

/** What the body leaves out is absent, and so is an empty name or version. Times are in UTC, with microseconds. */
export interface DecodedLease {
  name?: string;
  resourceVersion?: string;
  spec: NonNullable<Lease['spec']>;
}

/** Like the API server, it takes a body without a Content-Type for JSON. */
export function decodeLease(body: Buffer, contentType: string | undefined): DecodedLease {
  checkSize(body.length);
  const mediaType = mediaTypeOf(contentType) || 'application/json';
  if (mediaType === 'application/json-patch+json') return fromJson(body, asMergePatch);
  // Any other patch is a part of the Lease. Clients write an apply patch in JSON too.
  if (mediaType === 'application/json' || mediaType.includes('-patch+')) return fromJson(body);
  if (mediaType === PROTOBUF) return fromProtobuf(body);
  throw new WireError('A Lease must be sent as JSON or protobuf.');
}

const text = z.nullish(z.string());
const int32 = z.nullish(z.int32());
const time = z.nullish(z.iso.datetime({ offset: true }));

const JSON_LEASE = z.object({
  kind: z.nullish(z.enum(['Lease', ''])),
  metadata: z.nullish(z.object({ name: text, resourceVersion: text })),
  spec: z.nullish(
    z.object({
      holderIdentity: text,
      leaseDurationSeconds: int32,
      acquireTime: time,
      renewTime: time,
      leaseTransitions: int32,
    }),
  ),
});

const JSON_PATCH = z.array(z.object({ op: z.string(), path: z.string(), value: z.unknown().optional() }));

/** What the operations set. A test of the version makes the write conditional, as setting it does. */
function asMergePatch(operations: unknown): object {
  const parts: Record<string, object> = { metadata: {}, spec: {} };
  for (const { op, path, value = '' } of JSON_PATCH.parse(operations)) {
    const [, part = '', field] = path.split('/');
    const counts = op === 'remove' ? field === 'holderIdentity' : op !== 'test' || field === 'resourceVersion';
    if (counts && Object.hasOwn(parts, part))
      parts[part] = { ...parts[part], ...(field ? { [field]: value } : (value as object)) };
  }
  return parts;
}

function fromJson(body: Buffer, asLease = (parsed: unknown) => parsed): DecodedLease {
  let lease;
  try {
    lease = JSON_LEASE.parse(asLease(JSON.parse(body.toString())));
  } catch {
    // The errors of both decoders would quote the body.
    throw notALease();
  }
  const { metadata, spec } = lease;
  return present({
    name: metadata?.name || undefined,
    resourceVersion: metadata?.resourceVersion || undefined,
    spec: present({
      // In a merge patch, null releases it.
      holderIdentity: spec?.holderIdentity === null ? '' : spec?.holderIdentity,
      leaseDurationSeconds: spec?.leaseDurationSeconds ?? undefined,
      acquireTime: spec?.acquireTime ? parseTime(spec.acquireTime) : undefined,
      renewTime: spec?.renewTime ? parseTime(spec.renewTime) : undefined,
      leaseTransitions: spec?.leaseTransitions ?? undefined,
    }),
  });
}

const LEASE_SPEC = { holderIdentity: 1, leaseDurationSeconds: 2, acquireTime: 3, renewTime: 4, leaseTransitions: 5 };
const TIMESTAMP = { seconds: 1, nanos: 2 };

function fromProtobuf(body: Buffer): DecodedLease {
  const { type, object } = openEnvelope(body);
  if (type?.kind && type.kind !== 'Lease') throw notALease();
  const lease: DecodedLease = { spec: {} };
  object.each([OBJECT.metadata, OBJECT.spec], (part) => {
    if (part.number === OBJECT.spec) lease.spec = readSpec(part.message());
    else {
      part.message().each([OBJECT_META.name, OBJECT_META.resourceVersion], (field) => {
        lease[field.number === OBJECT_META.name ? 'name' : 'resourceVersion'] = field.string() || undefined;
      });
    }
  });
  return present(lease);
}

function readSpec(message: Fields): DecodedLease['spec'] {
  const spec: DecodedLease['spec'] = {};
  message.each(Object.values(LEASE_SPEC), (field) => {
    if (field.number === LEASE_SPEC.holderIdentity) spec.holderIdentity = field.string();
    else if (field.number === LEASE_SPEC.leaseDurationSeconds) spec.leaseDurationSeconds = field.integer(32);
    else if (field.number === LEASE_SPEC.acquireTime) spec.acquireTime = readTime(field);
    else if (field.number === LEASE_SPEC.renewTime) spec.renewTime = readTime(field);
    else spec.leaseTransitions = field.integer(32);
  });
  return present(spec);
}

/** Go writes its zero time as an empty message. */
function readTime(timestamp: Fields): string | undefined {
  if (timestamp.value().length === 0) return undefined;
  let [seconds, nanos] = [0, 0];
  timestamp.message().each(Object.values(TIMESTAMP), (field) => {
    if (field.number === TIMESTAMP.seconds) seconds = field.integer(64);
    else nanos = field.integer(32);
  });
  if (nanos < 0 || nanos >= 1e9) throw notALease();
  return microTime(seconds * 1000, String(nanos).padStart(9, '0'));
}

function parseTime(rfc3339: string): string {
  return microTime(Date.parse(rfc3339.replace(/\.\d+/, '')), /\.(\d+)/.exec(rfc3339)?.[1] ?? '');
}

function microTime(wholeSecondMs: number, fraction: string): string {
  const date = new Date(wholeSecondMs);
  if (!(date.getUTCFullYear() >= 0 && date.getUTCFullYear() <= 9999)) throw notALease();
  return date.toISOString().replace('000Z', `${fraction.padEnd(6, '0').slice(0, 6)}Z`);
}

const notALease = () => new WireError('The body is not a valid Lease.');

function present<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}
