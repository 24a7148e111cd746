import { type RingStatus, ringStatus as statusSchema } from '../../../src/api/ring/schema';
import { ringStatus, warningsOf } from '../../../src/sharder/rings/status';

const lease = (name: string, namespace = 'paas') => ({ namespace, name });
const SHARDS = {
  leases: ['a', 'b', 'c'].map((name) => lease(name)),
  available: 2,
  ready: ['a'],
  clashes: [],
  ignored: [],
  removedPools: [],
};
const AT_REST = { moving: 0, unassignedObjects: 0, swept: true, stuck: [], refused: [], failing: [], unwatched: [] };
const blocked = (object: string) => ({ object, cause: 'no drain' });
const FAULT = { reason: 'UnknownResource', message: 'There is no apps.typo.' };

/** The status of a healthy ring, but for the given facts. */
function statusOf({ shards, sharding, ...facts }: any = {}, previous?: RingStatus, timestamp = 'now') {
  const healthy = {
    generation: 7,
    splitAt: [],
    membership: { ...SHARDS, ...shards },
    progress: { ...AT_REST, ...sharding },
  };
  return ringStatus({ ...healthy, ...facts }, previous, timestamp);
}
const faultsOf = ({ conditions }: RingStatus) => conditions!.filter(({ status }) => status !== 'True');

test('a healthy ring has its counts, and six true conditions of the current generation', () => {
  const status = statusOf();
  expect(statusSchema.parse(status)).toMatchObject({ observedGeneration: 7, shards: 3, availableShards: 2 });
  expect(status.conditions).toMatchObject(
    ['Ready', 'ShardsAvailable', 'Converged', 'StraysWatched', 'ChainsTogether', 'HandoversAllowed'].map((type) => ({
      type,
      status: 'True',
      observedGeneration: 7,
    })),
  );
});

test.each([
  ['Ready', 'LeaseNameClash', { shards: { clashes: [[lease('a'), lease('a', 'dev')]] } }, 'dev/a, paas/a'],
  ['ShardsAvailable', 'NoShards', { shards: { ready: [], ignored: [lease('x', 'dev')] } }, 'be members: dev/x'],
  ['ShardsAvailable', 'PoolUnavailable', { sharding: { pools: [{ name: 'big', unserved: 2 }] } }, 'Pool big has no'],
  ['HandoversAllowed', 'Paused', { isPaused: true }, 'shardctl resume'],
  ['Converged', 'Moving', { sharding: { moving: 2, objectsToAssign: 900 } }, 'Objects to assign: 900'],
  ['ChainsTogether', 'ChainsSplit', { splitAt: ['secrets'] }, 'Set spec.sharding.key to Namespace'],
  ['Converged', 'Moving', { sharding: { swept: false } }, 'Listing'],
  ['Converged', 'Moving', { sharding: { moving: 2 } }, 'Namespaces to move: 2'],
  ['Converged', 'Moving', { sharding: { unassignedObjects: 9 } }, 'Objects to assign: 9'],
  ['Converged', 'WriteFailed', { sharding: { moving: 2, failing: ['team: 403'] } }, 'team: 403'],
  ['Converged', 'DrainNotAcknowledged', { sharding: { stuck: [blocked('team/web')], failing: ['other'] } }, 'team/web'],
  ['Converged', 'WriteFailed', { sharding: { refused: [blocked('team/web')] } }, 'Cannot label team/web: no drain.'],
  [
    'Converged',
    'DrainNotAcknowledged',
    { sharding: { stuck: [blocked('a')], refused: [blocked('b')] } },
    'of a. Cannot label b',
  ],
  ['Converged', 'Throttled', { isThrottled: true, sharding: { moving: 2 } }, 'API Priority and Fairness'],
  ['StraysWatched', 'WatchForbidden', { sharding: { unwatched: ['secrets'] } }, 'may not watch secrets'],
])('%s alone is False, as %s, given %j', (type, reason, facts, detail) => {
  const status = statusOf(facts);
  expect(faultsOf(status)).toMatchObject([{ type, reason, status: 'False', message: expect.stringContaining(detail) }]);
  expect(warningsOf(status)).toEqual(reason === 'Moving' ? [] : faultsOf(status));
});

test('a clash of names is not hidden by a fault of the webhook, under which namespaces still move', () => {
  const facts = {
    fault: { ...FAULT, reason: 'WebhookUnreachable' },
    shards: { clashes: [[lease('a'), lease('a', 'dev')]] },
  };
  expect(faultsOf(statusOf(facts))).toMatchObject([{ reason: 'LeaseNameClash' }]);
});

test('a fault that stops the sharding gives one warning, not three', () => {
  const status = statusOf({ fault: FAULT, progress: undefined });
  expect(faultsOf(status).map(({ reason }) => reason)).toEqual(['UnknownResource', 'Stopped', 'Stopped']);
  expect(warningsOf(status)).toMatchObject([FAULT]);
});

test('the status lists what holds moves up, up to a limit, and only while something does', () => {
  const stuck = Array.from({ length: 30 }, (_, index) => ({
    ...blocked(`team-${index}/web`),
    namespace: `team-${index}`,
  }));
  const refused = [{ ...blocked('clusterthings one'), namespace: undefined, uid: 'private' }];
  const status = statusOf({ sharding: { stuck, refused } });
  expect(status.blocked).toStrictEqual([blocked('clusterthings one'), ...stuck.slice(0, 19)]);
  expect(statusOf()).not.toHaveProperty('blocked');
});

test('a transition time moves with the status, not with the reason', () => {
  const before = statusOf({ sharding: { moving: 1 } }, undefined, 'then');
  const after = statusOf({ sharding: { stuck: [blocked('team/web')], unwatched: ['secrets'] } }, before);
  expect(after.conditions!.map((condition) => condition.lastTransitionTime)).toEqual([
    'then',
    'then',
    'then',
    'now',
    'then',
    'then',
  ]);
});

test('a message stays short, and the same in whatever order its causes were found', () => {
  const messages = ['abcdefgh', 'hgfedcba'].map(
    ([...failing]) => faultsOf(statusOf({ sharding: { failing } }))[0].message,
  );
  expect(messages).toEqual(Array(2).fill('a; b; c; d; e; and 3 more.'));
});
