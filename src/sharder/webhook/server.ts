import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Server, createServer } from 'node:https';
import { parseJson } from '../../kube/errors';
import { RequestError, readRequestBody } from '../../runtime/request-body';
import { type Runnable, listen } from '../../runtime/runnable';
import type { CertificateStore } from '../certificate/store';
import { type Context, warnOnError } from '../context';
import { type Review, admissionReview } from './review';
import { WEBHOOK_PATH } from './rules';

const MAX_BODY_BYTES = 8 * 1024 * 1024;
/** Longer than the API server keeps an idle connection, or we would close one just as it sends. */
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 10_000;

export interface AdmissionServerOptions {
  readonly certificates: CertificateStore;
  readonly review: Review;
  /** From then on each answer ends its connection, so that API servers move to other replicas before this one goes. */
  readonly stopping: AbortSignal;
  readonly onListening: () => void;
}

/** The HTTPS side of the webhook. When it stops, it lets the requests under way finish. */
export class AdmissionServer implements Runnable {
  constructor(
    private readonly context: Context,
    private readonly options: AdmissionServerOptions,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { config, log } = this.context;
    const { certificates, onListening } = this.options;
    const server = createServer({
      ...certificates.serving,
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      headersTimeout: REQUEST_TIMEOUT_MS,
      handshakeTimeout: REQUEST_TIMEOUT_MS,
    }).on('request', (request, response) => this.handle(request, response));
    const rotating = listen(certificates.events, 'change', () => server.setSecureContext(certificates.serving));
    const port = config.webhook.listenPort ?? config.webhook.port;
    const listening = once(server.listen(port), 'listening').then(() => {
      log.info({ port }, 'serving admission');
      onListening();
    });
    await Promise.all([rotating.run(signal), listening]);
    await close(server);
  }

  private handle(request: IncomingMessage, response: ServerResponse): void {
    if (this.options.stopping.aborted) response.setHeader('Connection', 'close');
    answer(request, response, this.options.review).catch((error: unknown) => {
      if (!(error instanceof RequestError)) warnOnError(this.context, 'an admission request failed')(error);
      const { code, message } = error instanceof RequestError ? error : { code: 500, message: 'internal error' };
      response.writeHead(code, { 'Content-Type': 'text/plain' }).end(`${message}\n`);
    });
  }
}

async function close(server: Server): Promise<void> {
  const closed = once(server.close(), 'close');
  const idle = setInterval(() => server.closeIdleConnections(), 20);
  const deadline = setTimeout(() => server.closeAllConnections(), 2000);
  await closed;
  clearInterval(idle);
  clearTimeout(deadline);
}

async function answer(request: IncomingMessage, response: ServerResponse, review: Review): Promise<void> {
  const [path = ''] = (request.url ?? '').split('?');
  if (!path.startsWith(WEBHOOK_PATH)) throw new RequestError(404, `webhooks are under ${WEBHOOK_PATH}`);
  if (request.method !== 'POST') throw new RequestError(405, 'use POST');
  const [ring = ''] = path.slice(WEBHOOK_PATH.length).split('/');
  const asked = parseRequest(await readRequestBody(request, MAX_BODY_BYTES));
  const body = JSON.stringify(await review(ring, asked));
  response.writeHead(200, { 'Content-Type': 'application/json', 'Content-Length': Buffer.byteLength(body) }).end(body);
}

function parseRequest(body: Buffer) {
  try {
    return admissionReview.parse(parseJson(body.toString(), 'the body')).request;
  } catch {
    throw new RequestError(400, 'the body is not an AdmissionReview with a request');
  }
}
