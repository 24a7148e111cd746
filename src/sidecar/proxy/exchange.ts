import type { IncomingMessage } from 'node:http';
import { resourceLabels } from '../../api/metrics';
import type { Context } from '../context';
import type { Observer } from '../observer';
import type { ResourceRequest } from '../request';
import type { Sidecar } from '../sidecar';
import type { Standby } from '../standby';
import type { View } from '../view/view';
import { codecFor } from '../wire';
import { type Codec, WireError } from '../wire/codec';
import type { Headers } from './headers';
import type { Reply, WatchReply } from './reply';
import type { Upstream } from './upstream';

/** A sidecar that filters and fences. */
interface Enforcing {
  readonly sidecar: Sidecar;
  readonly view: View;
}

export type Role = Enforcing | { readonly observer: Observer } | { readonly standby: Standby };

/** One request for a resource, with all that it takes to answer it. */
export interface Exchange<R extends WatchReply = Reply> extends Enforcing {
  readonly context: Context;
  readonly upstream: Upstream;
  readonly request: ResourceRequest;
  readonly headers: Headers;
  readonly reply: R;
}

export type WatchExchange = Exchange<WatchReply>;

/** Throws, and drops the answer, if it cannot be filtered. */
export function codecOf(response: IncomingMessage): Codec {
  const codec = codecFor(response.headers['content-type']);
  if (codec) return codec;
  response.destroy();
  throw new WireError('it is neither JSON nor protobuf');
}

export function countObjects({ context, request }: WatchExchange, result: 'shown' | 'hidden', count: number): void {
  if (count > 0) context.metrics.objects.inc({ ...resourceLabels(context.settings.ring, request), result }, count);
}
