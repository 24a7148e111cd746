import type { Identity } from '../../api/roots';
import type { Codec } from './codec';
import { json } from './json/codec';
import { protobufCodec } from './protobuf/codec';
import { PROTOBUF } from './protobuf/messages';

const CODECS = new Map([
  ['application/json', json],
  [PROTOBUF, protobufCodec()],
]);

/** A Content-Type without its parameters, such as `stream=watch` and `charset=utf-8`. */
export const mediaTypeOf = (contentType = ''): string => contentType.replace(/;.*/s, '').trim().toLowerCase();

/** Undefined for an encoding that the proxy cannot filter, such as YAML or CBOR. */
export function codecFor(contentType: string | undefined): Codec | undefined {
  return CODECS.get(mediaTypeOf(contentType));
}

/** Of the object that a create sends. Undefined if the body cannot be read, which is the API server's to judge. */
export function identityIn(body: Buffer, contentType = 'application/json'): Identity | undefined {
  try {
    return codecFor(contentType)?.readIdentity(body);
  } catch {
    return undefined;
  }
}
