import { readSettings } from '../../src/sidecar/settings';

const config = (more: object) =>
  JSON.stringify({ version: 2, resources: [], sidecar: {}, container: 'manager', ...more });
const env = {
  SHARD_RING: 'ring',
  SHARD_NAME: 'a',
  SHARD_LEASE_NAMESPACE: 'system',
  SHARD_POD_UID: 'uid',
  SHARD_SIDECAR_CONFIG: config({}),
};

test.each([
  [{ SHARD_POD_UID: undefined }, 'SHARD_POD_UID is missing'],
  [{ SHARD_NAME: 'a'.repeat(64) }, /SHARD_NAME is .*at most 63/],
  [{ SHARD_SIDECAR_CONFIG: '{' }, 'SHARD_SIDECAR_CONFIG is not valid JSON'],
  [{ SHARD_SIDECAR_CONFIG: config({ address: '0.0.0.0' }) }, 'address is "0.0.0.0": use a loopback address'],
  [{ SHARD_SIDECAR_CONFIG: config({ prot: 1 }) }, 'SHARD_SIDECAR_CONFIG.prot is not a known field'],
])('refuses %j', (change, message) => expect(() => readSettings({ ...env, ...change })).toThrow(message));
