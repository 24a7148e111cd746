import { place } from '../../src/placement/balanced';
import { Plan, type PlannedNamespace } from '../../src/placement/plan';
import { steeringOf } from '../../src/placement/steering';

const SETTLE_MS = 15_000;

function ringOf(count: number, shard?: string, objects = 1) {
  const namespaces = new Map<string, PlannedNamespace>();
  const record = (name: string, to?: string) =>
    namespaces.set(name, { name, shard: to, draining: false, weight: 1, objects });
  for (let index = 0; index < count; index++) record(`n${index}`, shard);
  const plan = new Plan(namespaces, { place, sticky: true }, { settleMs: SETTLE_MS, quietMs: 2000 });
  const revise = (ready: string[], now: number, clashes: unknown[] = []) =>
    plan.revise({ ready, live: ready, clashes, healthOf: (name) => (ready.includes(name) ? 'ready' : 'dead') }, now);
  return { plan, namespaces, record, revise };
}

test('namespaces without a live shard go at once, and keep their targets while they are on the way', () => {
  const { plan, revise } = ringOf(2, 'gone');
  expect(revise(['a'], 0)).toMatchObject([{ urgent: true }, { urgent: true }]);
  expect(revise(['a', 'b'], 1)).toEqual([]);
  expect(plan.targetOf('n0', 'gone')).toBe('a');
});

test('a target holds only for the shard that it was chosen from', () => {
  const { plan, revise } = ringOf(1, 'gone');
  revise(['a', 'b'], 0);
  expect(plan.targetOf('n0', 'b')).toBeUndefined();
});

test('a live shard gives nothing up until membership has settled, though the moves count as outstanding', () => {
  const { plan, revise } = ringOf(6, 'a');
  revise(['a', 'b'], 0);
  expect(revise(['a', 'b', 'c'], SETTLE_MS - 1)).toEqual([]);
  expect(revise(['a', 'b', 'c'], SETTLE_MS)).toEqual([]);
  expect(plan.outstanding).toBe(4);
  expect(revise(['a', 'b', 'c'], 2 * SETTLE_MS)).toHaveLength(4);
});

test('large handovers take turns', () => {
  const { plan, record, revise } = ringOf(4, 'a', 10_000);
  revise(['a', 'b'], 0);
  const [first, ...others] = revise(['a', 'b'], SETTLE_MS);
  expect(others).toEqual([]);
  record(first.namespace, 'b');
  expect(revise(['a', 'b'], SETTLE_MS + 1)).toHaveLength(1);
  expect(plan.outstanding).toBe(1);
});

describe('a change of record', () => {
  function underWay() {
    const ring = ringOf(4, 'a', 10_000);
    ring.revise(['a', 'b'], 0);
    return { ...ring, first: ring.revise(['a', 'b'], SETTLE_MS)[0].namespace };
  }

  test('needs no revision while it goes as planned, and lets the next handover start', () => {
    const { plan, namespaces, record, first } = underWay();
    namespaces.set(first, { ...namespaces.get(first)!, draining: true });
    expect(plan.follow(first, SETTLE_MS)).toEqual([]);
    expect(plan.targetOf(first, 'a')).toBe('b');

    record(first, 'b');
    const [{ namespace: last }] = plan.follow(first, SETTLE_MS)!;
    expect([plan.outstanding, plan.targetOf(last, 'a')]).toEqual([1, 'b']);
    record(last, 'b');
    expect(plan.follow(last, SETTLE_MS)).toBeUndefined();
  });

  test.each(['a', 'elsewhere', undefined])('needs one if the namespace ends on %s', (shard) => {
    const { plan, record, first } = underWay();
    record(first, shard);
    expect(plan.follow(first, SETTLE_MS)).toBeUndefined();
  });

  test('needs one if no move of that namespace has started', () => {
    const { plan, namespaces, record, first } = underWay();
    for (const name of [...namespaces.keys()].filter((name) => name !== first)) {
      record(name, 'b');
      expect(plan.follow(name, SETTLE_MS)).toBeUndefined();
    }
  });
});

test.each([2500, 5000])('following some %d handovers to their end reads each namespace a few times', (count) => {
  const { plan, namespaces, record, revise } = ringOf(2 * count, 'a');
  revise(['a', 'b'], 0);
  const started = revise(['a', 'b'], SETTLE_MS);
  const planned = plan.outstanding;
  const reads = jest.spyOn(namespaces, 'get');
  for (const { namespace } of started) {
    record(namespace, 'b');
    started.push(...(plan.follow(namespace, SETTLE_MS) ?? []), ...plan.advance(SETTLE_MS));
  }
  expect([started.length, planned > 0.9 * count]).toEqual([planned, true]);
  expect(reads.mock.calls.length).toBeLessThanOrEqual(5 * count);
});

test.each([
  ['its target dies', ['a'], []],
  ['names clash', ['a', 'b'], [[]]],
])('a handover is called off when %s', (_, ready, clashes) => {
  const { plan, revise } = ringOf(2, 'a');
  revise(['a', 'b'], 0);
  const [{ namespace }] = revise(['a', 'b'], SETTLE_MS);
  expect(revise(ready, SETTLE_MS + 1, clashes)).toEqual([{ namespace, urgent: true }]);
  expect(plan.targetOf(namespace, 'a')).toBeUndefined();
});

test('removing a pin calls its move off', () => {
  const { plan, namespaces, record, revise } = ringOf(20, 'a');
  for (let index = 10; index < 20; index++) record(`n${index}`, 'b');
  revise(['a', 'b'], 0);
  namespaces.set('n0', { ...namespaces.get('n0')!, pin: 'b' });
  revise(['a', 'b'], SETTLE_MS);
  expect(plan.targetOf('n0', 'a')).toBe('b');
  record('n0', 'a');
  expect(revise(['a', 'b'], SETTLE_MS)).toEqual([{ namespace: 'n0', urgent: true }]);
  expect(plan.outstanding).toBe(0);
});

test.each([
  ['12', { statedWeight: 12 }],
  [' 0.5 ', { statedWeight: 0.5 }],
  ['0', { statedWeight: 0 }],
  ...['', '-1', 'NaN', 'Infinity', '1e999', '0x10', '1,5'].map((text) => [text, { badWeight: text }] as const),
])('the weight %j is read as %j', (text, steering) => {
  const annotations = { 'weight.alpha.sharding.timebertt.dev/r': text };
  expect(steeringOf('r', 'constructor', { annotations })).toEqual(steering);
});
