import { UNASSIGNED, assignmentOf, assignmentPatch, recordOf, recordPatch } from '../../src/api/labels';

const SHARD = 'shard.alpha.sharding.timebertt.dev/paas';
const DRAIN = 'drain.alpha.sharding.timebertt.dev/paas';

test.each([
  [undefined, UNASSIGNED],
  [{ [SHARD]: '' }, UNASSIGNED],
  [{ [`${SHARD}-other`]: 'a', [`${DRAIN}-other`]: 'true' }, UNASSIGNED],
  [{ [SHARD]: 'a' }, { shard: 'a', draining: false }],
  [
    { [SHARD]: 'a', [DRAIN]: '' },
    { shard: 'a', draining: true },
  ],
  [{ [DRAIN]: 'false' }, { shard: undefined, draining: true }],
])('the labels %j mean %j', (labels, assignment) => expect(assignmentOf('paas', labels)).toEqual(assignment));

test('a patch always speaks of both labels', () => {
  expect(assignmentPatch('paas', UNASSIGNED)).toEqual({ [SHARD]: null, [DRAIN]: null });
  expect(assignmentPatch('paas', { shard: 'a', draining: true })).toEqual({ [SHARD]: 'a', [DRAIN]: 'true' });
});

test('a Namespace that was placed by its labels goes by them until it has the annotation, even an empty one', () => {
  const labels = { [SHARD]: 'old', [DRAIN]: 'true' };
  expect(recordOf('paas', { labels })).toEqual({ shard: 'old', draining: true });
  expect(recordOf('paas', { labels, annotations: { [SHARD]: 'new' } })).toEqual({ shard: 'new', draining: false });
  expect(recordPatch('paas', { labels }, UNASSIGNED)).toEqual({ [SHARD]: '', [DRAIN]: null });
  expect(recordOf('paas', { labels, annotations: { [SHARD]: '' } })).toEqual(UNASSIGNED);
  expect(recordPatch('paas', {}, UNASSIGNED)).toEqual({ [SHARD]: null, [DRAIN]: null });
});
