import type { Readable } from 'node:stream';

/** A request that the client has to mend, with the status code that says so. */
export class RequestError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** What follows the limit is discarded rather than cut off, so that the sender gets to read the answer. */
export function readRequestBody(request: Readable, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const brokenOff = () => reject(new RequestError(400, "the request's body was broken off"));
    let chunks: Buffer[] = [];
    let size = 0;
    request
      .on('data', (chunk: Buffer) => {
        size += chunk.length;
        chunks.push(chunk);
        if (size <= maxBytes) return;
        chunks = [];
        reject(new RequestError(413, `a request's body can have at most ${maxBytes} bytes`));
      })
      // HTTP/2 ends a body that was broken off like a whole one.
      .on('aborted', brokenOff)
      .on('error', brokenOff)
      .on('end', () => resolve(Buffer.concat(chunks)));
  });
}
