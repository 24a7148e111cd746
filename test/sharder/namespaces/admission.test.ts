import fc from 'fast-check';
import { UNASSIGNED, drainLabel, recordOf, shardLabel } from '../../../src/api/labels';
import type { RingMembers } from '../../../src/api/ring/schema';
import { type Update, admitCreate, admitNamespace, admitUpdate } from '../../../src/sharder/namespaces/admission';

const [SHARD, DRAIN] = [shardLabel('paas'), drainLabel('paas')];
const on = (shard: string) => ({ [SHARD]: shard });
const leaving = (shard: string) => ({ [SHARD]: shard, [DRAIN]: 'true' });
const settled = { shard: 'a', draining: false };
const inTransit = { shard: 'a', draining: true };

/** The labels that the API server stores. */
const after = (labels: object | undefined, changes: object) =>
  Object.fromEntries(Object.entries({ ...labels, ...changes }).filter(([, value]) => value !== null));

describe('CREATE', () => {
  test.each([
    ["gets its namespace's shard", undefined, false, settled, on('a')],
    ['loses the labels that it was copied with', leaving('old'), true, settled, on('a')],
    ['gets no shard in an unplaced namespace', leaving('old'), true, UNASSIGNED, {}],
    ['loses both labels if its placement is not known', leaving('old'), false, undefined, {}],
    ['in transit gets no shard', on('a'), false, inTransit, {}],
    ['in transit joins its owner if that is of the ring, without the drain', leaving('a'), true, inTransit, on('a')],
  ])('%s', (_, labels, ownedByRingKind, placement, stored) => {
    expect(after(labels, admitCreate('paas', { labels, ownedByRingKind }, placement))).toEqual(stored);
  });

  test("changes nothing that is right already, and no other ring's labels", () => {
    const labels = { ...on('a'), app: 'web', [shardLabel('other')]: 'x', [drainLabel('other')]: 'true' };
    expect(admitCreate('paas', { labels, ownedByRingKind: false }, settled)).toEqual({});
  });
});

describe('UPDATE', () => {
  const MEMBER = 'system:serviceaccount:paas-system:controller';
  const MEMBERS = { namespace: 'paas-system', serviceAccountNames: ['controller'] };
  const ACK = { username: MEMBER, oldLabels: leaving('a'), labels: undefined };
  function stored(fields: Partial<Update>, ring: { members?: RingMembers } = { members: MEMBERS }) {
    const update = { ...ACK, ...fields };
    return after(update.labels, admitUpdate({ name: 'paas', members: ring.members, removedPools: ['canary'] }, update));
  }

  test.each(['true', ''])('lets a member acknowledge a drain whose value is %j', (value) => {
    expect(stored({ oldLabels: { ...on('a'), [DRAIN]: value } })).toEqual({});
  });

  test.each([undefined, { namespace: 'paas-system' }])('lets anyone acknowledge when members is %j', (members) => {
    expect(stored({ username: 'alice' }, { members })).toEqual({});
  });

  test.each([
    'alice',
    'controller',
    'system:serviceaccount:elsewhere:controller',
    'system:serviceaccount:paas-system:controller-2',
  ])('undoes an acknowledgement by %s, who is no member', (username) => {
    expect(stored({ username })).toEqual(leaving('a'));
  });

  test('lets a removed pool acknowledge under its own account, which the ring no longer lists', () => {
    const oldLabels = leaving('canary-6d4b75cb6d-x7k2p');
    const username = 'system:serviceaccount:paas-system:canary';
    expect(stored({ oldLabels, username })).toEqual({});
    expect(stored({ oldLabels, username: 'system:serviceaccount:elsewhere:canary' })).toEqual(oldLabels);
    expect(stored({ username })).toEqual(leaving('a'));
  });

  test.each([
    ['a replacement that lacks the label', on('a'), undefined],
    ['a move', on('a'), on('b')],
    ['an assignment', {}, on('a')],
    ['a drain of its own', on('a'), leaving('a')],
    ['dropping only the drain', leaving('a'), on('a')],
    ['dropping only the shard', leaving('a'), { [DRAIN]: 'true' }],
    ['an acknowledgement that names a successor', leaving('a'), on('b')],
  ])('undoes %s, even by a member', (_, oldLabels, labels) => expect(stored({ oldLabels, labels })).toEqual(oldLabels));

  test('never gives an object a shard that it did not have, and leaves its other labels alone', () => {
    const labels = fc.dictionary(fc.constantFrom(SHARD, DRAIN, 'app'), fc.constantFrom('a', 'b'));
    const username = fc.constantFrom(MEMBER, 'alice');
    const updates = fc.record({ labels, oldLabels: labels, username });

    const property = fc.property(updates, (update) => {
      const result = stored(update);
      expect([update.oldLabels[SHARD], undefined]).toContain(result[SHARD]);
      if (!update.oldLabels[DRAIN]) expect(result[SHARD]).toBe(update.oldLabels[SHARD]);
      expect(result.app).toBe(update.labels.app);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

test('a Namespace keeps its record through any update, in labels or annotations, and a new one has none', () => {
  const map = fc.dictionary(fc.constantFrom(SHARD, DRAIN, 'app'), fc.constantFrom('a', 'b', ''));
  const namespace = fc.record({ labels: map, annotations: map }, { requiredKeys: [] });
  const property = fc.property(namespace, namespace, (now, before) => {
    const changes = admitNamespace('paas', now, before);
    const stored = { ...now, annotations: after(now.annotations, changes) };
    expect(recordOf('paas', stored)).toEqual(recordOf('paas', before));
    // A JSON patch fails if it removes what is not there.
    for (const [key, value] of Object.entries(changes)) expect(value).not.toBe(now.annotations?.[key] ?? null);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
