import { addAbortListener, once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, type Server, createServer, request as send } from 'node:https';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { machineNow } from '../support/clock';
import type { ControlPlane } from './control-plane';

export interface PodRequest {
  readonly pod: string;
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly at: number;
  endedAt?: number;
}

/** Runs before a request is passed on, so it can delay it. A status code is the answer in the server's place. */
export type Fault = (request: PodRequest) => unknown;

/** Stands between the pods and the API server, to see their requests and to add faults that a real server lacks. */
export class ApiProxy {
  readonly requests: PodRequest[] = [];
  private readonly faults = new Set<Fault>();
  private readonly stalls = new Map<string, Promise<void>>();
  private server?: Server;

  constructor(private readonly controlPlane: ControlPlane) {}

  async start(signal: AbortSignal): Promise<void> {
    const [cert, key] = [this.controlPlane.caFile, this.controlPlane.keyFile].map((file) => readFileSync(file));
    const agent = new Agent({ ca: cert, keepAlive: true });
    const server = (this.server = createServer({ cert, key, keepAliveTimeout: 120_000 }, (request, response) => {
      this.forward(request, response, agent).catch(() => response.destroy());
    }));
    addAbortListener(signal, () => {
      server.close().closeAllConnections();
      agent.destroy();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
  }

  urlFor(pod: string): string {
    return `https://127.0.0.1:${(this.server!.address() as AddressInfo).port}/${pod}`;
  }

  /** Returns a function that removes the fault. */
  inject(fault: Fault): () => void {
    this.faults.add(fault);
    return () => this.faults.delete(fault);
  }

  /** The pod's watches stay open and say nothing, until the returned function is called. */
  stallWatches(pod: string): () => void {
    let resume!: () => void;
    this.stalls.set(pod, new Promise((resolve) => (resume = resolve)));
    return resume;
  }

  private async forward(incoming: IncomingMessage, response: ServerResponse, agent: Agent): Promise<void> {
    const [, pod, path, search = ''] = /^\/([^/]*)([^?]*)(\?.*)?$/.exec(incoming.url!)!;
    const { method = '', headers } = incoming;
    const request: PodRequest = { pod, method, path, query: new URLSearchParams(search), at: machineNow() };
    this.requests.push(request);
    response.on('close', () => (request.endedAt = machineNow()));

    for (const fault of this.faults) {
      const code = await fault(request);
      if (typeof code === 'number') return void response.writeHead(code).end('{}');
    }
    const outgoing = send(this.controlPlane.url + path + search, { method, headers, agent });
    response.on('close', () => response.writableFinished || outgoing.destroy());
    const [[answer]] = await Promise.all([once(outgoing, 'response'), pipeline(incoming, outgoing)]);
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    const stall = () => request.query.has('watch') && this.stalls.get(pod);
    async function* unlessStalled(chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        await stall();
        yield chunk;
      }
    }
    await pipeline(answer, unlessStalled, response);
  }
}
