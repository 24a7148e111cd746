import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { connect, createServer } from 'node:tls';
import { issueCertificate } from '../../../src/runtime/certificate';
import {
  type KeyPair,
  type Material,
  expiryOf,
  firstMaterial,
  promoted,
  readMaterial,
  secretData,
  staged,
} from '../../../src/sharder/certificate/material';

const NAME = 'sharder.sharding.svc';

const [old, next, last] = [1, 2, 3].map((hours) => issueCertificate([NAME], hours * 3600, new Date()));

const read = (data: object, name = NAME, date = new Date()) => readMaterial({ data } as any, name, date);
const pairOf = ({ cert, key }: KeyPair) => ({ cert, key });

/** Whether a client with this bundle completes a handshake with a server that has this pair. */
async function trusts({ caBundle }: Material, { current }: Material, servername = NAME) {
  const server = createServer(current, (socket) => socket.on('error', () => {}));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect({ host: '127.0.0.1', port: (server.address() as AddressInfo).port, ca: caBundle, servername });
  const trusted = await once(socket, 'secureConnect').then(Boolean, () => false);
  socket.destroy();
  server.close();
  return trusted;
}

test("a certificate is trusted under its own CA and the Service's name, and no other", async () => {
  const material = firstMaterial(old);
  expect(await trusts(material, material)).toBe(true);
  expect(await trusts(material, material, 'sharder.other.svc')).toBe(false);
  expect(await trusts(firstMaterial(next), material)).toBe(false);
});

test('in a rotation, a bundle and a replica that are one step apart still agree', async () => {
  const first = firstMaterial(old);
  const stage = staged(first, next);
  const second = promoted(stage);
  const steps = [first, stage, second, staged(second, last)];

  expect(steps.map(({ current }) => current.cert)).toEqual([old.cert, old.cert, next.cert, next.cert]);
  for (const [index, after] of steps.slice(1).entries()) {
    expect([await trusts(steps[index], after), await trusts(after, steps[index])]).toEqual([true, true]);
  }
});

test('the bundle does not grow from one rotation to the next', () => {
  expect(staged(promoted(staged(firstMaterial(old), next)), last).caBundle).toBe(next.ca + last.ca);
});

test('a Secret gives back what was written to it', () => {
  for (const material of [firstMaterial(old), staged(firstMaterial(old), next)]) {
    expect(read(secretData(material))).toEqual(material);
  }
  expect(Object.keys(secretData(firstMaterial(old)))).toEqual(['ca.crt', 'tls.crt', 'tls.key']);
});

test.each([
  ['no key', () => ({ key: '' })],
  ['half a certificate', () => ({ cert: old.cert.slice(0, 200) })],
  ["another certificate's key", () => ({ key: next.key })],
  ["another certificate's CA", () => ({ ca: next.ca })],
])('a Secret with %s holds nothing to serve', (_, damage) => {
  expect(read(secretData(firstMaterial({ ...old, ...damage() })))).toBeUndefined();
});

test('nor does a missing Secret, or one made for another Service', () => {
  expect(readMaterial(undefined, NAME, new Date())).toBeUndefined();
  expect(read(secretData(firstMaterial(old)), 'sharder.other.svc')).toBeUndefined();
});

test('a damaged CA in the bundle is skipped, as an API server skips it', () => {
  const ca = `-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n${old.ca}`;
  expect(read(secretData(firstMaterial({ ...old, ca })))?.current).toEqual(pairOf(old));
});

test('a damaged successor is dropped, and the current certificate kept', () => {
  const material = staged(firstMaterial(old), { ...next, key: last.key });
  expect(read(secretData(material))).toEqual({ ...material, next: undefined });
});

test('an expired certificate gives way to its successor, until that expires too', () => {
  const data = secretData(staged(firstMaterial(old), next));
  const servedAt = (time: number) => read(data, NAME, new Date(time))?.current;
  expect([expiryOf(old) - 1, expiryOf(old), expiryOf(next)].map(servedAt)).toEqual([
    pairOf(old),
    pairOf(next),
    undefined,
  ]);
});
