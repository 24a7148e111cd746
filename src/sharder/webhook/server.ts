import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Server, createServer } from 'node:https';
import { WEBHOOK_PATH } from './rules';
import { parseJson } from '../../kube/errors';
import type { CertificateStore } from '../certificate/store';
import { type Context, warnOnError } from '../context';
import { type Review, admissionReview } from './review';

const MAX_BODY_BYTES = 8 * 1024 * 1024;
/** Longer than the API server keeps an idle connection, or we would close one just as it sends. */
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 10_000;

class BadRequest extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** The HTTPS side of the webhook. */
export class AdmissionServer {
  static async listen(context: Context, certificates: CertificateStore, review: Review): Promise<AdmissionServer> {
    const server = createServer({
      ...certificates.serving,
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      headersTimeout: REQUEST_TIMEOUT_MS,
      handshakeTimeout: REQUEST_TIMEOUT_MS,
    });
    server.on('request', (request, response) => {
      answer(request, response, review).catch((error: unknown) => {
        if (!(error instanceof BadRequest)) warnOnError(context, 'an admission request failed')(error);
        const { code, message } = error instanceof BadRequest ? error : { code: 500, message: 'internal error' };
        response.writeHead(code, { 'Content-Type': 'text/plain' }).end(`${message}\n`);
      });
    });
    certificates.onChange(() => server.setSecureContext(certificates.serving), context.signal);
    await once(server.listen(context.config.webhook.port), 'listening');
    return new AdmissionServer(server);
  }

  private constructor(private readonly server: Server) {}

  /** From now on each answer ends its connection, so that API servers move to other replicas before this one goes. */
  shed(): void {
    this.server.prependListener('request', (_, response) => response.setHeader('Connection', 'close'));
  }

  /** Lets the requests under way finish. */
  async close(): Promise<void> {
    const closed = once(this.server.close(), 'close');
    const idle = setInterval(() => this.server.closeIdleConnections(), 20);
    const deadline = setTimeout(() => this.server.closeAllConnections(), 2000);
    await closed;
    clearInterval(idle);
    clearTimeout(deadline);
  }
}

async function answer(request: IncomingMessage, response: ServerResponse, review: Review): Promise<void> {
  const [path = ''] = (request.url ?? '').split('?');
  if (!path.startsWith(WEBHOOK_PATH)) throw new BadRequest(404, `webhooks are under ${WEBHOOK_PATH}`);
  if (request.method !== 'POST') throw new BadRequest(405, 'use POST');
  const body = JSON.stringify(await review(path.slice(WEBHOOK_PATH.length), parseRequest(await readLimited(request))));
  response.writeHead(200, { 'Content-Type': 'application/json', 'Content-Length': Buffer.byteLength(body) }).end(body);
}

function parseRequest(body: string) {
  try {
    return admissionReview.parse(parseJson(body, 'the body')).request;
  } catch {
    throw new BadRequest(400, 'the body is not an AdmissionReview with a request');
  }
}

/** What follows the limit is discarded rather than cut off, so that the sender gets to read the answer. */
function readLimited(request: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const refuse = () => reject(new BadRequest(413, 'the body is over 8 MiB'));
    if (Number(request.headers['content-length']) > MAX_BODY_BYTES) {
      refuse();
      return;
    }
    let chunks: Buffer[] = [];
    let size = 0;
    request
      .on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size <= MAX_BODY_BYTES) {
          chunks.push(chunk);
        } else {
          chunks = [];
          refuse();
        }
      })
      .on('end', () => resolve(Buffer.concat(chunks).toString()))
      .on('error', () => reject(new BadRequest(400, 'the body was cut short')));
  });
}
