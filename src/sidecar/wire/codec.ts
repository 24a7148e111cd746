/** What the proxy needs of an encoding. It reads only an object's metadata, and passes its bytes on. */
import type { V1Status } from '@kubernetes/client-node';
import type { Identity } from '../../api/roots';

/** The most that one object may take on the wire. etcd stores 1.5 MiB by default, and JSON can be several times that. */
export const MAX_OBJECT_BYTES = 16 * 1024 * 1024;

/** A stream is truncated, malformed or past a limit. The message holds nothing of its content. */
export class WireError extends Error {}

/** An object in a list or a watch. */
export interface SeenObject {
  /** Empty if it is cluster-scoped. */
  readonly namespace: string;
  readonly resourceVersion: string;
  /** Read only when it is asked for, which a ring by namespace never does. */
  readonly identity: () => Identity;
}

/** BOOKMARK and ERROR have no namespace and no identity, and ERROR has no version. */
export interface WireEvent extends SeenObject {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  /** The whole event as a watch carries it, framing included. It may be a slice of a chunk: copy it to keep it long. */
  readonly bytes: Buffer;
}

export interface ListMeta {
  /** Of the list, such as `apps/v1`. */
  readonly apiVersion: string;
  /** Such as `DeploymentList`, `PartialObjectMetadataList` or `Table`. */
  readonly kind: string;
  readonly resourceVersion: string;
}

/** Reads one response, in chunks that may be cut anywhere. `end` and iterating over `push` throw `WireError`. */
export interface Reader<Output, Result> {
  /** What this chunk completes. Use it up before the next call, and do not change the chunk. */
  push(chunk: Buffer): Iterable<Output>;
  end(): Result;
}

export interface Codec {
  /** The Content-Type of a watch in this encoding. */
  readonly watchContentType: string;
  readWatch(): Reader<WireEvent, void>;
  /** The same list with only the items that are kept, and without `remainingItemCount`. Send `rest` after the outputs. */
  filterList(keep: (object: SeenObject) => boolean): Reader<Buffer, { meta: ListMeta; rest: Iterable<Buffer> }>;
  /** Of the one object in a request's body. */
  readIdentity(body: Buffer): Identity;
  error(status: V1Status): Buffer;
}
