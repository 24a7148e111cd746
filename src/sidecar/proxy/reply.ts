import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import type { Writable } from 'node:stream';
import { responseHeaders } from './headers';
import { statusOf } from './status';

/** What it takes to answer a watch, which can also go over a WebSocket. */
export type WatchReply = Pick<Reply, 'closed' | 'whileSucceeding' | 'startNow' | 'writeEvents' | 'relay' | 'fail'> & {
  end(lastEvent?: Buffer): void;
};

/** The answer to one request of the controller's, over HTTP/1.1 or HTTP/2. Once the client has gone, it does nothing. */
export class Reply {
  private readonly gone = new AbortController();
  private readonly body: Writable;
  private isEnded = false;
  private onSuccess: (() => () => void) | undefined;
  private drained: { readonly promise: Promise<void>; readonly resolve: () => void } | undefined;

  constructor(private readonly response: ServerResponse | Http2ServerResponse) {
    this.body = response;
    // A stream that the client resets without an error code would wait for ever to flush what it has queued.
    if ('stream' in response) response.stream.on('aborted', () => response.stream.destroy());
    this.body.on('drain', () => this.wake());
    this.body.on('close', () => {
      if (!this.isEnded) this.gone.abort();
      this.wake();
    });
  }

  /** Aborts if the client goes before the answer is complete. */
  get closed(): AbortSignal {
    return this.gone.signal;
  }

  /** Calls `begin` if the answer starts with a 200, and what that returns when it is complete or the client has gone. */
  whileSucceeding(begin: () => () => void): void {
    this.onSuccess = begin;
  }

  get isStarted(): boolean {
    return this.response.headersSent;
  }

  start(code: number, headers: OutgoingHttpHeaders): void {
    if (this.isStarted || this.closed.aborted) return;
    (this.response as ServerResponse).writeHead(code, headers);
    if (code === 200 && this.onSuccess) this.body.once('close', this.onSuccess());
  }

  /** For a stream, whose client must not wait for the first bytes to learn that it has begun. */
  startNow(code: number, headers: OutgoingHttpHeaders): void {
    if (this.isStarted) return;
    this.start(code, headers);
    if (!this.closed.aborted) (this.response as ServerResponse).flushHeaders();
  }

  /** Resolves when the client can take more, or has gone. */
  write(bytes: Buffer): Promise<void> {
    if (this.closed.aborted || this.body.write(bytes)) return Promise.resolve();
    if (!this.drained) {
      let resolve!: () => void;
      this.drained = { promise: new Promise((wake) => (resolve = wake)), resolve };
    }
    return this.drained.promise;
  }

  writeEvents(events: readonly Buffer[]): Promise<void> {
    const [first, second] = events;
    return first ? this.write(second ? Buffer.concat(events) : first) : Promise.resolve();
  }

  end(bytes?: Buffer | string): void {
    this.isEnded = true;
    if (!this.closed.aborted) this.body.end(bytes);
  }

  json(code: number, body: object): void {
    this.start(code, { 'content-type': 'application/json' });
    this.end(JSON.stringify(body));
  }

  /** Passes the API server's answer on as it is. */
  async relay(upstream: IncomingMessage): Promise<void> {
    const headers = responseHeaders(upstream);
    const code = upstream.statusCode ?? 502;
    if (upstream.complete) {
      this.start(code, headers);
      this.end((upstream.read() as Buffer | null) ?? undefined);
      return;
    }
    this.startNow(code, headers);
    for await (const chunk of upstream as AsyncIterable<Buffer>) await this.write(chunk);
    this.end();
  }

  /** Once the answer has begun, only breaking it off keeps the client from taking a part for the whole. */
  fail(error: unknown): void {
    if (this.isEnded) return;
    const status = statusOf(error);
    if (this.isStarted) this.body.destroy(new Error(status.message));
    else this.json(status.code, status);
  }

  private wake(): void {
    this.drained?.resolve();
    this.drained = undefined;
  }
}
