import { webhookConfigurationName } from '../../src/api/labels';
import { ringHolder } from '../../src/api/ring/sidecar';
import { claimName } from '../../src/api/shares/leases';
import type { Write } from '../cluster/audit-log';
import type { Run } from '../cluster/container';
import { pods } from './resources';
import { type RingUnderAudit, SidecarAudit } from './sidecar-audit';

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
const hold = (time: number, name: string, holderIdentity: string) =>
  write(time, {
    resource: 'leases',
    namespace: 'system',
    stored: { metadata: metadata(name, time), spec: { holderIdentity } },
  });
const work = (time: number, pod: string, fields: Partial<Write> = {}) =>
  write(time, { pod, podUid: pod, namespace: 'shop', ...fields });

/** The original leads, then pod a holds a shard that has the namespace, and ends, and pod b's shard gets it. */
const SOUND = [
  hold(1, 'leader', 'original'),
  work(2, 'original'),
  hold(3, claimName('db-0'), 'a'),
  hold(4, claimName('db-1'), 'b'),
  hold(10, 'leader', ringHolder('ring')),
  work(11, 'a'),
  work(12, 'b', { resource: 'events' }),
  hold(20, claimName('db-0'), ''),
  work(31, 'b'),
];

function broken(
  more: Write[],
  runOfA: Run = { startedAt: 0, endedAt: 15 },
  subject: RingUnderAudit = SUBJECT,
): string[] {
  const replicas = [
    { name: 'original', uid: 'original', sharded: false, runs: [{ startedAt: 0 }] },
    { name: 'a', uid: 'a', sharded: true, runs: [runOfA] },
    { name: 'b', uid: 'b', sharded: true, runs: [{ startedAt: 0 }] },
  ];
  const verdict = new SidecarAudit(subject, [...SOUND, ...more], replicas, SHARDER).verdict();
  return Object.keys(verdict).filter((promise) => verdict[promise].length > 0);
}

test('a sound history breaks nothing', () => expect(broken([])).toEqual([]));

test.each<[string, Write, RegExp]>([
  ["a write into another shard's namespace", work(16, 'b'), /last writer holds a shard/],
  ['the same, though the API server refused it', work(16, 'b', { code: 409 }), /last writer holds a shard/],
  ['a write after the Lease was released', work(25, 'a'), /without a shard's Lease/],
  ['a shard that works while the original leads', work(6, 'a'), /beside an unsharded leader/],
  ['an original that works while the ring leads', work(12, 'original'), /beside an unsharded leader/],
  ['a move from a pod that has its Lease again', hold(25, claimName('db-0'), 'a'), /last writer holds a shard/],
  ["the sharder's patch of a pod", write(40, { user: SHARDER, namespace: 'shop' }), /written by the sharder/],
  [
    "the sharder's patch of a Namespace",
    write(40, { user: SHARDER, resource: 'namespaces' }),
    /written by the sharder/,
  ],
  ['a webhook', write(40, { user: SHARDER, resource: 'webhooks', name: webhookConfigurationName('ring') }), /webhook/],
])('it finds %s', (_, fault, promise) => expect(broken([fault])).toEqual([expect.stringMatching(promise)]));

test('it finds a controller that outlasts its namespace, unless that was frozen', () => {
  expect(broken([], { startedAt: 0, endedAt: 35 })).toEqual([expect.stringMatching(/controller runs/)]);
  expect(broken([], { startedAt: 0, frozenAt: 12, endedAt: 35 })).toEqual([]);
});

test('it finds a shard beside an original that elects no leader', () => {
  const subject = { ...SUBJECT, leaderElectionLease: undefined };
  expect(broken([], undefined, subject)).toEqual([expect.stringMatching(/controller runs/)]);
});
