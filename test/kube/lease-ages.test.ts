import { LeaseAges } from '../../src/kube/lease-ages';
import type { Lease } from '../../src/kube/resource';

const DEFAULT_SECONDS = 10;
const held = (renewTime: string) => ({ spec: { holderIdentity: 'pod', leaseDurationSeconds: 20, renewTime } }) as Lease;

let ages: LeaseAges;
let now: number;
beforeEach(() => {
  [ages, now] = [new LeaseAges(3000), 0];
});

/** Sees this Lease now and after each second, and returns its age in durations. */
function watch(seconds: number, lease: Lease | undefined): number {
  ages.observe(now, ['shard'], () => lease);
  for (let second = 0; second < seconds; second++) ages.observe((now += 1000), ['shard'], () => lease);
  return ages.durationsSince('shard', DEFAULT_SECONDS);
}

test("a Lease ages in its own durations since it changed, whatever its holder's clock says", () => {
  expect([watch(40, held('2999-01-01')), watch(10, held('1970-01-01'))]).toEqual([2, 0.5]);
});

test('a deleted Lease starts again with the duration that it had', () => {
  watch(30, held('1'));
  expect(watch(20, undefined)).toBe(1);
});

test('one that was never seen goes by the default', () => {
  expect([watch(20, undefined), ages.durationsSince('unnamed', DEFAULT_SECONDS)]).toEqual([2, 0]);
});

test.each([
  ['a gap between observations', () => (now += 3001)],
  ['an interruption', () => ages.interrupt()],
  ['an observation without its name', () => ages.observe(now, [], () => undefined)],
])('after %s its age starts again', (_, happen) => {
  watch(30, held('1'));
  happen();
  expect(watch(10, held('1'))).toBe(0.5);
});
