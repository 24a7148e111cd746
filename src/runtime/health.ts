import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Runnable } from './runnable';
import { whenAborted } from './signals';

const METRICS_TYPE = { 'Content-Type': 'text/plain; version=0.0.4; charset=utf-8' };

/**
 * Serves `/healthz` while the event loop turns, `/readyz` while `isReady` says so, and `/metrics`.
 * @param reasons - the lines that follow "not ready"
 * @param hasStarted - for `/startupz`
 */
export function healthServer(
  port: number,
  isReady: () => boolean,
  scrape: () => Promise<string>,
  reasons: () => readonly string[] = () => [],
  hasStarted: () => boolean = () => true,
): Runnable {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/metrics') {
      scrape().then(
        (text) => response.writeHead(200, METRICS_TYPE).end(text),
        () => response.writeHead(500).end('cannot collect the metrics\n'),
      );
    } else if (path === '/healthz') response.end('ok\n');
    else if (path === '/startupz') response.writeHead(hasStarted() ? 200 : 503).end();
    else if (path !== '/readyz') response.writeHead(404).end('not found\n');
    else if (isReady()) response.end('ok\n');
    else response.writeHead(503).end(`${['not ready', ...reasons()].join('\n')}\n`);
  });
  return {
    async run(signal) {
      await once(server.listen(port), 'listening');
      await whenAborted(signal);
      server.close().closeAllConnections();
    },
  };
}
