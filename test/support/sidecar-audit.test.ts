import { SHARDER_HOLDER, shardLabel, webhookConfigurationName } from '../../src/api/labels';
import { ringHolder } from '../../src/api/ring/sidecar';
import type { Write } from '../cluster/audit-log';
import type { Run } from '../cluster/container';
import { pods } from './resources';
import { SidecarAudit } from './sidecar-audit';

const SHARDER = 'system:serviceaccount:sharding-system:sharder';
const SUBJECT = {
  ring: 'ring',
  namespace: 'system',
  leaderElectionLease: { namespace: 'system', name: 'leader' },
  resources: [pods],
};

function write(time: number, fields: Partial<Write>): Write {
  const times = { receivedAt: time, answeredAt: time + 0.5 };
  return { verb: 'update', group: '', resource: 'pods', user: 'somebody', code: 200, ...times, ...fields };
}
const metadata = (name: string, time: number) => ({ name, uid: name, resourceVersion: `${time}` });
const place = (time: number, shard: string) =>
  write(time, {
    resource: 'namespaces',
    stored: { metadata: { ...metadata('shop', time), labels: { [shardLabel('ring')]: shard } } },
  });
const hold = (time: number, name: string, holderIdentity: string) =>
  write(time, {
    resource: 'leases',
    namespace: 'system',
    stored: { metadata: metadata(name, time), spec: { holderIdentity } },
  });
const work = (time: number, pod: string, fields: Partial<Write> = {}) =>
  write(time, { pod, namespace: 'shop', ...fields });
const evict = (time: number, name: string) =>
  write(time, { user: SHARDER, verb: 'create', subresource: 'eviction', namespace: 'system', name });

/** The original leads, then shard a has the namespace, is evicted, and b gets it. */
const SOUND = [
  hold(1, 'leader', 'original'),
  work(2, 'original'),
  hold(3, 'a', 'a'),
  hold(4, 'b', 'b'),
  place(5, 'a'),
  hold(10, 'leader', ringHolder('ring')),
  work(11, 'a'),
  work(12, 'b', { resource: 'events' }),
  evict(13, 'a'),
  hold(20, 'a', SHARDER_HOLDER),
  place(30, 'b'),
  work(31, 'b'),
];

function broken(more: Write[], runOfA: Run = { startedAt: 0, endedAt: 15 }): string[] {
  const replicas = [
    { name: 'original', sharded: false, runs: [] },
    { name: 'a', sharded: true, runs: [runOfA] },
    { name: 'b', sharded: true, runs: [{ startedAt: 0 }] },
  ];
  const verdict = new SidecarAudit(SUBJECT, [...SOUND, ...more], replicas, SHARDER).verdict();
  return Object.keys(verdict).filter((promise) => verdict[promise].length > 0);
}

test('a sound history breaks nothing', () => expect(broken([])).toEqual([]));

test.each<[string, Write, RegExp]>([
  ["a write into another shard's namespace", work(12, 'b'), /not the shard's/],
  ['the same, though the API server refused it', work(12, 'b', { code: 409 }), /not the shard's/],
  ['a cluster-scoped write', work(32, 'b', { namespace: undefined }), /not the shard's/],
  ['a write after the Lease was taken', work(25, 'a'), /without the shard's Lease/],
  ['a shard that works while the original leads', work(6, 'a'), /beside an unsharded leader/],
  ['an original that works while the ring leads', work(12, 'original'), /beside an unsharded leader/],
  ['a move from a shard that has its Lease again', hold(25, 'a', 'a'), /held its Lease/],
  ["the sharder's patch of a pod", write(40, { user: SHARDER, namespace: 'shop' }), /written by the sharder/],
  ['a webhook', write(40, { user: SHARDER, resource: 'webhooks', name: webhookConfigurationName('ring') }), /webhook/],
  ['a second eviction', evict(14, 'a'), /evicted twice/],
])('it finds %s', (_, fault, promise) => expect(broken([fault])).toEqual([expect.stringMatching(promise)]));

test('it finds a controller that outlasts its namespace, unless that was frozen', () => {
  expect(broken([], { startedAt: 0, endedAt: 35 })).toEqual([expect.stringMatching(/old controller ran/)]);
  expect(broken([], { startedAt: 0, frozenAt: 12, endedAt: 35 })).toEqual([]);
});

test('a patch that was cancelled counts as stored, unless another met its condition', () => {
  const patch = { resourceVersion: '30', labels: { [shardLabel('ring')]: 'c' } };
  const cancelled = write(40, { verb: 'patch', resource: 'namespaces', name: 'shop', code: 504, patch });
  const later = [hold(39, 'c', 'c'), cancelled, work(50, 'b')];
  expect(broken(later)).toContainEqual(expect.stringMatching(/not the shard's/));
  expect(broken([...later, { ...place(41, 'b'), name: 'shop', patch }])).toEqual([]);
});

test.each([
  ['well before the failover', [hold(3000, 'b', 'b')], false],
  ['as the failover was decided', [hold(4500, 'b', 'b')], true],
  ['after it', [hold(6000, 'b', 'b')], true],
  ['never', [], true],
])('whether a replacement that took its Lease %s came late', (_, joined, isLate) => {
  const writes = [hold(1, 'a', 'a'), place(2, 'a'), place(5000, 'c'), ...joined];
  expect(new SidecarAudit(SUBJECT, writes, [], SHARDER).wasReplacedLate('a', 'b')).toBe(isLate);
});
