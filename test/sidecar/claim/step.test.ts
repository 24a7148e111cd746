import type { ControllerState } from '../../../src/api/reports/sidecar';
import { type Holder, type SeenShard, hasReleaseWorked, isFree, shardToReserve } from '../../../src/sidecar/claim/step';

const FOLLOWER = { template: 'new', follows: true };

const holder = (template: string, controller: ControllerState = 'AtWork', more: Partial<Holder> = {}): Holder => ({
  pod: { uid: 'uid', template, isEnding: false, isReady: true },
  isUs: false,
  hasRunOut: false,
  report: { pod: 'pod', podUid: 'uid', controller, refused: {} },
  ...more,
});
const [OLD, NEW] = [holder('old'), holder('new')];
const US = holder('new', 'Starting', { isUs: true });
const ENDING = { ...OLD, pod: { ...OLD.pod!, isEnding: true } };
const GONE = { ...OLD, pod: undefined };
const RUN_OUT = { ...OLD, hasRunOut: true };

const shard = (claim?: Holder, reservation?: Holder, buckets = 1): SeenShard => ({
  name: 'shard',
  buckets,
  claim,
  reservation,
});

test.each<[string, SeenShard[], number]>([
  ['the vacant shard with the largest share', [shard(), shard(undefined, undefined, 2), shard(NEW, undefined, 3)], 1],
  ['a vacant shard before one to follow', [shard(OLD, undefined, 9), shard()], 1],
  ['one whose holder is ending', [shard(OLD), shard(ENDING)], 1],
  ['one whose holder has gone', [shard(OLD), shard(GONE)], 1],
  ['one whose Lease has run out', [shard(OLD), shard(RUN_OUT)], 1],
  ['one whose controller hangs', [shard(OLD), shard(holder('old', 'Unresponsive'))], 1],
  ['the one that it has reserved already', [shard(), shard(OLD, US)], 1],
  ['one whose reservation has run out', [shard(undefined, NEW), shard(undefined, RUN_OUT)], 1],
  ['a vacant one from a crashing pod of another release', [shard(undefined, holder('old', 'Crashing'))], 0],
  ['none from a crashing pod of its own release', [shard(undefined, holder('new', 'Crashing'))], -1],
  ['one to follow that has another template and no follower', [shard(NEW), shard(OLD, NEW), shard(OLD)], 2],
  ['none that a crashing controller of its own release holds', [shard(holder('new', 'Crashing'))], -1],
])('a pod reserves %s', (_, shards, index) => {
  expect(shardToReserve(shards, FOLLOWER)).toBe(shards[index]);
});

test('a pod of a workload without followers waits for a vacant shard', () => {
  expect(shardToReserve([shard(OLD)], { ...FOLLOWER, follows: false })).toBeUndefined();
});

test("only a release or the Lease's age frees a shard, and not the end of its pod", () => {
  expect([undefined, RUN_OUT, US].map((claim) => isFree(shard(claim)))).toEqual([true, true, true]);
  expect([OLD, ENDING, GONE].map((claim) => isFree(shard(claim)))).toEqual([false, false, false]);
});

test.each<[string, SeenShard[], boolean]>([
  ['no pod has been replaced yet', [shard(OLD), shard(OLD, NEW)], true],
  ['every updated holder is at work', [shard(NEW), shard(OLD)], true],
  ['an old holder is crashing', [shard(holder('old', 'Crashing'))], true],
  ['an updated holder is starting', [shard(NEW), shard(holder('new', 'Starting'))], false],
  ['an updated pod is about to claim a shard', [shard(ENDING, NEW)], false],
])('whether a follower may take over when %s', (_, others, may) => {
  expect(hasReleaseWorked(others, FOLLOWER)).toBe(may);
});
