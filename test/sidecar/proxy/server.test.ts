import { once } from 'node:events';
import { type AddressInfo, connect } from 'node:net';
import { connect as connectTls, createServer } from 'node:tls';
import { wasReset } from '../../../src/sidecar/proxy/server';
import { selfSigned } from '../../support/certificate';

test("Node's private getpeername still tells a connection that was reset from one that is open", async () => {
  const { crt, key } = selfSigned('127.0.0.1');
  const server = createServer({ cert: atob(crt), key: atob(key) }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const socket = connect((server.address() as AddressInfo).port, '127.0.0.1');
  const client = connectTls({ socket, host: '127.0.0.1', ca: atob(crt) }).on('error', () => undefined);
  const [[accepted]] = await Promise.all([once(server, 'secureConnection'), once(client, 'secureConnect')]);
  accepted.on('error', () => undefined);
  try {
    expect(wasReset(accepted)).toBe(false);
    // On loopback the reset arrives at once, and Node has had no turn to read it.
    socket.resetAndDestroy();
    expect([accepted.destroyed, wasReset(accepted)]).toEqual([false, true]);
  } finally {
    accepted.destroy();
    server.close();
  }
});
